"""Tables in which an answer is about two items, or puts several in order."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util import errors
from crowd_models._util.errors import InputError, listed, option, refuse
from crowd_models.data.frames import QuestionError, Roles, bare, candidates, find_columns
from crowd_models.data.ids import as_numbers, as_text, distinct_ids, factorize
from crowd_models.data.ticks import is_ticked, is_ticks

MAX_PAIRS = 50_000_000
LEFT, TIE, RIGHT = 1, 0, -1
_ARENA_TIES = ("tiebothbad", "bothbad", "tieinconsistent")
_WORDS = {
    LEFT: ("left", "first", "a"),
    RIGHT: ("right", "second", "b"),
    TIE: ("tie", "tied", "draw", "equal", "same", "both", "neither", *_ARENA_TIES),
}
_NAMES = np.array(["tie", "left", "right"])  # by outcome
_SIDES = (("left", "right"), ("first", "second"), ("1", "2"), ("a", "b"), ("0", "1"))
_WINNER = re.compile("(winner|winning|win|chosen|preferred|better)(id|name|item|model|system)?")
_LOSER = re.compile(
    "(loser|losing|lose|rejected|(not|un)chosen|(not|dis)preferred|worse)(id|name|item|model|system)?"
)
_ABOUT_WINNING = re.compile("^(winner|wins?|is|n)(?=.)|(?<=.)(wins?|won|better|preferred|s)$")
_OPTION = re.compile("(option|item|choice|alternative|candidate)([0-9]+|[a-z])")
_RANK_WORDS = {"best": -np.inf, "worst": np.inf}
_SAMPLE = 1000


class Pairs(NamedTuple):
    """The comparisons in a table."""

    rows: np.ndarray | slice
    """The position of each one's row."""
    cells: dict[str, pd.Series]
    """``item``, ``right`` and ``label``; for rankings, also ``prompt``."""
    used: list[int]
    """The positions of the columns that gave them."""
    note: str
    sides: tuple[str, ...] = ()
    """The names of the items' columns, if those say which was shown first."""


def pairs_in(frame: pd.DataFrame, roles: Roles, worker: pd.Series) -> Pairs:
    """The comparisons in any of their layouts. Columns with other uses have empty names."""
    names = list(frame.columns)
    if roles.rank is not None:
        return _rankings(frame, roles, worker)
    sides = _sides(names, roles.sides)
    keys = list(map(bare, names))
    if roles.label is None and "best" in keys and "worst" in keys:
        return _best_and_worst(frame, sides, worker)
    if len(sides) < 2 and candidates(names, "rank"):
        return _rankings(frame, replace(roles, item=names[sides[0]] if sides else None), worker)
    if len(sides) != 2:
        raise no_sides([name for name in names if name != ""])

    winner: int | None
    if roles.label is not None:
        winner = find_columns(names, winner=roles.label)["winner"]
    else:
        winner = _usual_winner(frame, sides)
    if winner is None:
        return _by_outcome(frame, sides)
    if winner in sides:
        return _winner_and_loser(frame, winner, sides[1 - sides.index(winner)])
    return _with_sides(frame, sides, slice(None), frame.iloc[:, winner], [winner])


def no_sides(names: Sequence[Hashable]) -> InputError:
    return InputError(
        f"Name the left item and then the right one with {option('item')}, as in item=['x', 'y'] "
        f"(--item x,y), or in from_long with left= and right=: two of {listed(names, 40)}."
    )


def side_words(sides: Sequence[Hashable]) -> dict[str, int]:
    """The outcome that each word means. The name of an item's column is one."""
    meaning = {word: outcome for outcome, words in _WORDS.items() for word in words}
    return meaning | dict(zip(map(bare, sides), (LEFT, RIGHT), strict=False))


def usual_prompt_column(names: Sequence[Hashable]) -> int | None:
    keys = list(map(bare, names))
    return next(
        (keys.index(key) for key in ("questionid", "promptid", "prompt") if key in keys), None
    )


def usual_sides(names: Sequence[Hashable]) -> list[int]:
    """Two names that show their order. The order of the columns is no proof of it."""
    left = candidates(names, "left")
    right = candidates(names, "right")
    if len(left) == len(right) == 1:
        return [*left, *right]
    spaced = [re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name)).lower() for name in names]
    words = [re.findall("[a-z]+|[0-9]+", name) for name in spaced]
    pairs = [
        [position, words.index(twin)]
        for position, name in enumerate(words)
        for first, second in _SIDES
        if first in name and (twin := [second if w == first else w for w in name]) in words
    ]
    return pairs[0] if len(pairs) == 1 else []


def _sides(names: list[Hashable], wanted: Sequence[Hashable | None]) -> list[int]:
    given = [name for name in wanted if name is not None]
    if given and len(given) < len(wanted):
        return list(find_columns(names, left=wanted[0], right=wanted[1]).values())
    if given:
        return list(dict.fromkeys(find_columns(names, item=name)["item"] for name in given))
    if {"best", "worst"} <= set(map(bare, names)):  # option1 and option2 are then not all there are
        return []
    return usual_sides(names) or _named_by_result(names, range(len(names)))


def _named_by_result(names: list[Hashable], among: Sequence[int]) -> list[int]:
    """The columns of the winner and the loser, if their names say so."""
    winners = [position for position in among if _WINNER.fullmatch(bare(names[position]))]
    losers = [position for position in among if _LOSER.fullmatch(bare(names[position]))]
    return [*winners, *losers] if len(winners) == len(losers) == 1 else []


def _usual_winner(frame: pd.DataFrame, sides: list[int]) -> int | None:
    names = list(frame.columns)
    rest = ["" if position in sides else name for position, name in enumerate(names)]
    found = _named_by_result(names, sides)[:1] + candidates(rest, "winner")
    if len(found) > 1:
        raise InputError(
            f"Several columns could say who won: {listed(frame.columns[found])}. Choose one with "
            f"{option('label')}, or winner= in from_long. An item's own column means that it won."
        )
    return found[0] if found else None


def _with_sides(
    frame: pd.DataFrame,
    sides: list[int],
    rows: np.ndarray | slice,
    winner: pd.Series,
    used: list[int],
) -> Pairs:
    left, right = (frame.iloc[rows, position] for position in sides)
    note = f"The left item is {left.name!r}, and the right one {right.name!r}."
    cells = {"item": left, "right": right, "label": winner}
    return Pairs(rows, cells, [*sides, *used], note, (str(left.name), str(right.name)))


def _winner_and_loser(frame: pd.DataFrame, winner: int, loser: int) -> Pairs:
    ties = list(_outcome_columns(frame, (), only=TIE))
    is_tie = np.zeros(len(frame), bool)
    if ties:
        is_tie = _counts(frame.iloc[:, ties]).any(axis=1)
    first = frame.iloc[:, winner]
    label = pd.Series(np.where(is_tie, "tie", "left"), frame.index, name=first.name)
    cells = {"item": first, "right": frame.iloc[:, loser], "label": label}
    note = f"{first.name!r} won against {frame.columns[loser]!r}, and the sides are not known."
    return Pairs(slice(None), cells, [winner, loser, *ties], note)


def _outcome_columns(
    frame: pd.DataFrame, sides: Sequence[int], only: int | None = None
) -> dict[int, int]:
    """The outcome of each column such as ``winner_model_a``, ``b_wins`` or ``tie``, by position."""
    meaning = side_words(frame.columns[list(sides)])
    found = {}
    for position, key in enumerate(map(bare, frame.columns)):
        outcome = meaning.get(key, meaning.get(_ABOUT_WINNING.sub("", key)))
        if position not in sides and outcome is not None and only in (None, outcome):
            found[position] = outcome
    return found


def _counts(columns: pd.DataFrame) -> np.ndarray:
    """Ticks, or whole numbers in which an empty cell is 0."""
    if all(is_ticks(cells) for _, cells in columns.items()):
        return is_ticked(columns).astype(np.int64)
    texts = pd.Index(columns.to_numpy(object).ravel(), object).fillna(0)
    counts = as_numbers(texts).reshape(columns.shape)
    bad = ~((counts >= 0) & (counts == np.floor(counts))).all(axis=1)
    if bad.any():
        raise InputError(
            f"The columns {listed(columns.columns)} must hold ticks or whole numbers, and do not "
            f"in {errors.rows(columns.index[bad])}."
        )
    _refuse_many(counts.sum())
    return counts.astype(np.int64)


def _by_outcome(frame: pd.DataFrame, sides: list[int]) -> Pairs:
    """A column for each outcome, which is ticked or holds a count."""
    found = _outcome_columns(frame, sides)
    if not {LEFT, RIGHT} <= set(found.values()):
        raise _no_winner(frame, sides)
    columns = frame.iloc[:, list(found)]
    counts = _counts(columns)
    several = counts.sum(axis=1) > 1
    if counts.max(initial=0) == 1 and several.any():
        raise InputError(
            f"More than one of {listed(columns.columns)} is ticked in "
            f"{errors.rows(frame.index[several])}."
        )
    counts = np.column_stack([counts, counts.sum(axis=1) == 0])  # such a row has no winner
    row, outcome = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    words = np.append(_NAMES[list(found.values())], "")
    winner = pd.Series(words[outcome], frame.index[row], name=", ".join(map(str, columns.columns)))
    return _with_sides(frame, sides, row, winner, list(found))


def _no_winner(frame: pd.DataFrame, sides: list[int]) -> QuestionError:
    """Each column that holds only sides or the row's ids may be a question of its own."""
    head = frame.head(_SAMPLE).astype("str")
    words = side_words(frame.columns[sides])
    questions = []
    for position, (name, cells) in enumerate(head.items()):
        is_id = (cells == head.iloc[:, sides[0]]) | (cells == head.iloc[:, sides[1]])
        is_winner = (is_id | cells.map(bare).isin(words))[cells.notna()]
        if position not in sides and name != "" and len(is_winner) and is_winner.all():
            questions.append(str(name))
    message = (
        f"No column is clearly the winner. Choose one with {option('label')}, or winner= in "
        f"from_long. The columns are {listed([name for name in frame.columns if name != ''], 40)}."
    )
    return QuestionError(message, {name: {"label": name} for name in questions})


def _rankings(frame: pd.DataFrame, roles: Roles, worker: pd.Series) -> Pairs:
    """A row for each item of each ranking. Without their ids, each worker made one ranking."""
    names = list(frame.columns)
    wanted = {"item": roles.item, "rank": roles.rank}
    if roles.ranking is not None or candidates(names, "ranking"):
        usual = roles.ranking is None
        wanted["ranking"] = names[candidates(names, "ranking")[0]] if usual else roles.ranking
    at = find_columns(names, **wanted)
    given = {role: frame.iloc[:, position] for role, position in at.items()}
    rows, cells = _ranked(worker, given.get("ranking", worker), given["item"], given["rank"])
    note = f"Read rankings, in which the lowest {given['rank'].name!r} is the best."
    return Pairs(rows, cells, list(at.values()), note)


def _best_and_worst(frame: pd.DataFrame, options: list[int], worker: pd.Series) -> Pairs:
    """A row for each set, with a column for each of its items."""
    keys = list(map(bare, frame.columns))
    options = options or [position for position, key in enumerate(keys) if _OPTION.fullmatch(key)]
    if len(options) < 2:
        raise InputError(
            f"These look like best-worst sets. List the columns of their items in {option('item')}."
        )
    texts = frame.astype("str").apply(lambda cells: cells.str.strip().str.removesuffix(".0"))
    shown = texts.iloc[:, options]
    ranks = np.full(shown.shape, None)
    ends = [keys.index(word) for word in _RANK_WORDS]
    for word, position in zip(_RANK_WORDS, ends, strict=True):
        chosen = texts.iloc[:, position]
        is_it = shown.eq(chosen, axis=0).to_numpy() & pd.isna(ranks)
        bad = chosen.notna().to_numpy() & ~is_it.any(axis=1)
        if bad.any():
            raise InputError(
                f"The {word} item is not one of the others in {listed(shown.columns)}, in "
                f"{errors.rows(frame.index[bad])}."
            )
        ranks[is_it] = word
    row, place = np.nonzero(shown.notna().to_numpy())
    items = pd.Series(frame.iloc[:, options].to_numpy(object)[row, place], frame.index[row])
    sets = pd.Series(row, items.index)
    first, cells = _ranked(worker.iloc[row], sets, items, pd.Series(ranks[row, place], items.index))
    note = f"Read best-worst sets of {listed(shown.columns)}, as the pairs whose order they show."
    return Pairs(row[first], cells, [*options, *ends], note)


def _ranked(
    worker: pd.Series, ranking: pd.Series, item: pd.Series, rank: pd.Series
) -> tuple[np.ndarray, dict[str, pd.Series]]:
    """For each pair whose order is known, the position of the better item, and the pair's cells."""
    ids = {"worker": worker, "ranking": ranking, "item": item}
    table = pd.DataFrame({role: _codes(cells, role) for role, cells in ids.items()})
    faults = {f"A rank has no {role}": table[role] < 0 for role in ids}
    faults["An item comes twice in one ranking"] = table.duplicated()
    refuse(
        f"{fault} in {errors.rows(rank.index[bad].unique())}."
        for fault, bad in faults.items()
        if bad.any()
    )
    table["group"] = table.groupby(["worker", "ranking"]).ngroup()
    sizes = np.bincount(table["group"])
    _refuse_many(np.sum(sizes * (sizes - 1)) / 2)

    ranks = _ranks(rank)
    best, worst = _places(table["group"], ranks)
    rows = table[["group"]].reset_index(names="row")
    pairs = rows.merge(rows, on="group")
    first = pairs["row_x"].to_numpy()
    second = pairs["row_y"].to_numpy()
    is_tie = (ranks[first] == ranks[second]) & (first < second)
    is_known = is_tie | (worst[first] < best[second])
    first = first[is_known]
    label = pd.Series(np.where(is_tie[is_known], "tie", "left"), item.index[first], name=rank.name)
    right = item.iloc[second[is_known]].set_axis(label.index)
    return first, {
        "item": item.iloc[first],
        "right": right,
        "label": label,
        "prompt": ranking.iloc[first],
    }


def _codes(cells: pd.Series, role: str) -> np.ndarray:
    """A stray space must not split a ranking."""
    column = distinct_ids(cells, role)
    return column.renamed(as_text(column.values).str.strip()).codes


def _refuse_many(n_pairs: float) -> None:
    if n_pairs > MAX_PAIRS:
        raise InputError(f"The table holds {n_pairs:,.0f} pairs; the limit is {MAX_PAIRS:,}.")


def _ranks(cells: pd.Series) -> np.ndarray:
    """Numbers, with NaN for an item that was shown and not ranked."""
    column = factorize(cells)
    words = as_text(column.values).str.strip().str.lower()
    numbers = np.where(words.isin(_RANK_WORDS), words.map(_RANK_WORDS), as_numbers(column.values))
    odd = np.isnan(numbers) & (words != "")
    if odd.any():
        raise InputError(f"A rank is a number, 'best' or 'worst', not {listed(words[odd])}.")
    return np.append(numbers, np.nan)[column.codes]


def _places(group: pd.Series, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best and the worst place that each item may have. Unranked items share those left."""
    top = 0 if (ranks == 0).any() else 1
    places = group.groupby(group).cumcount() + top
    tied = pd.DataFrame({"group": group, "rank": ranks})
    taken = ranks + tied.groupby(["group", "rank"]).cumcount()
    is_taken = pd.MultiIndex.from_arrays([group, places.astype(float)]).isin(
        pd.MultiIndex.from_arrays([group, taken])
    )
    free = places.mask(is_taken).groupby(group)
    is_ranked = ~np.isnan(ranks)
    best = np.where(is_ranked, ranks, free.transform("min"))
    worst = np.where(is_ranked, ranks, free.transform("max"))
    return best, worst
