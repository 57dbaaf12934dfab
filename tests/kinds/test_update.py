"""`update`, for the kinds other than classes."""

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MODELS = ["gaussian_worker", "bradley_terry", "tag_worker"]


def results(fit):
    is_tags = "tag" in fit["posterior"].dims
    return (cm.label_probabilities(fit) if is_tags else cm.scores(fit)[["score"]]).sort_index()


@pytest.fixture(params=MODELS)
def study(request):
    return cm.simulate(request.param, n_items=60, n_workers=8, random_seed=0)


@pytest.mark.parametrize("repeats_earlier", [False, True])
def test_update_agrees_with_the_joint_fit(study, repeats_earlier):
    table = study.data.to_frame().sample(frac=1, random_state=0)
    build = type(study.data).from_long
    is_first = (table["worker"] > 1) & (np.arange(len(table)) < 300)
    first = cm.aggregate(build(table[is_first]))
    updated = cm.update(first, table if repeats_earlier else table[~is_first])
    assert updated["observed_data"].sizes["vote"] == len(table)
    pd.testing.assert_frame_equal(results(updated), results(cm.aggregate(build(table))))


def test_update_with_gold_is_the_fit_with_that_gold(study):
    table, gold = study.data.to_frame(), study.truth[:25]
    build = type(study.data).from_long
    updated = cm.update(cm.aggregate(build(table)), gold=gold, gold_chosen="random")
    joint = cm.aggregate(build(table, gold=gold, gold_chosen="random"))
    pd.testing.assert_frame_equal(results(updated), results(joint))


def test_a_batch_of_another_kind_is_refused(study):
    votes = cm.simulate("honest_worker", random_seed=0).data
    with pytest.raises(cm.InputError, match="the new answers are classes"):
        cm.update(cm.aggregate(study.data), votes)


def test_a_new_rating_off_the_scale_is_refused():
    table = pd.DataFrame({"item": [1, 1, 2, 2], "worker": [1, 2, 1, 2], "label": [1, 2, 5, 4]})
    fit = cm.aggregate(cm.Ratings.from_long(table, scale=(1, 5)))
    batch = table.assign(item=3, label=[6, 5, 6, 5])
    for new in batch, cm.Ratings.from_long(batch):
        with pytest.raises(cm.InputError, match="off the scale"):
            cm.update(fit, new)


def test_equal_ratings_cannot_be_fitted_but_can_be_a_batch():
    table = pd.DataFrame({"item": [1, 1, 2, 2], "worker": [1, 2, 1, 2], "label": [1, 2, 5, 4]})
    batch = cm.Ratings.from_long(table.assign(item=table["item"] + 2, label=3))
    with pytest.raises(cm.InputError, match="Every rating is 3"):
        cm.aggregate(batch)
    assert len(cm.scores(cm.update(cm.aggregate(cm.Ratings.from_long(table)), batch))) == 4
