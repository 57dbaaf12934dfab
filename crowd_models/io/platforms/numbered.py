"""Several items on one page: ``Input.image1`` and ``Answer.pet1``, then 2, and so on."""

import re
from collections import defaultdict
from dataclasses import replace

import pandas as pd

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.frames import bare
from crowd_models.io.fields import short
from crowd_models.io.names import OCCASION, says, words
from crowd_models.io.options import Options
from crowd_models.io.table import Table

ITEM, PLACE = "(item)", "(place)"
"""The columns that `unstacked` adds: each row's item, and its place on the page."""

_KNOWN = re.compile("gold|golden|truth|true|correct|label|answer|class|category|type|is")

type Series = dict[str, list[str]]
"""From a name without its number, to the columns that have one, in order."""


def unstacked(table: Table, options: Options, asks: str, answers: str, gold: str = "") -> Table:
    """The table with a row for each item on a page. The last three are prefixes of columns."""
    frame = table.frame
    questions, inputs = _series(frame.columns, answers), _series(frame.columns, asks)
    if options.label is not None:
        wanted = bare(options.label)
        questions = {q: at for q, at in questions.items() if wanted in (bare(q), bare(short(q)))}
    sizes = {len(at) for at in inputs.values()}
    questions = {name: at for name, at in questions.items() if len(at) in sizes}
    if not questions:
        return table
    size = max(map(len, questions.values()))
    questions, inputs, known = (
        {name: at for name, at in each.items() if len(at) == size}
        for each in (questions, inputs, _series(frame.columns, gold) if gold else {})
    )
    stems = [bare(short(name)) for name in questions]
    by_name = options.item is not None or options.label is not None
    if size == 2 and set(stems) <= {"q", "question"} and not by_name:
        return table  # as likely to be two questions about a pair
    item = min(
        inputs, key=lambda n: (says(n, _KNOWN), bare(short(n)) not in stems, "id" not in words(n))
    )

    series = inputs | questions | known
    numbered = {column for at in series.values() for column in at}
    others = [c for c in frame.columns if c not in numbered and _starts(c, answers)]
    shared = frame.drop(columns=[*numbered, *others, *(c for c in series if c in frame)])
    pages = [
        shared.assign(**{name: frame[at[n]] for name, at in series.items()}, **{PLACE: n})
        for n in range(size)
    ]
    rows = pd.concat(pages).sort_index(kind="stable")
    rows[ITEM] = rows[item]
    unused = rows[list(inputs)].isna().all(axis=1)  # the last page of a batch is seldom full
    n_unused = int(rows.loc[unused, list(questions)].notna().any(axis=1).sum())
    rows = rows[~unused]
    if not options.form.is_pair:
        _refuse_ambiguous(rows, item, asks, options)
    if options.label is None and others:  # about the whole page, so that the user must choose
        rows = pd.concat([rows, shared.join(frame[others]).dropna(subset=others, how="all")])
    note = f"Each row holds {size} items, named by {item!r} and a number."
    account = Account(
        left_out={"answers in a place that shows no item": n_unused},
        notes=(note,) if options.item is None else (),
    )
    origin = rows.index.to_numpy()
    rows = rows.reset_index(drop=True)
    return replace(table, frame=rows, origin=origin, account=table.account + account)


def _starts(column: object, prefix: str) -> bool:
    return str(column).casefold().startswith(prefix.casefold())


def _series(columns: pd.Index, prefix: str) -> Series:
    """Columns whose names differ only by a number that counts up from 0 or 1.

    A name with two numbers, such as ``q2_5``, is in the longer of its two series.
    """
    found: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for column in (str(c) for c in columns if _starts(c, prefix)):
        for number in re.finditer("[0-9]+", column):
            found[column[: number.start()], column[number.end() :]][int(number[0])] = column
    series: Series = {}
    taken: set[str] = set()
    for (before, after), at in sorted(found.items(), key=lambda pair: -len(pair[1])):
        counts_up = min(at) < 2 and max(at) - min(at) + 1 == len(at) > 1
        if counts_up and taken.isdisjoint(at.values()):
            name = f"{before[len(prefix) :].rstrip('_-. ')}{after}".strip("_-. ") or "answer"
            series[before[: len(prefix)] + name] = [at[n] for n in sorted(at)]
            taken |= set(at.values())
    return dict(sorted(series.items(), key=lambda pair: columns.get_loc(pair[1][0])))


def _refuse_ambiguous(rows: pd.DataFrame, item: str, asks: str, options: Options) -> None:
    """One document under two queries is two items."""
    if options.item is not None:
        return
    inputs = [c for c in rows.columns if _starts(c, asks) and c != item]
    inputs = [c for c in inputs if not says(short(c), OCCASION) and bare(short(c)) != "id"]
    if varied := [c for c in inputs if rows.groupby(item)[c].nunique().max() > 1]:
        raise InputError(
            f"The same {item!r} comes with different {listed(varied)}. Say what makes an item with "
            f"{option('item')}: {item!r} alone, or {','.join([item, *varied])!r}."
        )
