"""Tables with one row per worker, as from Google Forms, Qualtrics and Prolific.

Also how the columns of answers are told from the others, which wide tables share.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.frames import QuestionError, bare, candidates, find_columns, is_truth, named
from crowd_models.data.grids import (
    check_items,
    first_cells,
    grid_votes,
    refuse_summary_rows,
    told_apart,
)
from crowd_models.data.ids import Column, as_numbers, as_text, spelling
from crowd_models.data.names import COMMENT, says
from crowd_models.data.values import sets_in
from crowd_models.io.cells import written
from crowd_models.io.columns import Part, several
from crowd_models.io.options import EVERY, EVERY_QUESTION, FILE_NAME, Options, Wanted
from crowd_models.io.tables import HEAD, Table, are_answers

FORMS_TIME = (
    *("timestamp", "zeitstempel", "horodateur", "horodatage", "marcatemporal", "tijdstempel"),
    *("carimbodedatahora", "informazionicronologiche", "отметкавремени"),
    *("タイムスタンプ", "时间戳记"),
)
IDS = (
    "prolific(p?id)?|participant(id)?|respondent(id)?",
    "(your)?e?mail(address)?|username",
    "(whatis)?(your)?(full)?name",
    "responseid|submissionid|id",
)
"""Names of columns that identify a respondent, best first."""

_ABOUT = re.compile(
    "|".join([*IDS, *FORMS_TIME, "unnamed0|index|"])
    + "|(start|end|recorded)date|(start|completion|lastmodified)time|status|ipaddress|progress"
    "|finished|duration(inseconds)?|recipient.*|external(data)?reference|location[a-z]+|responseset"
    "|distributionchannel|userlanguage|(total)?score|(study|session)id|timetaken|completioncode"
    "|(started|completed|reviewed|archived|.*accepted)at|totalapprovals|date|time"
    "|(whatis)?(your)?(age|sex|gender|nationality|country)|howoldareyou|ethnicity.*|countryof.*"
    "|(fluent|first)?languages?|(student|employment)status|.*consent.*"
    "|.*(firstclick|lastclick|pagesubmit|clickcount)"
)
_NOT_WORK = {
    "status": {
        "previews, tests and spam": "surveypreview surveytest spam previewspam importedspam",
        "rejected": "rejected",
        "returned or timed out": "returned timedout screenedout",
    },
    "distributionchannel": {"previews, tests and spam": "preview test"},
    "finished": {"unfinished responses": "false 0"},
}
_NOT_WORK_CODES = ["1", "2", "8", "9", "12", "17"]  # Qualtrics's statuses, exported as numbers
_A_NUMBER = "0"
_A_SENTENCE = "a sentence"
_MOST_COMPARED = 1000
_FEWEST_RISING = 3
"""Up to this many ratings can rise from left to right by chance."""


def is_about_respondent(name: Hashable) -> bool:
    """Whether a column of this name describes the person or the response, and is no item."""
    is_quiz = str(name).endswith(("[Score]", "[Feedback]"))
    return is_quiz or bool(_ABOUT.fullmatch(bare(name)) or candidates([name], "worker"))


def is_qualtrics(table: Table) -> bool:
    """Its header goes on for one or two more rows: the questions, and then their ids."""
    if table.frame.empty:
        return False
    top = table.frame.iloc[:2, :20].astype("str").fillna("").to_numpy()
    names = [bare(name) for name in table.frame.columns[:20]]
    again = any(
        n in ("responseid", "v1") and bare(c) == "responseid"
        for n, c in zip(names, top[0], strict=True)
    )
    has_ids = "responseid" in names and ("startdate" in names or "recordeddate" in names)
    has_ids = has_ids and table.frame.iloc[:HEAD, names.index("responseid")].is_unique
    return again or has_ids or any("ImportId" in cell[:12] for cell in top.flat)


def without_extra_headers(table: Table) -> tuple[Table, list[str], list[int]]:
    """The responses, each column's question, and the columns that Qualtrics shows to be none."""
    frame = table.frame
    titles = list(map(str, frame.columns))
    if not is_qualtrics(table):
        return table, titles, []
    n = 0
    others = []
    top = frame.head(2).astype("str").fillna("").to_numpy().tolist()
    for position, row in enumerate(top):
        if any("ImportId" in cell[:12] for cell in row):
            n = position + 1
            others = [
                p for p, c in enumerate(row) if not re.search(r"QID(?!.*_(DO|[0-9]+_TEXT)\b)", c)
            ]
    if n == 2 or "responseid" in map(bare, top[0]):
        n = max(n, 1)
        titles = [cell or name for cell, name in zip(top[0], titles, strict=True)]
        old = [bool(re.fullmatch("V[0-9]+", str(name))) for name in frame.columns]
        frame = frame.set_axis(np.where(old, titles, frame.columns), axis=1)
    account = Account(n, left_out={"further rows of the header": n})
    return replace(table, frame=frame.iloc[n:], account=table.account + account), titles, others


def only_work(table: Table) -> Table:
    """A long table from Qualtrics, without its further headers, previews and the like."""
    table = without_extra_headers(table)[0]
    reasons = _not_work(table)
    left_out = reasons.value_counts().to_dict()
    account = table.account + Account(sum(left_out.values()), left_out=left_out)
    return replace(table, frame=table.frame[reasons.isna()], account=account)


def _not_work(table: Table) -> pd.Series:
    """For each row, why it does not count; or a gap."""
    frame = table.frame
    reasons = pd.Series(None, frame.index, dtype="str")
    names = Counter(map(bare, frame.columns))
    for position, name in enumerate(map(bare, frame.columns)):
        for reason, marks in _NOT_WORK.get(name, {}).items():
            values = marks.split()
            if name == "status" and "spam" in reason and names["responseid"]:
                values += _NOT_WORK_CODES
            cells = frame.iloc[:, position].astype("str").map(bare, na_action="ignore")
            reasons = reasons.mask(reasons.isna() & cells.isin(values), reason)
    return reasons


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
    reasons = _not_work(table)
    frame = table.frame[reasons.isna()]
    names = told_apart(frame.columns)
    titles = [title or str(name) for title, name in zip(titles, names, strict=True)]
    sample = sample_of(frame, options)
    at, workers = _workers(replace(table, frame=frame), sample, options)
    free = [position for position in range(len(names)) if position != at]
    if options.item is not None:
        chosen = _listed(names, titles, free, options.item)
    else:
        free = [p for p in free if p not in others and _may_be_item(names[p], titles[p])]
        chosen = _choose(_questions(sample, titles, free), names, options.label)

    cells = frame.iloc[:, chosen].set_axis(names[chosen], axis=1)
    refuse_summary_rows(cells, pd.Index(workers))
    if options.item is None:
        refuse_answers_as_names(frame.iloc[:, chosen], options, "item")
        check_items(cells, options.marks)
    turned = grid_votes(cells.set_axis(pd.Index(workers)), frame.index)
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


def _workers(table: Table, sample: Column, options: Options) -> tuple[int | None, pd.Series]:
    """The position of the column that names the workers, and their names."""
    frame = table.frame
    names = list(frame.columns)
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
        return 0, pd.Series(told_apart(pd.Index(frame.iloc[:, 0].astype("str"))), frame.index)
    if options.header and (names[0] == "" or first_holds_ids(sample, list(range(len(names))))):
        return 0, written(frame.iloc[:, 0])
    if table.owner is not None:
        raise InputError(f"To join several files, each needs worker ids: use {option('worker')}.")
    return None, pd.Series(frame.index - table.first_row, frame.index)


def _listed(names: pd.Index, titles: list[str], free: list[int], item: Wanted) -> list[int]:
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


def _may_be_item(name: Hashable, title: str) -> bool:
    is_other = is_truth(name) or COMMENT.fullmatch(bare(name))
    return not (is_other or is_about_respondent(name) or is_about_respondent(title))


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
            at = other[0] + at
            answers |= other[1]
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


def sample_of(frame: pd.DataFrame, options: Options) -> Column:
    """The spellings in the first rows, with codes in the shape of rows by columns."""
    sample = first_cells(frame)
    values = sample.values
    names = as_text(values).map(spelling).astype("str")
    is_gap = options.marks.among(values)
    if options.cell == "number":  # two workers need never give the same number
        names = names.where(np.isnan(as_numbers(names.str.replace(",", "."))), _A_NUMBER)
    elif options.cell == "set":  # nor the same set of tags
        sets = sets_in(values, options.separator)
        firsts = [re.split("[;,]", str(each.names[0]))[0] if each.names else "[]" for each in sets]
        names = pd.Index(list(map(spelling, firsts)), dtype="str")
    elif options.cell == "text":  # nor the same sentence
        names = names.where(~names.str.contains(" "), _A_SENTENCE)
    return sample.renamed(names.where(~is_gap & (names != "")))


def refuse_answers_as_names(cells: pd.DataFrame, options: Options, chooser: str) -> None:
    """A file without a header would lose its first row, whose answers would become ids."""
    if not options.header:
        return
    names = pd.Index(list(map(str, cells.columns)), dtype="str")
    names = names[~options.marks.among(names) & (names != "")]
    answers = as_text(first_cells(cells).values).tolist()
    if options.cell == "number":
        given = as_numbers(pd.Index(answers, dtype="str").str.replace(",", "."))
        values = as_numbers(names.str.replace(",", "."))
        span = np.ptp(given[np.isfinite(given)]) if np.isfinite(given).any() else np.nan
        is_like = np.abs(values[:, None] - given[None, :_MOST_COMPARED]) <= span
        is_answer = is_like.any(axis=1) | names.isin(answers)
        is_ids = len(names) > _FEWEST_RISING and not are_answers(names, [answers])
    else:
        is_answer = names.map(spelling).isin(set(map(spelling, answers)))
        is_ids = False
    is_numbered = any(list(names) == list(map(str, range(n, n + len(names)))) for n in (0, 1))
    if is_answer.all() and not (is_numbered or is_ids):
        raise InputError(
            f"The first row, {listed(cells.columns)}, looks like votes, not names. If so, set "
            f"header=False (--no-header); if not, list the columns in {option(chooser)}."
        )


def first_holds_ids(sample: Column, free: list[int]) -> bool:
    """Whether the first column differs in every row, and is unlike the other ``free`` ones."""
    first = sample.codes[:, 0]
    is_ids = len(first) > 2 and first.min() >= 0 and len(np.unique(first)) == len(first)
    if is_ids and len(free) > 1:
        answers = np.setdiff1d(sample.codes[:, free[1:]], -1)
        return len(first) > len(answers) or 0 in strangers(sample, free, strict=True)
    return bool(is_ids)


def strangers(sample: Column, free: list[int], strict: bool) -> list[int]:
    """The columns that mostly hold what no other does.

    In a small table a worker can do so by chance. So unless ``strict``, it also takes three such
    values, or none at all in common with two or more other columns.
    """
    given = [codes[codes >= 0] for codes in sample.codes.T[free]]
    n_columns = np.bincount(np.concatenate([np.unique(codes) for codes in given]))
    found = []
    for position, codes in zip(free, given, strict=True):
        own = codes[n_columns[codes] == 1]
        is_sure = len(np.unique(own)) > 2 or (len(own) == len(codes) and len(free) > 2)
        if len(own) > max(1, len(codes) / 2) and (strict or is_sure):
            found.append(position)
    return found
