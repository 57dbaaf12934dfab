"""What gold may and may not teach, by how it was chosen."""

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from tests.crowds import independent, quick, seeds, sure_and_wrong, thinned


def gold(items, truth, chosen):
    """``chosen`` is None for gold that is not declared."""
    return pd.DataFrame({"item": items, "truth": truth[items], "chosen": chosen})


def misled(rng, truth, share, n_workers):
    """On that share of the items the whole crowd sees the other class, which no vote can show."""
    return independent(rng, truth ^ (rng.random(len(truth)) < share), [0.85] * n_workers)


def test_declared_random_gold_counts_even_with_fewer_than_twenty_labels():
    claims = []
    for rng in seeds(6):
        truth, items = rng.integers(2, size=500), np.arange(15)
        votes = misled(rng, truth, 0.35, 5)
        fits = [quick(votes, gold(items, truth, chosen)) for chosen in ("random", None)]
        assert "15 gold items that were drawn at random" in fits[0].attrs["calibration"]
        claims.append([cm.labels(fit).probability[15:].mean() for fit in fits])
    declared, undeclared = np.mean(claims, axis=0)
    assert declared < undeclared - 0.05


@pytest.mark.parametrize("chosen", [None, "by_class"])
@pytest.mark.parametrize("n_workers", [1, 3])
def test_balanced_gold_does_not_pull_a_share_towards_one_half(n_workers, chosen):
    shifts = []
    for rng in seeds():
        truth = (rng.random(500) < 0.85).astype(int)
        votes = independent(rng, truth, [0.75] * n_workers)
        items = np.append(*(np.flatnonzero(truth == k)[:20] for k in (0, 1)))
        before, after = quick(votes), quick(votes, gold(items, truth, chosen))
        shifts.append(cm.prevalence(after).share[1] - cm.prevalence(before).share[1])
    assert np.mean(shifts) > -0.02


@pytest.mark.parametrize("chosen", [None, "doubtful"])
def test_correct_gold_on_the_least_sure_items_does_not_make_wrong_labels_sure(chosen):
    for rng in seeds():
        truth = rng.integers(2, size=3000)
        # Hard items lure some workers and not others, so the crowd's mistakes are correlated.
        lured = (rng.random((3000, 1)) < 0.2) & (rng.random((3000, 40)) < 0.6)
        votes = thinned(rng, independent(rng, truth, rng.uniform(0.83, 0.98, 40)) ^ lured, 4)
        blind = quick(votes)
        before = cm.labels(blind)
        items = before.probability.nsmallest(150).index.to_numpy()
        reviewed = quick(votes, gold(items, truth, chosen))
        after = cm.labels(reviewed)
        is_wrong = after.label != truth
        assert after.probability[is_wrong].mean() < before.probability[is_wrong].mean() + 0.02
        assert sure_and_wrong(reviewed, truth) <= 1.2 * sure_and_wrong(blind, truth) + 10
