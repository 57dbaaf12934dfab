import itertools

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit, logit

import crowd_models as cm
from tests.reference import compiles, enumerate_labels, gibbs, log_density, nuts, tiny

pytestmark = compiles("community")


def two_communities(n_items, n_workers, seed):
    membership = np.arange(n_workers) % 2
    capacity = np.array([0.55, 0.9])[membership]
    study = cm.simulate(
        "honest_worker", n_items=n_items, n_workers=n_workers, capacity=capacity, random_seed=seed
    )
    return study.data, membership


def assert_recovered(idata, tolerance):
    assert az.rhat(idata).to_dataset().max().to_dataarray().max() <= 1.01
    assert az.ess(idata).to_dataset().min().to_dataarray().min() >= 400
    assert idata.sample_stats["diverging"].sum() == 0
    capacities = idata.posterior["community_capacity"].mean(("chain", "draw"))
    np.testing.assert_allclose(capacities, [0.55, 0.9], atol=tolerance)


def test_log_density_equals_a_sum_over_memberships_and_labels():
    data, shares = tiny(), np.array([0.5, 0.2, 0.3])
    gaps, weights, skill = (
        np.array([0.2, 0.5, 0.3]),
        np.array([0.3, 0.7]),
        np.array([2, 0, -1, 1.0]),
    )
    centres, capacity = logit(1 / 3 + 2 / 3 * gaps.cumsum()[:2]), expit(skill)
    mixture = sum(
        np.prod(weights[list(members)] * stats.norm(centres[list(members)], 0.4).pdf(skill))
        for members in itertools.product((0, 1), repeat=4)
        if members[1] == 0
    )
    # The model conditions on the known member, who is in either community with probability 1/2.
    expected = np.log(mixture / 0.5) + stats.dirichlet([1, 2, 2]).logpdf(gaps)
    expected += enumerate_labels(
        data, shares, lambda i, j, k, vote: capacity[j] if k == vote else (1 - capacity[j]) / 2
    )[0]
    model = cm.community(data, membership={1: 0}, prevalence=shares)
    values = {"community_gaps": gaps, "community_weights": weights, "skill": skill}
    assert log_density(model, **values) == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_items", "n_workers", "tolerance", "placed", "seeds"),
    [(30, 8, 0.1, 0.85, 2), (200, 30, 0.04, 0.98, 1)],
)
@pytest.mark.nightly
def test_nuts_recovers_capacities_and_membership(n_items, n_workers, tolerance, placed, seeds):
    right = []
    for seed in range(seeds):
        data, membership = two_communities(n_items, n_workers, seed)
        idata = nuts(cm.community(data), random_seed=seed)
        assert_recovered(idata, tolerance)
        right.append(cm.workers(idata)["community"] == membership)
    assert np.mean(right) >= placed


@pytest.mark.slow
@pytest.mark.nightly
def test_recovers_capacities_with_membership_known():
    data, membership = two_communities(30, 8, seed=0)
    idata = nuts(cm.community(data, membership=membership))
    assert_recovered(idata, 0.1)
    assert cm.workers(idata)["membership_1"].tolist() == membership.tolist()


def test_partly_known_membership_is_kept_and_the_rest_inferred():
    data, membership = two_communities(200, 8, seed=0)
    workers = cm.workers(gibbs(cm.community(data, membership=[0, 1] + [None] * 6)))
    assert workers["membership_1"][:2].tolist() == [0, 1]
    assert workers["membership_1"][2:].between(0, 1, inclusive="neither").all()
    assert workers["community"].tolist() == membership.tolist()


def test_prior_draws_are_ordered_and_above_chance():
    model = cm.community(tiny(), n_communities=3)
    draws = pm.draw(model["community_capacity"], 300, random_seed=1, mode="FAST_COMPILE")
    assert (np.diff(draws, prepend=1 / 3, append=1) > 0).all()


def test_each_community_can_have_a_confusion_matrix():
    matrices = np.array([[[0.9, 0.1], [0.6, 0.4]], [[0.85, 0.15], [0.05, 0.95]]])
    study = cm.simulate(
        "biased_worker", n_items=300, n_workers=16, confusion=matrices[[0, 1] * 8], random_seed=1
    )
    idata = gibbs(cm.community(study.data, confusion=True))
    found = idata.posterior["community_confusion"].mean(("chain", "draw"))
    np.testing.assert_allclose(found, matrices, atol=0.05)
    assert cm.workers(idata)["community"].tolist() == [0, 1] * 8


def test_one_community_pools_everyone():
    study = cm.simulate("honest_worker", n_workers=12, capacity=0.8, random_seed=1)
    idata = gibbs(cm.community(study.data, n_communities=1))
    assert idata.posterior["community_capacity"].mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("confusion", [False, True])
def test_prior_skills_lie_around_their_communitys(confusion):
    model = cm.community(tiny(), membership=[0, 1, 1, 0], confusion=confusion, spread=0.3)
    variables = [model["skill"], model["community_capacity"]]
    skill, capacity = pm.draw(variables, 400, random_seed=1, mode="FAST_COMPILE")
    gaps = skill.reshape(400, 4, -1).mean(axis=-1) - logit(capacity)[:, [0, 1, 1, 0]]
    assert np.sqrt(np.mean(gaps**2)) == pytest.approx(0.3 / np.sqrt(6 if confusion else 1), rel=0.1)
