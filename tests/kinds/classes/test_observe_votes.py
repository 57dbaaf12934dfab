import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import crowd_models as cm
from crowd_models.kinds.classes.starting import majority_start
from tests.kinds.classes.studies import STRONGYLOIDES, classic, strongyloides
from tests.reference import enumerate_labels, log_density, made_up_fit, nuts, tiny

EVEN = np.full((4, 3, 3), 1 / 3)


def rows():
    return pm.Dirichlet("rows", 1 + 4 * np.eye(3), shape=EVEN.shape)


@pytest.mark.parametrize(
    ("prevalence", "confusion", "message"),
    [
        ([5, 5, 5], rows, "prevalence must hold probabilities.* 5 "),
        ([0.5, 0.5, 0.5], rows, "prevalence must sum to 1, but sums to 1.5"),
        ([0.5, np.nan, 0.5], rows, "holds nan"),
        (EVEN[0, 0], lambda: 6 * EVEN, "confusion must hold probabilities"),
        (EVEN[0, 0], lambda: EVEN + np.array([0.4, -0.4, 0]), "holds -0.06"),
        (EVEN[0, 0], lambda: pm.Beta("cell", 1, 1, shape=EVEN.shape), "Each row .* 1.5.$"),
        (EVEN[0, 0], lambda: rows().mT, "true class in the rows"),
        (EVEN[0, 0], lambda: pm.math.softmax(pm.Flat("x", shape=EVEN.shape), 1), "columns do"),
        (EVEN[0, 0], lambda: EVEN[0], r"confusion has shape \(3, 3\)"),
    ],
)
def test_what_is_not_a_probability_is_refused(prevalence, confusion, message):
    with pm.Model(), pytest.raises(cm.InputError, match=message):
        cm.observe_votes(tiny(), prevalence=prevalence, confusion=confusion())


def one_coin_near_certainty():
    right = pm.Normal("right", 0.99, 0.001, shape=(4, 1, 1))
    return pm.math.where(np.eye(3), right, (1 - right) / 2)


@pytest.mark.parametrize("confusion", [rows, one_coin_near_certainty, lambda: EVEN.round(2)])
def test_probabilities_are_accepted_even_if_rounded(confusion):
    with pm.Model() as model:
        cm.observe_votes(tiny(), prevalence=[0.33, 0.33, 0.33], confusion=confusion())
    assert model.observed_RVs == [model["votes"]]


def test_a_coordinate_must_list_the_ids_in_order():
    with pm.Model(coords={"worker": [3, 2, 1, 0]}), pytest.raises(cm.InputError, match="order"):
        cm.observe_votes(tiny(), prevalence=EVEN[0, 0], confusion=EVEN)


@pytest.mark.slow
def test_compiled_predictive_draws_follow_the_confusion():
    data = tiny()
    with pm.Model() as model:
        cm.observe_votes(data, prevalence=[0, 0, 1], confusion=np.tile(np.eye(3), (4, 1, 1)))
    assert pm.draw(model["votes"], mode="NUMBA").tolist() == [2] * 6 + [1] * 2  # item 3 is gold


@pytest.mark.parametrize("by_vote", [False, True])
def test_confusion_by_item_or_vote_equals_enumeration(by_vote):
    data, shares = tiny(), np.array([0.5, 0.2, 0.3])
    matrices = np.random.default_rng(0).dirichlet(np.ones(3), (4, 4, 3))
    each = matrices[data.codes.item, data.codes.worker]
    with pm.Model() as model:
        prevalence = pm.Dirichlet("prevalence", np.ones(3))
        cm.observe_votes(data, prevalence=prevalence, confusion=each if by_vote else matrices)
    total, marginals = enumerate_labels(data, shares, lambda *at: matrices[at])
    assert log_density(model, prevalence=shares) == pytest.approx(total + np.log(2))

    recorded = {each.name: each.eval(mode="FAST_COMPILE") for each in model.deterministics}
    values = recorded | {"prevalence": shares}
    fit = made_up_fit(model, **{name: x[None, None] for name, x in values.items()})
    np.testing.assert_allclose(cm.label_probabilities(fit), marginals, atol=1e-10)
    assert cm.log_likelihood(fit).log_likelihood["votes"].sum() == pytest.approx(total)
    np.testing.assert_allclose(cm.confusion(fit)[1], matrices[[0, 3], 1].mean(axis=0))

    with pytest.warns(UserWarning, match="Also used"):
        after = cm.predict(fit, {"item": [1], "worker": [1], "label": [2]}).loc[1]
    expected = marginals[1] * cm.confusion(fit).to_numpy()[1, :, 2]
    np.testing.assert_allclose(after, expected / expected.sum())


def test_the_pathologists_need_three_true_classes(data_folder, tmp_path):
    """The log-likelihood is that in the manual of the R package poLCA."""
    with pm.Model(coords={"true_class": [0, 1, "unclear"]}) as model:
        prevalence = pm.Dirichlet("prevalence", np.ones(3), dims="true_class")
        confusion = pm.Dirichlet("confusion", np.ones((7, 3, 2)))
        data = classic(data_folder, "carcinoma")
        cm.observe_votes(data, prevalence=prevalence, confusion=confusion)
    cm.save(cm.fit_em(model, prior=False), tmp_path / "fit.nc")
    fit = cm.load(tmp_path / "fit.nc")
    assert fit.sample_stats["objective"][-1] == pytest.approx(-293.705, abs=5e-4)
    assert cm.labels(fit)["label"].value_counts().to_dict() == {"1": 51, "0": 44, "unclear": 23}
    assert cm.confusion(fit).shape == (7, 3, 2)
    assert cm.diagnose(fit).ok


@pytest.mark.slow
@pytest.mark.nightly
def test_strongyloides_with_the_covariances_of_dendukuri_and_joseph():
    with pm.Model() as model:
        prevalence = pm.Dirichlet("prevalence", [1, 1])
        p = pm.Beta("stool", [3.75, 4.44], [71.25, 13.31])
        q = pm.Beta("serology", [1.76, 21.96], [4.1, 5.49])
        cov = pm.Uniform("share", 0, 1, shape=2) * (pt.minimum(p, q) - p * q)
        after_stool = q + pt.where(STRONGYLOIDES[:, :1], cov / p, -cov / (1 - p))
        positive = pt.stack(pt.broadcast_arrays(p, after_stool), axis=1)
        confusion = pt.stack([1 - positive, positive], axis=-1)
        cm.observe_votes(strongyloides(), prevalence=prevalence, confusion=confusion)
    idata = nuts(model, target_accept=0.95)
    assert idata.posterior["prevalence"][..., 1].median() == pytest.approx(0.84, abs=0.02)
    assert cm.diagnose(idata).ok


def test_a_model_whose_prior_has_no_side_starts_with_the_majority():
    data = cm.simulate("honest_worker", n_workers=5, capacity=0.85, random_seed=0).data
    with pm.Model() as model:
        right = pm.math.sigmoid(pm.Normal("skill", -0.5, 2, shape=(5, 1, 1)))
        confusion = pt.where(np.eye(2), right, 1 - right)
        cm.observe_votes(data, prevalence=[0.5, 0.5], confusion=confusion)
    assert majority_start(model)["skill"].min() > 0.5
    np.testing.assert_allclose(cm.workers(cm.fit_em(model))["accuracy"], 0.85, atol=0.1)
