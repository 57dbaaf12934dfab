import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from benchmarks import reference_ratings as studies
from benchmarks.reference_ratings import PEOPLE
from tests.crowds import seeds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def fitted(ratings, system=None, reference=PEOPLE, **more):
    data = cm.Ratings.from_long(ratings, **more)
    return cm.aggregate(data, groups=system, reference=reference, random_seed=0)


def width(table):
    return (table["high"] - table["low"]).mean()


@pytest.fixture(scope="module")
def favoured():
    """The judges put the worst system first."""
    ratings, truth, system = studies.study(seeds(1)[0], favour=1.5, harshness=1)
    return fitted(ratings, system), ratings, truth, system


def test_the_judges_leniency_and_favour_are_removed(favoured):
    fit, _, truth, system = favoured
    error = cm.scores(fit, by=system)["score"] - truth.groupby(system).mean()
    assert error.abs().max() < 0.4
    assert 0.75 < cm.evaluate(fit, truth).coverage < 0.98
    offset = cm.workers(fit)["offset"]
    assert offset[PEOPLE].mean() == pytest.approx(0, abs=1e-6)
    assert offset.drop(PEOPLE).min() > 1


def test_a_gate_follows_the_reference(favoured):
    fit, ratings, _, system = favoured
    assert cm.gate(fit, 0, 3).verdict == "fail"
    people = ratings[ratings["worker"].isin(PEOPLE)]
    alone = fitted(people, system[people["item"].unique()])
    assert cm.gate(alone, 0, 3, margin=2).verdict == "pass"
    assert not set(cm.choose_workers(fit, 6).index) & set(PEOPLE)


def test_judges_narrow_intervals_only_as_far_as_they_track_the_reference(favoured):
    ratings, truth, system = studies.study(seeds(1)[0], tracking=0)
    unrated = truth.index.difference(ratings["item"][ratings["worker"].isin(PEOPLE)])
    ignorance = 2 * 1.645 * truth.std()
    assert width(cm.scores(fitted(ratings, system)).loc[unrated]) > 0.75 * ignorance
    assert width(cm.scores(favoured[0])) < 0.6 * ignorance


def test_a_person_who_rated_one_system_keeps_their_verdict_on_it():
    """Their distance from the judges there is the judges' bias, and not their own offset."""
    ratings, truth, system = studies.study(seeds(1)[0], favour=2, overlap=0)
    is_person = ratings["worker"].isin(PEOPLE)
    ratings.loc[is_person, "worker"] = np.where(system[ratings["item"][is_person]], "bo", "ann")
    found = cm.scores(fitted(ratings, system), by=system)["score"]
    assert found[0] == pytest.approx(truth[system == 0].mean(), abs=0.45)


def test_the_reference_outlasts_saving_and_more_gold(favoured, tmp_path):
    fit, _, truth, _ = favoured
    cm.save(fit, tmp_path / "fit.nc")
    loaded = cm.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(cm.scores(loaded), cm.scores(fit))
    later = cm.update(loaded, gold=truth[:3], gold_chosen="doubtful", random_seed=0)
    table = cm.scores(later)
    assert table["low"][:3].tolist() == table["high"][:3].tolist() == truth[:3].tolist()
    assert (table["score"] - cm.scores(fit)["score"])[3:].abs().max() < 0.3
    assert "the reference, 'ann', 'bo'" in cm.diagnose(later).gold_note


def test_a_reference_worker_without_ratings_is_named(favoured):
    with pytest.raises(cm.InputError, match="worker 'cy', with no answers"):
        fitted(favoured[1], reference=["ann", "cy"])
