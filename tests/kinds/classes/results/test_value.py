"""Votes are valued, and given up on, by the same calibration that gives the labels."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import rel_entr

import crowd_models as cm
from benchmarks.panels import panel
from crowd_models.core.layout import read_fit
from crowd_models.kinds.classes.calibration.calibrated import predictor_of
from tests.crowds import independent, quick, seeds, thinned


@pytest.fixture(scope="module")
def correlated():
    data, _ = panel(0, accuracy=np.linspace(0.7, 0.95, 12), hard=0.35, n_items=600)
    wide = data.to_frame().pivot(index="item", columns="worker", values="label").to_numpy()
    votes = thinned(np.random.default_rng(0), wide, 6)
    return votes, quick(votes)


@pytest.mark.filterwarnings("ignore:Also used")
def test_a_votes_score_is_how_far_it_would_move_the_probabilities_of_an_open_item(correlated):
    votes, idata = correlated
    offer = pd.DataFrame({"item": np.flatnonzero(np.isnan(votes[:, 11])), "worker": 11})
    chosen = cm.next_votes(idata, len(offer), candidates=offer).set_index("item").sort_index()
    now = cm.label_probabilities(idata).loc[offer["item"]].to_numpy()
    chances = now @ cm.confusion(idata).sel(worker=11).to_numpy()
    after = (cm.predict(idata, offer.assign(label=label)).to_numpy() for label in (0, 1))
    bits = sum(chances[:, k] * rel_entr(p, now).sum(axis=1) for k, p in enumerate(after)) / np.log(
        2
    )
    lead = now.max(axis=1) / now.min(axis=1)
    design_effect = 1 + 5 * predictor_of(read_fit(idata)).correlation
    bits /= np.sqrt(lead) * design_effect**2
    assert np.corrcoef(chosen.score, bits)[0, 1] > 0.95
    assert (chosen.score / bits).between(0.5, 2).all()


@pytest.mark.filterwarnings("ignore:Also used")
def test_items_that_cannot_reach_the_threshold_are_counted_and_get_no_votes(correlated):
    votes, idata = correlated
    item, worker = np.nonzero(np.isnan(votes))
    rest = pd.DataFrame({"item": item, "worker": worker})
    best = np.maximum(*(cm.predict(idata, rest.assign(label=k))[k] for k in (0, 1)))
    status = cm.progress(idata, threshold=0.95)
    assert status.out_of_reach.tolist() == best.index[best < 0.95].tolist()
    assert 0 < len(status.out_of_reach) < len(status.for_expert)
    assert f"{len(status.out_of_reach)} items cannot reach 0.95" in repr(status)
    with pytest.warns(UserWarning, match="cannot reach 0.95"):
        chosen = cm.next_votes(idata, 5000, threshold=0.95)
    assert set(chosen["item"]) == set(status.for_expert.index) - set(status.out_of_reach)


def test_new_workers_bring_items_within_reach(correlated):
    _, idata = correlated
    stuck = cm.progress(idata).out_of_reach[0]
    offer = pd.DataFrame({"item": stuck, "worker": range(100, 120)})
    with warnings.catch_warnings(action="ignore"):
        assert len(cm.next_votes(idata, 5, candidates=offer, threshold=0.95)) == 5


@pytest.mark.parametrize("rng", seeds(2))
def test_no_worker_takes_over_while_votes_cannot_be_checked(rng):
    votes = independent(rng, rng.integers(2, size=600), np.linspace(0.55, 0.9, 20))
    fit = quick(thinned(rng, votes, 1))
    for _ in range(2):
        asked = cm.next_votes(fit, 150)
        assert asked["worker"].value_counts().max() <= 30
        with warnings.catch_warnings(action="ignore"):
            fit = cm.update(fit, asked.assign(label=votes[asked["item"], asked["worker"]]))
