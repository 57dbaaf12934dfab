"""Workers to look at, and why.

Each vote is checked against gold, or against the class that the item's other votes point to. The
final labels would not do: a worker whom the model happens to trust less loses every dispute, and
then looks bad. A worker is named only when their disagreement is large, and too large for luck.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc

from crowd_models.data.blocks import in_blocks
from crowd_models.inference.fit import Fit
from crowd_models.models.family import Form, as_table
from crowd_models.plots.names import short
from crowd_models.results.tallies import by_item
from crowd_models.results.workers import mean_confusion

_CLEAR = 0.7  # how sure the other votes must be, to check a vote against
_FALSE_ALARMS = 0.02  # for each kind of test, shared among all the workers
_NEARLY_ALWAYS = 0.9
_NEAR_CHANCE = 0.2  # of the way from luck to perfection: Cohen's kappa
_WELL_BELOW = 0.6  # of the others' kappa
_MIX_UP = 0.25  # more often than the others
_MOST_DRAWS = 50
_NAME_WIDTH = 60


class Reason(NamedTuple):
    kind: str
    evidence: str


def suspects(fit: Fit) -> dict[int, Reason]:
    """A reason by worker's position, for those who have one, with the most votes first."""
    tallies = _tallies(fit)
    answers, checked = tallies.sum(axis=1), tallies[:, :-1]
    crowd, testable = checked.sum(axis=0), checked.any(axis=(1, 2))
    level = _FALSE_ALARMS / max(testable.sum(), 1)
    names = [f"“{short(name, _NAME_WIDTH)}”" for name in fit.data.classes]
    order, found = np.argsort(-answers.sum(axis=1), kind="stable"), {}
    for j in order[testable[order]]:
        if reason := next(_reasons(checked[j], crowd - checked[j], answers[j], level, names), None):
            found[int(j)] = reason
    return found


def _tallies(fit: Fit) -> np.ndarray:
    """Votes by worker, the class they are checked against (or, last, none), and answer."""
    data, n_classes = fit.data, len(fit.data.classes)
    picks = np.unique(np.arange(_MOST_DRAWS) * fit.n_draws // _MOST_DRAWS)
    evidence = np.log(as_table(mean_confusion(fit, picks)[None])[0] + 1e-12)
    rows, item = Form().rows(data)[0], data.codes.item
    logits = by_item(data.codes, rows, evidence) + np.log(fit.means["prevalence"] + 1e-12)
    logits -= logits.max(axis=1, keepdims=True)
    # Without a second vote, only the commonest class would be left to check against.
    alone = np.diff(data.codes.offsets) == 1

    def cells(votes: slice) -> np.ndarray:
        items = item[votes]
        odds = np.exp(logits[items] - evidence[rows[votes]])
        best, gold = odds.argmax(axis=1), data.codes.gold[items]
        clear = odds[np.arange(len(best)), best] >= _CLEAR * (odds @ np.ones(n_classes))
        against = np.where(gold >= 0, gold, np.where(clear & ~alone[items], best, n_classes))
        cell = data.codes.worker[votes].astype(np.int64) * (n_classes + 1) + against
        return cell * n_classes + data.codes.label[votes]

    shape = len(data.workers), n_classes + 1, n_classes
    every_cell = np.concatenate(in_blocks(cells, data.n_votes))
    return np.bincount(every_cell, minlength=np.prod(shape)).reshape(shape)


def _reasons(
    own: np.ndarray, rest: np.ndarray, answers: np.ndarray, level: float, names: list[str]
) -> Iterator[Reason]:
    """What is wrong with one worker's tally beside the others', the most telling first."""
    if not rest.any():
        return
    n, agreed, sizes = int(own.sum()), int(own.trace()), own.sum(axis=1)
    (luck, kappa), (_, usual_kappa) = _agreement(own), _agreement(rest)
    usual = _rate(rest, rest.sum(axis=1, keepdims=True))

    answer = answers.argmax()
    elsewhere = np.arange(len(own)) != answer
    given, chances = own[elsewhere, answer].sum(), sizes[elsewhere].sum()
    if (
        min(answers[answer] / answers.sum(), given / max(chances, 1)) >= _NEARLY_ALWAYS
        and bdtrc(given - 1, chances, (sizes * elsewhere) @ usual[:, answer] / chances) < level
    ):
        yield Reason(
            "Always one answer" if answers[answer] == answers.sum() else "Nearly always one answer",
            f"Gave {names[answer]} in {answers[answer]:,} of {answers.sum():,} votes, "
            f"{given:,} times on an item that seems to be of another class.",
        )

    record = f"Agreed in {agreed:,} of {n:,} checks ({agreed / n:.0%})"
    if agreed / n < luck * (1 - _NEAR_CHANCE) and bdtr(agreed, n, luck) < level:
        yield Reason(
            "Steadily wrong",
            f"{record}, where guessing would give {luck:.0%}. They may have the instructions "
            "backwards.",
        )
    expected = sizes @ usual.diagonal() / n
    below = kappa < _WELL_BELOW * usual_kappa and bdtr(agreed, n, expected) < level
    if below and kappa < _NEAR_CHANCE:
        yield Reason("Near chance", f"{record}; guessing would give {luck:.0%}.")
    yield from _mix_up(own, usual, level, names)
    if below:
        yield Reason("Often wrong", f"{record}; the others would reach {expected:.0%}.")


def _mix_up(own: np.ndarray, usual: np.ndarray, level: float, names: list[str]) -> Iterator[Reason]:
    """The commonest mistake that is this worker's own, if it stands out from their other ones."""
    sizes, errors = own.sum(axis=1), own - np.diag(own.diagonal())
    marked = errors > sizes[:, None] * (usual + _MIX_UP)
    true, given = np.unravel_index((errors * marked).argmax(), own.shape)
    count, size = own[true, given], sizes[true]
    # Someone careless errs in every direction, and that is not a mix-up.
    other_rate = _rate(errors.sum() - count, sizes.sum() - size)
    if (
        marked.any()
        and count / size > 2 * other_rate
        and bdtrc(count - 1, size, usual[true, given]) < level / (own.size - len(own))
    ):
        yield Reason(
            "Mixes up two classes",
            f"Gave {names[given]} in {count:,} of {size:,} votes ({count / size:.0%}) on items "
            f"that seem to be {names[true]}; the others do in {usual[true, given]:.0%}.",
        )


def _agreement(tally: np.ndarray) -> tuple[float, float]:
    """The agreement that the same answers would get by luck, and Cohen's kappa."""
    shares = tally / tally.sum()
    luck = shares.sum(axis=0) @ shares.sum(axis=1)
    return luck, (shares.trace() - luck) / (1 - luck) if luck < 1 else 1.0


def _rate(hits: np.ndarray, tries: np.ndarray) -> np.ndarray:
    """Kept off 0 and 1, where a single vote would pass any test."""
    return (hits + 0.5) / (tries + 1)
