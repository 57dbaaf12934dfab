"""Groups, prompts, texts, a classifier and features on the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.api.reading import read_with_columns
from crowd_models.cli import main
from crowd_models.core.layout import item_notes, read_fit
from crowd_models.io.item_files import read_features
from crowd_models.io.options import Options
from crowd_models.kinds.classes.posterior import as_fit

EM = "--method em --quiet"
ABOUT = {"group": "system", "pairs": "prompt", "text": "text"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return main(line.split())


def answers(first=0):
    """Two systems' answers to 40 prompts. B is much the better."""
    rng = np.random.default_rng(first)
    item = np.arange(first, first + 80)
    frame = pd.DataFrame({"item": item, "system": np.where(item % 2, "B", "A")})
    good = rng.random(80) < np.where(item % 2, 0.9, 0.2)
    frame = frame.assign(prompt=item // 2, text=[f"answer {n}" for n in item], good=good)
    return frame.assign(x=good + rng.normal(scale=0.3, size=80))


def log(first=0):
    frame = answers(first).merge(pd.Series(["u", "v", "w"], name="judge"), how="cross")
    is_right = np.random.default_rng(1).random(len(frame)) < 0.9
    frame["verdict"] = np.where(frame.pop("good") == is_right, "pass", "fail")
    return frame.drop(columns="x")


def write(**frames):
    for name, frame in frames.items():
        frame.to_csv(f"{name}.csv", index=False)


def test_groups_and_contrasts_are_those_of_the_library_and_do_not_outlive_their_fit(capsys):
    write(log=log().replace({"answer 3": "long " * 100}))
    assert run(f"fit log.csv --group system --pairs prompt --text text --out out {EM}") == 0
    assert "pass: B over A" in capsys.readouterr().out
    idata, items = cm.load("out/fit.nc"), answers().set_index("item")
    shares = cm.prevalence(idata, by=items["system"]).reset_index()
    pd.testing.assert_frame_equal(pd.read_csv("out/groups.csv"), shares)
    with pytest.warns(UserWarning, match="gold"):
        gaps = cm.contrast(idata, items["system"], label="pass", pairs=items["prompt"])
    written = pd.read_csv("out/contrasts.csv")
    assert written.pop("class").tolist() == ["pass"]
    pd.testing.assert_frame_equal(written, gaps.reset_index())
    assert item_notes(read_fit(idata))["text"][[2, 3]].tolist() == ["answer 2", "long " * 100]

    Path("out/contrasts.csv").write_text("the user's own")
    assert run(f"fit log.csv --out out {EM}") == 0
    assert not Path("out/groups.csv").exists()
    assert Path("out/contrasts.csv").read_text() == "the user's own"


def test_later_batches_are_read_with_the_same_columns(capsys):
    write(a=log().assign(lot=1), b=log(80).assign(lot=5), c=log(160).drop(columns="system"))
    assert run(f"fit a.csv --group system --pairs prompt --time lot --out out {EM}") == 0
    assert run("predict out b.csv --out p.csv") == 0
    with_groups = cm.predict(
        cm.load("out/fit.nc"), log(80), groups=answers(80).set_index("item")["system"]
    )
    np.testing.assert_allclose(pd.read_csv("p.csv")["p_pass"], with_groups["pass"])
    assert run("fit b.csv --continue out --out out") == 0
    write(bought=pd.DataFrame({"item": [3], "worker": "new", "label": "pass"}))
    assert run("fit bought.csv --continue out --out out") == 0
    idata = cm.load("out/fit.nc")
    assert item_notes(read_fit(idata))["pairs"].tolist() == [str(n // 2) for n in range(160)]
    assert as_fit(idata).data.periods.values.tolist() == ["1", "5", "top-up 1"]
    capsys.readouterr()
    assert run("fit c.csv --continue out --out out") == 2
    assert "uses --group, so give that for the new items 160," in capsys.readouterr().err
    write(c=log(160).drop(columns="prompt"))
    assert run("fit c.csv --continue out --out out") == 2
    assert "give --pairs for items 160," in capsys.readouterr().err


def test_every_layout_gives_the_same_columns():
    frame = log()
    wide = frame.pivot(index=["item", *ABOUT.values()], columns="judge", values="verdict")
    names = {"item": "HITId", "judge": "WorkerId", "verdict": "Answer.verdict"}
    mturk = frame.rename(columns=names | {name: f"Input.{name}" for name in ABOUT.values()})
    write(long=frame, wide=wide.reset_index(), mturk=mturk)
    tasks = [
        {"id": task.pop("item"), "data": task, "annotations": []}
        for task in answers().to_dict("records")
    ]
    for vote in frame.itertuples():
        result = [{"from_name": "verdict", "value": {"choices": [vote.verdict]}}]
        tasks[vote.item]["annotations"].append({"completed_by": vote.judge, "result": result})
    Path("tasks.json").write_text(json.dumps(tasks))
    for path in "long.csv", "wide.csv", "mturk.csv", "tasks.json":
        data, about = read_with_columns(path, about=ABOUT)
        assert data.workers.tolist() == ["u", "v", "w"]
        for role, name in ABOUT.items():
            assert about[role].to_dict() == answers().set_index("item")[name].to_dict()
    write(wide=wide.reset_index().drop(columns="item"))
    for path in "long.csv", "wide.csv":
        _, about = read_with_columns(path, item="prompt,system", about=ABOUT)
        assert about["group"]["7 | B"] == "B"
        assert about["pairs"]["7 | B"] == 7


def test_features_label_items_that_have_no_votes():
    write(log=log(), old=answers()[["item", "x"]], new=answers(80)[["item", "x"]])
    assert run(f"fit log.csv --features old.csv --out out {EM}") == 0
    assert run("predict out --features new.csv --out p.csv") == 0
    assert ((pd.read_csv("p.csv")["label"] == "pass") == answers(80)["good"]).mean() > 0.85
    assert run("next out -n 20 --features new.csv --out ask.csv") == 0
    assert (pd.read_csv("ask.csv")["item"] >= 80).all()
    write(log=log(80))
    assert run("fit log.csv --continue out --features new.csv --out out") == 0
    assert as_fit(cm.load("out/fit.nc")).data.covariates["features"].shape == (160, 1)


def test_a_classifier_can_be_a_column_per_class_or_our_own_labels():
    p = 1 / (1 + np.exp(2 - 4 * answers()["x"]))
    plain = pd.DataFrame({"item": range(80), "pass": p, "fail": 1 - p})[::-1]
    ours = plain.rename(columns={"pass": "p_pass", "fail": "p_fail"}).assign(label="x", votes=3)
    write(log=log(), plain=plain, ours=ours)
    expected = cm.label_probabilities(cm.fit_em(cm.honest_worker(log(), item_prior=plain)))
    for name in "plain", "ours":
        assert run(f"fit log.csv --item-prior {name}.csv --model honest_worker --out o {EM}") == 0
        np.testing.assert_allclose(pd.read_csv("o/labels.csv")["p_pass"], expected["pass"])


def test_features_are_numbers_or_categories_and_ids_stay_as_they_are():
    Path("f.csv").write_text(";item;x;y;kind\n0;007;0,5; 1e-3;a\n1;7;-2;2.5;b\n")
    expected = {"007": {"x": 0.5, "y": 0.001, "kind": "a"}, "7": {"x": -2, "y": 2.5, "kind": "b"}}
    assert read_features(Path("f.csv"), Options()).to_dict("index") == expected


@pytest.mark.parametrize("group", ["system", "two.csv", "items.csv:system"])
def test_ratings_have_groups_too(group, capsys):
    frame = log().assign(verdict=lambda f: np.where(f["verdict"] == "pass", 4, 1) + f.index % 2)
    write(log=frame, two=answers()[["item", "system"]], items=answers())
    assert run(f"fit log.csv --answers ratings --group {group} --pairs prompt --out out") == 0
    assert "B over A" in capsys.readouterr().out
    assert pd.read_csv("out/groups.csv")["items"].tolist() == [40, 40]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--group judge", "several for items 0, 1,"),
        ("--group gappy", "no 'gappy' for item 5"),
        ("--group sistem", "not 'sistem'"),
        ("--group absent.csv", "absent.csv: Cannot read"),
        ("--group items.csv", "items.csv:COLUMN"),
        ("--group few.csv", "lacks item 79"),
        ("--features bare.csv", "says nothing of any item"),
        ("--text later.csv:text", "--text has nothing for any item"),
        ("--pairs prompt", "without --group"),
        ("--features few.csv --answers ratings", "--features cannot be used with ratings"),
        ("--group system --answers tags", "--group cannot be used with tags"),
        ("--text text --cluster local", "--text cannot be used with --cluster"),
        ("--text text --answers comparisons", "--text cannot be used with comparisons"),
    ],
)
def test_faults_are_named(flags, cause, capsys):
    frame = log().assign(gappy=lambda f: f["system"].where(f["item"] != 5))
    write(log=frame, items=answers(), few=answers()[["item", "system"]][:-1])
    write(bare=answers()[["item"]], later=answers(80))
    assert run(f"fit log.csv {flags} --out out") == 2
    assert cause in capsys.readouterr().err
    assert not Path("out").exists()


def test_a_point_estimate_has_shares_but_no_contrasts_and_labels_can_be_drawn(capsys):
    write(log=log())
    assert run(f"fit log.csv --group system --model honest_worker --out out {EM}") == 0
    assert "not compared" in capsys.readouterr().out
    assert len(pd.read_csv("out/groups.csv")) == 4
    assert run("draw out -n 3 --seed 1 --out drawn.csv") == 0
    drawn = cm.draw_labels(cm.load("out/fit.nc"), 3, random_seed=1)
    assert (
        pd.read_csv("drawn.csv", index_col="item").to_numpy().tolist() == drawn.to_numpy().tolist()
    )
