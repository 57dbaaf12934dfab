"""Workers to look at, and why.

A worker is named only when their disagreement is large, and too large for luck.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc

from crowd_models._util.names import short
from crowd_models.checks.change import changes
from crowd_models.checks.vote_checks import Checks, check_votes
from crowd_models.data.ids import Column
from crowd_models.data.tallies import answers_by_worker
from crowd_models.fit.fit import Fit
from crowd_models.fit.posterior import mean_point

_FALSE_ALARMS = 0.02  # for each kind of test, shared among all the workers
_NEARLY_ALWAYS = 0.9
_NEAR_CHANCE = 0.2  # of the way from luck to perfection: Cohen's kappa
_WELL_BELOW = 0.6  # of the others' kappa
_MIX_UP = 0.25  # more often than the others
_NAME_WIDTH = 60
_MOST_DRAWS = 50


class Reason(NamedTuple):
    flag: str
    evidence: str


type Test = tuple[np.ndarray, Callable[[int], Reason]]
"""Which workers fail it, and what to say of one who does."""


def suspects(fit: Fit) -> dict[int, Reason]:
    """A reason by worker's position, for those who have one, with the most votes first."""
    checks = check_votes(fit.data, mean_point(fit, fit.thinned(_MOST_DRAWS)), fit.weights)
    answers = answers_by_worker(fit.data)
    sizes = checks.by_worker(checks.true)
    testable = sizes.any(axis=1) & _others(sizes).any(axis=1)
    level = _FALSE_ALARMS / max(int(testable.sum()), 1)
    names = [f"“{short(name, _NAME_WIDTH)}”" for name in fit.data.classes]
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN, for no checks, fails no test
        liar, guesser, careless = _low_agreement(checks, sizes, level)
        one_answer = _one_answer(checks, sizes, answers, level, names)
        tests = [one_answer, liar, guesser, _mix_up(checks, sizes, level, names), careless]
    if fit.data.periods is not None:  # first, since the other tests blur before and after
        tests.insert(0, _changed(checks, fit.data.periods))
    failed = np.array([who for who, _ in tests]) & testable
    order = np.argsort(-answers.sum(axis=1), kind="stable")
    return {int(j): tests[failed[:, j].argmax()][1](j) for j in order[failed.any(axis=0)[order]]}


def _changed(checks: Checks, periods: Column) -> Test:
    found = changes(checks, periods.codes[checks.checked])

    def reason(j: int) -> Reason:
        period, (before, after), (n_before, n_after) = found[j]
        return Reason(
            "got_worse" if after / n_after < before / n_before else "got_better",
            f"Agreed in {before:,} of {n_before:,} checks ({before / n_before:.0%}) before "
            f"“{short(periods.values[period], _NAME_WIDTH)}”, and in {after:,} of {n_after:,} "
            f"({after / n_after:.0%}) from then on.",
        )

    return np.isin(np.arange(checks.shape[0]), list(found)), reason


def _one_answer(
    checks: Checks, sizes: np.ndarray, answers: np.ndarray, level: float, names: list[str]
) -> Test:
    """The favourite answer is nearly the only one, even where it does not belong."""
    favourite, most, votes = answers.argmax(axis=1), answers.max(axis=1), answers.sum(axis=1)
    elsewhere = np.arange(len(names)) != favourite[:, None]
    own = checks.by_worker(checks.true, checks.given == favourite[checks.worker])
    usual = _rate(checks.crowd().T[favourite] - own, _others(sizes))
    usual = _excused(checks, sizes, usual)
    misplaced, chances = (own * elsewhere).sum(axis=1), (sizes * elsewhere).sum(axis=1)
    expected = (sizes * elsewhere * usual).sum(axis=1) / chances
    always = np.minimum(most / votes, misplaced / chances) >= _NEARLY_ALWAYS
    return always & (bdtrc(misplaced - 1, chances, expected) < level), lambda j: Reason(
        "one_answer",
        f"Gave {names[favourite[j]]} in {most[j]:,} of {votes[j]:,} votes, {misplaced[j]:,} times "
        "on an item that seems to be of another class.",
    )


def _low_agreement(checks: Checks, sizes: np.ndarray, level: float) -> tuple[Test, Test, Test]:
    """Below chance, near chance, and well below the others."""
    hits, given = (
        checks.by_worker(checks.true, checks.true == checks.given),
        checks.by_worker(checks.given),
    )
    n, agreed = sizes.sum(axis=1), hits.sum(axis=1)
    luck, kappa = _agreement(hits, sizes, given)
    _, usual_kappa = _agreement(_others(hits), _others(sizes), _others(given))
    expected = (sizes * _rate(_others(hits), _others(sizes))).sum(axis=1) / n
    contrary = (agreed / n < luck * (1 - _NEAR_CHANCE)) & (bdtr(agreed, n, luck) < level)
    below = (kappa < _WELL_BELOW * usual_kappa) & (bdtr(agreed, n, expected) < level)

    def saying(flag: str, comparison: str, rate: np.ndarray) -> Callable[[int], Reason]:
        record = "Agreed in {:,} of {:,} checks ({:.0%}); " + comparison
        return lambda j: Reason(flag, record.format(agreed[j], n[j], agreed[j] / n[j], rate[j]))

    guessing = "guessing would give {:.0%}."
    backwards = f"{guessing} They may have the instructions backwards."
    return (
        (contrary, saying("steadily_wrong", backwards, luck)),
        (below & (kappa < _NEAR_CHANCE), saying("near_chance", guessing, luck)),
        (below, saying("often_wrong", "the others would reach {:.0%}.", expected)),
    )


def _mix_up(checks: Checks, sizes: np.ndarray, level: float, names: list[str]) -> Test:
    """The commonest mistake that is the worker's own, if it stands out from their other ones."""
    (n_workers, n_classes), wrong = checks.shape, checks.true != checks.given
    shape = n_workers, n_classes, n_classes
    cells, counts = np.unique(
        np.ravel_multi_index([each[wrong] for each in checks[:3]], shape), return_counts=True
    )
    j, k, answer = np.unravel_index(cells, shape)
    usual = _rate(checks.crowd()[k, answer] - counts, _others(sizes)[j, k])
    marked = np.flatnonzero(counts > sizes[j, k] * (usual + _MIX_UP))
    marked = marked[np.argsort(-counts[marked], kind="stable")]
    worst = marked[np.unique(j[marked], return_index=True)[1]]
    true, given, count = np.zeros((3, n_workers), int)
    expected, who = np.full(n_workers, np.nan), j[worst]
    true[who], given[who], count[who], expected[who] = (
        k[worst],
        answer[worst],
        counts[worst],
        usual[worst],
    )

    # Someone careless errs in every direction, and that is not a mix-up.
    everyone, errors = np.arange(n_workers), checks.by_worker(checks.true, wrong)
    size = sizes[everyone, true]
    other_rate = _rate(errors.sum(axis=1) - errors[everyone, true], sizes.sum(axis=1) - size)
    excused = _excused(checks, sizes, expected[:, None])[everyone, true]
    unlucky = bdtrc(count - 1, size, excused) < level / (n_classes * (n_classes - 1))
    return unlucky & (count / size > 2 * other_rate), lambda j: Reason(
        "mixes_up_classes",
        f"Gave {names[given[j]]} in {count[j]:,} of {size[j]:,} votes ({count[j] / size[j]:.0%}) "
        f"on items that seem to be {names[true[j]]}; the others do in {expected[j]:.0%}.",
    )


def _excused(checks: Checks, sizes: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The others' rate of a mistake, by worker and class, raised as far as this worker's checks are
    less sure than theirs. In a batch where a class is rare, many items only seem to be of it."""
    cells = np.ravel_multi_index((checks.worker, checks.true), checks.shape)
    doubts = np.bincount(cells, 1 - checks.sure, sizes.size).reshape(sizes.shape)
    extra = doubts / np.maximum(sizes, 1) - _others(doubts) / np.maximum(_others(sizes), 1)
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


def _rate(hits: np.ndarray, tries: np.ndarray) -> np.ndarray:
    """Kept off 0 and 1, where a single vote would pass any test."""
    return (hits + 0.5) / (tries + 1)
