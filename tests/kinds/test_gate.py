import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crowd_models as cm
from benchmarks import gate as studies
from crowd_models.cli import main
from crowd_models.stats.gap import Opinions, gap_between
from tests.crowds import seeds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N = 300
SYSTEM = pd.Series(np.repeat(["old", "new"], N))


def judged(rng, rates, leniency=0.0):
    """The truth, and what the judges see: they pass this share of the new system's failures."""
    truth = rng.random(2 * N) < np.repeat(rates, N)
    return truth, truth | ((SYSTEM == "new") & (rng.random(2 * N) < leniency)).to_numpy()


def gap_of(truth, seen, is_gold):
    chance = np.where(seen, 0.9, 0.1)
    known = np.where(is_gold, truth, np.nan)
    opinions = Opinions(
        1.0 * seen, chance, chance * (1 - chance), known, is_gold.take, 0.2, 1, 1, "rate"
    )
    return gap_between(opinions, np.arange(N, 2 * N), np.arange(N), None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rate", "leniency", "n_gold"),
    [(0.7, 0.6, 0), (0.7, 0.6, 30), (0.7, 0.15, 100), (0.7, 1, 100), (0.99, 1, 100), (0.5, 0, 600)],
)
def test_a_candidate_at_the_margin_seldom_passes(rate, leniency, n_gold):
    rng = np.random.default_rng(seeds(1)[0])
    passed = []
    for _ in range(1000):
        truth, seen = judged(rng, [rate, rate - 0.05], leniency)
        gap = gap_of(truth, seen, rng.permutation(2 * N) < n_gold)
        passed.append(gap.difference - 1.65 * gap.sd(0) > -0.05)
    assert stats.binomtest(sum(passed), 1000, 0.055, alternative="greater").pvalue > 0.01


def test_the_advice_foresees_the_error_after_more_labels():
    rng = np.random.default_rng(seeds(1)[0])
    truth, seen = judged(rng, [0.6, 0.6], 0.5)
    order = rng.permutation(2 * N)
    foreseen = gap_of(truth, seen, order < 100).sd(200)
    assert foreseen == pytest.approx(gap_of(truth, seen, order < 300).sd(0), rel=0.2)


@pytest.fixture(scope="module")
def flattered():
    """The new system is far worse, and every judge makes it look better."""
    rng = np.random.default_rng(seeds(1)[0])
    truth, seen = judged(rng, [0.7, 0.3], leniency=0.9)
    votes = np.where(seen[:, None] == (rng.random((2 * N, 3)) < 0.9), "pass", "fail")
    fit = cm.aggregate(cm.Annotations.from_wide(votes), groups=SYSTEM, method="em")
    truth = pd.Series(np.where(truth, "pass", "fail"))
    return fit, truth


def test_judges_alone_do_not_pass_what_gold_then_fails(flattered):
    fit, truth = flattered
    alone = cm.gate(fit, "new", "old")
    assert alone.difference > 0.1
    assert (alone.verdict, bool(alone)) == ("undecided", False)
    assert f"About {alone.labels_needed} more human labels" in alone.reason
    checked = cm.update(fit, gold=truth.sample(150, random_state=0), gold_chosen="random")
    found = cm.gate(checked, "new", "old")
    assert found.verdict == "fail"
    mirror = cm.gate(checked, "old", "new")
    assert (mirror.verdict, mirror.low) == ("pass", pytest.approx(-found.high))
    assert cm.gate(checked, "new", "old", margin=0.8).verdict == "pass"


def test_gold_that_was_picked_does_not_lift_the_allowance(flattered):
    fit, truth = flattered
    agreed = truth[truth == cm.labels(fit)["label"]].sample(100, random_state=0)
    found = cm.gate(cm.update(fit, gold=agreed, gold_chosen="doubtful"), "new", "old")
    assert found.verdict == "undecided"
    assert "not known to be random" in found.reason


def test_with_gold_on_every_item_it_is_the_paired_t_interval():
    study = studies.made_up(np.random.default_rng(seeds(1)[0]), "ratings", bias=1)
    prompt = pd.Series(np.tile(range(N), 2))
    found = cm.gate(study.fit("ratings", study.truth.index), 1, 0, pairs=prompt)
    exact = stats.ttest_rel(study.truth[N:], study.truth[:N]).confidence_interval(0.9)
    assert (found.low, found.high) == pytest.approx(exact, abs=0.01)


def test_comparisons_need_a_reference_or_a_wide_gap():
    rng = np.random.default_rng(seeds(1)[0])
    score = np.array([0, 1, 5])
    left, right = rng.permuted(np.tile([0, 1, 2], (1500, 1)), axis=1).T[:2]
    won = rng.logistic(score[left] - score[right]) > 0
    table = {"left": left, "right": right, "winner": np.where(won, "left", "right")}
    data = cm.Comparisons.from_long(table | {"worker": rng.integers(3, size=1500)})
    alone = cm.aggregate(data, random_seed=0)
    assert cm.gate(alone, 1, 0).verdict == "undecided"
    assert cm.gate(alone, 2, 0).verdict == "pass"
    assert cm.gate(alone, 0, 1).difference == pytest.approx(-1, abs=0.4)
    people = cm.aggregate(data, reference=[0, 1], random_seed=0)
    assert cm.gate(people, 1, 0).verdict == "pass"


@pytest.mark.parametrize(
    ("names", "more", "message"),
    [
        (("newer", "old"), {}, "no system 'newer': they are 'new', 'old'"),
        (("old", "old"), {}, "both 'old'"),
        (("new", "old"), {"margin": 5}, "is 5, but .* at most 1"),
        (("new", "old"), {"margin": np.nan}, "must be a number"),
        (("new", "old"), {"label": "ok"}, "'fail', 'pass', not 'ok'"),
    ],
)
def test_bad_arguments_are_named(flattered, names, more, message):
    with pytest.raises(cm.InputError, match=message):
        cm.gate(flattered[0], *names, **more)


def test_the_command_exits_by_its_verdict(flattered, tmp_path, capsys):
    cm.save(flattered[0], tmp_path / "fit.nc")
    statuses = {"0.9": ("pass", 0), "-0.9": ("fail", 1), "0": ("undecided", 3)}
    for margin, (verdict, status) in statuses.items():
        assert main(["gate", str(tmp_path), "new", "old", f"--margin={margin}", "--json"]) == status
        assert json.loads(capsys.readouterr().out)["verdict"] == verdict
    assert main(["gate", str(tmp_path), "newer", "old"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize("kind", studies.KINDS)
def test_summeval_s_judges_put_two_systems_the_wrong_way_round(data_folder, kind):
    study = dict(studies.real_studies())["coherence"]
    assert cm.gate(study.fit(kind), "M1", "M20").verdict == "undecided"
    two = study.system[study.system.isin(["M1", "M20"])]
    checked = study.fit(kind, two.sample(100, random_state=0).index)
    assert cm.gate(checked, "M20", "M1").verdict == "pass"


@pytest.mark.slow
def test_the_manual_s_commands_stop_the_worse_system(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "llm-judges.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:3]:
        exec(example, namespace)
    commands = re.findall(r"^crowd-models (.*)", page, re.MULTILINE)
    assert [main(command.split()) for command in commands] == [0, 1]
