"""Leave-one-item-out cross-validation."""

import arviz as az
import numpy as np
import pymc as pm
import pytest

import crowd_models as cm
from tests.reference import gibbs


def test_compare_prefers_the_model_that_made_the_votes_and_agrees_with_pymc():
    matrices = np.array([[[0.95, 0.05], [0.5, 0.5]], [[0.6, 0.4], [0.05, 0.95]]] * 3)
    data = cm.simulate("biased_worker", n_workers=6, confusion=matrices, random_seed=1).data
    models = {name: getattr(cm, name)(data) for name in ("honest_worker", "biased_worker", "glad")}
    fits = {name: gibbs(model, draws=250) for name, model in models.items()}
    table = cm.compare(fits)
    assert table.index[0] == "biased_worker"
    assert table.loc["glad", "p"] < 15  # easiness is averaged out, so it is not fitted per item

    fit, model = fits["biased_worker"], models["biased_worker"]
    pm.compute_log_likelihood(fit, model=model, compile_kwargs={"mode": "FAST_COMPILE"})
    assert table.loc["biased_worker", "elpd"] == pytest.approx(az.loo(fit).elpd, abs=0.05)
    with pytest.raises(ValueError, match="different votes"):
        cm.compare(fits | {"other": gibbs(cm.honest_worker(data.to_frame()[1:]))})
