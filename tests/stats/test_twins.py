"""One source under several names, for the kinds that have no other search for it."""

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.stats.twins import find_twins

N = 400


def ratings(rng):
    return cm.Ratings, {"item": range(N), "rating": rng.integers(1, 6, N)}


def comparisons(rng):
    left = rng.integers(20, size=N)
    right = (left + rng.integers(1, 20, N)) % 20
    winner = np.where(rng.logistic(size=N) < (left - right) / 5, "left", "right")
    return cm.Comparisons, {"left": left, "right": right, "winner": winner}


def tags(rng):
    sets = [[tag for tag in "abc" if rng.random() < 0.3] for _ in range(N)]
    return cm.Tags, {"item": range(N), "tags": sets}


def doubt(fit, data_type):
    if data_type is cm.Tags:
        return (0.5 - (cm.label_probabilities(fit) - 0.5).abs()).mean(axis=None)
    if data_type is cm.Ratings:
        return fit.posterior["noise"].median().item()
    return cm.scores(fit).eval("high - low").mean()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("study", [ratings, comparisons, tags])
def test_three_names_leave_about_as_much_doubt_as_one(study, seed):
    data_type, answers = study(np.random.default_rng(seed))
    one, three = (
        cm.aggregate(
            data_type.from_long(pd.concat(pd.DataFrame(answers).assign(worker=j) for j in names)),
            random_seed=seed,
        )
        for names in ("a", "abc")
    )
    assert "twins" in cm.diagnose(three).codes
    assert doubt(three, data_type) > 0.75 * doubt(one, data_type)


@pytest.mark.parametrize("seed", range(3))
def test_good_workers_and_a_rotating_crowd_are_no_twins(seed):
    rng = np.random.default_rng(seed)
    question = np.arange(1000).repeat(3)
    truth = rng.integers(2, size=1000)[question]
    panel = np.tile(range(3), 1000)
    crowd = np.sort(rng.random((1000, 20)).argsort()[:, :3]).ravel()
    assert find_twins(question, panel, truth).belief == 1
    assert find_twins(question, panel, truth ^ (rng.random(3000) < 0.02)).belief == 0
    assert find_twins(question, crowd, truth).belief == 0
    assert find_twins(question, panel, 0 * truth).belief == 0
