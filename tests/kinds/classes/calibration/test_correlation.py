"""The checks on whether workers share their mistakes."""

import numpy as np
import pytest

import crowd_models as cm
from benchmarks.panels import panel
from crowd_models.kinds.classes.calibration.assessment import residual_correlation
from crowd_models.kinds.classes.emissions import Dense
from crowd_models.kinds.classes.posterior import Point
from crowd_models.kinds.classes.weights import survey
from tests.crowds import quick

SEEDS = range(5)


@pytest.mark.parametrize("model", ["honest_worker", "biased_worker", "mace"])
@pytest.mark.parametrize(("n_workers", "n_classes"), [(7, 2), (7, 4), (100, 3)])
def test_independent_workers_pass(model, n_workers, n_classes):
    sizes = {"n_items": 600, "n_workers": n_workers, "n_classes": n_classes, "votes_per_item": 6}
    found = [
        cm.diagnose(quick(cm.simulate(model, **sizes, random_seed=seed).data)) for seed in range(3)
    ]
    assert not any(each.correlated for each in found)
    assert np.mean([each.independent_votes for each in found]) == pytest.approx(6, abs=0.1)


def test_more_misleading_items_leave_fewer_independent_votes():
    none, some, many = (
        np.mean(
            [
                cm.diagnose(quick(panel(seed, accuracy=[0.9] * 9, hard=hard)[0])).independent_votes
                for seed in SEEDS
            ]
        )
        for hard in (0, 0.05, 0.4)
    )
    assert none == 9 > some > many >= 1


def test_the_correlation_is_that_of_a_beta_binomial():
    """Each item has its own chance of a right vote, drawn from Beta(a, b): ρ = 1 / (a + b + 1)."""
    rng, n = np.random.default_rng(0), 20_000
    truth = rng.integers(2, size=n)
    votes = truth[:, None] ^ (rng.random((n, 6)) > rng.beta(8, 1, (n, 1)))
    data = cm.Annotations.from_wide(votes, gold=truth)
    right = np.tile([[8 / 9, 1 / 9], [1 / 9, 8 / 9]], (6, 1, 1))
    point = Point({"prevalence": np.full(2, 0.5)}, Dense(right))
    found = residual_correlation(data, point, survey(data).weights)
    assert abs(found.estimate - 0.1) < 3 * found.error < 0.02
