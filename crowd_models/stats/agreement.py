"""How far workers agree, by the usual coefficients. No model is involved."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr
from scipy.special import gammaincinv

from crowd_models._util.errors import InputError, counted, listed, option, warn
from crowd_models.data.ids import is_text
from crowd_models.stats.design import components
from crowd_models.stats.intervals import tails

LEVELS = ("nominal", "ordinal", "interval")
_MOST_WORKERS = 2000
# Krippendorff's advice.
_RELIABLE, _TENTATIVE = 0.8, 0.667


class Units(NamedTuple):
    """One entry per answer, as positions.

    A worker has one say on a unit. Their repeated answers share it, as if one were drawn at random.
    """

    unit: np.ndarray
    worker: np.ndarray
    value: np.ndarray
    say: np.ndarray
    """The same number for all of a worker's answers on a unit."""
    workers: pd.Index
    values: pd.Index
    level: str = "nominal"
    noun: str = "item"
    tags: pd.Index | None = None
    """If given, unit u asks whether an item has tag ``u % len(tags)``."""
    are_named: bool = True
    """Whether a value means the same in every unit, so that agreement by value is worth showing."""

    def weights(self) -> np.ndarray:
        return 1 / np.bincount(self.say)[self.say]

    def shared(self) -> np.ndarray:
        """The units with two or more workers."""
        return np.flatnonzero(np.bincount(self.unit, self.weights()).round() > 1)

    def counts(self) -> csr_array:
        """Those units by values."""
        shape = self.unit.max(initial=0) + 1, len(self.values)
        return csr_array((self.weights(), (self.unit, self.value)), shape)[self.shared()]

    @property
    def n_tags(self) -> int:
        """Each tag has its own rate of agreement by chance. Other answers have one."""
        return 1 if self.tags is None else len(self.tags)

    def repeats(self) -> tuple[csr_array, csr_array]:
        """The says that are split among answers: shared units by says, and says by values."""
        weights = self.weights()
        split = np.flatnonzero(weights < 1)
        says, say = np.unique(self.say[split], return_inverse=True)
        n_units = self.unit.max(initial=0) + 1
        of_unit = csr_array((weights[split], (self.unit[split], say)), (n_units, len(says)))
        shares = csr_array(
            (weights[split], (say, self.value[split])), (len(says), len(self.values))
        )
        return of_unit[self.shared()], shares


def say_numbers(item: np.ndarray, worker: np.ndarray) -> np.ndarray:
    """`Units.say`, for answers that are sorted by item and worker."""
    is_first = (np.diff(item, prepend=-1) != 0) | (np.diff(worker, prepend=-1) != 0)
    return is_first.cumsum() - 1


@dataclass(frozen=True, eq=False)
class Agreement:
    """What `agreement` found. It prints as plain sentences.

    Attributes
    ----------
    alpha, alpha_low, alpha_high
        Krippendorff's alpha at the ``level`` of measurement, and its interval.
    fleiss
        Fleiss' kappa. It counts only exact matches, as do all the figures below but ``icc``.
    ac1
        Gwet's AC1. Unlike the kappas, it stays high where workers agree and one class is rare.
    icc
        For answers that are numbers, Shrout and Fleiss's intraclass correlations: of a ``single``
        worker's rating, and of the ``average`` of an item's. ICC1 ignores who rated, ICC2 counts a
        worker's offset as disagreement, and ICC3 does not. It is computed on first use.
    observed
        The chance that two workers give one item the same answer.
    by_class
        For each answer: its ``share`` of the votes; ``agreement``, the chance that a second worker
        gives it too; and ``alpha``, for this answer against all others. For tags, by tag.
    cohen
        Cohen's kappa, workers by workers, on the items that both answered; NaN if there are none,
        or both only ever gave one answer there. It is computed on first use.
    n_items
        The number of items with two or more workers. Only these count.
    """

    alpha: float
    alpha_low: float
    alpha_high: float
    level: str
    fleiss: float
    ac1: float
    observed: float
    by_class: pd.DataFrame
    n_items: int
    ci_prob: float
    units: Units = field(repr=False)

    @cached_property
    def cohen(self) -> pd.DataFrame:
        return _cohen(self.units)

    @cached_property
    def icc(self) -> pd.DataFrame:
        units = self.units
        if units.tags is not None or units.values.dtype.kind not in "if":
            raise InputError("Intraclass correlations need answers that are numbers.")
        answers = pd.DataFrame({"item": units.unit, "worker": units.worker})
        answers["value"] = units.values.to_numpy(float)[units.value]
        ratings = answers.groupby(["item", "worker"], as_index=False).mean()
        return intraclass_correlations(ratings[ratings["item"].isin(units.shared())])

    @property
    def verdict(self) -> str:
        """What alpha means, in one sentence."""
        if np.isnan(self.alpha):
            return "Every answer is the same, so agreement cannot be told from chance."
        if self.alpha >= _RELIABLE:
            return f"At {_RELIABLE} or more, one worker's answer is usually called reliable."
        if self.alpha >= _TENTATIVE:
            return f"Below {_RELIABLE}, one worker's answer supports only tentative conclusions."
        return f"Below {_TENTATIVE}, one worker's answer alone is not reliable."

    def __repr__(self) -> str:
        return (
            f"Krippendorff's alpha ({self.level}) is {self.alpha:.3f}, with a {self.ci_prob:.0%} "
            f"interval of {self.alpha_low:.3f} to {self.alpha_high:.3f}. {self.verdict}\n"
            f"Two workers give the same answer {self.observed:.0%} of the time, on the "
            f"{counted(self.n_items, self.units.noun)} with two or more. Fleiss' kappa is "
            f"{self.fleiss:.3f}, and Gwet's AC1 {self.ac1:.3f}."
        )


def agreement_in(units: Units, level: str | None = None, ci_prob: float = 0.9) -> Agreement:
    level = level or units.level
    if level not in LEVELS:
        raise InputError(f"level must be one of {', '.join(LEVELS)}, not {level!r}.")
    if level == "interval" and units.values.dtype.kind not in "if":
        raise InputError('level="interval" needs answers that are numbers.')
    if level == "ordinal" and is_text(units.values) and units.values.is_monotonic_increasing:
        warn(
            f"The classes are taken in alphabetical order: {listed(units.values)}. If that is not "
            f"their order, list them from low to high in {option('classes')} when you read them."
        )
    counts = units.counts()
    if not counts.shape[0]:
        raise InputError(f"No {units.noun} has answers from two workers, so none can agree.")
    # The expected square of a count has its variance too, which only split says give it.
    of_unit, split = units.repeats()
    squares = counts.power(2) + of_unit @ (split - split.power(2))
    sizes = counts.sum(axis=1)
    matches = squares.sum(axis=1)
    observed = float(np.mean((matches - sizes) / (sizes * (sizes - 1))))
    # A row for each item, with its tags side by side.
    by_item = csr_array(counts.reshape((len(sizes) // units.n_tags, -1)))
    shares = (1 / sizes[:: units.n_tags]) @ by_item / by_item.shape[0]
    by_chance = shares @ shares / units.n_tags
    by_guessing = (1 - by_chance) / max(len(units.values) - 1, 1)
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN if all answers are the same
        at = _positions(counts, units.values, level if units.tags is None else "nominal")
        if at is None:
            within = sizes**2 - matches
        else:
            own = of_unit @ (split @ at**2 - (split @ at) ** 2)
            within = sizes * (counts @ at**2) - (counts @ at) ** 2 - own
        within = within.clip(0).reshape(-1, units.n_tags).sum(axis=1)
        alpha, low, high = _alpha(by_item, within, at, units.n_tags, ci_prob)
        return Agreement(
            alpha=alpha,
            alpha_low=low,
            alpha_high=high,
            level=level,
            fleiss=float((observed - by_chance) / (1 - by_chance)),
            ac1=float((observed - by_guessing) / (1 - by_guessing)),
            observed=observed,
            by_class=_by_class(counts, squares - counts, units),
            n_items=len(sizes),
            ci_prob=ci_prob,
            units=units,
        )


def _positions(counts: csr_array, values: pd.Index, level: str) -> np.ndarray | None:
    """The ordinal metric is the interval one on mid-ranks."""
    if level == "nominal":
        return None
    totals = counts.sum(axis=0)
    at = values.to_numpy(float) if level == "interval" else totals.cumsum() - totals / 2
    return at - np.average(at, weights=totals)


def _alpha(
    counts: csr_array, within: np.ndarray, at: np.ndarray | None, n_tags: int, ci_prob: float
) -> tuple[float, float, float]:
    """1 - (n - 1) Σ_units (distance within the unit) / (size - 1) / (distance among all n values),
    where a distance is summed over pairs. Leaving a unit out changes only a few sums."""
    sizes = counts.sum(axis=1) / n_tags
    totals = counts.sum(axis=0)
    n = sizes.sum()
    others = n - sizes
    if at is None:
        squares = counts.power(2).sum(axis=1)
        among = n_tags * n**2 - totals @ totals
        among_others = n_tags * others**2 - (totals @ totals - 2 * counts @ totals + squares)
        slip = 2.0
    else:
        first, second, total = counts @ at, counts @ at**2, totals @ at**2
        among = n * total
        among_others = others * (total - second) - first**2
        slip = np.ptp(at[totals > 0]) ** 2 / max(int(np.count_nonzero(totals)) - 1, 1) ** 2
    within = within / (sizes - 1)
    ratio = (n - 1) * within.sum() / among
    left_out = ((others - 1) * (within.sum() - within) / among_others)[among_others > 1e-9 * among]
    variance = (len(left_out) - 1) * left_out.var() if len(left_out) > 1 else np.nan
    # Disagreements are counts, so the interval is a gamma's. Half of one more is added, as if it
    # had just been missed; without that, workers who never differed would be certain not to.
    slip *= (n - 1) / among
    mean, variance = ratio + slip / 2, variance + slip**2 / 2
    high, low = 1 - gammaincinv(mean**2 / variance, tails(ci_prob)) * variance / mean
    return float(1 - ratio), float(np.maximum(low, -1)), float(np.maximum(high, 1 - ratio))


def _by_class(counts: csr_array, pairs: csr_array, units: Units) -> pd.DataFrame:
    """``pairs`` counts the ordered pairs of workers who both gave the value."""
    sizes, names = counts.sum(axis=1), units.values
    if units.tags is not None:  # the ticks of each tag become a column of their own
        tag, names = units.shared() % len(units.tags), units.tags
        cells, shape = (np.arange(len(tag)), tag), (len(tag), len(names))
        counts = csr_array((counts @ [0, 1], cells), shape)
        pairs = csr_array((pairs @ [0, 1], cells), shape)
        n = np.bincount(tag, sizes, len(names))
    else:
        n = sizes.sum()
    totals = counts.sum(axis=0)
    same = (1 / (sizes - 1)) @ pairs
    columns = {
        "share": totals / n,
        "agreement": same / totals,
        "alpha": 1 - (n - 1) * (totals - same) / (totals * (n - totals)),
    }
    return pd.DataFrame(columns, names)


def _cohen(units: Units) -> pd.DataFrame:
    busiest = np.argsort(-np.bincount(units.worker, minlength=len(units.workers)), kind="stable")
    if len(busiest) > _MOST_WORKERS:
        warn(
            f"Cohen's kappa is given for the {_MOST_WORKERS:,} busiest of {len(busiest):,} workers."
        )
    chosen, shape = np.sort(busiest[:_MOST_WORKERS]), (len(units.workers), units.unit.max() + 1)
    weights = units.weights()

    def answered(which: np.ndarray | slice) -> csr_array:
        cells = units.worker[which], units.unit[which]
        return csr_array((weights[which], cells), shape)[chosen]

    every = answered(slice(None)).T.tocsr()
    shared, agreed, by_chance = (every.T @ every).toarray(), csr_array((len(chosen),) * 2), 0
    value = units.value * np.int64(units.n_tags) + units.unit % units.n_tags
    order = np.argsort(value, kind="stable")
    for votes in np.split(order, np.flatnonzero(np.diff(value[order])) + 1):
        given = answered(votes)
        margins = given @ every
        agreed, by_chance = agreed + given @ given.T, by_chance + margins * margins.T
    chance = units.n_tags * csr_array(by_chance).toarray()
    with np.errstate(invalid="ignore"):
        kappa = (shared * agreed.toarray() - chance) / (shared**2 - chance)
    # Repeats that differ do not set a worker against themselves.
    np.fill_diagonal(kappa, np.where(np.isnan(kappa.diagonal()), np.nan, 1))
    return pd.DataFrame(kappa, units.workers[chosen], units.workers[chosen].rename("other"))


def intraclass_correlations(ratings: pd.DataFrame) -> pd.DataFrame:
    """From one ``value`` for each ``item`` and ``worker`` that met. The variances are by
    Henderson's third method, which is the usual analysis of variance when nothing is missing."""
    item, items = pd.factorize(ratings["item"])
    worker, workers = pd.factorize(ratings["worker"])
    value = ratings["value"] - ratings["value"].mean()
    n, n_items, n_workers = len(value), len(items), len(workers)
    within_items = np.square(value - value.groupby(item).transform("mean")).sum()
    within_workers = np.square(value - value.groupby(worker).transform("mean")).sum()
    at = np.tile(np.arange(n), 2), np.append(item, n_items + worker)
    residual = lsqr(csr_array((np.ones(2 * n), at)), value.to_numpy(), atol=1e-10)[3] ** 2
    n_sets = components(item, n_items + worker, n_items + n_workers).max() + 1

    with np.errstate(invalid="ignore", divide="ignore"):  # NaN if workers cannot be told apart
        noise = residual / np.float64(n - n_items - n_workers + n_sets)
        of_items = (within_workers - residual - (n_items - n_sets) * noise) / (n - n_workers)
        of_workers = (within_items - residual - (n_workers - n_sets) * noise) / (n - n_items)
        size = (n - np.square(np.bincount(item)).sum() / n) / np.float64(n_items - 1)
        within = within_items / (n - n_items)
        between = (np.square(value).sum() - within_items) / np.float64(n_items - 1)
        signal = np.array([(between - within) / size, of_items, of_items])
        error = np.array([within, noise + of_workers, noise])
        columns = {"single": signal / (signal + error), "average": signal / (signal + error / size)}
    return pd.DataFrame(columns, ["ICC1", "ICC2", "ICC3"])
