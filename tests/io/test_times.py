"""Times and batches in files."""

from pathlib import Path

import pandas as pd
import pytest

import crowd_models as cm

EXPORTS = Path(__file__).parent / "exports"


def names(data):
    return data.periods.values[data.periods.codes].tolist()


def test_one_file_settles_the_order_of_day_and_month_in_another(file):
    head = "item,worker,label,date\n"
    paths = [file(head + "1,a,x,01/02/2026\n", "a.csv"), file(head + "2,a,y,13/01/2026\n", "b.csv")]
    assert names(cm.read(paths)) == ["2026-02-01", "2026-01-13"]
    assert cm.read([paths[0], file("item,worker,label\n2,a,y\n")]).periods is None


def test_a_named_column_is_no_worker_and_no_cause_of_repeats(file):
    assert names(cm.read(file("item,a,b,lot\n1,x,y,2\n2,x,,1\n"), time="lot")) == ["2", "2", "1"]
    rows = [f"{i},{w},{(i + w) % 2},{lot}" for i in range(9) for w in (1, 2) for lot in "pq"]
    data = cm.read(file("\n".join(["item,worker,label,lot", *rows])), time="lot")
    assert names(data) == ["p", "q"] * 18
    assert "in order: 'p', 'q'" in str(data.account)


def test_counted_rows_share_their_time(file):
    data = cm.read(file("item,worker,label,n,round\n1,a,x,2,2\n2,a,y,1,1\n"), count="n")
    assert names(data) == ["2", "2", "1"]


@pytest.mark.parametrize(
    ("name", "column", "form"),
    [
        ("mturk_batch1.csv", "SubmitTime", "%a %b %d %H:%M:%S UTC %Y"),
        ("toloka_pools.tsv", "ASSIGNMENT:submitted", "%Y-%m-%dT%H:%M:%S.123"),
        ("appen_unanimous.csv", "_created_at", "%m/%d/%Y %H:%M:%S"),
        ("zooniverse_gold.csv", "created_at", "%Y-%m-%d %H:%M:%S UTC"),
    ],
)
def test_an_export_gives_its_time_of_submission(file, name, column, form):
    separator = "\t" if name.endswith("tsv") else ","
    frame = pd.read_csv(EXPORTS / name, sep=separator, dtype=str)
    times = pd.date_range("2026-01-20 10:00", periods=len(frame), freq="h")
    frame[column] = times.strftime(form)
    options = {"label": "pet"} if "appen" in name else {}
    data = cm.read(file(frame.to_csv(sep=separator, index=False), name), **options)
    assert sorted(names(data)) == [str(time) for time in times]


@pytest.mark.parametrize("time", [None, "created_at"])
def test_label_studio_gives_the_time_of_the_annotation_and_not_of_the_task(file, time):
    def annotation(who, day):
        result = [{"from_name": "pet", "value": {"choices": [f"kind {who}"]}}]
        return {"completed_by": who, "created_at": f"2026-01-0{day}T00:00:00Z", "result": result}

    task = {"id": 1, "data": {}, "created_at": "2025-01-01T00:00:00Z"}
    path = file([task | {"annotations": [annotation(1, 5), annotation(2, 3)]}], "tasks.json")
    assert names(cm.read(path, time=time)) == ["2026-01-05", "2026-01-03"]


@pytest.mark.parametrize("column", ["batch", "lot"])
@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        (cm.Ratings, {"item": [3, 1, 2], "label": [1, 2, 3]}),
        (cm.Tags, {"item": [3, 1, 2], "label": ["a|b", "", "a"]}),
        (cm.Comparisons, {"left": [3, 1, 2], "right": 4, "winner": ["left", "tie", "right"]}),
    ],
)
def test_every_kind_keeps_its_periods(file, kind, columns, column):
    frame = pd.DataFrame(columns | {"worker": "w", column: ["b10", "b2", "b1"]})
    time = None if column == "batch" else column
    path = file(frame.to_csv(index=False))
    for data in kind.from_long(frame, time=time), cm.read(path, answers=kind.kind, time=time):
        assert names(data) == ["b2", "b1", "b10"]
        assert list(data.periods.values) == ["b1", "b2", "b10"]
