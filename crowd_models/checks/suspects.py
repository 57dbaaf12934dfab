"""Workers to look at, and why.

Each vote is checked against gold, or against the class that the item's other votes point to. The
final labels would not do: a worker whom the model happens to trust less loses every dispute, and
then looks bad. A worker is named only when their disagreement is large, and too large for luck.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc

from crowd_models._util.names import short
from crowd_models.calibration.posterior import mean_confusion
from crowd_models.data.tallies import by_item, worker_rows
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
_BLOCK = 2**17  # votes at a time


class Reason(NamedTuple):
    kind: str
    evidence: str


type Test = tuple[np.ndarray, Callable[[int], Reason]]
"""Which workers fail it, and what to say of one who does."""


def suspects(fit: Fit) -> dict[int, Reason]:
    """A reason by worker's position, for those who have one, with the most votes first."""
    tallies = _tallies(fit)
    answers, own = tallies.sum(axis=1), tallies[:, :-1]
    rest = own.sum(axis=0) - own
    testable = own.any(axis=(1, 2)) & rest.any(axis=(1, 2))
    level = _FALSE_ALARMS / max(testable.sum(), 1)
    usual = _rate(rest, rest.sum(axis=2, keepdims=True))
    names = [f"“{short(name, _NAME_WIDTH)}”" for name in fit.data.classes]
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN, for no checks, fails no test
        liar, guesser, careless = _low_agreement(own, rest, usual, level)
        one_answer = _one_answer(own, answers, usual, level, names)
        tests = one_answer, liar, guesser, _mix_up(own, usual, level, names), careless
    failed = np.array([who for who, _ in tests]) & testable
    order = np.argsort(-answers.sum(axis=1), kind="stable")
    return {int(j): tests[failed[:, j].argmax()][1](j) for j in order[failed.any(axis=0)[order]]}


def _tallies(fit: Fit) -> np.ndarray:
    """Votes by worker, the class they are checked against (or, last, none), and answer."""
    data, n_classes = fit.data, len(fit.data.classes)
    picks = fit.thinned(_MOST_DRAWS)
    evidence = np.log(as_table(mean_confusion(fit, picks)[None])[0] + 1e-12)
    rows, item = worker_rows(data), data.codes.item
    logits = by_item(data.codes, rows, evidence) + np.log(fit.means["prevalence"] + 1e-12)
    logits -= logits.max(axis=1, keepdims=True)
    # Without a second vote, only the commonest class would be left to check against.
    alone = data.codes.sizes == 1

    def cells(votes: slice) -> np.ndarray:
        items = item[votes]
        odds = np.exp(logits[items] - evidence[rows[votes]])
        best, gold = odds.argmax(axis=1), data.codes.gold[items]
        clear = odds[np.arange(len(best)), best] >= _CLEAR * (odds @ np.ones(n_classes))
        against = np.where(gold >= 0, gold, np.where(clear & ~alone[items], best, n_classes))
        cell = data.codes.worker[votes].astype(np.int64) * (n_classes + 1) + against
        return cell * n_classes + data.codes.label[votes]

    shape = len(data.workers), n_classes + 1, n_classes
    every_cell = np.concatenate(
        [cells(slice(v, v + _BLOCK)) for v in range(0, data.n_votes, _BLOCK)]
    )
    return np.bincount(every_cell, minlength=np.prod(shape)).reshape(shape)


def _one_answer(
    own: np.ndarray, answers: np.ndarray, usual: np.ndarray, level: float, names: list[str]
) -> Test:
    """The favourite answer is nearly the only one, even where it does not belong."""
    everyone, favourite = np.arange(len(own)), answers.argmax(axis=1)
    most, votes = answers.max(axis=1), answers.sum(axis=1)
    elsewhere = np.arange(len(names)) != favourite[:, None]
    sizes = own.sum(axis=2) * elsewhere
    misplaced, chances = (own[everyone, :, favourite] * elsewhere).sum(axis=1), sizes.sum(axis=1)
    expected = (sizes * usual[everyone, :, favourite]).sum(axis=1) / chances
    always = np.minimum(most / votes, misplaced / chances) >= _NEARLY_ALWAYS
    return always & (bdtrc(misplaced - 1, chances, expected) < level), lambda j: Reason(
        "Always one answer" if most[j] == votes[j] else "Nearly always one answer",
        f"Gave {names[favourite[j]]} in {most[j]:,} of {votes[j]:,} votes, {misplaced[j]:,} times "
        "on an item that seems to be of another class.",
    )


def _low_agreement(
    own: np.ndarray, rest: np.ndarray, usual: np.ndarray, level: float
) -> tuple[Test, Test, Test]:
    """Below chance, near chance, and well below the others."""
    n, agreed = own.sum(axis=(1, 2)), np.einsum("jkk->j", own)
    (luck, kappa), (_, usual_kappa) = _agreement(own), _agreement(rest)
    expected = np.einsum("jk,jkk->j", own.sum(axis=2), usual) / n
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


def _mix_up(own: np.ndarray, usual: np.ndarray, level: float, names: list[str]) -> Test:
    """The commonest mistake that is the worker's own, if it stands out from their other ones."""
    everyone, n_classes = np.arange(len(own)), len(names)
    sizes, errors = own.sum(axis=2), own * ~np.eye(n_classes, dtype=bool)
    marked = errors * (errors > sizes[..., None] * (usual + _MIX_UP))
    true, given = np.divmod(marked.reshape(len(own), -1).argmax(axis=1), n_classes)
    count, size = marked[everyone, true, given], sizes[everyone, true]
    expected = usual[everyone, true, given]
    # Someone careless errs in every direction, and that is not a mix-up.
    other_rate = _rate(
        errors.sum(axis=(1, 2)) - errors[everyone, true].sum(axis=1), sizes.sum(axis=1) - size
    )
    unlucky = bdtrc(count - 1, size, expected) < level / (n_classes * (n_classes - 1))
    return unlucky & (count / size > 2 * other_rate), lambda j: Reason(
        "Mixes up two classes",
        f"Gave {names[given[j]]} in {count[j]:,} of {size[j]:,} votes ({count[j] / size[j]:.0%}) "
        f"on items that seem to be {names[true[j]]}; the others do in {expected[j]:.0%}.",
    )


def _agreement(tallies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The agreement that the same answers would get by luck, and Cohen's kappa."""
    shares = tallies / tallies.sum(axis=(1, 2), keepdims=True)
    luck = (shares.sum(axis=1) * shares.sum(axis=2)).sum(axis=1)
    return luck, (np.einsum("jkk->j", shares) - luck) / (1 - luck)


def _rate(hits: np.ndarray, tries: np.ndarray) -> np.ndarray:
    """Kept off 0 and 1, where a single vote would pass any test."""
    return (hits + 0.5) / (tries + 1)
