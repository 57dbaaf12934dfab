from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import crowd_models as cm
from crowd_models.core.fit import FitInfo
from crowd_models.kinds.classes.joining import join
from crowd_models.kinds.classes.models import MODEL_NAMES, model_named
from crowd_models.kinds.classes.posterior import as_fit

pytestmark = pytest.mark.filterwarnings("ignore:.*(r_hat|ESS|converged)")
COLUMNS = ["item", "worker", "label"]
NAMES = np.array(["cat", "dog", "fox"])


def frame(*rows):
    return pd.DataFrame(rows, columns=COLUMNS)


def gibbs(model):
    return cm.sample(model, method="gibbs", draws=100, chains=2, random_seed=1, progressbar=False)


@pytest.fixture(scope="module")
def votes():
    rng = np.random.default_rng(0)
    truth, capacity = rng.integers(3, size=(400, 1)), np.linspace(0.2, 0.9, 6)
    cells = np.where(rng.random((400, 6)) < capacity, truth, rng.integers(3, size=(400, 6)))
    cells = np.where(rng.random((400, 6)) < 0.7, NAMES[cells], None)
    return cm.Annotations.from_wide(cells).to_frame()


@pytest.fixture(scope="module")
def fit(votes):
    return gibbs(cm.biased_worker(cm.Annotations.from_long(votes, gold={0: "fox"})))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_fitted_votes_get_the_label_probabilities(votes, name):
    data = cm.Annotations.from_long(pd.concat([votes, votes[:9]]), gold={3: "dog"})
    idata = cm.fit_em(model_named(name).factory(data), max_iter=20)
    expected = cm.label_probabilities(idata)
    pd.testing.assert_frame_equal(cm.predict(idata, data), expected, atol=1e-12, rtol=0)
    some = cm.predict(idata, votes[votes["item"] % 7 == 3])
    pd.testing.assert_frame_equal(some, expected.loc[some.index], atol=1e-12, rtol=0)


def test_sampled_calibrated_and_loaded_fits_agree_too(votes, fit, tmp_path):
    copies = [votes[votes["worker"] == 0].assign(worker=j) for j in (6, 7, 8)]
    calibrated = cm.calibrate(gibbs(cm.biased_worker(pd.concat([votes, *copies]))))
    posterior = cm.label_probabilities(calibrated, calibrated=False)
    assert not np.allclose(cm.label_probabilities(calibrated), posterior, atol=0.01)
    for idata in (fit, calibrated):
        cm.save(idata, tmp_path / "fit.nc")
        found = cm.predict(cm.load(tmp_path / "fit.nc"), as_fit(idata).data.to_frame())
        pd.testing.assert_frame_equal(found, cm.label_probabilities(idata), atol=1e-12, rtol=0)


def test_new_item_by_bayes_rule_with_the_prior_for_a_stranger(fit):
    found = cm.predict(fit, frame(("new", 5, "dog"), ("new", "stranger", "dog")))
    posterior = fit["posterior"]
    known = posterior["confusion"].sel(worker=5, given_class="dog")
    joint = posterior["prevalence"] * known * np.array([1, 5, 1]) / 7
    expected = (joint / joint.sum("true_class")).mean(["chain", "draw"])
    assert list(found.columns) == list(NAMES)
    np.testing.assert_allclose(found.loc["new"], expected)


def test_a_stranger_gets_the_crowds_mean_where_the_population_is_learned(votes):
    idata = cm.fit_em(cm.pooled_worker(votes), max_iter=20)
    crowd = cm.confusion(idata).mean("worker").sel(given_class="fox").to_numpy()
    joint = as_fit(idata).means["prevalence"] * crowd
    np.testing.assert_allclose(cm.predict(idata, frame((-1, -1, "fox"))), [joint / joint.sum()])


def test_glad_keeps_a_fitted_items_easiness_and_sums_out_a_new_ones(votes):
    idata = cm.fit_em(cm.glad(votes[(votes["item"] != 1) | (votes["worker"] != 5)]), max_iter=20)
    means = as_fit(idata).means

    def likelihood(worker, label, easiness):
        right = expit(means["ability"][worker] * np.atleast_1d(easiness)[:, None] - np.log(2))
        return np.where(label == NAMES, right, (1 - right) / 2)

    batch = frame((1, 5, "cat"), (999, 5, "cat"), (999, 4, "cat"), (999, 3, "dog"))
    found = cm.predict(idata, batch)
    old = cm.label_probabilities(idata).loc[1] * likelihood(5, "cat", means["easiness"][1])[0]
    np.testing.assert_allclose(found.loc[1], old / old.sum())
    each = [likelihood(j, label, means["easiness"]) for _, j, label in batch[1:].to_numpy()]
    new = means["prevalence"] * np.prod(each, axis=0).mean(axis=0)
    np.testing.assert_allclose(found.loc[999], new / new.sum(), atol=0.01)


@pytest.mark.filterwarnings("ignore:Also used")
def test_a_known_item_keeps_its_votes_and_gold(votes, fit):
    own = votes[votes["item"] == 1]
    more = frame((1, 99, "cat"), (0, 99, "cat"))
    with pytest.warns(UserWarning, match=f"Also used {(votes['item'] < 2).sum()} votes"):
        found = cm.predict(fit, more)
    pd.testing.assert_frame_equal(found, cm.predict(fit, pd.concat([own, more])))
    as_new = cm.predict(fit, pd.concat([own, more[:1]]).assign(item=-1))
    np.testing.assert_allclose(found.loc[1], as_new.loc[-1])
    assert found.loc[0].tolist() == [0, 0, 1]


def test_ids_as_text_and_classes_in_another_order(votes, fit):
    data = cm.Annotations.from_long(votes.astype(str), classes=["Fox", "cat", "dog"])
    found = cm.predict(fit, data)
    assert found.index[2] == "2"
    np.testing.assert_allclose(found, cm.label_probabilities(fit))


@pytest.mark.parametrize("call", [cm.predict, cm.update])
def test_bad_batches_are_refused(fit, call):
    batch = frame((500, 1, "cat"), (500, 2, "owl"))
    for new_data in (batch, cm.Annotations.from_long(batch)):
        with pytest.raises(ValueError, match="'owl'"):
            call(fit, new_data)
    with pytest.raises(ValueError, match="no votes"):
        call(fit, batch[:0])
    other = cm.Annotations.from_long(frame((0, 9, "cat")), classes=NAMES, gold={0: "cat"})
    with pytest.raises(ValueError, match="gold differs"):
        call(fit, other)


@pytest.mark.filterwarnings("ignore:Also used")
def test_reused_ids_are_pointed_out(votes, fit):
    changed = votes[5:6].assign(label=lambda v: np.where(v["label"] == "cat", "dog", "cat"))
    with pytest.warns(UserWarning, match="already voted"):
        cm.predict(fit, changed)


VOTES = st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=15)


@pytest.mark.filterwarnings("ignore:Added")
@given(VOTES, VOTES)
def test_joining_is_the_union_of_two_multisets(old, new):
    earlier = cm.Annotations.from_long(frame(*old), classes=[2, 0, 1])
    data = join(earlier, frame(*new)).data
    assert Counter(data.to_frame().itertuples(index=False)) == Counter(old) | Counter(new)
    assert data.account.votes_kept + sum(data.account.left_out.values()) == len(old + new)


def test_two_batches_in_turn_come_close_to_one_joint_fit(votes):
    first, second = votes[votes["item"] < 250], votes[votes["item"] >= 250]
    joint, start = (gibbs(cm.biased_worker(part)) for part in (votes, first))
    expected = cm.label_probabilities(joint)
    assert (cm.predict(start, second) - expected).abs().mean().max() < 0.04
    for batch in (second, votes):
        both = cm.update(start, batch, random_seed=1)
        pd.testing.assert_frame_equal(cm.label_probabilities(both), expected)
    assert f"Left out {len(first):,}: votes that the fit already" in str(as_fit(both).data.account)


@pytest.mark.parametrize(
    ("factory", "settings"),
    [
        (cm.honest_worker, {"capacity_prior": {5: (90, 10)}, "prevalence": "uniform"}),
        (cm.community, {"membership": {0: 0, 5: 1}}),
    ],
)
def test_update_keeps_a_saved_fits_settings_for_new_workers(votes, factory, settings, tmp_path):
    cm.save(cm.fit_em(factory(votes[votes["worker"] != 2], **settings)), tmp_path / "fit.nc")
    both = cm.update(cm.load(tmp_path / "fit.nc"), votes[votes["worker"] == 2])
    expected = cm.workers(cm.fit_em(factory(votes, **settings)))
    pd.testing.assert_frame_equal(cm.workers(both).sort_index(), expected, atol=1e-3)


def test_update_aggregates_or_calibrates_again(votes, fit):
    both = cm.update(cm.aggregate(votes[:300], random_seed=1), votes[300:], random_seed=2)
    expected = cm.label_probabilities(cm.aggregate(votes, random_seed=2))
    pd.testing.assert_frame_equal(cm.label_probabilities(both), expected)
    assert "calibration" in cm.update(cm.calibrate(fit), frame(("a", "b", "cat"))).attrs


def test_update_refuses_a_model_that_it_cannot_rebuild(votes, fit):
    own = fit.copy()
    own.attrs |= FitInfo().to_attrs()
    with pytest.raises(ValueError, match="built in"):
        cm.update(own, votes)
