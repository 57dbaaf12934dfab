import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crowd_models as cm
from crowd_models.cli import main

N_DRAWS = 10


def study(seed, n_items=2000):
    """Three workers who are right 75% of the time, and an outcome whose slope on the class is 1."""
    rng = np.random.default_rng(seed)
    truth = 1 * (rng.random(n_items) < 0.4)
    data = cm.Annotations.from_wide(truth[:, None] ^ (rng.random((n_items, 3)) > 0.75))
    fit = cm.aggregate(data, random_seed=seed, progressbar=False)
    return fit, pd.DataFrame({"y": truth + rng.normal(size=n_items)})


def pooled(drawn, y):
    """The slope and its 95% interval, by Rubin's rules."""
    fits = [stats.linregress(drawn[column], y) for column in drawn]
    slopes = np.array([fit.slope for fit in fits])
    between = (1 + 1 / N_DRAWS) * slopes.var(ddof=1)
    total = np.mean([fit.stderr**2 for fit in fits]) + between
    df = (N_DRAWS - 1) * (total / between) ** 2
    return slopes.mean(), *stats.t(df, slopes.mean(), np.sqrt(total)).interval(0.95)


@pytest.mark.slow
def test_a_regression_on_the_drawn_labels_is_unbiased_and_covers():
    found = []
    for seed in range(30):
        fit, outcome = study(seed)
        drawn = cm.draw_labels(fit, N_DRAWS, given=outcome, random_seed=seed)
        found.append(pooled(drawn, outcome["y"]))
    slope, low, high = np.transpose(found)
    assert slope.mean() == pytest.approx(1, abs=0.05)
    assert np.mean((low < 1) & (high > 1)) >= 0.85


def test_given_is_matched_by_id_and_can_come_from_a_file(tmp_path):
    fit, outcome = study(0, 500)
    drawn = cm.draw_labels(fit, N_DRAWS, given=outcome, random_seed=0)
    alone = cm.draw_labels(fit, N_DRAWS, random_seed=0)
    assert pooled(drawn, outcome["y"])[0] > 1.5 * pooled(alone, outcome["y"])[0]

    cm.save(fit, tmp_path / "fit.nc")
    outcome[::-1].rename_axis("item").to_csv(tmp_path / "y.csv")
    files = ["--given", str(tmp_path / "y.csv"), "--out", str(tmp_path / "drawn.csv")]
    assert main(["draw", str(tmp_path), "-n", str(N_DRAWS), "--seed", "0", *files]) == 0
    assert (pd.read_csv(tmp_path / "drawn.csv", index_col=0).to_numpy() == drawn).all(axis=None)
    with pytest.raises(cm.InputError, match="given lacks item 0"):
        cm.draw_labels(fit, 1, given=outcome[1:])
