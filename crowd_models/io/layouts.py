"""Telling whether a table has a row per vote, per item or per worker."""

import re

import pandas as pd

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.frames import bare, candidates
from crowd_models.io.names import is_time, name_items, name_workers
from crowd_models.io.options import EVERY, Options
from crowd_models.io.surveys import FORMS_TIME, is_about_respondent, is_qualtrics
from crowd_models.io.table import HEAD, Table

_RESPONDENT = re.compile(
    "(participant|respondent|prolificp?|user|reviewer|grader)(id|name)?|responseid|emailaddress"
)


def layout_of(table: Table, options: Options) -> str:
    """Long, wide or by_worker, as the options and the header suggest."""
    columns = table.frame.columns
    if options.form.is_pair:
        return "long"
    if is_qualtrics(table):  # in which one response can also be one vote
        return "long" if options.item is not None and options.label is not None else "by_worker"
    if options.workers is not None:
        return "wide"
    asked = options.worker is not None or options.label not in (None, EVERY)
    if not options.header and not asked:
        raise InputError(
            f"Without a header, give the positions from 0 of {option('item')}, {option('worker')} "
            f"and {option('label')}, or set {option('format')} to wide if each column is a worker."
        )
    is_pairs = all(candidates(columns, role) for role in ("worker", "left", "right", "winner"))
    if is_pairs and options.item is None and not candidates(columns, "item"):
        raise InputError(f"These look like pairs of items. Set {option('answers')} to comparisons.")
    names = [name for name in columns if bare(name) != "responseid"]
    has_labels = candidates(names, "label") or (
        options.form.cell == "set" and candidates(names, "tags")
    )
    if not has_labels and _has_a_row_per_worker(table, options):
        return "by_worker"
    is_per_worker = table.owner is not None and list(map(bare, columns[1:])) == ["score"]
    return (
        "long" if asked or has_labels or is_per_worker or candidates(columns, "worker") else "wide"
    )


def names_workers(column: object) -> bool:
    """Whether this name surely means workers, as ``rater`` does and ``user`` does not."""
    return bool(candidates([column], "worker")) and not _RESPONDENT.fullmatch(bare(column))


def _has_a_row_per_worker(table: Table, options: Options) -> bool:
    """True if that is clear. If the table may be either way round, it is refused."""
    frame = table.frame.head(10 * HEAD)
    names = list(frame.columns)
    rest = [name for name in names if not is_about_respondent(name)]
    item = candidates(names, "item")
    if (
        len(rest) < 2
        or name_workers(rest)
        or any(bare(names[p])[:4] in ("item", "task") for p in item)
    ):
        return False
    who = [p for p, n in enumerate(names) if names_workers(n) or _RESPONDENT.fullmatch(bare(n))]
    who = [p for p in who if frame.iloc[:, p].nunique() > len(frame) / 2]
    first = frame.iloc[:, 0]
    is_form = bare(names[0]) in FORMS_TIME and is_time(first)
    by_name = name_items(rest)
    if options.label not in (None, EVERY) and options.label in names:
        return False
    if by_name and (who or is_form):
        return options.item is None or options.item not in names
    if options.item is not None or options.label not in (None, EVERY):
        return False
    if who and not item and names_workers(names[who[0]]) and frame.iloc[:, who[0]].is_unique:
        return True
    if options.worker is not None:
        return False
    # Google Forms writes no ISO times to CSV, so those are more likely to name items.
    is_form &= table.path.suffix == ".xlsx" or not re.match("[0-9]{4}-", str(first.iloc[0]))
    ids = first.dropna().astype("str").tolist()
    by_id = name_workers(ids) and (len(ids) < len(rest) or len(ids[0]) > 4)  # r1 may be a review
    if by_name or is_form or (who and not item) or by_id:
        raise either_way(frame.columns)
    return False


def either_way(columns: pd.Index) -> InputError:
    return InputError(
        f"It is not clear which way round the table is. If each row is a worker, set "
        f"{option('format')} to by_worker. If each row is an item, set it to wide, and name the "
        f"column of items with {option('item')}. The columns are {listed(columns, 20)}."
    )
