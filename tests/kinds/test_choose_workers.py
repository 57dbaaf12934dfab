import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csc_array

import crowd_models as cm
from benchmarks import fewer_judges
from crowd_models.cli import main
from crowd_models.stats.panel import forward_selection
from tests.crowds import seeds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NOISE = {"good": 0.4, "fair": 0.7, "middling": 0.9, "poor": 1.2, "random": 100}


@pytest.fixture(scope="module", params=["classes", "ratings"])
def fit(request):
    rng = np.random.default_rng(seeds(1)[0])
    truth = rng.normal(size=800)
    seen = pd.DataFrame(
        {name: rng.normal(truth, sd) / np.hypot(1, sd) for name, sd in NOISE.items()}
    )
    seen["copy"] = seen["good"]
    table = seen.stack().rename_axis(["item", "worker"]).reset_index(name="label")
    if request.param == "ratings":
        return cm.aggregate(cm.Ratings.from_long(table), random_seed=0)
    return cm.aggregate(table.assign(label=table["label"] > 0), method="em")


def test_a_copy_and_a_random_judge_come_last(fit):
    panel = cm.choose_workers(fit, 10)
    assert panel.index[0] in ("good", "copy")
    assert len(panel) == 6
    assert panel["adds"][["good", "copy"]].min() == 0
    assert panel.index[:4].isin(["good", "copy", "fair", "middling", "poor"]).all()
    assert 0.85 < panel["explained"].iloc[2] <= panel["explained"].iloc[-1] <= 1


def test_costs_favour_the_cheap_judge_who_is_of_some_use(fit, tmp_path, capsys):
    costs = pd.Series({"good": 50, "copy": 50, "fair": 1, "middling": 2, "poor": 5, "random": 0.5})
    cm.save(fit, tmp_path / "fit.nc")
    costs.rename_axis("worker").rename("cost").to_csv(tmp_path / "costs.csv")
    assert main(["choose-workers", str(tmp_path), "-n", "2", f"--costs={tmp_path}/costs.csv"]) == 0
    rows = [line.split(",") for line in capsys.readouterr().out.split()[1:]]
    assert [(row[0], float(row[-1])) for row in rows] == [("fair", 1), ("middling", 3)]


def test_bad_costs_are_named(fit):
    with pytest.raises(
        cm.InputError, match=r"(?s)names worker 'god'.*lacks workers 'copy', 'good'"
    ):
        cm.choose_workers(fit, 2, dict.fromkeys(["god", *list(NOISE)[1:]], 1))
    with pytest.raises(cm.InputError, match="positive"):
        cm.choose_workers(fit, 2, dict.fromkeys(["copy", *NOISE], 0))


@given(st.integers(0, 1000))
def test_the_gains_are_those_of_least_squares(seed):
    rng = np.random.default_rng(seed)
    target = rng.normal(size=30)
    columns = target[:, None] + rng.normal(size=(30, 4))
    steps = dict(forward_selection(csc_array(columns), target, np.ones(4)))
    useful = [at for at, gain in steps.items() if gain]
    left = np.linalg.lstsq(columns[:, useful], target)[1].item()
    assert sum(steps.values()) == pytest.approx(1 - left / (target @ target))


@pytest.mark.slow
def test_five_of_llmjudge_s_33_judges_are_enough(data_folder):
    assert fewer_judges.trial("llmjudge", seeds(1)[0])["Width: chosen"] < 1.1
