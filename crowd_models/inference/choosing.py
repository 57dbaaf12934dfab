"""Choosing answers for a kind whose doubt about an item can be taken for a normal variance.

An answer of precision p, on a question whose items' variances add up to v, tells log₂(1 + p v) / 2
bits. Answers are chosen greedily, and each shrinks the variances for the next.
"""

import heapq
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, counted, listed, warn
from crowd_models.core.choosing import Offer, Progress, Wanted, read_offer
from crowd_models.core.fit import Fit
from crowd_models.core.kind import CanChoose
from crowd_models.data.answers import Answers

type Question = tuple[int, ...]
"""The positions of its items."""


class Doubts(NamedTuple):
    table: pd.DataFrame
    """By item, with the ``probability`` that `progress` reports."""
    variance: np.ndarray
    """By item. One more entry, the last, is for an item that the fit has not seen."""
    precision: np.ndarray
    """By worker: that of one answer."""


class ChoosesByVariance[D: Answers](CanChoose[D]):
    """`next_votes` and `progress`, from a kind's `Doubts`."""

    roles: tuple[str, ...] = ("item",)
    """The arrays of the answers that hold a question's items."""
    sure_of = "whose label has"
    caveat = ""

    @abstractmethod
    def doubts(self, fit: Fit[D], /) -> Doubts: ...

    def questions(self, fit: Fit[D], /) -> np.ndarray:
        """Those worth asking, with a column for each role."""
        return np.arange(len(fit.data.items))[:, None]

    def sharpness(self, fit: Fit[D], questions: np.ndarray, /) -> np.ndarray:
        """What multiplies a worker's precision on each question. Its items may be new."""
        return np.ones(len(questions))

    def can_ask_again(self, data: D, /) -> bool:
        return False

    def progress(self, fit: Fit[D], threshold: float) -> Progress:
        table = self.doubts(fit).table
        stuck = table.index[self._is_stuck(fit.data) & (table["probability"] < threshold)]
        return Progress.of(table, threshold, self.caveat, stuck, _beyond_reach, self.sure_of)

    def next_votes(self, fit: Fit[D], wanted: Wanted) -> pd.DataFrame:
        data = fit.data
        if unused := [*wanted.tables.given(), *["classifier"] * (wanted.classifier is not None)]:
            raise InputError(f"next_votes cannot use {listed(unused)} with {data.kind}.")
        offer = read_offer(data.items, data.workers, wanted.candidates, self.roles)
        table, variance, precision = self.doubts(fit)
        n_new = len(offer.items) - len(data.items)
        is_open = ~data.is_gold & (table["probability"].to_numpy() < (wanted.threshold or np.inf))
        if wanted.threshold and offer.given is None and (n := sum(is_open & self._is_stuck(data))):
            warn(f"{_beyond_reach(n, wanted.threshold)} No votes were chosen for them.")
        is_open = np.append(is_open, np.ones(n_new, bool))
        variance = np.append(variance[:-1], np.full(n_new, variance[-1]))
        typical = np.median(precision)
        precision = np.append(precision, np.full(len(offer.workers) - len(precision), typical))
        if wanted.strategy == "entropy":
            precision[:] = typical

        questions = self.questions(fit) if offer.given is None else offer.positions[:, :-1]
        questions = np.unique(questions[is_open[questions].any(axis=1)], axis=0)
        asked = None if self.can_ask_again(data) else self._asked(data)
        market = _Market(offer, precision, wanted.limit, asked)
        picks = _greedy(questions, self.sharpness(fit, questions), variance, market)
        chosen = pd.DataFrame(islice(picks, wanted.n), columns=["question", "worker", "score"])
        question, worker = chosen[["question", "worker"]].to_numpy(int).T
        return offer.table(questions[question], worker, chosen["score"].to_numpy(float))

    def _asked(self, data: D) -> pd.DataFrame:
        """Each question that a worker has answered, once, whatever the order of its items."""
        items = np.sort(np.column_stack([getattr(data, role) for role in self.roles]), axis=1)
        return pd.DataFrame(items).assign(worker=vars(data)["worker"]).drop_duplicates()

    def _is_stuck(self, data: D) -> np.ndarray:
        """Whether every worker has answered all that could be asked about each item."""
        counts = np.bincount(
            self._asked(data).iloc[:, :-1].to_numpy().ravel(), None, len(data.items)
        )
        possible = len(data.workers) * (len(data.items) - 1) ** (len(self.roles) - 1)
        return (counts >= possible) & (not self.can_ask_again(data))


def _beyond_reach(n: int, threshold: float) -> str:
    return (
        f"{counted(n, 'item')} cannot reach {threshold:g}, as every worker has answered there. Ask "
        "an expert or new workers, or lower the threshold."
    )


class _Market:
    """Who can still be asked each question."""

    def __init__(
        self, offer: Offer, precision: np.ndarray, limit: int, asked: pd.DataFrame | None
    ) -> None:
        self.precision = precision
        self.room = np.full(len(precision), limit)
        self.asks_again = asked is None
        self.asked: dict[Question, list[int]] = defaultdict(list)
        for *items, worker in [] if asked is None else asked.to_numpy().tolist():
            self.asked[tuple(items)].append(worker)
        self.offered: dict[Question, list[int]] = defaultdict(list)
        for *items, worker in [] if offer.given is None else offer.positions.tolist():
            self.offered[tuple(items)].append(worker)

    def best(self, question: Question) -> int | None:
        """The most precise worker, and of equals the least busy."""
        is_free = self.room > 0
        is_free[self.asked.get(tuple(sorted(question)), [])] = False
        free = np.flatnonzero(is_free)
        free = np.intersect1d(free, self.offered[question]) if self.offered else free
        if not len(free):
            return None
        equals = free[self.precision[free] == self.precision[free].max()]
        return int(equals[self.room[equals].argmax()])

    def take(self, question: Question, worker: int) -> None:
        self.room[worker] -= 1
        if not self.asks_again:
            self.asked[tuple(sorted(question))].append(worker)


def _greedy(
    questions: np.ndarray, sharpness: np.ndarray, variance: np.ndarray, market: _Market
) -> Iterator[tuple[int, int, float]]:
    """A question's position, a worker and the bits. Values only fall, so the heap has bounds."""

    def bits(at: int | slice, precision: float) -> np.ndarray:
        return np.log2(1 + precision * sharpness[at] * variance[questions[at]].sum(axis=-1)) / 2

    bounds = bits(slice(None), market.precision.max())
    heap = list(zip((-bounds).tolist(), range(len(questions)), strict=True))
    heapq.heapify(heap)
    while heap:
        bound, at = heapq.heappop(heap)
        question = tuple(questions[at].tolist())
        worker = market.best(question)
        if worker is None:
            continue
        value = float(bits(at, market.precision[worker]))
        if value >= -bound - 1e-12:
            yield at, worker, value
            market.take(question, worker)
            precision = market.precision[worker] * sharpness[at]
            own = variance[questions[at]]
            variance[questions[at]] -= precision * own**2 / (1 + precision * own.sum())
        heapq.heappush(heap, (-value, at))
