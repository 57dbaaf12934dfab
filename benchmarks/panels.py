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


def independent_study(seed: int) -> tuple[cm.Annotations, pd.Series, pd.DataFrame]:
    """Independent workers with five votes or more per item; the truth; and the exact posterior.

    Sizes, class shares and accuracies vary with the seed. In half the studies, workers have biases.
    """
    rng = np.random.default_rng(seed)
    n_items, n_classes = rng.integers(300, 2001), rng.choice([2, 2, 3, 4, 5])
    per_item = rng.integers(5, 11)
    n_workers = per_item * rng.choice([1, 1, 2, 4])
    shares = rng.dirichlet(np.full(n_classes, rng.choice([2, 20])))
    right = rng.uniform(0.6, 0.95, (n_workers, n_classes if seed % 2 else 1, 1))
    wrong = rng.gamma(2 if seed % 2 else 1e6, size=(n_workers, n_classes, n_classes))
    wrong *= 1 - np.eye(n_classes)
    confusion = right * np.eye(n_classes) + (1 - right) * wrong / wrong.sum(axis=2, keepdims=True)

    truth = rng.choice(n_classes, n_items, p=shares)
    worker = rng.random((n_items, n_workers)).argsort(axis=1)[:, :per_item]
    bounds = confusion[worker, truth[:, None]].cumsum(axis=2)[..., :-1]
    label = (bounds < rng.random((n_items, per_item, 1))).sum(axis=2)
    joint = shares * confusion[worker, :, label].prod(axis=1)
    votes = {"item": np.arange(n_items).repeat(per_item), "worker": worker.ravel()}
    data = cm.Annotations.from_long(votes | {"label": label.ravel()}, classes=range(n_classes))
    return data, pd.Series(truth), pd.DataFrame(joint / joint.sum(axis=1, keepdims=True))
