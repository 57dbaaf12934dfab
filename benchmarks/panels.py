"""A simulated panel of judges, some of whom share their mistakes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

import crowd_models as cm


def panel(
    seed: int,
    *,
    n_items: int = 1000,
    shares: Sequence[float] = (0.3, 0.7),
    accuracy: Sequence[float] = (0.75,) * 9,
    copying: Sequence[Sequence[int]] = (),
    fidelity: float = 0.9,
    hard: float = 0.0,
    lure: float = 0.6,
    missed: float = 0.0,
    n_gold: int = 0,
) -> tuple[cm.Annotations, pd.Series]:
    """Votes by every judge on every item, and the truth. The first ``n_gold`` items are gold.

    In each group of ``copying``, judges repeat the first one's answer with chance ``fidelity``. A
    share ``hard`` of the items looks like the next class, to each judge with chance ``lure``.
    So does a share ``missed`` of the first class, to all judges.
    """
    rng, n_classes, size = np.random.default_rng(seed), len(shares), (n_items, len(accuracy))
    truth = rng.choice(n_classes, n_items, p=shares)
    misled = (rng.random((n_items, 1)) < hard) & (rng.random(size) < lure)
    if missed:
        misled |= ((truth == 0) & (rng.random(n_items) < missed))[:, None]
    slip = (rng.random(size) > np.array(accuracy)) * rng.integers(1, n_classes, size)
    votes = (truth[:, None] + misled + slip) % n_classes
    for first, *others in copying:
        copied = rng.random((n_items, len(others))) < fidelity
        votes[:, others] = np.where(copied, votes[:, [first]], votes[:, others])
    gold = dict(enumerate(truth[:n_gold])) or None
    return cm.Annotations.from_wide(votes, gold=gold, classes=range(n_classes)), pd.Series(truth)
