"""What `sturdy_worker` does beyond the contract: weighted votes, and studies of any size."""

import arviz as az
import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.kinds.classes.calibration.calibrated import predictor_of
from crowd_models.kinds.classes.emissions import Dense, Factored
from crowd_models.kinds.classes.models.sturdy_worker import MOST_CELLS
from crowd_models.kinds.classes.posterior import as_fit
from crowd_models.kinds.classes.weights import survey
from tests.crowds import independent, quick, seeds, thinned
from tests.reference import compiles, gibbs, nuts


def test_one_more_worker_changes_little_where_the_matrices_are_given_up():
    (rng,), n_classes = seeds(1), 50
    n_workers = MOST_CELLS // n_classes**2
    truth = rng.integers(n_classes, size=2000)
    votes = independent(rng, truth, rng.uniform(0.3, 0.9, n_workers - 1), n_classes)
    votes = thinned(rng, votes, 4)
    # The new worker's only vote is on a new item.
    more = np.pad(votes, (0, 1), constant_values=np.nan)
    more[-1, -1] = 3
    fits = quick(votes), quick(more)
    forms = [type(predictor_of(as_fit(fit)).point.matrices) for fit in fits]
    assert forms == [Dense, Factored]
    before, after = (cm.label_probabilities(fit).to_numpy()[:2000] for fit in fits)
    assert np.abs(after - before).max() < 0.01


@pytest.mark.slow
@compiles("sturdy_worker")
@pytest.mark.nightly
def test_gibbs_draws_what_nuts_does_with_copies_and_groups():
    (rng,) = seeds(1)
    groups = np.repeat([0, 1, 2], 100)
    truth = (rng.random(300) < np.array([0.2, 0.5, 0.7])[groups]).astype(int)
    votes = independent(rng, truth, [0.7, 0.85, 0.85, 0.8, 0.8])
    # With gaps, one to three of the copies meet, so one worker's votes differ in weight.
    data = cm.Annotations.from_wide(thinned(rng, votes[:, [0, 0, 0, 1, 2, 3, 4]], 6))
    assert len(np.unique(survey(data).weights.of_votes(data.codes))) >= 3

    model = cm.sturdy_worker(data, groups=pd.Series(groups))
    ours = gibbs(model, draws=2000)
    # A second chain would start on the copies' side, and NUTS cannot leave that minor mode.
    theirs = nuts(model, chains=1, draws=3000, sweeps=1)
    assert set(ours.posterior) == set(theirs.posterior)
    for variable in ours.posterior:
        a, b = ours.posterior[variable], theirs.posterior[variable]
        for statistic, method in (("mean", "mean"), ("std", "sd")):
            first, second = (getattr(each, statistic)(("chain", "draw")) for each in (a, b))
            error = np.hypot(az.mcse(a, method=method), az.mcse(b, method=method))
            assert np.abs((first - second) / error).max() < 4.5, (variable, statistic)
    np.testing.assert_allclose(*map(cm.label_probabilities, (ours, theirs)), atol=0.05)
