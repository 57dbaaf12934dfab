import numpy as np
import nutpie
import pytest

import crowd_models as cm
from crowd_models.inference.compiling import compile_model


@pytest.mark.slow
def test_a_model_of_the_same_shape_is_not_compiled_again_and_has_its_own_votes():
    for seed, n_items in enumerate([30, 45]):
        data = cm.simulate("honest_worker", n_items=n_items, n_workers=5, random_seed=seed).data
        model = cm.honest_worker(data)
        compiled = compile_model(model, {}, 0.1)
        trace = nutpie.sample(compiled, draws=3, tune=20, chains=1, seed=0, progress_bar=False)
        capacity = trace["posterior"]["capacity"].to_numpy()[0, -1]
        shares = trace["posterior"]["prevalence"].to_numpy()[0, -1]
        point = {
            "capacity_logodds__": np.log(capacity / (1 - capacity)),
            "prevalence_simplex__": np.log(shares[:1]) - np.log(shares).mean(),
        }
        expected = model.compile_logp(mode="FAST_COMPILE")(point)
        assert trace["sample_stats"]["logp"][0, -1].item() == pytest.approx(expected)
    assert compiled.compiled_logp_func.cache_hits == compiled.compiled_expand_func.cache_hits == 1
