"""How much a classifier's probabilities add to the votes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import crowd_models as cm
from tests.crowds import accuracy, independent, quick, seeds, thinned


@pytest.mark.parametrize("per_item", [1, 3])
def test_a_classifier_that_repeats_the_votes_is_not_fresh_evidence(per_item):
    for rng in seeds():
        truth = rng.integers(2, size=1000)
        votes = thinned(rng, independent(rng, truth, [0.77] * 10), per_item)
        # As if it had been trained on these very items, and learned them by heart.
        majority = (np.nanmean(votes, axis=1) > 0.5).astype(int)
        echo = pd.DataFrame(softmax(rng.normal(4 * np.eye(2)[majority], 0.5), axis=1))
        with_echo, without = (cm.labels(quick(votes, item_prior=each)) for each in (echo, None))
        assert with_echo.probability.mean() < without.probability.mean() + 0.03


@pytest.mark.parametrize(
    ("n_classes", "signal", "skill"), [(2, 2, 0.7), (10, 3, 0.6), (10, 3, 0.82)]
)
def test_one_vote_and_a_held_out_classifier_are_no_worse_than_the_classifier(
    n_classes, signal, skill
):
    """The classifier is right about nine times in ten, and so is better than the workers."""
    leads = []
    for rng in seeds(3):
        truth = rng.integers(n_classes, size=1500)
        votes = thinned(rng, independent(rng, truth, [skill] * 10, n_classes), 1)
        held_out = pd.DataFrame(softmax(signal * rng.normal(signal * np.eye(n_classes)[truth]), 1))
        leads.append(accuracy(quick(votes, item_prior=held_out), truth) - accuracy(held_out, truth))
    assert np.mean(leads) > -0.005
