"""What ``fit --group`` adds: each group's results, and the differences between groups."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import comb
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import crowd_models as cm
from crowd_models._util.errors import InputError
from crowd_models._util.wording import counted
from crowd_models._util.writing import writing
from crowd_models.cli.files import FIT
from crowd_models.data.ids import Column
from crowd_models.data.item_tables import grouping
from crowd_models.kinds.classes.findings import ClassFindings
from crowd_models.kinds.ratings.findings import RatingFindings
from crowd_models.kinds.ratings.groups import groups_of
from crowd_models.kinds.shared.findings import formatter
from crowd_models.reporting.findings import MOST_LINES, Findings, aligned, share_lines
from crowd_models.summaries.contrast import UNCHECKED, of_class
from crowd_models.summaries.differences import MOST_GROUPS, differences
from crowd_models.summaries.group_shares import MOST_SHARES
from crowd_models.summaries.prevalence import table_by_group

GROUP_FILES = GROUPS, CONTRASTS = "groups.csv", "contrasts.csv"
_HEADERS = (b"group,class,share,", b"group,score,low,", b"class,group,other,", b"group,other,diff")
_MOST_CONTRASTS = 50_000
_CI_PROB = 0.9


class ByGroup(NamedTuple):
    tables: dict[str, pd.DataFrame]
    """By the name of their file."""
    lines: list[str]


def by_group(found: Findings) -> ByGroup:
    """Where the groups cannot be compared, the lines say why: the fit is still worth keeping."""
    if isinstance(found, ClassFindings) and "groups" in found.data.covariates:
        return _of_classes(found)
    if isinstance(found, RatingFindings) and (groups := groups_of(found.fit)):
        return _of_ratings(found, groups)
    return ByGroup({}, [])


def _of_classes(found: ClassFindings) -> ByGroup:
    if found.groups is None:
        return _not_compared({}, [], f"There are more than {MOST_SHARES:,}.")
    (groups, shares), classes = found.groups, found.data.classes
    table = table_by_group(found.fit, groups, shares, _CI_PROB)
    tables, lines, n = {GROUPS: table.reset_index()}, list[str](), len(groups.values)
    compared = [1] if len(classes) == 2 else range(len(classes))
    for k in compared if len(compared) * min(n, MOST_LINES) <= 2 * MOST_LINES else []:
        title = f"Share of {str(classes[k])!r} by group"
        lines += ["", *share_lines(table.iloc[k :: len(classes)].droplevel(1), title, "groups")]
    lines = lines or ["", f"Each group's class shares are in {GROUPS}."]
    if not 2 <= n <= MOST_GROUPS or len(compared) * comb(n, 2) > _MOST_CONTRASTS:
        limits = f"2 to {MOST_GROUPS} groups, and at most {_MOST_CONTRASTS:,} differences"
        return _not_compared(tables, lines, f"That needs {limits}.")
    if table["low"].hasnans:
        return _not_compared(tables, lines, "A point estimate needs --calibrate, or gold.")
    pairs = found.notes.get("pairs")
    prompts = None if pairs is None else grouping("pairs", pairs, found.data.items)
    each = [differences(of_class(shares, k), groups, prompts, _CI_PROB) for k in compared]
    gaps = pd.concat(each, keys=classes[compared], names=["class"]).reset_index()
    lines += ["", *_clear_differences(gaps, "{:.1%}".format), *[UNCHECKED] * (not shares.on_gold)]
    return ByGroup(tables | {CONTRASTS: gaps}, lines)


def _of_ratings(found: RatingFindings, groups: Column) -> ByGroup:
    by, tables = pd.Series(groups.values[groups.codes], found.data.items), {GROUPS: found.groups}
    try:
        gaps = cm.contrast(found.idata, by, pairs=found.notes.get("pairs")).reset_index()
    except InputError as error:
        return _not_compared(tables, [], str(error))
    lines = _clear_differences(gaps, formatter(found.data.bounds))
    return ByGroup(tables | {CONTRASTS: gaps}, ["", *lines])


def _not_compared(tables: dict[str, pd.DataFrame], lines: list[str], why: str) -> ByGroup:
    return ByGroup(tables, [*lines, "", f"The groups were not compared. {why}"])


def _clear_differences(gaps: pd.DataFrame, shown: Callable[[float], str]) -> list[str]:
    """Those whose interval leaves out 0, the largest first."""
    clear = gaps[(gaps["low"] > 0) | (gaps["high"] < 0)]
    if clear.empty:
        return ["No difference between groups is clear: every 90% interval includes 0."]
    names, figures = [], []
    largest = clear.sort_values("difference", key=abs, ascending=False)[: MOST_LINES // 2]
    for row in largest.to_dict("records"):
        sign = 1 if row["low"] > 0 else -1
        ahead, behind = (row["group"], row["other"])[::sign]
        low, high = (shown(sign * end) for end in (row["low"], row["high"])[::sign])
        names.append((f"{row['class']}: " if "class" in row else "") + f"{ahead} over {behind}")
        figures.append(f"{shown(sign * row['difference']):>6}  ({low} to {high})")
    heading = f"Clear differences, {len(clear):,} of {len(gaps):,}, with 90% intervals:"
    more = len(clear) - len(largest)
    rest = [f"  and {counted(more, 'smaller one')}, in {CONTRASTS}"] * bool(more)
    luck = ["  Of pairs that are really equal, about one in ten would be listed."] * (len(gaps) > 1)
    return [heading, *aligned(names, figures), *rest, *luck]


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
