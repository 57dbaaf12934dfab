"""Workers to look at, and why.

Each vote is checked against gold, or against the class that the item's other votes point to. The
final labels would not do: a worker whom the model happens to trust less loses every dispute, and
then looks bad. A worker is named only when their disagreement is large, and too large for luck.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc

from crowd_models._util.names import short
from crowd_models.calibration.one_coin import OneCoin, needs_one_coin
from crowd_models.calibration.posterior import mean_confusion
from crowd_models.data.tallies import answers_by_worker, by_item, tally, worker_rows
from crowd_models.fit.fit import Fit
from crowd_models.models.emissions import as_table

_CLEAR = 0.7  # how sure the other votes must be, to check a vote against
_FALSE_ALARMS = 0.02  # for each kind of test, shared among all the workers
_NEARLY_ALWAYS = 0.9
_NEAR_CHANCE = 0.2  # of the way from luck to perfection: Cohen's kappa
_WELL_BELOW = 0.6  # of the others' kappa
_MIX_UP = 0.25  # more often than the others
_MOST_DRAWS = 50
_NAME_WIDTH = 60
_BLOCK = 2**20  # votes × classes at a time


class Reason(NamedTuple):
    kind: str
    evidence: str


type Test = tuple[np.ndarray, Callable[[int], Reason]]
"""Which workers fail it, and what to say of one who does."""


class Checks(NamedTuple):
    """The votes that could be checked: each one's worker, likely true class, and answer."""

    worker: np.ndarray
    true: np.ndarray
    given: np.ndarray
    shape: tuple[int, int]

    def by_worker(self, classes: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        """By worker, and by ``true`` or ``given``."""
        cells = self.worker.astype(np.int64) * self.shape[1] + classes
        counts = np.bincount(
            cells if among is None else cells[among], minlength=math.prod(self.shape)
        )
        return counts.reshape(self.shape)

    def crowd(self) -> np.ndarray:
        """Everybody's, by true class and answer."""
        n = self.shape[1]
        return np.bincount(self.true * n + self.given, minlength=n * n).reshape(n, n)


def suspects(fit: Fit) -> dict[int, Reason]:
    """A reason by worker's position, for those who have one, with the most votes first."""
    checks, answers = _checks(fit), answers_by_worker(fit.data)
    sizes = checks.by_worker(checks.true)
    testable = sizes.any(axis=1) & _others(sizes).any(axis=1)
    level = _FALSE_ALARMS / max(int(testable.sum()), 1)
    names = [f"“{short(name, _NAME_WIDTH)}”" for name in fit.data.classes]
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN, for no checks, fails no test
        liar, guesser, careless = _low_agreement(checks, sizes, level)
        one_answer = _one_answer(checks, sizes, answers, level, names)
        tests = one_answer, liar, guesser, _mix_up(checks, sizes, level, names), careless
    failed = np.array([who for who, _ in tests]) & testable
    order = np.argsort(-answers.sum(axis=1), kind="stable")
    return {int(j): tests[failed[:, j].argmax()][1](j) for j in order[failed.any(axis=0)[order]]}


def _checks(fit: Fit) -> Checks:
    data, n_classes = fit.data, len(fit.data.classes)
    (_, worker, label, gold), item = data.codes, data.codes.item
    if fit.info.model == "honest_worker" and needs_one_coin(len(data.workers), n_classes):
        log_odds = OneCoin(fit.means["prevalence"], fit.means["capacity"]).log_odds[worker]
        logits = tally(data, log_odds)

        def own(votes: slice) -> np.ndarray:
            return log_odds[votes, None] * (label[votes, None] == np.arange(n_classes))
    else:
        evidence = np.log(as_table(mean_confusion(fit, fit.thinned(_MOST_DRAWS))[None])[0] + 1e-12)
        logits = by_item(data.codes, rows := worker_rows(data), evidence)

        def own(votes: slice) -> np.ndarray:
            return evidence[rows[votes]]

    logits += np.log(fit.means["prevalence"] + 1e-12)
    logits -= logits.max(axis=1, keepdims=True)
    # Without a second vote, only the commonest class would be left to check against.
    alone = data.codes.sizes == 1

    def against(votes: slice) -> np.ndarray:
        items = item[votes]
        odds = np.exp(logits[items] - own(votes))
        best = odds.argmax(axis=1)
        clear = odds[np.arange(len(best)), best] >= _CLEAR * (odds @ np.ones(n_classes))
        return np.where(gold[items] >= 0, gold[items], np.where(clear & ~alone[items], best, -1))

    step = max(_BLOCK // n_classes, 1)
    true = np.concatenate([against(slice(v, v + step)) for v in range(0, data.n_votes, step)])
    checked = true >= 0
    return Checks(worker[checked], true[checked], label[checked], (len(data.workers), n_classes))


def _one_answer(
    checks: Checks, sizes: np.ndarray, answers: np.ndarray, level: float, names: list[str]
) -> Test:
    """The favourite answer is nearly the only one, even where it does not belong."""
    favourite, most, votes = answers.argmax(axis=1), answers.max(axis=1), answers.sum(axis=1)
    elsewhere = np.arange(len(names)) != favourite[:, None]
    own = checks.by_worker(checks.true, checks.given == favourite[checks.worker])
    usual = _rate(checks.crowd().T[favourite] - own, _others(sizes))
    misplaced, chances = (own * elsewhere).sum(axis=1), (sizes * elsewhere).sum(axis=1)
    expected = (sizes * elsewhere * usual).sum(axis=1) / chances
    always = np.minimum(most / votes, misplaced / chances) >= _NEARLY_ALWAYS
    return always & (bdtrc(misplaced - 1, chances, expected) < level), lambda j: Reason(
        "Always one answer" if most[j] == votes[j] else "Nearly always one answer",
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

    def saying(kind: str, comparison: str, rate: np.ndarray) -> Callable[[int], Reason]:
        record = "Agreed in {:,} of {:,} checks ({:.0%}); " + comparison
        return lambda j: Reason(kind, record.format(agreed[j], n[j], agreed[j] / n[j], rate[j]))

    guessing = "guessing would give {:.0%}."
    backwards = f"{guessing} They may have the instructions backwards."
    return (
        (contrary, saying("Steadily wrong", backwards, luck)),
        (below & (kappa < _NEAR_CHANCE), saying("Near chance", guessing, luck)),
        (below, saying("Often wrong", "the others would reach {:.0%}.", expected)),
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
    unlucky = bdtrc(count - 1, size, expected) < level / (n_classes * (n_classes - 1))
    return unlucky & (count / size > 2 * other_rate), lambda j: Reason(
        "Mixes up two classes",
        f"Gave {names[given[j]]} in {count[j]:,} of {size[j]:,} votes ({count[j] / size[j]:.0%}) "
        f"on items that seem to be {names[true[j]]}; the others do in {expected[j]:.0%}.",
    )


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
