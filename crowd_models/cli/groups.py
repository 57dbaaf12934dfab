"""What ``fit --group`` adds: each group's results, and the differences between groups."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crowd_models._util.writing import writing
from crowd_models.cli.files import FIT
from crowd_models.reporting.tables import (
    CONTRASTS,
    GROUPS,
)

GROUP_FILES = GROUPS, CONTRASTS
_HEADERS = (b"group,class,share,", b"group,score,low,", b"class,group,other,", b"group,other,diff")


@contextmanager
def writing_fits(out: Path) -> Iterator[Path]:
    """`writing`, which also removes an earlier run's tables of groups from beside each new fit."""
    with writing(out) as drafts:
        yield drafts
        absent = [fit.with_name(name) for fit in drafts.rglob(FIT) for name in GROUP_FILES]
        stale = [out / path.relative_to(drafts) for path in absent if not path.exists()]
    for path in stale:
        if path.is_file() and path.read_bytes().startswith(_HEADERS):  # and not the user's own
            path.unlink()
