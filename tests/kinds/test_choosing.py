"""`next_votes`, `progress` and `compare`, for the kinds other than classes."""

from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from tests.crowds import seeds

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
MODELS = ["gaussian_worker", "bradley_terry", "tag_worker"]
every_model = pytest.mark.parametrize("model", MODELS)


@cache
def fitted(model):
    study = cm.simulate(model, n_items=40, n_workers=8, votes_per_item=3, random_seed=0)
    data = type(study.data).from_long(study.data.to_frame(), gold=study.truth[:3])
    return data, cm.aggregate(data)


def questions(table):
    """Whatever the order of a pair."""
    items = np.sort(table.filter(["item", "left", "right"]), axis=1)
    return pd.MultiIndex.from_arrays([*items.T, table["worker"]])


@every_model
@pytest.mark.parametrize("strategy", ["information", "entropy"])
def test_next_votes_are_new_and_keep_to_the_limits(model, strategy):
    data, fit = fitted(model)
    chosen = cm.next_votes(fit, 50, max_per_worker=7, strategy=strategy)
    assert len(chosen) == 50
    assert chosen["worker"].value_counts().max() == 7
    assert questions(chosen).is_unique
    assert not questions(chosen).isin(questions(data.to_frame())).any()
    assert not chosen.filter(["item", "left", "right"]).isin([0, 1, 2]).all(axis=1).any()
    assert (np.diff(chosen["score"]) < 1e-9).all()


@every_model
def test_candidates_can_name_new_items_and_workers(model):
    roles = {"left": [5, 99], "right": [7, 7]} if model == "bradley_terry" else {"item": [5, 99]}
    candidates = pd.DataFrame(roles | {"worker": 50})
    chosen = cm.next_votes(fitted(model)[1], 5, candidates=candidates)
    assert chosen.iloc[:, 0].tolist() == [99, 5]
    assert chosen["worker"].tolist() == [50, 50]


@every_model
def test_items_that_are_done_get_no_votes(model):
    fit = fitted(model)[1]
    middle = cm.progress(fit, threshold=1).for_expert["probability"].median()
    found = cm.progress(fit, threshold=middle)
    assert len(found.done) + len(found.for_expert) == 40
    assert found.for_expert["probability"].is_monotonic_increasing
    assert f"Done: {len(found.done)} of 40 items" in str(found)
    items = cm.next_votes(fit, 500, threshold=middle).filter(["item", "left", "right"])
    assert items.isin(found.for_expert.index.tolist()).any(axis=1).all()


@every_model
def test_chosen_answers_beat_random_ones(model):
    gains = []
    for rng in seeds(3):
        n_items = 30 if model == "bradley_terry" else 120
        study = cm.simulate(model, n_items=n_items, n_workers=20, random_seed=rng)
        table = study.data.to_frame()
        is_first = rng.random(len(table)) < 0.15
        fit = cm.aggregate(study.data.select(votes=is_first))
        rest = table[~is_first][~questions(table[~is_first]).duplicated()]
        chosen = cm.next_votes(fit, 150, candidates=rest.iloc[:, :-1])
        batches = rest[questions(rest).isin(questions(chosen))], rest.sample(150, random_state=rng)
        found = [cm.evaluate(cm.update(fit, batch), study.truth) for batch in batches]
        name = next(iter(found[0]))
        gains.append(found[0][name] - found[1][name])
    assert np.mean(gains) > 0


@every_model
def test_cross_validation_is_a_little_below_the_fit(model):
    data, fit = fitted(model)
    idata = cm.log_likelihood(fit)
    found = az.loo(idata)
    assert found.n_data_points == (data.n_votes if model == "bradley_terry" else 40)
    assert 0 < found.p < 60
    assert sorted(cm.compare({"a": fit, "b": cm.aggregate(data, random_seed=1)}).index) == [
        "a",
        "b",
    ]
    other = cm.aggregate(data.select(votes=np.arange(data.n_votes) > 0))
    with pytest.raises(cm.InputError, match="different votes"):
        cm.compare({"a": fit, "b": other})
