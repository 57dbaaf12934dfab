"""What columns' names suggest, beyond the usual names of the item, the worker and the label."""

import re
from collections.abc import Hashable, Sequence

import pandas as pd

COMMENT = re.compile(
    "(comment|note|remark|feedback|reason|explanation|rationale|justification|suggestion)s?"
    "|reasoning|why|confidence"
)
CONTENT = re.compile("text|content|sentence|tweet|(image|audio|video)(url)?|url")
"""The whole name of a column that holds what an item shows."""
OCCASION = re.compile(
    "round|run|trial|rep|repeat|repetition|replicate|replication|attempt|try|take|pass|retest|wave"
    "|phase|stage|session|occasion|visit|reading|read|iteration|iter|epoch|seed|sample|draw|t|n|k"
    "|order|position|swap|swapped|temperature|batch|hit|assignment|page|pool|job|file|row|index"
    "|ts|time|timestamp|timepoint|date|day|week|month|year|created|updated|submitted|status|revision"
)
"""A word in the name of a column that tells apart a worker's votes on the same thing."""

_WORKER = re.compile(
    r"(?:.*[\W_])?(?:(?:worker|rater|annotator|judge|coder|labell?er|reviewer|grader|reader"
    r"|observer|expert|human|label|rating|vote|lf)(?:[\W_].*|[0-9]+|[a-z])?|[wr][\W_]?[0-9]+)"
)
_ITEM = re.compile(
    r"(?:[0-9]+_)?(?:item|q|question|image|img|picture|pic|photo|task|sentence|text|doc|document"
    r"|stimulus|clip|case|tweet|video|audio)[\W_]*[0-9].*"
    r"|.*\.(?:jpe?g|png|gif|tiff?|wav|mp[34]|txt|pdf)|.*\?.*|.+ \[.+\]",
    re.DOTALL,
)
_TIME = r"\s*[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}\b.*"


def words(name: Hashable) -> list[str]:
    """The words of ``createdAt``, ``created_at`` or ``Created at``."""
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold())


def says(name: Hashable, pattern: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(word) for word in words(name))


def main_word(name: Hashable) -> str:
    """What a name is about: ``run`` in ``model_run_id``."""
    fillers = ("id", "idx", "no", "nr", "num", "number", "name", "at", "on")
    return next((word for word in reversed(words(name)) if word not in fillers), "")


def name_workers(names: Sequence[Hashable]) -> bool:
    """Whether most are such as ``rater1`` or ``annotator_b``."""
    return _mostly(names, _WORKER) and not name_items(names)


def name_items(names: Sequence[Hashable]) -> bool:
    """Whether most are such as ``Q1``, ``cat.png`` or a question."""
    return _mostly(names, _ITEM)


def _mostly(names: Sequence[Hashable], pattern: re.Pattern[str]) -> bool:
    found = [bool(pattern.fullmatch(str(name).strip().casefold())) for name in names[:200]]
    return sum(found) > max(1, len(found) / 2)


def is_time(cells: pd.Series) -> bool:
    first = cells.head(100).dropna().astype("str")
    return len(first) > 0 and bool(first.str.fullmatch(_TIME).all())
