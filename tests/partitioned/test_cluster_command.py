import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
from pandas.testing import assert_frame_equal

import crowd_models as cm
from crowd_models.cli import main
from crowd_models.cli.cluster import local_cluster
from tests.partitioned.studies import long, wide

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dask")]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    votes = long(wide(400)).rename(columns={"worker": "who"})
    votes["label"] = votes["label"].map({0: "cat", 1: "dog", 2: "fox"}).mask(votes.index < 9, "NA")
    Path("votes").mkdir()
    Path("votes/_SUCCESS").touch()
    for n in range(3):
        votes[n::3].to_parquet(f"votes/{n}.parquet", index=False)


@pytest.fixture
def fit(cluster):
    fixed = ["fit", "votes", "--worker", "who", "--out", "out", "--quiet"]
    return lambda *more: main([*fixed, "--cluster", cluster.scheduler_address, *more])


def contents(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_files_are_those_of_a_run_in_memory(fit, capsys):
    assert fit() == 0
    assert "Left out 9: no label." in capsys.readouterr().out
    files = sorted(map(str, Path("votes").glob("*.parquet")))
    assert main(["fit", *files, "--worker", "who", "--method", "em", "--out", "memory"]) == 0
    labels = pd.read_parquet("out/labels.parquet").sort_values("item", ignore_index=True)
    assert_frame_equal(labels, pd.read_csv("memory/labels.csv"), check_dtype=False, atol=1e-6)
    assert_frame_equal(pd.read_csv("out/workers.csv"), pd.read_csv("memory/workers.csv"), atol=1e-6)
    assert main(["predict", "out", files[0], "--worker", "who", "--out", "new.csv"]) == 0
    assert main(["report", "out"]) == 2
    assert "use predict" in capsys.readouterr().err
    # Neither kind of run writes beside the other's files.
    assert fit("--out", "memory") == main(["fit", *files, "--out", "out"]) == 2
    assert capsys.readouterr().err.count("Remove it, or choose another --out") == 2


@pytest.mark.parametrize("group", ["team", "teams.csv"])
def test_gold_and_groups_give_the_labels_of_a_run_in_memory(fit, group):
    files = sorted(map(str, Path("votes").glob("*.parquet")))
    for file in files:
        pd.read_parquet(file).assign(team=lambda part: part["item"] % 2).to_parquet(file)
    votes = pd.read_parquet("votes")
    votes[["item", "team"]].drop_duplicates().to_csv("teams.csv", index=False)
    pd.DataFrame({"item": [3, 4], "truth": ["cat", "dog"]}).to_csv("gold.csv", index=False)
    flags = ["--gold", "gold.csv", "--gold-chosen", "doubtful", "--group", group]
    assert fit(*flags) == 0
    memory = ["fit", *files, "--worker", "who", "--method", "em", "--out", "memory"]
    assert main([*memory, *flags]) == 0
    labels = pd.read_parquet("out/labels.parquet").sort_values("item", ignore_index=True)
    expected = pd.read_csv("memory/labels.csv")[labels.columns]
    assert_frame_equal(labels, expected, check_dtype=False, atol=1e-6)
    assert labels["label"][[3, 4]].tolist() == ["cat", "dog"]


def test_a_second_run_replaces_all_the_files_or_none(fit, monkeypatch):
    assert fit() == 0
    Path("out/labels.parquet/part.99.parquet").touch()
    assert fit("--prevalence", "uniform", "--classes", "fox,dog,cat") == 0
    assert {path.name for path in Path("out").iterdir()} == {
        *("labels.parquet", "workers.csv", "fit.nc")
    }
    assert pd.read_parquet("out/labels.parquet").columns[-1] == "p_cat"
    assert cm.load("out/fit.nc")["posterior"]["prevalence"].std() == 0
    before, replace = contents(), Path.replace

    def locked(source, target):
        if Path(target) == Path("out/workers.csv"):
            raise PermissionError(13, "Permission denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", locked)
    assert fit() == 2
    assert {path: kept for path, kept in contents().items() if "new-" not in str(path)} == before


@pytest.mark.parametrize(
    "options",
    [
        *("--model mace", "--method gibbs", "--calibrate", "--draws 9", "--continue earlier"),
        *("--text a", "--repeats last", "--no-header", "--format wide", "--count n"),
        *("--tag a", "--sheet a", "--encoding cp1252", "--workers a,b"),
    ],
)
def test_options_that_do_not_apply_are_refused_by_name(fit, options, capsys):
    assert fit(*options.split()) == 2
    assert f"{options.split()[0]} cannot be used with --cluster" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("more.csv", b"item", "would be left out: 'more.csv'"),
        ("0.parquet", b"not parquet", "is damaged"),
        ("9.parquet", b"not parquet", "is damaged"),
        ("9.parquet", pd.DataFrame({"item": [1]}).to_parquet(), "other columns"),
        ("9.parquet", long(wide(9)).rename(columns={"worker": "who"}).to_parquet(), "'label' is"),
    ],
    ids=["stray", "first", "last", "columns", "types"],
)
def test_a_bad_file_is_refused(fit, name, content, message, capsys):
    Path("votes", name).write_bytes(content)
    assert fit() == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_other_mistakes_get_one_message(fit, capsys, monkeypatch):
    def error(status):
        assert status == 2
        return capsys.readouterr().err

    assert "--cluster local" in error(main(["fit", "votes"]))
    assert "one folder" in error(main(["fit", "votes/0.parquet", "--cluster", "local"]))
    assert "among the votes" in error(fit("--out", "votes/out"))
    assert "address of a running Dask scheduler" in error(fit("--cluster", "no://such"))
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install 'dask[complete]'" in error(fit())


def test_a_local_cluster_listens_on_the_loopback_address_alone(fit):
    with local_cluster(n_workers=1):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [each for process in processes for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert fit("--cluster", "local") == 0
    assert len(pd.read_parquet("out/labels.parquet")) == 400
