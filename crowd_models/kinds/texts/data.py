"""Answers that are free text."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from crowd_models._util.arguments import TableLike, Truth
from crowd_models._util.errors import InputError, listed, option
from crowd_models.core.fit import Fit
from crowd_models.core.kind import News
from crowd_models.data.answers import (
    LABEL,
    Arrays,
    Stored,
    stored_codes,
    stored_gold,
    stored_ids,
)
from crowd_models.data.frames import Roles, bare, split_chosen, truth_column
from crowd_models.data.gold import described
from crowd_models.data.ids import Column, as_text, match
from crowd_models.data.joining import FlatAnswers, joined, with_more_gold
from crowd_models.data.long import split_gold, table_votes
from crowd_models.data.values import Form, Missing, answer_column, as_cell
from crowd_models.data.votes import RawVotes, in_order
from crowd_models.io.options import Options
from crowd_models.io.rows import Rows
from crowd_models.kinds.texts.words import words_of

FORM = Form("text", arguments=("style",))
TRANSCRIPTS, TRANSLATIONS, SHORT_ANSWERS = STYLES = "transcripts", "translations", "short_answers"
MAX_WORDS = 20_000
MAX_ANSWERS = 1_000
MAX_CHARACTERS = 200_000
"""These three are for all the answers on one item."""
_OR = "\x1f"  # joins an item's accepted texts


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Texts(FlatAnswers):
    """Who wrote what about which item, under the user's own ids. Immutable.

    Make one with `from_long` or ``crowd_models.read(path, answers="texts")``.

    Attributes
    ----------
    items, workers
        The ids, as pandas Indexes.
    style
        As it was declared; or None, which leaves it to `aggregate`.
    account
        What was read and what was left out. Print it.

    Examples
    --------
    >>> cm.Texts.from_long({"item": [1, 1], "worker": ["ann", "bo"], "text": ["Hi!", "hi there"]})
    Texts: 2 answers on 1 item by 2 workers
    """

    item: np.ndarray
    worker: np.ndarray
    text: np.ndarray
    style: str | None = None

    kind = "texts"
    noun = "answer"
    per_answer = ("item", "worker", "text")
    no_gold = ""  # type: ignore[assignment]

    @classmethod
    def from_long(
        cls,
        frame: TableLike,
        *,
        item: Hashable | None = None,
        worker: Hashable | None = None,
        label: Hashable | None = None,
        style: str | None = None,
        gold: Truth | str | int | None = None,
        gold_chosen: str | None = None,
        repeats: str = "keep",
        missing: Missing | None = None,
    ) -> "Texts":
        """Texts from a table with one row for each answer. An empty cell is no answer.

        Parameters
        ----------
        frame
            A pandas, Polars or Arrow table, or a mapping of columns.
        item, worker, label
            Columns, by name or by position from 0; ``label`` holds the texts. Columns with usual
            names, such as ``text``, need not be given.
        style
            "transcripts" are merged word by word. Of "translations" and "short_answers", one
            worker's whole answer is kept. By default the answers show which they are.
        gold
            Known texts: a column, a mapping, a Series, or a table of item and text. An item can
            have several rows, one for each text that is accepted.
        gold_chosen, repeats, missing
            As in `Annotations.from_long`.

        Returns
        -------
        Texts

        Examples
        --------
        >>> table = {"item": [1, 2], "worker": [7, 7], "text": ["Hello.", "Goodbye."]}
        >>> cm.Texts.from_long(table, style="transcripts", gold={1: "Hello!"})
        Texts: 2 answers on 2 items by 1 worker; transcripts; 1 gold
        """
        column, known = split_gold(gold)
        votes = table_votes(frame, FORM, Roles(item, worker, label, gold=column), missing)
        return build(votes, known, gold_chosen, style, repeats)

    @cached_property
    def words(self) -> list[list[str]]:
        """By answer."""
        return list(map(words_of, self.text))

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each item's answers start, and where the last end."""
        return np.searchsorted(self.item, np.arange(len(self.items) + 1))

    def accepted(self, item: int) -> list[str]:
        """An item's gold."""
        return accepted_in(self.known[item])

    def to_frame(self) -> pd.DataFrame:
        """The answers as a table, sorted by item.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> cm.simulate("texts", random_seed=0).data.to_frame().columns.tolist()
        ['item', 'worker', 'text']
        """
        ids = {"item": self.items[self.item], "worker": self.workers[self.worker]}
        return pd.DataFrame(ids | {"text": pd.array(self.text, "str")})

    def arrays(self) -> Arrays:
        return {
            "vote_item": (("vote",), self.item),
            "vote_worker": (("vote",), self.worker),
            LABEL: (("vote",), self.text),
            "gold": (("item",), self.known),
            "declared_style": ((), np.array(self.style or "", object)),
        }

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        items = stored_ids(stored, "item")
        workers = stored_ids(stored, "worker")
        text = stored.pop(LABEL).astype(object)
        return cls(
            items,
            workers,
            item=stored_codes(stored, "vote_item", items, len(text)),
            worker=stored_codes(stored, "vote_worker", workers, len(text)),
            text=text,
            known=stored_gold(stored, items).astype(object),
            style=stored.pop("declared_style").item() or None,
        )

    def conformed(self, batch: Self | TableLike) -> Self:
        return batch if isinstance(batch, type(self)) else self.from_long(batch)  # type: ignore[return-value]

    def holds_gold(self, known: np.ndarray) -> np.ndarray:
        return known != self.no_gold

    def known_from(self, gold: Truth) -> np.ndarray:
        truth = true_texts(gold)
        at = match(truth.index, self.items)
        if (at < 0).any():
            lacking = listed(truth.index[at < 0])
            raise InputError(f"Gold is given for items that the answers lack: {lacking}.")
        known = np.full(len(self.items), self.no_gold, object)
        known[at] = truth.to_numpy(object)
        return known

    def _details(self) -> list[str]:
        return [self.style.replace("_", " ")] if self.style else []


def accepted_in(known: str) -> list[str]:
    return known.split(_OR) if known else []


def true_texts(truth: Truth) -> pd.Series:
    """Each item's accepted texts, in the form of ``Texts.known``."""
    truth, _ = split_chosen(truth)
    if isinstance(truth, Mapping):
        truth = pd.Series(list(truth.values()), pd.Index(list(truth), tupleize_cols=False))
    elif isinstance(truth, pd.DataFrame):
        truth = truth_column(truth, "writing", "text")
    elif not isinstance(truth, pd.Series):
        raise InputError("Known texts must be a mapping, a Series, or a table of item and text.")
    truth = truth.explode()
    text = _cleaned(answer_column(truth))
    truth = pd.Series(text.values[text.codes[text.codes >= 0]], truth.index[text.codes >= 0])
    by_item = truth.groupby(truth.index.to_flat_index(), sort=False, dropna=False)
    return by_item.agg(lambda texts: _OR.join(dict.fromkeys(texts))).rename_axis("item")


def _cleaned(column: Column) -> Column:
    """Without the spaces around them, and the control characters that a fit cannot hold."""
    column = as_cell(column, "text")
    texts = as_text(column.values).str.replace(f"[\0{_OR}]", " ", regex=True).str.strip()
    return column.renamed(texts.where(texts != ""))


def build(
    votes: RawVotes, gold: Truth | None, gold_chosen: str | None, style: str | None, repeats: str
) -> Texts:
    text = _cleaned(votes.label)
    rank = np.append(text.values.argsort().argsort(), -1)
    at, account = in_order(votes, rank[text.codes], repeats)
    data = Texts(
        votes.item.values,
        votes.worker.values,
        item=votes.item.codes[at],
        worker=votes.worker.codes[at],
        text=text.values.to_numpy(object)[text.codes[at]],
        known=np.full(len(votes.item.values), "", object),
        style=_style_named(style),
        account=account,
        periods=votes.periods and votes.periods.only(at),
    )
    spoken_of = described(votes.gold, gold, gold_chosen)
    if votes.gold:
        own = gold_chosen if spoken_of is votes.gold else None
        data = with_more_gold(data, pd.concat(votes.gold), own)
    return checked(data if gold is None else with_more_gold(data, gold, gold_chosen))


def _style_named(style: str | None) -> str | None:
    known = {bare(name).removesuffix("s"): name for name in STYLES}
    if style is not None and bare(style).removesuffix("s") not in known:
        raise InputError(f"{option('style')} must be one of {listed(STYLES)}, not {style!r}.")
    return style and known[bare(style).removesuffix("s")]


def checked(data: Texts) -> Texts:
    """Aligning an item takes time in proportion to the square of its size."""

    def refuse_past(limit: int, noun: str, counts: np.ndarray) -> None:
        if counts.max() > limit:
            raise InputError(
                f"Item {listed(data.items[[counts.argmax()]])} has {counts.max():,.0f} {noun} in "
                f"all, and the limit is {limit:,}. Split it into smaller items."
            )

    def by_item(counts: list[int]) -> np.ndarray:
        return np.bincount(data.item, counts, len(data.items))

    refuse_past(MAX_ANSWERS, "answers", np.bincount(data.item))
    n_characters = by_item(list(map(len, data.text))) + list(map(len, data.known))
    refuse_past(MAX_CHARACTERS, "characters", n_characters)
    if n_characters.max() > MAX_WORDS:
        n_known = [len(words_of(known)) for known in data.known]
        refuse_past(MAX_WORDS, "words", by_item(list(map(len, data.words))) + n_known)
    return data


def parse(rows: Rows, options: Options) -> Texts:
    repeats = options.repeats or "keep"
    return build(rows.votes(options), rows.gold, options.gold_chosen, options.style, repeats)


def updated(fit: Fit[Texts], news: News) -> Texts:
    data = fit.data if news.answers is None else joined(fit.data, news.answers)
    if isinstance(news.answers, Texts) and news.answers.style:
        data = replace(data, style=news.answers.style)
    if news.gold is not None:
        data = with_more_gold(data, news.gold, news.gold_chosen)
    return checked(data).described(news.tables)
