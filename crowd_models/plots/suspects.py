"""Workers to look at, and why.

A worker is named only when their disagreement with the final labels is large, and too large for
luck. The tests are on counts of votes, so a prior cannot accuse anyone, whatever the model.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc

from crowd_models.data.annotations import Annotations
from crowd_models.plots.names import short

_FALSE_ALARMS = 0.02  # for each kind of test, shared among all the workers
_NEARLY_ALWAYS = 0.9
_NEAR_CHANCE = 0.2  # of the way from luck to perfection: Cohen's kappa
_WELL_BELOW = 0.6  # of the others' kappa
_MIX_UP = 0.25  # more often than the others
_NAME_WIDTH = 60


class Reason(NamedTuple):
    kind: str
    evidence: str


def suspects(data: Annotations, labels: pd.DataFrame) -> dict[int, Reason]:
    """A reason by worker's position, for those who have one, with the most votes first."""
    tallies = _tallies(data, labels)
    votes, crowd = tallies.sum(axis=(1, 2)), tallies.sum(axis=0)
    level = _FALSE_ALARMS / max(np.count_nonzero(votes), 1)
    names = [f"“{short(name, _NAME_WIDTH)}”" for name in data.classes]
    found = {}
    for j in np.argsort(-votes, kind="stable")[: np.count_nonzero(votes)]:
        if reason := next(_reasons(tallies[j], crowd - tallies[j], level, names), None):
            found[int(j)] = reason
    return found


def _tallies(data: Annotations, labels: pd.DataFrame) -> np.ndarray:
    """Votes by worker, final label and answer, on the items where a vote can be checked."""
    codes, n_classes = data.codes, len(data.classes)
    votes = np.diff(codes.offsets)
    checkable = (codes.gold >= 0) | ((votes > 1) & ~labels["tie"].to_numpy())
    final = np.repeat(data.classes.get_indexer(labels["label"]).astype(np.int32), votes)
    cells = (codes.worker.astype(np.int64) * n_classes + final) * n_classes + codes.label
    shape = len(data.workers), n_classes, n_classes
    return np.bincount(cells[np.repeat(checkable, votes)], minlength=np.prod(shape)).reshape(shape)


def _reasons(own: np.ndarray, rest: np.ndarray, level: float, names: list[str]) -> Iterator[Reason]:
    """What is wrong with one worker's tally beside the others', the most telling first."""
    if not rest.any():
        return
    n, agreed = int(own.sum()), int(own.trace())
    (luck, kappa), (_, usual_kappa) = _agreement(own), _agreement(rest)

    answer = own.sum(axis=0).argmax()
    elsewhere = np.arange(len(own)) != answer
    given, chances = own[elsewhere, answer].sum(), own[elsewhere].sum()
    usual = _rate(rest[elsewhere, answer].sum(), rest[elsewhere].sum())
    if (
        min(own[:, answer].sum() / n, given / max(chances, 1)) >= _NEARLY_ALWAYS
        and bdtrc(given - 1, chances, usual) < level
    ):
        yield Reason(
            "Always one answer" if own[:, answer].sum() == n else "Nearly always one answer",
            f"Gave {names[answer]} in {own[:, answer].sum():,} of {n:,} votes, though "
            f"{chances:,} of them were on items with another label.",
        )

    record = f"Agrees with the final label in {agreed:,} of {n:,} votes ({agreed / n:.0%})"
    if kappa < 0 and agreed / n < luck * (1 - _NEAR_CHANCE) and bdtr(agreed, n, luck) < level:
        yield Reason(
            "Steadily wrong",
            f"{record}, where guessing would give {luck:.0%}. They may have the instructions "
            "backwards.",
        )
    expected = luck + (1 - luck) * max(usual_kappa, 0)
    below = kappa < _WELL_BELOW * usual_kappa and bdtr(agreed, n, expected) < level
    if below and kappa < _NEAR_CHANCE:
        yield Reason("Near chance", f"{record}; guessing would give {luck:.0%}.")
    yield from _mix_up(own, rest, level, names)
    if below:
        yield Reason("Often wrong", f"{record}; the others reach {rest.trace() / rest.sum():.0%}.")


def _mix_up(own: np.ndarray, rest: np.ndarray, level: float, names: list[str]) -> Iterator[Reason]:
    """The commonest mistake that is this worker's own, if it makes up most of their errors."""
    sizes = own.sum(axis=1)
    usual = _rate(rest, rest.sum(axis=1, keepdims=True))
    errors = own - np.diag(own.diagonal())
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
            f"labelled {names[true]}; the others do in {usual[true, given]:.0%}.",
        )


def _agreement(tally: np.ndarray) -> tuple[float, float]:
    """The agreement that the same answers would get by luck, and Cohen's kappa."""
    shares = tally / tally.sum()
    luck = shares.sum(axis=0) @ shares.sum(axis=1)
    return luck, (shares.trace() - luck) / (1 - luck) if luck < 1 else 1.0


def _rate(hits: np.ndarray, tries: np.ndarray) -> np.ndarray:
    """Kept off 0 and 1, where a single vote would pass any test."""
    return (hits + 0.5) / (tries + 1)
