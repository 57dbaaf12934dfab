"""Workers to look at, and why.

Each vote is checked against gold, or against the item's other votes. The final labels would not do:
a worker whom the model happens to trust less loses every dispute, and then looks bad. A worker is
named only when their disagreement is large, and too large for luck.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array
from scipy.special import bdtr, bdtrc, betainc, ndtr, ndtri

from crowd_models._util.arrays import row_maxima
from crowd_models._util.errors import short
from crowd_models._util.work import in_threads
from crowd_models.core.fit import remembered
from crowd_models.core.kind import Checked
from crowd_models.data.ids import Column
from crowd_models.kinds.classes.class_prior import TRUSTS
from crowd_models.kinds.classes.constants import BLOCK_CELLS, CONSTANTS
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.posterior import ClassFit, Point, log_priors, mean_point, weights_of
from crowd_models.kinds.classes.tallies import answers_by_worker, by_item, smoothed_rate
from crowd_models.kinds.classes.weights import Weights

_NAME_WIDTH = 60
_MOST_DRAWS = 50


class Reason(NamedTuple):
    flag: str
    evidence: str


type Test = tuple[np.ndarray, Callable[[int], Reason]]
"""Which workers fail it, and what to say of one who does."""


def suspects(fit: ClassFit) -> dict[int, Reason]:
    """A reason by worker's position, for those who have one, with the most votes first."""
    return flagged(_checks(fit), answers_by_worker(fit.data), fit.data.classes, fit.data.periods)


def checked_votes(fit: ClassFit) -> Checked:
    """A right vote fails if its check is wrong. That is allowed for, so that a batch with fewer
    votes per item does not look worse."""
    checks = _checks(fit)
    by_luck = (1 - checks.sure) / (checks.shape[1] - 1)
    passed = checks.true == checks.given
    quality = np.full(fit.data.n_votes, np.nan)
    quality[checks.checked] = (passed - by_luck) / (checks.sure - by_luck)
    return Checked(fit.data.codes.item, fit.data.codes.worker, quality)


@remembered
def _checks(fit: ClassFit) -> Checks:
    return check_votes(fit.data, mean_point(fit, fit.thinned(_MOST_DRAWS)), weights_of(fit))


def flagged(
    checks: Checks, answers: np.ndarray, classes: pd.Index, periods: Column | None = None
) -> dict[int, Reason]:
    """`suspects`, from the checks and from all the votes by worker and class."""
    changed: list[Test] = []
    if periods is not None:
        checks, got_worse = _since_any_change(checks, periods)
        changed.append(got_worse)  # first, since the other tests blur before and after
    sizes = checks.by_worker(checks.true)
    testable = sizes.any(axis=1) & _others(sizes).any(axis=1)
    level = CONSTANTS.false_flags / max(int(testable.sum()), 1)
    names = [f"“{short(name, _NAME_WIDTH)}”" for name in classes]
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN, for no checks, fails no test
        liar, guesser, careless = _low_agreement(checks, sizes, level)
        one_answer = _one_answer(checks, sizes, answers, level, names)
        mix_up = _mix_up(checks, sizes, level, names)
    tests = [*changed, one_answer, liar, guesser, mix_up, careless]
    failed = np.array([who for who, _ in tests]) & testable
    order = np.argsort(-answers.sum(axis=1), kind="stable")
    return {int(j): tests[failed[:, j].argmax()][1](j) for j in order[failed.any(axis=0)[order]]}


class Checks(NamedTuple):
    """The votes that could be checked: each one's worker, likely true class, and answer."""

    worker: np.ndarray
    true: np.ndarray
    given: np.ndarray
    shape: tuple[int, int]
    checked: np.ndarray
    """A mask over all the votes."""
    sure: np.ndarray
    """The probability that ``true`` is right."""
    n: np.ndarray | int = 1
    """How many checks each entry stands for."""

    def by_worker(self, classes: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        """By worker, and by ``true`` or ``given``."""
        cells = self.worker.astype(np.int64) * self.shape[1] + classes
        return self._tally(cells, math.prod(self.shape), among).reshape(self.shape)

    def crowd(self) -> np.ndarray:
        """Everybody's, by true class and answer."""
        n = self.shape[1]
        return self._tally(self.true * n + self.given, n * n).reshape(n, n)

    def _tally(self, cells: np.ndarray, size: int, among: np.ndarray | None = None) -> np.ndarray:
        n = np.broadcast_to(self.n * (True if among is None else among), cells.shape)
        return np.bincount(cells, n, size).astype(np.int64)

    def among(self, kept: np.ndarray) -> Checks:
        """Some of them, to be counted."""
        n = np.broadcast_to(self.n, kept.shape)
        columns = self.worker[kept], self.true[kept], self.given[kept]
        return Checks(*columns, self.shape, np.ones(0, bool), self.sure[kept], n[kept])

    def counted(self) -> CheckCounts:
        n_workers, n_classes = self.shape
        cells = self.worker, self.true * n_classes + self.given
        values = np.broadcast_to(self.n, self.sure.shape), self.n * self.sure
        return CheckCounts._make(
            coo_array((each, cells), (n_workers, n_classes**2)).tocsr() for each in values
        )


class CheckCounts(NamedTuple):
    """Sums of `Checks`, which add up over shards: workers by pairs of true class and answer."""

    n: csr_array
    sure: csr_array

    def expanded(self) -> Checks:
        """With an entry for each cell."""
        cells = self.n.tocoo()
        worker, pair = cells.coords
        shape = cells.shape[0], math.isqrt(cells.shape[1])
        true, given = np.divmod(pair, shape[1])
        sure = self.sure.tocoo().data / cells.data
        return Checks(worker, true, given, shape, np.ones(0, bool), sure, cells.data)


def count_checks(point: Point, weights: Weights, data: Annotations) -> CheckCounts:
    return check_votes(data, point, weights).counted()


def check_votes(data: Annotations, point: Point, weights: Weights | None) -> Checks:
    _, worker, label, gold = data.codes
    item = data.codes.item
    n_classes = len(data.classes)
    logits = point.evidence(data) + log_priors(point.terms, data)
    if weights is not None:
        # In a batch of one class, two stray votes must not pass for an item of another.
        of_votes = weights.of_answers(data.codes)
        logits += by_item(data.codes, worker, weights.exposure, of_votes)
    logits -= row_maxima(logits)
    # Without a second vote or a classifier, there is only the commonest class to check against.
    alone = (data.codes.sizes == 1) & (not point.terms.keys() & {*TRUSTS, "coefficients"})

    def against(votes: slice) -> tuple[np.ndarray, np.ndarray]:
        items = item[votes]
        own = point.matrices.log_columns(worker[votes], label[votes])
        odds = np.exp(logits.take(items, axis=0) - own)
        best = odds.argmax(axis=1)
        sure = odds[np.arange(len(best)), best] / (odds @ np.ones(n_classes)) * ~alone[items]
        return np.where(gold[items] >= 0, gold[items], best), np.where(gold[items] >= 0, 1, sure)

    step = max(BLOCK_CELLS // n_classes, 1)
    parts = in_threads(against, [slice(v, v + step) for v in range(0, max(data.n_votes, 1), step)])
    true, sure = map(np.concatenate, zip(*parts, strict=True))
    checked = sure >= CONSTANTS.clear_check
    shape = (len(data.workers), n_classes)
    return Checks(worker[checked], true[checked], label[checked], shape, checked, sure[checked])


class Change(NamedTuple):
    period: int
    """The first period after the change."""
    right: tuple[int, int]
    checks: tuple[int, int]
    """Each is before and after."""


def changes(checks: Checks, period: np.ndarray) -> dict[int, Change]:
    """By worker's position, for those who changed. ``period`` has an entry for each check.

    Each worker's checks are split where before and after differ most. The change must be large, too
    large for luck, and their own. So what other causes could explain is taken off first: a change
    in the others' results, in how reliable the checks are, or in the mix of classes.
    """
    worker = checks.worker
    right = checks.true == checks.given
    if not len(worker):
        return {}
    order = np.argsort(worker.astype(np.int64) * (period.max() + 1) + period)
    usual = checks.by_worker(checks.true, right) / checks.by_worker(checks.true).clip(1)
    columns = [
        each[order] for each in (worker, period, right, usual[worker, checks.true], checks.sure)
    ]
    steady = np.ones(checks.shape[0], bool)
    found = _changes(columns, steady)
    if not found:
        return {}
    steady[list(found)] = False  # or one worker's change would pass for a change in the batch
    return {j: change for j, change in _changes(columns, steady).items() if j in found}


def _changes(columns: list[np.ndarray], steady: np.ndarray) -> dict[int, Change]:
    """The checks are sorted by worker and period. Only ``steady`` workers show what is shared."""
    worker, period, right, for_class, sure = columns
    n_workers = len(steady)
    sizes = np.bincount(worker, minlength=n_workers)
    ends = sizes.cumsum()
    at = 1 + np.flatnonzero((worker[1:] == worker[:-1]) & (period[1:] != period[:-1]))
    at = at[
        np.minimum(at - (ends - sizes)[worker[at]], ends[worker[at]] - at)
        >= CONSTANTS.fewest_checks
    ]
    who = worker[at]
    bounds = np.array([(ends - sizes)[who], at, ends[who]])
    n = np.diff(bounds, axis=0)

    def sums(values: np.ndarray) -> np.ndarray:
        return np.diff(np.append(0, values.cumsum())[bounds], axis=0)

    hits = sums(right)
    ease = _ease(worker, period, right - for_class, steady)
    change, *causes = (
        np.diff(sums(each) / n, axis=0)[0] for each in (right, for_class, ease, sure)
    )
    of_mix, of_others, of_checks = np.maximum(np.sign(change) * causes, 0)
    own = np.abs(change) - of_mix - CONSTANTS.batch_margin * np.maximum(of_others, of_checks)
    # Anscombe's arcsine steadies the variance of a share, also of one near 1.
    [angle] = np.abs(np.diff(np.arcsin(np.sqrt((hits + 3 / 8) / (n + 3 / 4))), axis=0))
    z = 2 * angle / np.sqrt((1 / (n + 0.5)).sum(axis=0)) * own / np.maximum(np.abs(change), 1e-12)
    # Splits that lie close together say much the same, so they count as fewer tests.
    splits = np.minimum(
        np.bincount(who, minlength=n_workers), CONSTANTS.distinct_splits * np.log1p(sizes)
    )
    level = CONSTANTS.false_changes / max(int(np.count_nonzero(splits)), 1) / splits[who]
    clear = np.flatnonzero((own >= CONSTANTS.least_change) & (2 * ndtr(-z) < level))
    return {
        int(who[s]): Change(int(period[at[s]]), tuple(hits[:, s]), tuple(n[:, s]))
        for s in clear[np.argsort(z[clear], kind="stable")]  # so that the clearest is the last
    }


def _ease(
    worker: np.ndarray, period: np.ndarray, gain: np.ndarray, steady: np.ndarray
) -> np.ndarray:
    """For each check: how much better than their own usual the others did at about that time."""
    counts = np.bincount(period)
    stretch = ((counts.cumsum() - counts) * CONSTANTS.stretches // len(period))[period]
    cell = worker.astype(np.int64) * CONSTANTS.stretches + stretch
    shape = (len(steady), CONSTANTS.stretches)
    surplus, n = (np.bincount(cell, each, np.prod(shape)).reshape(shape) for each in (gain, None))
    # A worker seen at only one time says nothing about that time.
    n = n * steady[:, None] * (n < n.sum(axis=1, keepdims=True))
    surplus = surplus * steady[:, None]
    return ((surplus.sum(axis=0) - surplus) / (n.sum(axis=0) - n + 1)).ravel()[cell]


def _since_any_change(checks: Checks, periods: Column) -> tuple[Checks, Test]:
    """Who got worse; and the checks without the early ones of those who got better."""
    when = periods.codes[checks.checked]
    found = changes(checks, when)
    is_worse = np.zeros(checks.shape[0], bool)
    since = np.zeros(checks.shape[0], int)
    for j, change in found.items():
        before, after = np.divide(change.right, change.checks)
        is_worse[j] = after < before
        since[j] = 0 if is_worse[j] else change.period

    def reason(j: int) -> Reason:
        period, (before, after), (n_before, n_after) = found[j]
        return Reason(
            "got_worse",
            f"Agreed in {before:,} of {n_before:,} checks ({before / n_before:.0%}) before "
            f"“{short(periods.values[period], _NAME_WIDTH)}”, and in {after:,} of {n_after:,} "
            f"({after / n_after:.0%}) from then on.",
        )

    return checks._replace(n=checks.n * (when >= since[checks.worker])), (is_worse, reason)


def _one_answer(
    checks: Checks, sizes: np.ndarray, answers: np.ndarray, level: float, names: list[str]
) -> Test:
    """The favourite answer is nearly the only one, even where it does not belong."""
    favourite = answers.argmax(axis=1)
    most = answers.max(axis=1)
    votes = answers.sum(axis=1)
    elsewhere = np.arange(len(names)) != favourite[:, None]
    own = checks.by_worker(checks.true, checks.given == favourite[checks.worker])
    usual = smoothed_rate(checks.crowd().T[favourite] - own, _others(sizes))
    usual = _excused(checks, sizes, usual)
    misplaced = (own * elsewhere).sum(axis=1)
    chances = (sizes * elsewhere).sum(axis=1)
    expected = (sizes * elsewhere * usual).sum(axis=1) / chances
    always = np.minimum(most / votes, misplaced / chances) >= CONSTANTS.nearly_always
    return always & (bdtrc(misplaced - 1, chances, expected) < level), lambda j: Reason(
        "one_answer",
        f"Gave {names[favourite[j]]} in {most[j]:,} of {votes[j]:,} votes, {misplaced[j]:,} times "
        "on an item that seems to be of another class.",
    )


def _low_agreement(checks: Checks, sizes: np.ndarray, level: float) -> tuple[Test, Test, Test]:
    """Below chance, near chance, and well below the others."""
    hits = checks.by_worker(checks.true, checks.true == checks.given)
    given = checks.by_worker(checks.given)
    n = sizes.sum(axis=1)
    agreed = hits.sum(axis=1)
    luck, kappa = _agreement(hits, sizes, given)
    _, usual_kappa = _agreement(_others(hits), _others(sizes), _others(given))
    expected = (sizes * smoothed_rate(_others(hits), _others(sizes))).sum(axis=1) / n
    contrary = (agreed / n < luck * (1 - CONSTANTS.near_chance)) & (bdtr(agreed, n, luck) < level)
    below = (kappa < CONSTANTS.well_below * usual_kappa) & (bdtr(agreed, n, expected) < level)

    def saying(flag: str, comparison: str, rate: np.ndarray) -> Callable[[int], Reason]:
        record = "Agreed in {:,} of {:,} checks ({:.0%}); " + comparison
        return lambda j: Reason(flag, record.format(agreed[j], n[j], agreed[j] / n[j], rate[j]))

    guessing = "guessing would give {:.0%}."
    backwards = f"{guessing} They may have the instructions backwards."
    return (
        (contrary, saying("steadily_wrong", backwards, luck)),
        (below & (kappa < CONSTANTS.near_chance), saying("near_chance", guessing, luck)),
        (below, saying("often_wrong", "the others would reach {:.0%}.", expected)),
    )


def _mix_up(checks: Checks, sizes: np.ndarray, level: float, names: list[str]) -> Test:
    """The commonest mistake that is the worker's own, if it stands out from their other ones."""
    n_workers, n_classes = checks.shape
    wrong = checks.true != checks.given
    cells = checks.among(wrong).counted().expanded()
    j, k, answer = cells[:3]
    counts = np.asarray(cells.n)
    usual = smoothed_rate(checks.crowd()[k, answer] - counts, _others(sizes)[j, k])
    marked = np.flatnonzero(counts > sizes[j, k] * (usual + CONSTANTS.mix_up))
    marked = marked[np.argsort(-counts[marked], kind="stable")]
    worst = marked[np.unique(j[marked], return_index=True)[1]]
    true, given, count = np.zeros((3, n_workers), int)
    expected = np.full(n_workers, np.nan)
    who = j[worst]
    true[who] = k[worst]
    given[who] = answer[worst]
    count[who] = counts[worst]
    expected[who] = usual[worst]

    # Someone careless errs in every direction, and that is not a mix-up.
    everyone = np.arange(n_workers)
    errors = checks.by_worker(checks.true, wrong)
    size = sizes[everyone, true]
    other_rate = smoothed_rate(
        errors.sum(axis=1) - errors[everyone, true], sizes.sum(axis=1) - size
    )
    excused = _excused(checks, sizes, expected[:, None])[everyone, true]
    # Where many lean this way, each by their own degree, the mistake is the crowd's.
    effect = np.ones(n_workers)
    for worker in who[bdtrc(count - 1, size, excused)[who] < level]:
        theirs = (k == true[worker]) & (answer == given[worker])
        slips = np.bincount(j[theirs], counts[theirs], n_workers)
        others = (everyone != worker) & (sizes[:, true[worker]] >= CONSTANTS.fewest_checks)
        effect[worker] += (size[worker] - 1) * _leaning(slips[others], sizes[others, true[worker]])
    by_luck = betainc(count / effect, (size - count) / effect + 1, excused)
    unlucky = by_luck < level / (n_classes * (n_classes - 1))
    return unlucky & (count / size > 2 * other_rate), lambda j: Reason(
        "mixes_up_classes",
        f"Gave {names[given[j]]} in {count[j]:,} of {size[j]:,} votes ({count[j] / size[j]:.0%}) "
        f"on items that seem to be {names[true[j]]}; the others do in {expected[j]:.0%}.",
    )


def _leaning(slips: np.ndarray, n: np.ndarray) -> float:
    """The correlation of a worker's mistakes of one sort: how far the workers' rates differ beyond
    luck. Quantiles measure that, so that a few who do mix up the classes cannot hide each other."""
    if not len(n):
        return 0
    middle, upper = np.quantile(slips / n, [0.5, CONSTANTS.many_workers], method="lower")
    mean = smoothed_rate(slips.sum(), n.sum())
    variance = ((upper - middle) / ndtri(CONSTANTS.many_workers)) ** 2
    return float(np.clip(variance / (mean * (1 - mean)) - np.mean(1 / n), 0, 1))


def _excused(checks: Checks, sizes: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The others' rate of a mistake, by worker and class, raised as far as this worker's checks are
    less sure than theirs. In a batch where a class is rare, many items only seem to be of it."""
    cells = np.ravel_multi_index((checks.worker, checks.true), checks.shape)
    slips = np.bincount(cells, checks.n * (1 - checks.sure), sizes.size).reshape(sizes.shape)
    extra = slips / np.maximum(sizes, 1) - _others(slips) / np.maximum(_others(sizes), 1)
    return usual + (1 - usual) * extra.clip(0)


def _agreement(
    hits: np.ndarray, true: np.ndarray, given: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The agreement that the same answers would get by luck, and Cohen's kappa."""
    n = true.sum(axis=1)
    luck = (true / n[:, None] * given).sum(axis=1) / n
    return luck, (hits.sum(axis=1) / n - luck) / (1 - luck)


def _others(by_worker: np.ndarray) -> np.ndarray:
    return by_worker.sum(axis=0) - by_worker
