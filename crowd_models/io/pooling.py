"""Votes on different things that one id would pool, as a table's other columns show."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, counted, listed, option
from crowd_models.data.frames import QuestionError, bare
from crowd_models.data.names import CONTENT, OCCASION, is_time, main_word, says
from crowd_models.data.sheets import BOX, SPAN, edge_names
from crowd_models.data.votes import RawVotes
from crowd_models.io.columns import Part
from crowd_models.io.options import EVERY_QUESTION, Options

_CRITERIA = ("criterion", "criteria", "aspect", "dimension")
_QUESTIONS = ("question", "questionid", *_CRITERIA)
_SUBJECTS = re.compile("model|system|metric|attribute|candidate|variant|condition|turn")
_VOTES = ("vote", "rating", "annotation", "judgment", "judgement")
_UNFINISHED = ("rejected", "draft", "discarded", "skipped", "cancelled", "canceled", "returned")
_SAMPLE = 100_000
_CHANCE = 0.01
_MOSTLY = 0.5
_LONGEST_OFFSET = 1e8  # a start and an end beyond this are times
_NEARLY_ALL = 0.95  # allows for a few rows that were saved twice
_OFTEN_ALIKE = 0.02


def check_pooling(parts: list[Part], votes: RawVotes, options: Options) -> Iterator[str]:
    """Refuse what is clearly pooled, and yield a note on what may be."""
    if len(parts) == 1 and parts[0].table.frame.columns.empty:
        return
    keys, cells = _sample(parts, votes)
    repeated = keys.duplicated(["item", "worker"], keep=False).to_numpy()
    columns = {name: pd.factorize(cells[name], use_na_sentinel=False)[0] for name in cells}
    asked = _CRITERIA if options.form.is_pair else _QUESTIONS
    for name, codes in columns.items():
        if bare(name) in asked and _varies(keys[["item", "worker"]], codes):
            raise _several(name, cells[name], parts[0].item, options, "questions about each item")
    if options.form.is_pair:  # the same two are rightly compared on many prompts
        return
    if options.repeats is None and options.item is None and repeated.mean() > _MOSTLY:
        _refuse_marks(cells)
    for name, codes in columns.items():
        if bare(name).endswith("status"):
            values = cells[name].dropna().unique()
            if odd := [value for value in values if bare(value) in _UNFINISHED]:
                yield (
                    f"Counted the rows whose {name!r} is {listed(odd)}. To leave them out, give "
                    f"the values to keep to {option('where')}."
                )
        is_subject = says(name, _SUBJECTS) and not OCCASION.fullmatch(main_word(name))
        is_subject = is_subject and _varies(keys[["worker"]], codes)  # and not the judge's model
        if repeated.any() and _explains(keys.assign(value=codes), repeated, is_subject):
            is_occasion = says(name, OCCASION) or main_word(name) in _VOTES or is_time(cells[name])
            if options.time is not None and name == getattr(votes.time, "name", None):
                is_occasion = True
                is_subject = False
            if options.repeats is None and (is_subject or not is_occasion):
                raise _several(name, cells[name], parts[0].item, options, "things under each item")
            yield f"Column {name!r} tells the repeats apart. They count as votes on one item."
        elif is_subject and _varies(keys[["item"]], codes):
            yield (
                f"Column {name!r} differs among an item's votes. If it names what was judged, "
                f"add it to {option('item')}."
            )
    if options.item is None and (shown := [n for n in cells if CONTENT.fullmatch(bare(n))]):
        yield from _check_content(keys, cells[shown[0]])
    if len(parts) > 1:
        yield from _check_files(keys, options)


def _refuse_marks(cells: pd.DataFrame) -> None:
    """A worker's spans or boxes on one item would pass for repeated votes."""
    for kind, shape in {"spans": SPAN, "boxes": BOX}.items():
        spelt = edge_names(list(map(bare, cells)), shape) or ()
        edges = [name for name in cells if bare(name) in spelt]
        if edges and pd.to_numeric(cells[edges[0]], errors="coerce").max() < _LONGEST_OFFSET:
            raise InputError(
                f"The columns {listed(edges)} show that the answers are {kind}. Set "
                f"{option('answers')} to {kind}. If they are repeated votes, set "
                f"{option('repeats')} to keep."
            )


def _sample(parts: list[Part], votes: RawVotes) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All the votes on some items, as codes; and the other cells in their rows, as text."""
    kept = votes.label.codes >= 0
    if (stride := len(kept) // _SAMPLE) > 1:
        kept &= (np.arange(len(votes.item.values)) % stride == 0)[votes.item.codes]
    at = np.flatnonzero(kept)
    starts = np.cumsum([0, *(len(part.votes.rows) for part in parts)])
    file = starts.searchsorted(at, "right") - 1
    keys = {role: getattr(votes, role).codes[at] for role in ("item", "worker", "label")}
    if votes.right is not None:
        keys["item"] = (
            keys["item"].astype(np.int64) * len(votes.right.values) + votes.right.codes[at]
        )
    frames = []
    for n, part in enumerate(parts):
        frame = part.table.frame
        rows = part.votes.rows[at[file == n] - starts[n]]
        frames.append(frame.loc[rows, ~frame.columns.duplicated()].astype("str"))
    return pd.DataFrame(keys | {"file": file}), pd.concat(frames, ignore_index=True)


def _varies(groups: pd.DataFrame, codes: np.ndarray) -> bool:
    """Whether some group holds several values."""
    distinct = groups.assign(value=codes).drop_duplicates()
    return bool(distinct.duplicated(list(groups.columns)).any())


def _explains(keys: pd.DataFrame, repeated: np.ndarray, is_subject: bool) -> bool:
    """Whether each worker's repeats on an item are spread evenly over a column's values.

    A time or a comment differs between any two rows, so it must also be more than chance.
    """
    if not _varies(keys[["label"]], keys["value"].to_numpy()) and not is_subject:
        return False  # another form of the answer
    counts = keys[repeated].groupby(["item", "worker", "value"]).size()
    spread = counts.groupby(["item", "worker"]).agg(["size", "min", "max"])
    is_even = (spread["size"] > 1) & (spread["min"] == spread["max"])
    if is_subject or is_even.mean() < _NEARLY_ALL:
        return bool(is_subject and (spread["size"] > 1).mean() > 0.5)
    in_item = keys.groupby(["item", "value"]).size()
    n = in_item.groupby("item").sum()
    alike_in_item = (in_item * (in_item - 1)).groupby("item").sum() / (n * (n - 1))
    uses = np.bincount(keys["value"])
    alike = (uses * (uses - 1)).sum() / (len(keys) * (len(keys) - 1))
    alike = np.maximum(alike, alike_in_item[spread.index.get_level_values("item")])
    return bool(alike.mean() > _OFTEN_ALIKE and np.prod(1 - alike[is_even.to_numpy()]) < _CHANCE)


def _several(name: str, cells: pd.Series, item: str, options: Options, what: str) -> InputError:
    values = list(cells.dropna().unique())
    advice = [f"Read one with where={{{name!r}: {listed(values[:1])}}} (--where)"]
    if not options.form.is_pair:
        both = [*item.split(","), name]
        advice.append(f"make each an item with item={both} (--item {','.join(both)})")
    kept = (
        ""
        if bare(name) in _QUESTIONS
        else f" If they are repeated votes, set {option('repeats')} to keep."
    )
    return QuestionError(
        f"Column {name!r} shows several {what}: {listed(values)}. {', or '.join(advice)}."
        f"{kept} {EVERY_QUESTION}",
        {v: {"label": options.question, "where": {**options.where, name: v}} for v in values[:100]},
    )


def _check_content(keys: pd.DataFrame, texts: pd.Series) -> Iterator[str]:
    content = pd.factorize(texts.str.replace(" ", "").str.strip().str.lower())[0]
    shown = keys[["file", "item"]].assign(content=content)[content >= 0]
    yield from check_ids(shown, [str(texts.name)], is_local=True)
    if _varies(shown[["item"]], shown["content"].to_numpy()):
        yield (
            f"Some items have more than one {texts.name!r}. If those are different items, name "
            f"them by it with {option('item')}."
        )


def _check_files(keys: pd.DataFrame, options: Options) -> Iterator[str]:
    """Files can repeat each other's workers."""
    in_files = keys.drop_duplicates(["item", "worker", "file"])
    if in_files.duplicated(["item", "worker"], keep=False).mean() > 0.5:
        advice = f"If each file is one worker's, set {option('worker')} to filename."
        one_each = not _varies(keys[["item"]], keys["worker"].to_numpy())
        if one_each and options.worker is None and options.repeats is None:
            raise InputError(
                f"Every file gives an item the same worker, so that column may describe the item. "
                f"{advice} If they are repeated votes, set {option('repeats')} to keep."
            )
        yield (
            "The files have the same workers on the same items, and count as repeated votes. If "
            f"they are about different things, read them one by one. {advice}"
        )


def check_ids(shown: pd.DataFrame, fields: Sequence[str], is_local: bool) -> Iterator[str]:
    """``shown`` has a ``file``, an ``item`` and the ``content`` of its ``fields``.

    Ids that are ``is_local`` start again in each project, so files may not agree on them.
    """
    shown = shown.drop_duplicates()
    pairs = shown.drop_duplicates(["item", "content"])
    if is_local and shown["file"].nunique() > 1:
        varied = pairs["item"][pairs.duplicated("item")]
        in_one_file = shown["item"][shown.duplicated(["file", "item"])]
        if not varied.isin(in_one_file).all() or _is_renumbered(shown):
            raise InputError(
                "The files number their tasks differently, as separate projects do. Join them on "
                f"what the tasks show, with {option('item')}: {listed(fields, 40)}."
            )
    if n := pairs["content"][pairs.duplicated("content")].nunique():
        names = ",".join(fields)
        yield (
            f"Found {counted(n, 'input')} under more than one id, and kept those as separate "
            f'items. To pool their votes, set item="{names}" (--item).'
        )


def _is_renumbered(shown: pd.DataFrame) -> bool:
    """Whether the files share inputs, mostly under other ids. One project has a few twins too."""
    n_files = shown.groupby("content")["file"].nunique()
    with_one_id = shown.groupby(["content", "item"]).size().groupby("content").max()
    renumbered = (with_one_id < n_files).sum()
    smallest = shown.groupby("file").size().min()
    return bool(renumbered > (n_files > 1).sum() / 2 and renumbered >= smallest / 10)
