"""From the files' votes to the data type of each kind of answer."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.wording import option
from crowd_models.data.account import Account
from crowd_models.data.annotations import Annotations, build_annotations
from crowd_models.data.classes import typed
from crowd_models.data.comparisons import Comparisons, build_comparisons
from crowd_models.data.ids import Column, as_text, factorize
from crowd_models.data.ratings import Ratings, build_ratings
from crowd_models.data.tags import Tags, build_tags
from crowd_models.data.votes import RawVotes, with_periods
from crowd_models.io.cells import NO_TAGS, numbered, tidy_ids, written
from crowd_models.io.fields import sides_of
from crowd_models.io.hints import hints
from crowd_models.io.options import Options
from crowd_models.io.parts import Part, joined, stacked, times
from crowd_models.io.pooling import check_pooling


def _votes(parts: list[Part], options: Options, account: Account) -> RawVotes:
    votes = joined(parts, account)
    notes = tuple(check_pooling(parts, votes, options))
    parts.clear()  # frees the tables before the votes are sorted
    return replace(votes, account=votes.account + Account(notes=notes))


def _classes(parts: list[Part], gold: Any, options: Options, account: Account) -> Annotations:
    time, votes = times(parts), _votes(parts, options, account)
    if time is not None:
        votes = with_periods(votes, time, asked=options.time is not None)
    if options.tag is not None and "True" not in votes.label.values:
        absent = f"No answer in {votes.source} holds the tag {options.tag!r}."
        if options.declared is None:  # with classes, as in a later batch, every vote can be a no
            raise InputError(absent)
        votes = replace(votes, account=votes.account + Account(notes=(absent,)))
    data = build_annotations(
        votes, gold, options.declared, options.repeats or "keep", options.gold_chosen
    )
    if options.declared is not None:
        return data
    data = replace(data, classes=typed(data.classes))
    return replace(data, account=data.account + Account(notes=tuple(hints(data, votes.source))))


def _ratings(parts: list[Part], gold: Any, options: Options, account: Account) -> Ratings:
    votes = _votes(parts, options, account)
    return build_ratings(
        votes, gold, options.declared, options.repeats or "keep", options.gold_chosen
    )


def _tags(parts: list[Part], gold: Any, options: Options, account: Account) -> Tags:
    votes = _votes(parts, options, account)
    given = votes.label.codes >= 0  # `build_tags` would take the others for answers with no tags
    texts = as_text(votes.label.values)
    votes = replace(
        votes,
        item=votes.item.only(given),
        worker=votes.worker.only(given),
        label=Column(votes.label.codes[given], texts.where(texts != NO_TAGS, "")),
        rows=votes.rows[given],
        account=votes.account + Account(left_out={"no label": int((~given).sum())}),
    )
    return build_tags(
        votes,
        gold,
        options.declared,
        options.separator,
        options.repeats or "keep",
        options.gold_chosen,
    )


def _comparisons(parts: list[Part], gold: Any, options: Options, account: Account) -> Comparisons:
    if options.gold is not None:
        raise InputError(f"For comparisons, {option('gold')} is a file of items and their scores.")
    votes = joined(parts, account)
    pairs = [[s.loc[p.votes.rows] for s in sides_of(p.table, options.item)] for p in parts]
    sides = [tidy_ids(factorize(written(pair[n]))) for n in (0, 1) for pair in pairs]
    both = stacked(sides)  # so that both columns are integers, or neither
    both, n = both._replace(values=numbered(both.values)), len(votes.rows)
    names = [side.name for side in pairs[0]]
    winner = votes.label.renamed(as_text(votes.label.values).str.strip())
    cells = {
        "left": _cells(Column(both.codes[:n], both.values), votes.rows, names[0]),
        "right": _cells(Column(both.codes[n:], both.values), votes.rows, names[1]),
        "worker": _cells(votes.worker, votes.rows, "worker"),
        "winner": _cells(winner, votes.rows, "winner"),
    }
    note = Account(notes=("The left item is {!r}, and the right one {!r}.".format(*names),))
    pair = factorize(both.codes[:n] * np.int64(len(both.values) + 1) + both.codes[n:])
    note += Account(notes=tuple(check_pooling(parts, replace(votes, item=pair), options)))
    return build_comparisons(
        cells, gold, options.repeats or "keep", votes.account + note, options.gold_chosen
    )


def _cells(column: Column, rows: pd.Index, name: Any) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(column.codes, column.values), rows, name=name)


BUILDERS: dict[str, Callable[..., Annotations | Ratings | Comparisons | Tags]] = {
    "classes": _classes,
    "ratings": _ratings,
    "comparisons": _comparisons,
    "tags": _tags,
}
