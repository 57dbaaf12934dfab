"""Several questions in one run, folders and patterns, and the flags that a fit remembers."""

import json
from pathlib import Path

import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.cli import main
from crowd_models.core.layout import read_fit
from crowd_models.kinds.classes.posterior import as_fit

EM = "--model honest_worker --method em"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return main(line.split())


def votes(first=0):
    data = cm.simulate("honest_worker", n_items=30, n_workers=4, capacity=0.9, random_seed=1).data
    frame = data.to_frame()
    return frame.assign(item=frame["item"] + first, label=frame["label"].map({0: "no", 1: "yes"}))


def batch(first=0):
    frame = votes(first)
    answers = {"Answer.pet": frame["label"], "Answer.a/b": frame["label"][::-1].to_numpy()}
    answers["Answer.comment"] = [f"words {n}" for n in frame.index]
    return pd.DataFrame({"HITId": frame["item"], "WorkerId": frame["worker"], **answers})


def fitted(folder):
    return pd.read_csv(f"{folder}/labels.csv")


def test_every_question_is_fitted_as_it_would_be_alone_and_can_be_continued(capsys):
    batch().to_csv("a.csv", index=False)
    assert run(f"fit a.csv {EM}") == 2
    assert "--questions all" in capsys.readouterr().err
    assert run(f"fit a.csv --questions all --out out {EM}") == 0
    summary = pd.read_csv("out/summary.csv", index_col="question")
    assert summary["folder"].dropna().to_dict() == {"Answer.pet": "pet", "Answer.a/b": "a-b"}
    assert summary.loc["Answer.pet", ["votes", "items", "workers"]].tolist() == [120, 30, 4]
    assert "free text" in summary.loc["Answer.comment", "notes"]
    assert run(f"fit a.csv --label pet --out alone {EM}") == 0
    pd.testing.assert_frame_equal(fitted("out/pet"), fitted("alone"))

    batch(30).to_csv("b.csv", index=False)
    assert run("fit b.csv --continue out --out out") == 0
    assert pd.read_csv("out/summary.csv")["votes"].tolist() == [240, 240]
    assert len(fitted("out/a-b")) == 60
    assert run("next out") == 2
    assert "out/pet" in capsys.readouterr().err


def test_a_named_question_that_fails_leaves_nothing(capsys):
    batch().to_csv("a.csv", index=False)
    assert run(f"fit a.csv --questions pet,comment --out out {EM}") == 2
    assert "Question 'comment'" in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["a.csv"]


def test_later_batches_are_read_as_the_first_was(capsys):
    batch().to_csv("a.csv", index=False)
    assert run(f"fit a.csv --label pet --missing skip --out out {EM}") == 0
    record = json.loads(cm.load("out/fit.nc").attrs["reading"])
    assert record == {"label": "pet", "missing": ["skip"]}
    for first in 30, 60:
        later = batch(first)
        later.loc[0, "Answer.pet"] = "skip"
        later.to_csv("b.csv", index=False)
        assert run("predict out b.csv --out new.csv") == 0
        assert run("fit b.csv --continue out --out out") == 0
    assert fitted("out")["votes"].sum() == 358
    assert "--label pet --missing skip" in capsys.readouterr().err

    # The one question that is left has the same classes, and must not pass for the first.
    batch(90).drop(columns=["Answer.pet", "Answer.comment"]).to_csv("c.csv", index=False)
    assert run("fit c.csv --continue out --out out") == 2
    assert run("fit c.csv --continue out --out other --label a/b") == 0


def test_a_later_batch_can_have_another_layout_and_encoding():
    first = votes().set_axis(["img", "who", "said"], axis=1).replace({"who": {0: "Zoë"}})
    first.to_csv("a.csv", index=False, encoding="cp1252")
    flags = "--item img --worker who --label said --encoding cp1252"
    assert run(f"fit a.csv {flags} --out out {EM}") == 0
    for n, (header, encoding) in enumerate(
        [
            ("img,who,said", "cp1252"),
            ("img,who,said", "utf-8"),
            ("item,worker,label", "utf-8"),
            ("task,rater,answer", "utf-8"),
        ]
    ):
        Path("b.csv").write_text(f"{header}\n{100 + n},Zoë,yes\n", encoding)
        assert run("fit b.csv --continue out --out out") == 0
    assert pd.read_csv("out/workers.csv", index_col="worker")["votes"]["Zoë"] == 34


@pytest.mark.parametrize("name", ["votes", "votes/*.csv"])
def test_a_folder_or_a_pattern_with_a_file_per_worker(name):
    Path("votes").mkdir()
    for worker, part in votes().groupby("worker"):
        part[["item", "label"]].to_csv(f"votes/w{worker}.csv", index=False)
    Path("votes/truth.csv").write_text("item,label\n0,yes\n")
    Path("votes/README.txt").write_text("Four workers.")
    assert run(f"fit {name} --out out {EM}") == 0
    Path("late.csv").write_text("item,label\n0,yes\n")
    assert run("fit late.csv --continue out --out out") == 0
    assert set(pd.read_csv("out/workers.csv")["worker"]) == {"w0", "w1", "w2", "w3", "late"}


def test_where_chooses_rows():
    pd.concat([votes().assign(part="a"), votes(30).assign(part="b")]).to_csv("a.csv", index=False)
    assert run(f"fit a.csv --where part=b --out out {EM}") == 0
    assert fitted("out")["item"].tolist() == list(range(30, 60))


def test_where_leaves_rows_out_here_and_in_later_batches(capsys):
    votes().to_csv("a.csv", index=False)
    assert run(f"fit a.csv --where worker!=1 --where worker!=3 --out out {EM}") == 0
    assert pd.read_csv("out/workers.csv")["worker"].tolist() == [0, 2]
    votes(30).query("worker != 1").to_csv("b.csv", index=False)
    votes(60).query("worker == 0").to_csv("c.csv", index=False)
    for name in "b.csv", "c.csv":
        assert run(f"fit {name} --continue out --out out") == 0
    assert pd.read_csv("out/workers.csv")["worker"].tolist() == [0, 2]
    assert fitted("out")["item"].max() == 89
    assert "No row's 'worker' is '1'" in capsys.readouterr().out
    assert run(f"fit a.csv --where worker>=1 --out out {EM}") == 2
    assert "not by >=" in capsys.readouterr().err


def test_where_takes_a_column_whose_name_ends_in_an_exclamation_mark():
    votes().assign(**{"keep!": [0, 1] * 60}).to_csv("a.csv", index=False)
    assert cm.read("a.csv", where={"keep!": 1}).workers.tolist() == [1, 3]


def test_gold_names_its_items_by_the_same_columns_as_the_votes(capsys):
    log = votes().assign(prompt=lambda v: v["item"] // 2, system=lambda v: v["item"] % 2)
    log.drop(columns="item").to_csv("log.csv", index=False)
    Path("gold.csv").write_text("system,prompt,truth\n1,0,yes\n0,3,no\n")
    Path("more.csv").write_text("prompt,system,expert,chosen\n4,1,no,doubtful\n")
    assert run(f"fit log.csv --item prompt,system --gold gold.csv --out out {EM}") == 0
    assert run("fit --continue out --gold more.csv --out out") == 0
    data = as_fit(cm.load("out/fit.nc")).data
    assert data.gold.to_dict() == {"0 | 1": "yes", "3 | 0": "no", "4 | 1": "no"}
    assert data.items[data.chosen > 0].tolist() == ["4 | 1"]
    assert run("evaluate out gold.csv") == 0
    tags = cm.read("log.csv", item="prompt,system", answers="tags", gold="gold.csv")
    assert tags.gold.index.tolist() == ["0 | 1", "3 | 0"]


@pytest.mark.parametrize(
    ("header", "flags"),
    [
        ("clip,rater,score", "--item clip --label score"),
        ("item,worker,score", "--label score"),
        ("a,b,c", "--item 0 --worker 1 --label 2"),
        (None, "--no-header --item 0 --worker 1 --label 2"),
        ("item,worker,label", "--worker filename"),
    ],
)
def test_the_table_from_next_needs_only_labels_however_the_first_was_read(header, flags):
    frame = votes().assign(label=lambda v: 1 + v.index % 5)
    frame.to_csv("a.csv", index=False, header=header.split(",") if header else False)
    assert run(f"fit a.csv --answers ratings --repeats keep {flags} --out out") == 0
    Path("ask.csv").write_text("item,worker,score,label\n0,77,2.5,4\n1,77,2.25,5\n")
    assert run("fit ask.csv --continue out --out out") == 0
    added = read_fit(cm.load("out/fit.nc")).data.to_frame().astype({"worker": str})
    assert added.query("worker == '77'").iloc[:, -1].tolist() == [4, 5]


def test_rows_that_the_first_read_left_out_never_come_in_by_another_layout(capsys):
    pd.concat([votes().assign(part="a"), votes(30).assign(part="b")]).to_csv("a.csv", index=False)
    assert run(f"fit a.csv --where part=b --out out {EM}") == 0
    votes(60).assign(part="a").to_csv("b.csv", index=False)
    assert run("fit b.csv --continue out --out out") == 2
    assert "were read with --where part=b" in capsys.readouterr().err
