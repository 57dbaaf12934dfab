"""Workers whose quality changed, and the columns of `workers` that carry such flags."""

import re

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.kinds.classes.results.suspects import Checks, changes
from tests.crowds import independent, quick, thinned
from tests.reference import gibbs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def batch(rng, accuracy, first_item, n=300):
    votes = thinned(rng, independent(rng, rng.integers(3, size=n), accuracy, 3), 5)
    table = cm.Annotations.from_wide(votes).to_frame()
    return table.assign(item=table["item"] + first_item)


@pytest.mark.parametrize("seed", range(3))
def test_update_flags_a_worker_who_fell_with_the_figures(seed, tmp_path):
    rng = np.random.default_rng(seed)
    later = cm.update(quick(batch(rng, [0.81] * 12, 0)), batch(rng, [0.4] + [0.81] * 11, 1000))
    cm.save(later, tmp_path / "fit.nc")
    table = cm.workers(cm.load(tmp_path / "fit.nc"))
    assert table["flag"].tolist() == ["got_worse"] + [""] * 11
    assert table["reason"].ne("").tolist() == table["flag"].ne("").tolist()
    figures = [int(percent) for percent in re.findall(r"(\d+)%", table["reason"][0])]
    assert figures == pytest.approx([81, 40], abs=13)


def test_a_date_column_shows_when_and_neither_a_harder_batch_nor_getting_better_is_blamed():
    rng, days = np.random.default_rng(0), pd.date_range("2025-01-01", periods=20)
    each = [
        batch(rng, [0.9 if d >= 12 else 0.5] + [0.9 - 0.15 * (d >= 8)] * 7, 100 * d, 100).assign(
            day=day
        )
        for d, day in enumerate(days)
    ]
    votes = pd.concat(each)
    assert cm.workers(quick(cm.Annotations.from_long(votes, time="day")))["flag"].eq("").all()
    backwards = votes.assign(day=days[0] + (days[-1] - votes["day"]))
    table = cm.workers(quick(cm.Annotations.from_long(backwards, time="day")))
    assert table["flag"].tolist() == ["got_worse"] + [""] * 7
    assert "2025-01-09" in table["reason"][0]


@pytest.mark.parametrize(
    ("n_workers", "n_periods", "n"),
    [(5, 2, 300), (50, 2, 5000), (300, 30, 20_000), (10, 5000, 5000)],
)
def test_unchanged_crowds_are_flagged_in_under_one_run_in_ten(n_workers, n_periods, n):
    rng, runs = np.random.default_rng(0), []
    for _ in range(200):
        worker = rng.choice(n_workers, n, p=rng.dirichlet(np.ones(n_workers)))
        right = rng.random(n) < rng.uniform(0.5, 0.99, n_workers)[worker]
        true, everything = rng.integers(2, size=n), np.ones(n, bool)
        checks = Checks(worker, true, true ^ ~right, (n_workers, 2), everything, np.ones(n))
        runs.append(bool(changes(checks, rng.integers(n_periods, size=n))))
    assert np.mean(runs) <= 0.1


@pytest.mark.xdist_group("biased_worker")
def test_sensitivity_and_specificity_cover_the_truth():
    rng = np.random.default_rng(0)
    rates, ill = rng.uniform(0.65, 0.95, (2, 30)), rng.random(600) < 0.3
    votes = np.where(
        rng.random((600, 30)) < np.where(ill[:, None], rates[0], 1 - rates[1]), "yes", "no"
    )
    data = cm.Annotations.from_wide(votes)
    for fit in quick(data), gibbs(cm.biased_worker(data), draws=200):
        table = cm.workers(fit)
        for name, true in zip(("sensitivity", "specificity"), rates, strict=True):
            assert np.abs(table[name] - true).mean() < 0.035
            assert np.mean((table[f"{name}_low"] <= true) & (true <= table[f"{name}_high"])) >= 0.75
        assert cm.workers(fit, positive="no")["sensitivity"].equals(table["specificity"])
    with pytest.raises(cm.InputError, match="positive must be one of two classes"):
        cm.workers(fit, positive="maybe")


@pytest.mark.parametrize("cause", ["classes", "colleagues", "items"])
def test_a_change_around_a_worker_is_not_theirs(cause):
    flagged = 0
    for seed in range(10):
        rng, later = np.random.default_rng(seed), np.arange(1200)[:, None] >= 600
        truth = rng.random((1200, 1)) < (np.where(later, 0.8, 0.2) if cause == "classes" else 0.5)
        worker = rng.random((1200, 8)).argsort(axis=1)[:, :3]
        worker += 8 * ((cause == "colleagues") & later & (worker > 0))
        right = {
            "classes": np.where(worker == 0, np.where(truth, 0.65, 0.97), 0.88),
            "colleagues": np.where(worker < 8, 0.92, 0.7),
            "items": 0.5 + (0.1 + 0.053 * worker) / (1 + later),
        }[cause]
        label = truth ^ (rng.random(worker.shape) > right)
        columns = np.broadcast_arrays(np.arange(1200)[:, None], worker, label, later.astype(int))
        votes = dict(zip(("item", "worker", "label", "batch"), map(np.ravel, columns), strict=True))
        flagged += cm.workers(quick(votes))["flag"].str.startswith("got").any()
    assert flagged <= 2
