"""Users' tables as pandas frames, and which of their columns is which."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from crowd_models._util.arguments import Settings, Truth
from crowd_models._util.errors import InputError, counted, listed, option, refuse, warn

# For each role, the names that surely mean it, then those that mean it if nothing else does.
USUAL_NAMES = {
    "item": (
        "item task",
        "id uid example sample instance unit subject object document doc image question prompt",
    ),
    "worker": ("worker rater annotator judge coder labeler labeller", "reviewer grader user"),
    "label": (
        "label rating answer vote verdict judgment judgement",
        "response annotation class category choice grade",
    ),
    "left": ("left first", "a itema modela systema optiona item1 model1 leftitem"),
    "right": ("right second", "b itemb modelb systemb optionb item2 model2 rightitem"),
    "winner": ("winner preferred preference", "label choice answer vote verdict outcome result"),
    "score": ("score value stars",),
    "ranking": ("ranking", "set tuple prompt question"),
    "rank": ("rank", "place"),
    "tags": ("tags tag", "labels"),
    "writing": (
        "transcript transcription translation",
        "answer response label annotation caption summary output hypothesis",
    ),
    "text": ("text",),
    "truth": (
        "truth gold goldlabel truelabel groundtruth trueclass goldanswer trueanswer correctanswer",
        "label class agglabel",
    ),
}
_SHEET = ("item", "text", "votes", "chosen")
_TICKS = ("0", "1", "0.0", "1.0", "false", "true")


class QuestionError(InputError):
    """The user has to choose a question. ``choices`` has the arguments of `read` for each."""

    def __init__(self, message: str, choices: Mapping[str, Settings] | None = None) -> None:
        super().__init__(message)
        self.choices = dict(choices or {})


@dataclass(frozen=True)
class Roles:
    """The columns that the user named, by name or by position. None leaves a column to be found."""

    item: Hashable | None = None
    worker: Hashable | None = None
    label: Hashable | None = None
    time: Hashable | None = None
    gold: Hashable | None = None
    count: Hashable | None = None
    sides: Sequence[Hashable | None] = ()
    """The left and the right item of a pair, or the items of a best-worst set."""
    prompt: Hashable | None = None
    ranking: Hashable | None = None
    rank: Hashable | None = None


def as_frame(table: object) -> pd.DataFrame:
    """A pandas, Polars or Arrow table, or a mapping of columns, as a pandas frame."""
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(table, "__arrow_c_stream__") and not isinstance(table, pd.Series):
        # Nullable integers, as a gap would otherwise round long ids to floats.
        exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
        arrow = pa.table(table)
        arrow = arrow.cast(pa.schema(map(_convertible, arrow.schema), arrow.schema.metadata))
        has_gaps = any(c.null_count and c.type in exact for c in arrow.columns)
        return arrow.to_pandas(types_mapper=exact.get if has_gaps else None)
    if isinstance(table, Mapping):
        return pd.DataFrame(table)
    raise InputError(
        f"Expected a pandas, Polars or Arrow table, not {type(table).__name__}. "
        "For a file use read; for an array of items by workers use Annotations.from_wide. "
        "Only aggregate and predict take a Dask frame."
    )


def _convertible(column: pa.Field) -> pa.Field:
    """Arrow cannot give pandas a list of text in the form that Polars uses."""
    is_texts = column.type == pa.large_list(pa.string_view())
    return column.with_type(pa.large_list(pa.large_string())) if is_texts else column


def as_truth(truth: Truth) -> pd.Series:
    """Known classes by item, from a mapping, a Series, or a table of item and class.

    A plain sequence is taken to be for items 0, 1, 2 and so on. Missing classes are left out.
    """
    truth, _ = split_chosen(truth)
    if isinstance(truth, Mapping):
        items = pd.Index(list(truth), tupleize_cols=False)
        truth = pd.Series(list(truth.values()), index=items)
    elif isinstance(truth, list | tuple | np.ndarray):
        truth = pd.Series(truth)
    elif not isinstance(truth, pd.Series):
        if not hasattr(truth, "__arrow_c_stream__"):
            raise InputError(
                "Known classes must be a mapping, a Series, or a table of item and class, "
                f"not {type(truth).__name__}."
            )
        truth = truth_column(as_frame(truth))
    truth = truth.dropna()
    truth.index = truth.index.to_flat_index().rename("item")
    if not truth.index.is_unique:
        truth = truth[~pd.MultiIndex.from_arrays([truth.index, truth]).duplicated()]
        if len(conflicting := truth.index[truth.index.duplicated()].unique()):
            raise InputError(f"Some items have more than one true class: {listed(conflicting)}.")
    return truth


def split_chosen[T](truth: T) -> tuple[T | pd.DataFrame, pd.Series | None]:
    """Known answers without their column ``chosen``, and that column if they have it.

    The blank rows of an expert's sheet are left out. A table of any library, or a mapping of
    columns, comes back as a pandas frame.
    """
    is_table = hasattr(truth, "__arrow_c_stream__") and hasattr(truth, "columns")
    if isinstance(truth, Mapping):
        is_table = all(pd.api.types.is_list_like(truth.get(name)) for name in ("item", "truth"))
    if not is_table or isinstance(truth, pd.Series):
        return truth, None
    frame = _filled_rows(as_frame(truth))
    is_chosen = np.array([bare(name) == "chosen" for name in frame.columns], bool)
    if is_chosen.sum() != 1:
        return frame, None
    rest = frame.loc[:, ~is_chosen]
    words = frame.iloc[:, is_chosen.argmax()]
    return (frame, None) if _holds_answers(words, rest) else (rest, words)


def _filled_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Of an expert's sheet, the rows that have an answer. Any other table stays whole."""
    names = [bare(name) for name in frame.columns]
    answers = [at for at, name in enumerate(frame.columns) if is_truth(name)]
    if not answers and {"label", "probability"} <= set(names) and {"votes", "status"} & set(names):
        raise InputError(
            "This table's column 'label' holds a fit's own guesses, which must not pass for the "
            "truth. Put an expert's answers in a column 'truth', and leave the other rows blank."
        )
    if not answers or not {"votes", "chosen", "probability"} & set(names):
        return frame
    is_filled = (frame.notna() & (frame.astype("str").map(str.strip, "ignore") != "")).to_numpy()
    is_answered = is_filled[:, answers].any(axis=1)
    is_added = ~np.isin(names, _SHEET) & ~np.isin(np.arange(len(names)), answers)
    if not is_answered.any():
        added = frame.columns[is_added & is_filled.any(axis=0)]
        advice = (
            f" If {listed(added)} holds the answers, name that column so." if len(added) else ""
        )
        raise InputError(f"No row has an answer in the column 'truth'.{advice}")
    is_stray = is_filled & ~is_answered[:, None] & is_added & ~is_filled.all(axis=0)
    if is_stray.any():
        warn(
            f"Left out {counted(is_stray.any(axis=1).sum(), 'row')} with nothing in 'truth', but "
            f"something in {listed(frame.columns[is_stray.any(axis=0)])}."
        )
    unused = [at for at in answers if not is_filled[:, at].any()]
    return frame.iloc[is_answered, np.delete(np.arange(len(names)), unused)]


def _holds_answers(chosen: pd.Series, rest: pd.DataFrame) -> bool:
    """Whether a column ``chosen`` is the class beside the ids, or the ticks of a tag."""
    has_answer = candidates(rest.columns, "truth") or candidates(rest.columns, "tags")
    has_ids_in_index = rest.index.name is not None and not candidates(rest.columns, "item")
    if rest.shape[1] == 0 or (rest.shape[1] == 1 and not has_answer and not has_ids_in_index):
        return True
    cells = chosen.dropna().astype("str").str.strip().str.lower()
    return not cells.empty and bool(cells.isin(_TICKS).all())


def truth_column(frame: pd.DataFrame, *roles: str) -> pd.Series:
    """The column of known answers, indexed by the column of items. ``roles`` can also name it."""
    if frame.shape[1] == 1:
        return frame.iloc[:, 0]
    if not candidates(frame.columns, "item") and frame.index.name is not None:
        frame = frame.reset_index()
    item = candidates(frame.columns, "item")
    truth = next(filter(None, (candidates(frame.columns, role) for role in ("truth", *roles))), [])
    if frame.shape[1] == 2:
        item = [1] if item == [1] or truth == [0] else [0]
        truth = [1 - item[0]]
    if len(item) != 1 or len(truth) != 1:
        raise InputError(
            "Known classes need one column 'item' and one column 'truth'; "
            f"the columns are {listed(frame.columns, 20)}."
        )
    return frame.iloc[:, truth[0]].set_axis(pd.Index(frame.iloc[:, item[0]]))


def bare(name: Hashable) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def candidates(columns: Sequence[Hashable], role: str) -> list[int]:
    """The positions of the columns whose names suggest this role most strongly."""
    names = [bare(column) for column in columns]
    for usual in _usual_names(role):
        if found := [position for position, name in enumerate(names) if name in usual]:
            return found
    return []


def is_truth(name: Hashable) -> bool:
    """Whether a wide table's column of this name holds known classes, not a worker's votes."""
    return bool(candidates([name], "truth")) and not candidates([name], "label")


@cache
def _usual_names(role: str) -> list[set[str]]:
    endings = ("", "id", "name")
    return [{name + end for name in tier.split() for end in endings} for tier in USUAL_NAMES[role]]


def named(columns: Sequence[Hashable], wanted: Hashable) -> list[int]:
    """The positions of the columns of this name, or else the position that it is."""
    found = [position for position, name in enumerate(columns) if name == wanted]
    if found or not isinstance(wanted, int | str):
        return found
    if str(wanted).isdecimal() and int(wanted) < len(columns):
        return [int(wanted)]
    return [position for position, name in enumerate(columns) if bare(name) == bare(wanted) != ""]


def find_columns(
    columns: Sequence[Hashable], hint: str = "", /, **wanted: Hashable | None
) -> dict[str, int]:
    """The position of each role's column: the one asked for, or the one with a usual name.

    ``hint`` ends the message if no column has a usual name for some role.
    """
    columns = list(columns)
    found = {role: named(columns, name) for role, name in wanted.items() if name is not None}
    taken = [position for positions in found.values() for position in positions]
    free = ["" if position in taken else name for position, name in enumerate(columns)]
    problems = []
    for role, name in wanted.items():
        positions = found.setdefault(role, []) if name is not None else candidates(free, role)
        found[role] = positions
        if len(positions) > 1:
            choices = listed([columns[position] for position in positions])
            problems.append(
                f"Several columns could be the {role}: {choices}. "
                f"Choose one, by name or position, with {option(role)}."
            )
        elif not positions and name is not None:
            problems.append(f"There is no column {name!r}, which {option(role)} asks for.")
        elif not positions:
            problems.append(f"No column is clearly the {role}. Choose one with {option(role)}.")
        elif taken.count(positions[0]) > 1:
            problems.append(f"Column {name!r} cannot be the {role} and something else too.")
    if problems:
        unnamed = any(name is None and not found[role] for role, name in wanted.items())
        refuse([*problems, f"The columns are {listed(columns, 40)}.{hint if unnamed else ''}"])
    return {role: found[role][0] for role in wanted}
