"""The checks on whether workers share their mistakes."""

import numpy as np
import pytest

import crowd_models as cm
from benchmarks.panels import panel
from crowd_models._util.budget import Budget
from crowd_models.calibration.components import Component
from crowd_models.calibration.copies import find_groups
from crowd_models.calibration.correlation import residual_correlation
from tests.crowds import independent, quick

SEEDS = range(5)


def groups(data):
    return sorted(copies.workers.tolist() for copies in find_groups(data).copies)


@pytest.mark.parametrize("shares", [(0.3, 0.7), (0.25,) * 4])
@pytest.mark.parametrize("fidelity", [0.7, 1.0])
def test_five_of_nine_judges_who_copy_are_named(shares, fidelity):
    overlaps = []
    for seed in SEEDS:
        data, _ = panel(
            seed, n_items=2000, shares=shares, copying=[(1, 2, 4, 6, 8)], fidelity=fidelity
        )
        [copies] = find_groups(data).copies
        assert copies.workers.tolist() == [1, 2, 4, 6, 8]
        overlaps.append(copies.overlap)
    # Four pairs hold the leader, and the other six must both copy.
    assert np.mean(overlaps) == pytest.approx(0.4 * fidelity + 0.6 * fidelity**2, abs=0.03)


@pytest.mark.parametrize("seed", SEEDS)
def test_families_of_judges_are_told_apart(seed):
    families = [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
    assert groups(panel(seed, copying=families)[0]) == families


def test_experts_who_agree_are_not_copies():
    judges = [0.98] * 3 + [0.62] * 6
    assert not any(
        groups(panel(seed, n_items=n, accuracy=judges)[0])
        for seed in range(10)
        for n in (200, 2000)
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_gold_tells_copies_from_experts(seed):
    judges = {"accuracy": [0.55] * 5 + [0.97] * 4, "copying": [range(5)], "fidelity": 0.8}
    assert groups(panel(seed, **judges, n_items=3000, n_gold=200)[0]) == [[0, 1, 2, 3, 4]]


@pytest.mark.parametrize("seed", SEEDS)
def test_two_loose_camps_are_named(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(2, size=(2, 600))
    votes = np.column_stack(
        [independent(rng, first, [0.85] * 3), independent(rng, second, [0.85] * 6)]
    )
    camps = find_groups(cm.Annotations.from_wide(votes)).camps
    assert sorted(camp.tolist() for camp in camps) == [[0, 1, 2], [3, 4, 5, 6, 7, 8]]


@pytest.mark.parametrize("seed", SEEDS)
def test_two_perfect_workers_among_many_are_no_problem(seed):
    assert cm.diagnose(quick(panel(seed, n_items=300, accuracy=[1, 1] + [0.75] * 8)[0])).ok


def test_two_alike_in_a_panel_of_three_are_a_problem_that_gold_settles():
    twins = {"accuracy": [0.7, 0.7, 0.85], "copying": [(0, 1)], "fidelity": 1}
    assert "twins" in cm.diagnose(quick(panel(0, **twins)[0])).codes
    assert cm.diagnose(quick(panel(0, accuracy=[1, 1, 0.8], n_gold=30)[0])).ok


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
    found = residual_correlation(data, Component(np.full(2, 0.5), right), Budget())
    assert abs(found.estimate - 0.1) < 3 * found.error < 0.02


def test_loose_copies_are_a_problem_until_the_fit_is_calibrated():
    idata = cm.fit_em(cm.biased_worker(panel(6, copying=[range(5)], fidelity=0.85)[0]))
    before, after = cm.diagnose(idata), cm.diagnose(cm.calibrate(idata))
    assert before.codes == ["copies"]
    assert after.ok and after.correlated
    assert "Workers 0, 1, 2, 3, 4 agree far more" in repr(after)
    assert f"worth about {after.independent_votes:.1f} independent" in repr(after)
