"""From sheets to `Regions`, with every mark checked; and adding to a study."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from crowd_models._util.arguments import TableLike, Truth
from crowd_models._util.errors import InputError, counted, listed, named, warn
from crowd_models.core.fit import Fit
from crowd_models.core.kind import News
from crowd_models.data.answers import Account, Answers
from crowd_models.data.frames import as_frame
from crowd_models.data.gold import declared, need_gold
from crowd_models.data.ids import Column, distinct_ids, extend, is_text, match
from crowd_models.data.labels import MAX_CLASSES, merge_spellings, typed
from crowd_models.data.sheets import IMAGE_SIZE, Shape, as_sheet, refuse_rows
from crowd_models.kinds._marks.regions.data import BLANK, Marks, Regions
from crowd_models.kinds._marks.regions.geometry import sweep

MAX_OVERLAPS = 2_000_000
"""Pairs of marks on one item that share part of a text, or of an image's width."""
_ROUNDING = 1  # pixel, by which tools overshoot an image
_FARTHEST = 2**40


def from_table[R: Regions](
    cls: type[R],
    frame: TableLike,
    roles: dict[str, Hashable | None],
    gold: Truth | None,
    gold_chosen: str | None,
    about_items: pd.DataFrame | None = None,
) -> R:
    """``about_items`` has further columns of the sheet, by item."""
    sheet = as_sheet(as_frame(frame), cls.shape, **roles)
    if about_items is not None:
        at = match(sheet["item"], about_items.index.rename("item"))
        if (at < 0).any():
            lacking = sheet["item"][at < 0].unique()
            raise InputError(f"There is no {about_items.columns[0]} for {named('item', lacking)}.")
        sheet = sheet.assign(**{name: about_items[name].to_numpy()[at] for name in about_items})
    data = build(cls, sheet, Account(len(sheet)))
    need_gold(gold_chosen, has_gold=gold is not None)
    return data if gold is None else with_gold(data, truth_sheet(gold, data, roles), gold_chosen)


def build[R: Regions](cls: type[R], sheet: pd.DataFrame, account: Account) -> R:
    item = _ids(sheet, "item")
    worker = _ids(sheet, "worker")
    place = _places(sheet, cls.shape)
    label, notes = _labels(sheet, place, cls.shape)
    if not len(label.values):
        raise InputError(f"No answer has a {cls.shape.noun}. {account}")
    texts = _by_item(sheet, "text", item).fillna("").astype("str").str.replace("\0", " ")
    if cls.shape.is_text:
        size = texts.str.len().where(texts != "").to_numpy(float)[:, None]
    else:
        size = np.column_stack([_by_item(sheet, name, item).astype(float) for name in IMAGE_SIZE])
    rows, n_twice = _in_order(Marks(item.codes, worker.codes, label.codes, place))
    data = cls(
        item.values,
        worker.values,
        labels=label.values.rename("label"),
        rows=rows,
        known=rows.only(np.arange(0)),
        size=size,
        texts=texts.to_numpy(object),
    )
    _refuse_outside(sheet, data, item.codes, place)
    _refuse_crowded(data)
    again = {"marks that a worker made twice": n_twice}
    notes.append(f"A vote is all the {cls.kind} that one worker marked on one item.")
    account += Account(votes_kept=data.n_votes, left_out=again, notes=tuple(notes))
    return replace(data, account=account)


def _ids(sheet: pd.DataFrame, role: str) -> Column:
    ids = distinct_ids(sheet[role], role).sorted()
    refuse_rows(sheet, ids.codes < 0, f"There is no {role}")
    return Column(ids.codes, ids.values.rename(role))


def _places(sheet: pd.DataFrame, shape: Shape) -> np.ndarray:
    place = sheet[list(shape.edges)].to_numpy(float)
    is_given = ~np.isnan(place)
    lacks_some = is_given.any(axis=1) & ~is_given.all(axis=1)
    refuse_rows(sheet, lacks_some, f"A {shape.noun} lacks some of {listed(shape.edges)}")
    n_axes = len(shape.edges) // 2
    for low, high in zip(shape.edges[:n_axes], shape.edges[n_axes:], strict=True):
        fault = f"A {shape.noun} is inverted or empty: its {high} must be more than its {low}"
        refuse_rows(sheet, (sheet[high] <= sheet[low]).to_numpy(bool), fault)
    if shape.is_text:
        refuse_rows(sheet, (place % 1 > 0).any(axis=1), "A span's offsets must be whole numbers")
    return place


def _labels(sheet: pd.DataFrame, place: np.ndarray, shape: Shape) -> tuple[Column, list[str]]:
    is_mark = ~np.isnan(place[:, 0])
    if "label" not in sheet or sheet["label"].isna().all():
        names = pd.Index([shape.noun] * bool(is_mark.any()), dtype="str")
        note = f"There are no labels, so every mark is called {shape.noun!r}."
        return Column(np.where(is_mark, 0, BLANK).astype(np.int32), names), [note]
    label = distinct_ids(sheet["label"], "label")
    notes: list[str] = []
    if len(label.values) > MAX_CLASSES:
        raise InputError(
            f"There are {len(label.values):,} different labels, such as "
            f"{listed(label.values[:3])}; the limit is {MAX_CLASSES:,}."
        )
    if is_text(label.values):
        label, notes = merge_spellings(label, "label")
    refuse_rows(sheet, is_mark & (label.codes < 0), f"A {shape.noun} has no label")
    fault = f"A label has no {shape.noun}. Leave it empty if the worker marked nothing"
    refuse_rows(sheet, ~is_mark & (label.codes >= 0), fault)
    return Column(label.codes, typed(label.values)).sorted(), notes


def _by_item(sheet: pd.DataFrame, name: str, item: Column) -> pd.Series:
    """What some of an item's rows say of it. They must agree."""
    if name not in sheet:
        return pd.Series(None, range(len(item.values)), object)
    by_item = sheet[name].groupby(item.codes)
    if (differs := by_item.nunique().to_numpy() > 1).any():
        raise InputError(
            f"The {name} differs among the answers on {named('item', item.values[differs])}, so "
            "their marks cannot be compared. If those are different items, give them their own ids."
        )
    return by_item.first()


def _in_order(rows: Marks) -> tuple[Marks, int]:
    """Sorted, with each mark once and a blank row only for an empty answer; and how many went."""
    table = pd.DataFrame(rows.place).assign(item=rows.item, worker=rows.worker, label=rows.label)
    is_blank = rows.label == BLANK
    is_copy = table.duplicated().to_numpy()
    has_marks = table.groupby(["item", "worker"])["label"].transform("max").to_numpy() != BLANK
    rows = rows.only(~is_copy & ~(is_blank & has_marks))
    order = np.lexsort([rows.label, *rows.place.T[::-1], rows.worker, rows.item])
    return rows.only(order), int((is_copy & ~is_blank).sum())


def _refuse_outside(
    sheet: pd.DataFrame, data: Regions, item: np.ndarray, place: np.ndarray
) -> None:
    shape = data.shape
    slack = 0 if shape.is_text else _ROUNDING
    low, high = np.split(place, 2, axis=1)
    is_outside = (low < -slack) | (high > np.fmin(data.size[item] + slack, _FARTHEST))
    whole = "text" if shape.is_text else "image"
    refuse_rows(sheet, is_outside.any(axis=1), f"A {shape.noun} reaches outside its {whole}")
    if "quote" in sheet:
        at = np.flatnonzero(sheet["quote"].notna() & (data.texts[item] != "") & (high[:, 0] > 0))
        quotes = sheet["quote"].iloc[at].astype("str")
        differs = np.zeros(len(sheet), bool)
        differs[at] = [
            text[start:end].split() != quote.split()
            for text, (start, end), quote in zip(
                data.texts[item[at]], place[at].astype(int), quotes, strict=True
            )
        ]
        refuse_rows(sheet, differs, "A span's offsets do not cover the text that it quotes")


def _refuse_crowded(data: Regions) -> None:
    marks = data.marks
    order, n_inside = sweep(marks.item, marks.place)
    for counts, limit, what in [
        (np.bincount(marks.item), data.most_marks, "marks"),
        (np.bincount(marks.item[order], n_inside), MAX_OVERLAPS, "pairs of marks that may overlap"),
    ]:
        if counts.max() > limit:
            raise InputError(
                f"Item {listed(data.items[[counts.argmax()]])} has {counts.max():,.0f} {what}, and "
                f"the limit is {limit:,}. Split it into smaller items."
            )


def truth_sheet(
    truth: Truth, data: Regions, roles: dict[str, Hashable | None] | None = None
) -> pd.DataFrame:
    """``roles`` are the answers' columns, which the truth can share."""
    if isinstance(truth, pd.Series) or not (hasattr(truth, "columns") or isinstance(truth, dict)):
        raise InputError(
            f"Known {data.kind} must be a table of item, {', '.join(data.shape.edges)} and label."
        )
    frame = as_frame(truth)
    asked = {role: (roles or {}).get(role) for role in ("item", "label")}
    shared = {role: name if name in frame else None for role, name in asked.items()}
    return as_sheet(frame, data.shape, **shared)


def true_marks(sheet: pd.DataFrame, data: Regions) -> tuple[Marks, pd.Index]:
    """The marks on the study's items; and its labels, followed by any that only these have."""
    item = match(sheet["item"], data.items)
    sheet = sheet[item >= 0]
    item = item[item >= 0]
    place = _places(sheet, data.shape)
    if "text" in sheet:
        own = data.texts[item]
        differs = sheet["text"].notna() & (own != "") & (sheet["text"].astype(object) != own)
        refuse_rows(
            sheet, differs.to_numpy(), "The known spans are on another text than the answers"
        )
    _refuse_outside(sheet, data, item, place)
    label, _ = _labels(sheet, place, data.shape)
    if "label" not in sheet or sheet["label"].isna().all():
        if len(label.values) and len(data.labels) > 1:
            raise InputError(f"The known {data.kind} need a column 'label'.")
        label = Column(label.codes, data.labels)
    label = label.recoded(*extend(data.labels, label.values))
    return _in_order(Marks(item, np.zeros_like(item), label.codes, place))[0], label.values


def with_gold[R: Regions](data: R, sheet: pd.DataFrame, gold_chosen: str | None) -> R:
    """It replaces any earlier gold on the same items."""
    refuse_rows(sheet, sheet["item"].isna().to_numpy(), "The gold has no item")
    if len(unknown := sheet["item"][match(sheet["item"], data.items) < 0].unique()):
        raise InputError(f"Gold is given for items that the answers lack: {listed(unknown)}.")
    given, labels = true_marks(sheet, data)
    is_given = np.bincount(given.item, minlength=len(data.items)) > 0
    words = sheet["chosen"].set_axis(sheet["item"]) if "chosen" in sheet else None
    chosen = np.where(is_given, declared(words, gold_chosen, data.items, is_given), data.chosen)
    kept = data.known.only(~is_given[data.known.item])
    known, _ = _in_order(Marks._make(map(np.concatenate, zip(kept, given, strict=True))))
    result = replace(data, labels=labels, known=known, chosen=chosen.astype(np.int8))
    changed = _differing(data.gold, result.gold, ["item"])
    if len(changed := changed["item"][data.is_gold[match(changed["item"], data.items)]]):
        warn(f"Replaced the earlier gold of {named('item', changed.to_numpy())}.")
    return result


def _differing(first: pd.DataFrame, second: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The keys of the rows that only one of the tables has."""
    both = pd.concat([first.astype(object), second.astype(object)])
    return both.drop_duplicates(keep=False)[keys].drop_duplicates()


def updated[R: Regions](fit: Fit[R], news: News) -> R:
    data = fit.data if news.answers is None else _joined(fit.data, news.answers)
    if news.gold is not None:
        data = with_gold(data, truth_sheet(news.gold, data), news.gold_chosen)
    return data.described(news.tables)


def _joined[R: Regions](earlier: R, batch: Answers | TableLike) -> R:
    """A worker has one answer on an item, so a later one replaces the earlier."""
    if not isinstance(batch, Answers):
        batch = from_table(type(earlier), batch, {"item": None, "worker": None}, None, None)
    if not isinstance(batch, type(earlier)):
        raise InputError(f"This fit is of {earlier.kind}, and the new answers are {batch.kind}.")
    old = _full_sheet(earlier)
    new = _full_sheet(batch)
    for role in "item", "worker":
        own = earlier.ids()[role]
        at, ids = extend(own, batch.ids()[role])
        old[role] = ids[getattr(earlier.rows, role)]
        new[role] = ids[at[getattr(batch.rows, role)]]
    keys = ["item", "worker"]
    is_again = pd.MultiIndex.from_frame(old[keys]).isin(pd.MultiIndex.from_frame(new[keys]))
    again = old[is_again].drop_duplicates(keys)[keys]
    columns = [*keys, *earlier.shape.edges, "label"]
    n_changed = len(_differing(old[is_again][columns], new[columns].merge(again), keys))
    if n_changed:
        warn(
            f"Replaced {counted(n_changed, 'earlier answer')} by the same worker's new answer on "
            "the same item. If these are other items, give them new ids."
        )
    # A replaced answer stays as a blank row, for what it says of its item.
    old.loc[is_again, columns[2:]] = np.nan
    account = earlier.account + batch.account
    account += Account(left_out={"earlier answers that were given again": len(again)})
    data = build(type(earlier), pd.concat([old, new]), replace(account, votes_kept=0))
    for part in earlier, batch:
        if part.is_gold.any():
            data = with_gold(data, part.gold, None)
            chosen = data.chosen.copy()
            chosen[match(part.items[part.is_gold], data.items)] = part.chosen[part.is_gold]
            data = replace(data, chosen=chosen)
    return data


def _full_sheet(data: Regions) -> pd.DataFrame:
    sheet = data.to_frame().astype(dict.fromkeys(data.shape.edges, float) | {"label": object})
    if data.shape.is_text:
        return sheet.assign(text=pd.Series(data.texts[data.rows.item]).replace("", None))
    return sheet.assign(**dict(zip(IMAGE_SIZE, data.size[data.rows.item].T, strict=True)))
