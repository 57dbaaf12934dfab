"""Tables with one row per worker and one column per item, as surveys give."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.frames import bare, candidates, find_columns, is_truth, named
from crowd_models.data.ids import Column
from crowd_models.data.votes import wide_votes
from crowd_models.io.cells import written
from crowd_models.io.fields import several
from crowd_models.io.names import COMMENT, says
from crowd_models.io.options import EVERY, EVERY_QUESTION, FILE_NAME, Options, QuestionError
from crowd_models.io.parts import Part
from crowd_models.io.spread import first_holds_ids, sample_of
from crowd_models.io.surveys import (
    FORMS_TIME,
    IDS,
    is_about_respondent,
    not_work,
    without_extra_headers,
)
from crowd_models.io.table import Table


def read_by_worker(table: Table, options: Options) -> Part:
    if any(given is not None for given in (options.workers, options.count, options.gold)):
        raise InputError(
            f"With a row per worker, {option('item')} lists the columns of votes and "
            f"{option('gold')} is a file. {option('workers')} and {option('count')} do not apply."
        )
    if options.time is not None:
        raise InputError(f"With a row per worker, {option('time')} cannot order a worker's votes.")
    if role := next(iter(options.about), None):
        raise InputError(f"With a row per worker, no column describes items. Give --{role} a file.")
    table, titles, others = without_extra_headers(table)
    reasons = not_work(table)
    frame, names = table.frame[reasons.isna()], _numbered(table.frame.columns)
    sample = sample_of(frame, options)
    at, workers = _workers(replace(table, frame=frame), sample, options)
    free = [position for position in range(len(names)) if position != at]
    if options.item is not None:
        chosen = _listed(names, titles, free, options.item)
    else:
        free = [p for p in free if p not in others and _may_be_item(names[p], titles[p])]
        chosen = _choose(_questions(sample, titles, free), names, options.label)

    cells = frame.iloc[:, chosen].apply(written).set_axis(names[chosen], axis=1)
    turned = wide_votes(cells.set_axis(pd.Index(workers)), frame.index)
    n_votes = table.frame.iloc[:, chosen].notna().sum(axis=1)
    left_out = {str(why): int(n) for why, n in n_votes.groupby(reasons).sum().items()}
    who = "in order" if at is None else f"named in column {names[at] or at!r}"
    notes = [
        f"Read a row for each worker, {who}, and a column for each item: {listed(names[chosen])}."
    ]
    if unused := [n for p, n in enumerate(names) if p != at and p not in chosen and n != ""]:
        notes.append(f"Did not use the columns {listed(unused, 20)}; {option('item')} chooses.")
    account = Account(len(table.frame), left_out=left_out, notes=tuple(notes))
    votes = replace(turned, item=turned.worker, worker=turned.item, account=account)
    return Part(table.only([]), votes)


def _numbered(names: pd.Index) -> pd.Index:
    """A form can ask about each picture in the same words."""
    if names.is_unique:
        return names
    nth = pd.Series(names).groupby(names).cumcount() + 1
    again = zip(names, nth, names.duplicated(keep=False), strict=True)
    return pd.Index([f"{name} ({n})" if twice else name for name, n, twice in again])


def _workers(table: Table, sample: Column, options: Options) -> tuple[int | None, pd.Series]:
    """The position of the column that names the workers, and their names."""
    frame, names = table.frame, list(table.frame.columns)
    if options.worker == FILE_NAME and not named(names, FILE_NAME):
        return None, pd.Series(table.owner or table.path.stem, frame.index)
    if options.worker is not None:
        at = find_columns(names, worker=options.worker)["worker"]
        return at, written(frame.iloc[:, at])
    usual = [p for ids in IDS for p, name in enumerate(names) if re.fullmatch(ids, bare(name))]
    for at in *candidates(names, "worker"), *usual:
        cells = written(frame.iloc[:, at])
        is_anonymous = len(cells) > 1 and cells.nunique() == 1
        if not (cells.hasnans or is_anonymous):
            return at, cells
    if bare(names[0]) in FORMS_TIME and not frame.iloc[:, 0].hasnans:  # two can share a second
        return 0, pd.Series(_numbered(pd.Index(frame.iloc[:, 0].astype("str"))), frame.index)
    if options.header and (names[0] == "" or first_holds_ids(sample, list(range(len(names))))):
        return 0, written(frame.iloc[:, 0])
    if table.owner is not None:
        raise InputError(f"To join several files, each needs worker ids: use {option('worker')}.")
    return None, pd.Series(frame.index - table.first_row, frame.index)


def _listed(names: pd.Index, titles: list[str], free: list[int], item: object) -> list[int]:
    chosen = set()
    for wanted in several(item, list(names)):
        is_pattern = "*" in str(wanted) and wanted not in names
        pattern = str(wanted).replace("[", "[[]")
        found = (
            [p for p in free if any(fnmatchcase(str(n), pattern) for n in (names[p], titles[p]))]
            if is_pattern
            else named(list(names), wanted)
        )
        if not found:
            raise InputError(
                f"With a row per worker, {option('item')} lists the columns that are items, or is "
                f"a pattern such as 'Q*'. {wanted!r} is none of {listed(names, 40)}."
            )
        chosen |= set(found)
    return sorted(chosen)


def _may_be_item(name: object, title: str) -> bool:
    return not (is_about_respondent(name) or is_about_respondent(title) or is_truth(name))


def _questions(sample: Column, titles: list[str], free: list[int]) -> dict[str, list[int]]:
    """The columns of each question that was asked about items.

    Columns are one question if they are worded alike, or else if they share answers. Free text is
    no question.
    """
    given = {p: codes[codes >= 0] for p in free if ((codes := sample.codes[:, p]) >= 0).any()}
    n_columns = Counter(code for codes in given.values() for code in set(codes.tolist()))
    wordings = defaultdict(list)
    for p in given:
        wordings[_wording(titles[p])].append(p)
    series = {name: at for name, at in wordings.items() if len(at) > 1 and bare(name) != "q"}
    in_series = {p for at in series.values() for p in at}

    def is_free_text(at: list[int]) -> bool:
        codes = np.concatenate([given[p] for p in at]).tolist()
        own = {code for code in codes if n_columns[code] == 1}
        is_mostly_own = len(own) > len(codes) / 2
        return is_mostly_own and (len(own) > 3 or says(titles[at[0]], COMMENT))

    series = {name: at for name, at in series.items() if not is_free_text(at)}
    single = [p for p in given if p not in in_series and not is_free_text([p])]
    is_parallel = len({tuple(_subject(titles[p]) for p in at) for at in series.values()}) == 1
    if series and is_parallel and len(in_series) > len(single):
        # A lone question with answers of its own, such as consent, is about no item.
        answers = {code for p in in_series for code in given[p].tolist()}
        rest = [p for p in single if answers & {*given[p]} and not says(titles[p], COMMENT)]
        return series | {titles[at[0]]: at for at in _sharing([[p] for p in rest], given)}
    groups = _sharing([*series.values(), *([p] for p in single)], given)
    # Columns on which everyone agrees may share no answer with the rest, and still be items.
    varied = [at for at in groups if any(len(set(given[p])) > 1 for p in at)]
    if len(varied) <= 1 and groups:
        groups = [sorted(p for at in groups for p in at)]
    return {titles[at[0]]: at for at in groups}


def _wording(title: str) -> str:
    """A question without what says which item it is about: a number, a file, or a grid's row."""
    title = re.sub(r"\S+\.(jpe?g|png|gif|wav|mp[34])\b", "#", title, flags=re.IGNORECASE)
    return re.sub(r"[0-9]+", "#", re.sub(r" \[.*\]$| - .*", "", title, flags=re.DOTALL))


def _subject(title: str) -> tuple[str, ...]:
    row = re.findall(r" \[(.*)\]$| - (.*)", title, flags=re.DOTALL)
    return tuple(row[0] if row else re.findall("[0-9]+", title))


def _sharing(groups: list[list[int]], given: dict[int, np.ndarray]) -> list[list[int]]:
    """The groups, with those that have an answer in common joined."""
    found: list[tuple[list[int], set[int]]] = []
    for at in groups:
        answers = {code for p in at for code in given[p].tolist()}
        for other in [other for other in found if other[1] & answers]:
            found.remove(other)
            at, answers = other[0] + at, other[1] | answers
        found.append((at, answers))
    return sorted(sorted(at) for at, _ in found)


def _choose(questions: dict[str, list[int]], names: pd.Index, label: object) -> list[int]:
    found = list(questions)
    if label not in (None, EVERY):
        found = [name for name in questions if bare(name) == bare(label)]
    if len(found) == 1 and label != EVERY:
        return questions[found[0]]
    if not questions:
        raise InputError(
            f"No column holds votes. List them with {option('item')}: {listed(names, 40)}."
        )
    raise QuestionError(
        f"The columns hold several questions. Choose with {option('label')} one of "
        f"{listed(list(questions), 20)}; or list the columns that are items in {option('item')}, "
        f"where 'Q*' or '*' stands for many. {EVERY_QUESTION}",
        {name: {"label": name} for name in found},
    )
