import json
import os
import re
import signal
import subprocess
import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from pandas.testing import assert_frame_equal

import crowd_models as cm
from crowd_models.cli.cluster import local_cluster
from crowd_models.kinds.classes.partitioned import frames, shards
from tests.crowds import independent, quick, thinned
from tests.partitioned.studies import agreement, compared, long, on_dask, split, wide

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dask")]
VOTES = long(wide())
# The first takes the truth too, the second needs only draws, and the rest are for other kinds.
OTHER_PLOTS = ("reliability", "convergence", "scores", "tags")


def doubled(votes):
    return pd.concat([votes, votes.assign(worker=-1 - votes.worker)], ignore_index=True)


@pytest.fixture(scope="module")
def both():
    return compared(VOTES)


def assert_same(fitted, expected, ours, theirs):
    assert_frame_equal(ours, theirs, atol=1e-6)
    assert_frame_equal(cm.workers(fitted), cm.workers(expected), atol=1e-6)
    assert_frame_equal(cm.prevalence(fitted), cm.prevalence(expected), atol=1e-6)
    assert json.loads(fitted.attrs["account"]) == json.loads(expected.attrs["account"])
    assert repr(cm.diagnose(fitted)) == repr(cm.diagnose(expected))


def test_the_fit_is_the_one_that_memory_gives(both):
    assert_same(*both)
    np.testing.assert_allclose(cm.confusion(both[0]), cm.confusion(both[1]), atol=1e-6)


def test_a_saved_fit_has_no_items_and_gives_the_same_tables(both, tmp_path):
    cm.save(both[0], tmp_path / "fit.nc")
    loaded = cm.load(tmp_path / "fit.nc")
    assert loaded["constant_data"].sizes["item"] == loaded["observed_data"].sizes["vote"] == 0
    assert_same(loaded, both[1], cm.predict(loaded, VOTES), both[3])


@pytest.mark.parametrize(
    "call",
    [
        cm.labels,
        cm.label_probabilities,
        cm.calibrate,
        cm.progress,
        lambda fit: cm.report(fit, "report.html"),
        lambda fit: cm.update(fit, VOTES),
        lambda fit: cm.next_votes(fit, 5),
        lambda fit: cm.compare({"a": fit, "b": fit}),
        lambda fit: cm.evaluate(fit, {0: 1}),
        lambda fit: cm.diagnose(fit).pairs,
        *(getattr(cm.plots, name) for name in cm.plots.__all__ if name not in OTHER_PLOTS),
        cm.plan,
        cm.agreement,
        lambda fit: cm.draw_labels(fit, 1),
        lambda fit: cm.prevalence(fit, by={0: "a"}),
        lambda fit: cm.plots.reliability(fit, {0: 1}),
    ],
)
def test_what_needs_the_votes_names_predict(both, call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(cm.InputError, match=r"does not hold them.*use predict"):
        call(both[0])


@pytest.mark.parametrize("chosen", [None, "random", "doubtful"])
@pytest.mark.parametrize("has_groups", [False, True])
def test_gold_groups_and_flags_are_those_that_memory_gives(chosen, has_groups, tmp_path):
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=1000)
    truth = np.where(rng.random(1000) < 0.5, group, rng.integers(3, size=1000))
    table = thinned(rng, independent(rng, truth, [0.34, *np.linspace(0.7, 0.9, 7)], 3), 5)
    votes = long(table).assign(item=lambda frame: "i" + frame["item"].astype(str))
    ids = [f"i{k}" for k in range(1000)]
    gold = pd.Series(truth, ids).sample(60, random_state=0)
    groups = pd.Series(np.array(["a", "b", "c"])[group], ids) if has_groups else None
    given = {"gold": gold, "gold_chosen": chosen, "groups": groups}

    cm.save(on_dask(split(votes), **given), tmp_path / "fit.nc")
    fitted = cm.load(tmp_path / "fit.nc")
    expected = on_dask(votes, method="em", **given)
    theirs = cm.label_probabilities(expected)
    ours = cm.predict(fitted, split(votes), groups=groups).compute().loc[theirs.index]
    assert_same(fitted, expected, ours, theirs)
    assert (ours.loc[gold.index].idxmax(axis=1) == gold).all()
    assert cm.workers(fitted)["flag"].tolist() == ["near_chance", *[""] * 7]
    assert fitted["observed_data"].sizes["vote"] == 0


def test_gold_and_groups_that_do_not_match_the_frame_are_refused():
    with pytest.raises(cm.InputError, match="items that the votes lack: 5000"):
        on_dask(split(VOTES), gold={0: 1, 5000: 1})
    with pytest.raises(cm.InputError, match="classes that no vote mentions: 7"):
        on_dask(split(VOTES), gold={0: 7})
    with pytest.raises(cm.InputError, match="groups lacks item 999"):
        on_dask(split(VOTES), groups=pd.Series("a", range(999)))


def test_all_the_gold_is_in_a_small_sample_and_does_not_pull_the_shares(monkeypatch):
    monkeypatch.setattr(shards, "SAMPLE_WORK", 15_000)
    rng = np.random.default_rng(0)
    truth = pd.Series((rng.random(6000) < 0.2).astype(int))
    votes = long(thinned(rng, independent(rng, truth.to_numpy(), [0.85] * 8, 2), 5))
    random = truth.sample(150, random_state=0)
    picked = truth.drop(random.index)[lambda each: each == 1][:400]
    gold = pd.concat([random, picked]).rename("truth").rename_axis("item").reset_index()
    gold["chosen"] = ["random"] * 150 + ["doubtful"] * 400
    fitted = on_dask(split(votes), gold=gold)
    assert cm.workers(fitted)["gold_votes"].sum() == 150 * 5  # those that were not doubtful
    assert cm.prevalence(fitted)["share"][1] == pytest.approx(truth.mean(), abs=0.04)


def test_text_ids_spellings_gaps_and_empty_partitions():
    names = np.array(["cat", "Dog", "10"], object)[VOTES.label]
    names[:40], names[40:50], names[50:55], names[55] = "dog ", None, " ", "fox"
    votes = pd.DataFrame(
        {
            "note": 0,
            "task": "t" + VOTES.item.astype(str),
            "rater": "w" + (VOTES.worker * 3).astype(str),
            "answer": pd.array(names, "str"),
        }
    )
    votes.loc[len(votes)] = 0, "never labelled", "w1", None
    votes.loc[len(votes)] = 0, None, None, None
    parts = [votes[:0], votes[:45], votes[45:50], votes[:0], votes[50:]]
    frame = dd.from_delayed([dask.delayed(part) for part in parts], meta=votes[:0])
    assert_same(*compared(votes, frame))


def test_categories_that_differ_between_partitions_and_items_in_the_index():
    votes = VOTES.sort_values("worker", ignore_index=True)
    assert_same(*compared(votes, split(votes).astype("category")))
    order = pd.CategoricalDtype([2, 7, 0, 1], ordered=True)
    votes = votes.astype({"label": order})
    results = compared(votes, split(votes.set_index("item")))
    assert results[2].columns.tolist() == [2, 0, 1]
    assert_same(*results)


def test_priors_and_a_worker_with_one_answer():
    priors = {"prevalence": "uniform", "pooling_prior": (30, 0.1)}
    table = wide()
    table[:, 0] = np.where(np.isnan(table[:, 0]), np.nan, 1)
    fitted, expected, ours, theirs = compared(long(table), **priors)
    assert_same(fitted, expected, ours, theirs)
    settings = json.loads(expected.attrs["settings"])
    settings["correlation"] = pytest.approx(settings["correlation"])
    assert json.loads(fitted.attrs["settings"]) == settings
    np.testing.assert_allclose(cm.confusion(fitted), cm.confusion(expected), atol=1e-6)


def test_rules_that_each_have_one_answer():
    rng = np.random.default_rng(0)
    truth, answers = rng.integers(2, size=1500), np.arange(6) % 2
    fires = rng.random((1500, 6)) < np.where(truth[:, None] == answers, 0.6, 0.1)
    assert_same(*compared(long(np.where(fires, answers, np.nan))))


def test_copies_are_warned_of_and_repeats_count_once():
    table = wide()
    votes = long(np.column_stack([table, *[table[:, 0]] * 3]))
    votes = pd.concat([votes, votes[votes.worker == 5]], ignore_index=True)
    fitted, expected, ours, theirs = compared(votes)
    assert fitted.attrs["account"] == expected.attrs["account"]
    assert fitted["calibrated"]["weight_repeat_overlap"][5] == 1
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    with pytest.warns(UserWarning, match="as if they copied"):
        cm.aggregate(split(votes), progressbar=False)


def test_only_a_sample_of_the_items_leaves_the_cluster(monkeypatch):
    monkeypatch.setattr(shards, "SAMPLE_WORK", 60_000)
    monkeypatch.setattr(shards, "VOTES_PER_SHARD", 10_000)
    monkeypatch.setattr(shards, "_BLOCK_CELLS", 2000)
    table = wide(20_000)
    table[:, 0] = np.where(np.isnan(table[:, 0]), np.nan, 1)
    fitted, _, ours, theirs = compared(long(np.column_stack([table, *[table[:, 1]] * 3])))
    assert agreement(ours, theirs) >= 0.995
    assert cm.diagnose(fitted).codes == ["copies"]
    sampled = re.search(r"a sample of (.*) of the 20,000", str(cm.diagnose(fitted)))[1]
    assert int(sampled.replace(",", "")) == pytest.approx(3000, rel=0.1)


@pytest.mark.parametrize(
    ("votes", "options", "message"),
    [
        (VOTES, {"method": "gibbs"}, "method='gibbs' cannot be used with a Dask frame"),
        (VOTES, {"draws": 5, "chains": 2}, "draws and chains cannot be used"),
        (VOTES, {"prevalence": [0.5, 0.5]}, "prevalence"),
        (VOTES.drop(columns="worker"), {}, "No column is clearly the worker"),
        (VOTES.assign(item=VOTES.item.mask(VOTES.index == 4999)), {}, "no item in row 4999"),
        (VOTES.assign(worker=VOTES.worker.mask(VOTES.index == 7)), {}, "no worker in row 7"),
        (VOTES.assign(label=1), {}, "only one class"),
        (VOTES.assign(label=np.nan), {}, "no votes in column 'label'. Read 5,000 rows"),
        (VOTES[:0], {}, "no votes"),
        (VOTES.assign(label=VOTES.index), {}, "free text or ids"),
        (
            VOTES.assign(worker=VOTES.index, label=VOTES.index % 900).pipe(doubled),
            {},
            f"the limit is {frames.MOST_CELLS:,}",
        ),
    ],
)
def test_bad_input_is_refused(votes, options, message):
    with pytest.raises(cm.InputError, match=message):
        cm.aggregate(split(votes), progressbar=False, **options)


def test_predict_is_lazy_and_treats_seen_items_and_new_workers_as_in_memory(both):
    batch = pd.concat([VOTES[:300], long(wide(200, seed=1)) + np.array([900, 4, 0])])
    model = cm.fit_em(cm.biased_worker(cm.Annotations.from_long(VOTES, gold={950: 2})))
    for fit in (both[0], both[1], model):
        lazy = cm.predict(fit, split(batch))
        assert isinstance(lazy, dd.DataFrame)
        with pytest.warns(UserWarning) if fit is not both[0] else dask.config.set():
            assert_frame_equal(lazy.compute().sort_index(), cm.predict(fit, batch))
    lazy = cm.predict(both[0], split(batch.assign(label=5)))
    with pytest.raises(cm.InputError, match="include 5, which the classes do not"):
        lazy.compute()


def test_memory_needs_no_dask_and_dask_needs_no_pymc():
    script = """
import sys, pandas as pd, crowd_models as cm, crowd_models.cli.fitting
votes = pd.DataFrame({"item": [1, 1, 2, 2], "worker": [1, 2, 1, 2], "label": [0, 0, 1, 1]})
cm.predict(cm.aggregate(votes), votes)
assert "dask" not in sys.modules
import dask.dataframe as dd
cm.predict(cm.aggregate(dd.from_pandas(votes, 2)), dd.from_pandas(votes, 2)).compute()
assert "pymc" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["rte", "web", "product", "ZC_in", "llmjudge", "ZC_all"])
def test_real_sets_get_the_labels_of_memory(name, data_folder, monkeypatch):
    votes = pd.read_csv(data_folder / "benchmark" / name / "label.csv")
    monkeypatch.setattr(shards, "VOTES_PER_SHARD", len(votes) / 3)
    assert_frame_equal(*compared(votes)[2:], atol=1e-6)


def test_killing_a_worker_process_midway_changes_nothing(monkeypatch):
    votes, e_steps, killed = long(wide(3000)), shards.e_step, []
    with local_cluster(n_workers=2, threads_per_worker=1) as cluster, Client(cluster) as client:

        def after_a_kill(estimates, heard):
            if len(killed) == 2:
                holder = client.who_has()[heard[0].key][0]
                os.kill(client.run(os.getpid, workers=[holder])[holder], signal.SIGKILL)
            killed.append(len(killed) == 2)
            return e_steps(estimates, heard)

        monkeypatch.setattr(shards, "e_step", after_a_kill)
        fitted = on_dask(split(votes))
    assert any(killed)
    assert_frame_equal(cm.predict(fitted, votes), cm.label_probabilities(quick(votes)), atol=1e-6)
