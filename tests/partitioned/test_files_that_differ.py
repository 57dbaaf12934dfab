"""Folders whose Parquet files have different types, and marks for no vote."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import crowd_models as cm
from crowd_models.cli import main
from tests.partitioned.studies import on_dask

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dask")]
HASH = 2**63 + 5
NO_ROWS = pa.table({name: pa.array([], pa.float64()) for name in ("item", "worker", "label")})


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("votes").mkdir()


def votes(ids, dtype, workers=("a", "b", "c"), labels=("cat", "dog")):
    """Three workers agree on each of two items."""
    item = pa.array(ids, dtype).take([0, 0, 0, 1, 1, 1])
    worker = pa.concat_arrays([pa.array(workers)] * 2)
    return pa.table({"item": item, "worker": worker, "label": np.repeat(labels, 3)})


def unlabelled(dtype):
    return pa.table({"item": [3], "worker": ["a"], "label": pa.array([None], dtype)})


def write(*tables):
    for n, table in enumerate(tables):
        pq.write_table(table, f"votes/{n}.parquet")
    return {str(item) for table in tables for item in table["item"].to_pylist()}


def from_python():
    frame = dd.read_parquet("votes")
    return cm.predict(on_dask(frame), frame).compute()


def from_the_command_line(cluster, *flags):
    command = ["fit", "votes", "--cluster", cluster.scheduler_address, "--out", "out", "--quiet"]
    assert main([*command, *flags]) == 0
    return pd.read_parquet("out/labels.parquet").set_index("item")


READ_BY_BOTH = {
    "narrow first": (votes([1, 2], pa.int16()), votes([65538, 65537], pa.int32())),
    "unsigned first": (votes([1, 2], pa.uint8()), votes([-254, 257], pa.int64())),
    "hashes": (votes([1, HASH], pa.uint64()), votes([HASH + 1, 2], pa.uint64())),
    "small hashes last": (votes([1, HASH], pa.uint64()), votes([2, 3], pa.int64())),
    "single precision": (votes([0.5, 1.5], pa.float32()), votes([0.5 + 1e-9, 2.5], pa.float64())),
    "no labels first": (unlabelled(pa.null()), votes([1, 2], pa.int64())),
}
READ_BY_THE_COMMAND = {
    "hashes last": (votes([-1, 2], pa.int64()), votes([2**64 - 1, 3], pa.uint64())),
    "gaps as floats first": (unlabelled(pa.float64()), votes([1, 2], pa.int64())),
    "no rows first": (NO_ROWS, votes(["x", "y"], pa.string())),
    "no columns first": (NO_ROWS.select(["item"]), votes([1, 2], pa.int64())),
    "categories": (
        votes(["x", "y"], pa.dictionary(pa.int8(), pa.string())),
        votes(["z", "w"], pa.large_string()),
    ),
}


@pytest.mark.parametrize("case", READ_BY_BOTH)
def test_python_keeps_every_item_apart(case):
    items = write(*READ_BY_BOTH[case])
    found = from_python()
    assert sorted(map(str, found.index)) == sorted(items)
    assert (found.max(axis=1) > 0.6).sum() == len(items) // 2 * 2


@pytest.mark.parametrize("case", READ_BY_BOTH | READ_BY_THE_COMMAND)
def test_the_command_keeps_every_item_apart(case, cluster):
    items = write(*(READ_BY_BOTH | READ_BY_THE_COMMAND)[case])
    found = from_the_command_line(cluster)
    assert sorted(map(str, found.index)) == sorted(items)
    assert found["votes"].isin([0, 3]).all()


@pytest.mark.parametrize(
    "tables",
    [
        READ_BY_THE_COMMAND["hashes last"],
        (votes([1, 2], pa.uint64()), votes([-1, 3], pa.int64())),
        (votes([0.5, 1], pa.float64()), votes([2**53, 2**53 + 1], pa.int64())),
        (votes([0, 1], pa.timestamp("ms")), votes([1, 2], pa.timestamp("us"))),
        (votes([True, False], pa.bool_()), votes([2, 3], pa.int64())),
    ],
    ids=["hashes", "negative", "long", "times", "booleans"],
)
def test_python_refuses_ids_that_the_first_type_would_change(tables):
    write(*tables)
    with pytest.raises(cm.InputError, match="one type in all partitions"):
        from_python()


def test_a_worker_is_one_worker_whether_or_not_a_file_has_large_hashes():
    small, large = (pa.array(ids, pa.uint64()) for ids in ([1, 2, 3], [1, HASH, HASH + 1]))
    write(votes([1, 2], pa.int64(), small), votes([3, 4], pa.int64(), large))
    found = cm.workers(on_dask(dd.read_parquet("votes")))["votes"]
    assert found.to_dict() == {"1": 4, "2": 2, "3": 2, str(HASH): 2, str(HASH + 1): 2}


def test_columns_can_be_in_the_paths_or_the_index(cluster):
    frame = votes([1, 2], pa.int64()).to_pandas().set_index("item")
    frame.to_parquet("votes", partition_cols=["worker"])
    assert from_the_command_line(cluster)["label"].to_dict() == {1: "cat", 2: "dog"}


@pytest.mark.parametrize(
    ("mark", "missing"), [(-1.0, "-1"), (-1.0, "-1.0"), ("-1.0", "-1"), (-1, "-1.0"), (-1, "9")]
)
def test_marks_for_no_vote_are_those_of_a_run_in_memory(mark, missing, cluster, capsys):
    zero, one = (type(mark)(label) for label in (0, 1))
    write(
        *(
            votes(ids, pa.int64(), labels=[zero, last])
            for ids, last in [([1, 2], one), ([3, 4], mark)]
        )
    )
    found = from_the_command_line(cluster, f"--missing={missing}")
    expected = cm.read("votes/*.parquet", missing=[missing])
    assert found["votes"].sum() == expected.n_votes == (12 if missing == "9" else 9)
    printed = capsys.readouterr().out
    assert all(note in printed for note in expected.account.notes if "(--missing)" in note)
