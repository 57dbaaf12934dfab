import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.kinds.classes.posterior import as_fit
from crowd_models.kinds.classes.results.diagnosis import pair_agreement
from tests.reference import annotations, gibbs, honest_fit

COLUMNS = ["worker", "other", "items", "observed", "expected", "low", "high"]


def check(idata):
    return pair_agreement(as_fit(idata))


def crowd(seed, copied=0.0, n_workers=12):
    """Each worker sees 70% of 300 items. Worker 1 copies a share of worker 0's answers."""
    rng = np.random.default_rng(seed)
    wrong = rng.random((300, n_workers)) > rng.uniform(0.65, 0.85, n_workers)
    votes = rng.integers(2, size=(300, 1)) ^ wrong
    votes[:, 1] = np.where(rng.random(300) < copied, votes[:, 0], votes[:, 1])
    return cm.Annotations.from_wide(np.where(rng.random(votes.shape) < 0.7, votes, np.nan))


def test_a_table_by_hand():
    votes = [(i, j, int(j == 1 and i < 5)) for i in range(20) for j in (0, 1)]
    votes += [(19, 1, 1), *((i, 2, 0) for i in range(9))]  # a repeat, and too few shared items
    table = check(honest_fit(annotations(votes, 20, 3, 2), [[[0.9, 0.8, 0.7]]]))
    assert list(table) == COLUMNS
    np.testing.assert_allclose(table, [[0, 1, 20, 14.5 / 20, 0.74, 0.55, 0.9]], atol=0.051)
    np.testing.assert_allclose(table[["observed", "expected"]], [[0.725, 0.74]])


def test_gold_items_are_predicted_from_their_own_class():
    votes = [(i, j, i % 2) for i in range(10) for j in (0, 1)]
    data = annotations(votes, 10, 2, 2, gold=dict.fromkeys(range(6), 1))
    fit = cm.fit_em(cm.biased_worker(data, prevalence=[0.75, 0.25]))
    fit["posterior/confusion"].values[:] = [[0.5, 0.5], [0, 1]]
    assert check(fit)["expected"].tolist() == pytest.approx([(6 + 4 * 0.25 + 4 * 0.75 / 2) / 10])


@pytest.mark.parametrize("method", [lambda model: gibbs(model, draws=400), cm.fit_em])
def test_few_false_alarms_and_a_copier_is_found(method):
    alarms, found = [], []
    for seed in range(10):
        table = check(method(cm.honest_worker(crowd(seed))))
        alarms.append(1 - table["observed"].between(table["low"], table["high"]).mean())
        table = check(method(cm.honest_worker(crowd(seed, copied=0.6))))
        table = table.set_index(["worker", "other"])
        found.append((table["observed"] > table["high"])[0, 1])
    assert np.mean(alarms) < 0.1
    assert np.mean(found) >= 0.9


def test_in_a_small_panel_a_copier_shows_as_excess_agreement_among_the_others():
    """The fit takes two workers who agree for two experts, and so underrates everybody else."""
    fits = (cm.fit_em(cm.honest_worker(crowd(seed, 0.9, n_workers=5))) for seed in range(10))
    others = pd.concat(check(fit) for fit in fits).query("worker > 1")
    assert (others["observed"] > others["high"]).mean() > 0.5


@pytest.mark.parametrize("most_votes", [1, 2])
def test_workers_who_seldom_meet_give_an_empty_table_and_no_plot(most_votes):
    votes = [(i, j + i % 3, i % 2) for i in range(9) for j in range(most_votes)]
    fit = honest_fit(annotations(votes, 9, 4, 2), [[[0.8] * 4]])
    assert check(fit).empty and list(check(fit)) == COLUMNS
    with pytest.raises(cm.InputError, match="No two workers share 10 items"):
        cm.plots.pair_agreement(fit)


def test_work_is_bounded_on_a_large_crowd():
    data = cm.Annotations.from_wide(np.random.default_rng(0).integers(2, size=(200, 1200)))
    table = check(honest_fit(data, np.full((1, 1, 1200), 0.5)))
    assert len(table) == 2000 and table["items"].max() < 50 and table["other"].max() < 1000


def test_the_plot_puts_the_copier_on_top():
    votes = crowd(0, copied=0.6).to_frame()
    votes["worker"] = pd.Series(["$ann$", "bo", *"cdefghijkl"])[votes["worker"]].to_numpy()
    ax = cm.plots.pair_agreement(cm.fit_em(cm.honest_worker(votes)), n=5)
    ax.figure.canvas.draw()
    assert ax.get_yticklabels()[0].get_text() == "$ann$ & bo"
    assert ax.get_ylabel() == "The 5 most surprising of 66 pairs"
