"""Choosing answers one at a time, each the most telling given those before it."""

import heapq
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, counted, listed, warn
from crowd_models.core.choosing import Offer, Progress, Wanted, read_offer
from crowd_models.core.fit import Fit
from crowd_models.core.kind import CanChoose
from crowd_models.data.answers import Answers

type Question = tuple[int, ...]
"""The positions of its items."""


class Request(NamedTuple):
    offer: Offer
    questions: np.ndarray
    """Those that may be asked, with a column for each role."""
    by_worker: bool
    """If False, every worker counts as a typical one."""


class Appraisal(Protocol):
    """What answers would tell, in bits. ``at`` is a question's position in the `Request`."""

    def bounds(self) -> np.ndarray:
        """By question: at least what any worker's answer would tell."""

    def bits(self, at: int, workers: np.ndarray) -> np.ndarray: ...

    def take(self, at: int, worker: int) -> None:
        """Allow for this answer from now on."""


class ChoosesGreedily[D: Answers](CanChoose[D]):
    """`next_votes` and `progress`, from a kind's `Appraisal`."""

    roles: tuple[str, ...] = ("item",)
    """The arrays of the answers that hold a question's items."""
    sure_of = "whose label has"
    caveat = ""

    @abstractmethod
    def sureness(self, fit: Fit[D], /) -> pd.DataFrame:
        """By item, with the ``probability`` that `progress` reports."""

    @abstractmethod
    def appraisal(self, fit: Fit[D], request: Request, /) -> Appraisal: ...

    def questions(self, fit: Fit[D], /) -> np.ndarray:
        """Those worth asking, with a column for each role."""
        return np.arange(len(fit.data.items))[:, None]

    def is_known(self, data: D, /) -> np.ndarray:
        """By item: whether gold leaves nothing to ask."""
        return data.is_gold

    def can_ask_again(self, data: D, /) -> bool:
        return False

    def progress(self, fit: Fit[D], threshold: float) -> Progress:
        table = self.sureness(fit)
        stuck = table.index[self._is_stuck(fit.data) & (table["probability"] < threshold)]
        return Progress.of(table, threshold, self.caveat, stuck, _beyond_reach, self.sure_of)

    def next_votes(self, fit: Fit[D], wanted: Wanted) -> pd.DataFrame:
        data = fit.data
        if unused := [*wanted.tables.given(), *["classifier"] * (wanted.classifier is not None)]:
            raise InputError(f"next_votes cannot use {listed(unused)} with {data.kind}.")
        offer = read_offer(data.items, data.workers, wanted.candidates, self.roles)
        probability = self.sureness(fit)["probability"].to_numpy()
        n_new = len(offer.items) - len(data.items)
        is_open = ~self.is_known(data) & (probability < (wanted.threshold or np.inf))
        if wanted.threshold and offer.given is None and (n := sum(is_open & self._is_stuck(data))):
            warn(f"{_beyond_reach(n, wanted.threshold)} No votes were chosen for them.")
        is_open = np.append(is_open, np.ones(n_new, bool))

        questions = self.questions(fit) if offer.given is None else offer.positions[:, :-1]
        questions = np.unique(questions[is_open[questions].any(axis=1)], axis=0)
        asked = None if self.can_ask_again(data) else self._asked(data)
        appraisal = self.appraisal(fit, Request(offer, questions, wanted.strategy != "entropy"))
        picks = _greedy(questions, appraisal, _Market(offer, wanted, asked))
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

    def __init__(self, offer: Offer, wanted: Wanted, asked: pd.DataFrame | None) -> None:
        self.room = wanted.room(offer.workers)
        self.asks_again = asked is None
        self.asked: dict[Question, list[int]] = defaultdict(list)
        for *items, worker in [] if asked is None else asked.to_numpy().tolist():
            self.asked[tuple(items)].append(worker)
        self.offered: dict[Question, list[int]] = defaultdict(list)
        for *items, worker in [] if offer.given is None else offer.positions.tolist():
            self.offered[tuple(items)].append(worker)

    def free(self, question: Question) -> np.ndarray:
        is_free = self.room > 0
        is_free[self.asked.get(tuple(sorted(question)), [])] = False
        free = np.flatnonzero(is_free)
        return np.intersect1d(free, self.offered[question]) if self.offered else free

    def take(self, question: Question, worker: int) -> None:
        self.room[worker] -= 1
        if not self.asks_again:
            self.asked[tuple(sorted(question))].append(worker)


def _greedy(
    questions: np.ndarray, appraisal: Appraisal, market: _Market
) -> Iterator[tuple[int, int, float]]:
    """A question's position, a worker and the bits. Values only fall, so the heap has bounds."""
    heap = list(zip((-appraisal.bounds()).tolist(), range(len(questions)), strict=True))
    heapq.heapify(heap)
    while heap:
        bound, at = heapq.heappop(heap)
        question = tuple(questions[at].tolist())
        free = market.free(question)
        if not len(free):
            continue
        bits = appraisal.bits(at, free)
        value = min(float(bits.max()), -bound)
        if value >= -bound - 1e-12:
            equals = free[bits == bits.max()]
            worker = int(equals[market.room[equals].argmax()])  # the least busy
            yield at, worker, value
            market.take(question, worker)
            appraisal.take(at, worker)
        heapq.heappush(heap, (-value, at))


class Doubts(NamedTuple):
    table: pd.DataFrame
    """By item, with the ``probability`` that `progress` reports."""
    variance: np.ndarray
    """By item. One more entry, the last, is for an item that the fit has not seen."""
    precision: np.ndarray
    """By worker: that of one answer."""


class ChoosesByVariance[D: Answers](ChoosesGreedily[D]):
    """For a kind whose doubt about an item can be taken for a normal variance."""

    @abstractmethod
    def doubts(self, fit: Fit[D], /) -> Doubts: ...

    def sharpness(self, fit: Fit[D], questions: np.ndarray, /) -> np.ndarray:
        """What multiplies a worker's precision on each question. Its items may be new."""
        return np.ones(len(questions))

    def sureness(self, fit: Fit[D]) -> pd.DataFrame:
        return self.doubts(fit).table

    def appraisal(self, fit: Fit[D], request: Request) -> Appraisal:
        return _Variances(self.doubts(fit), self.sharpness(fit, request.questions), request)


class _Variances(Appraisal):
    """Precision p, on items whose variances add up to v, tells log₂(1 + p v) / 2 bits."""

    def __init__(self, doubts: Doubts, sharpness: np.ndarray, request: Request) -> None:
        self.questions = request.questions
        self.sharpness = sharpness
        items = np.arange(len(request.offer.items))
        self.variance = doubts.variance.take(items, mode="clip")
        self.precision = np.full(len(request.offer.workers), np.median(doubts.precision))
        if request.by_worker:
            self.precision[: len(doubts.precision)] = doubts.precision

    def bounds(self) -> np.ndarray:
        return self._bits(slice(None), self.precision.max())

    def bits(self, at: int, workers: np.ndarray) -> np.ndarray:
        return self._bits(at, self.precision[workers])

    def take(self, at: int, worker: int) -> None:
        precision = self.precision[worker] * self.sharpness[at]
        own = self.variance[self.questions[at]]
        self.variance[self.questions[at]] -= precision * own**2 / (1 + precision * own.sum())

    def _bits(self, at: int | slice, precision: np.ndarray) -> np.ndarray:
        variance = self.variance[self.questions[at]].sum(axis=-1)
        return np.log2(1 + precision * self.sharpness[at] * variance) / 2
