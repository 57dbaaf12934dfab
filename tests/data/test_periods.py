"""When each vote was given."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.kinds.classes.posterior import as_fit


def table(cells, name="when"):
    n = len(cells)
    return pd.DataFrame({"item": range(n), "worker": 0, "label": np.arange(n) % 2, name: cells})


def names(data):
    return data.periods.values[data.periods.codes].tolist()


def dated(data):
    return data.to_frame().assign(batch=names(data))


def crowd(seed, first=0):
    rng = np.random.default_rng(seed)
    sizes = {"item": 30, "worker": 4, "label": 3, "batch": 12}
    frame = pd.DataFrame({name: rng.integers(n, size=300) for name, n in sizes.items()})
    return frame.assign(item=frame["item"] + first, batch="b" + frame["batch"].astype(str))


def same_rows(a, b):
    return sorted(a.to_numpy().tolist()) == sorted(b.to_numpy().tolist())


@pytest.mark.parametrize(
    "cells",
    [
        ["b10", "b2", "b9"],
        [10, 2, 9],
        ["1.5", "-2", "1.25"],
        ["2026-01-02", "2025-12-31", "2026-01-01"],
        ["2026-01-01T09:00:00-05:00", "2026-01-01T12:00:00+02:00", "2026-01-01T11:00:00.5Z"],
        ["2026-01-02 00:00:00 UTC", "2025-12-31 00:00:00 UTC", "2026-01-01 00:00:00 UTC"],
        ["1/2/2026 9:00", "12/30/2025 10:00", "12/31/2025 8:00"],
        ["1/25/2026 1:00 PM", "1/25/2026 12:30 AM", "1/25/2026 11:00 AM"],
        ["01.02.2026", "02.01.2026", "13.01.2026"],
        ["1 May 2026", "2 March 2026", "3 April 2026"],
        [f"Sun Nov 01 01:{t} 2026" for t in ("10:00 PST", "20:00 PDT", "30:00 PDT")],
        [1_767_225_800_000, 1_767_225_600_000, 1_767_225_700_000],
        pd.to_datetime(["2026-01-02", "2025-12-31", "2026-01-01"]).tz_localize("Asia/Tokyo"),
        pd.to_datetime(["2026-01-02", "2025-12-31", "2026-01-01"]).date,
        pd.Categorical(["2026-01-02", "2025-12-31", "2026-01-01"]),
        pd.Categorical(["late", "pilot", "main"], ["pilot", "main", "late"], ordered=True),
    ],
)
def test_periods_are_in_time_order(cells):
    periods = cm.Annotations.from_long(table(cells), time="when").periods
    assert periods.codes.tolist() == [2, 0, 1]
    assert periods.codes.dtype == np.int32
    assert periods.values.dtype == "str"


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2026", "02/01/2026"], "'01/02/2026'.*the day or the month"),
        (["2026-01-01", "soon"], "dates: 'soon'"),
        (["Jan", "Feb"], "cannot be read as dates"),
        (["b1", None], "empty for 1"),
    ],
)
def test_a_column_that_cannot_order_the_votes_is_refused_only_if_asked_for(cells, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.Annotations.from_long(table(cells, "batch"), time="batch")
    assert cm.Annotations.from_long(table(cells, "batch")).periods is None


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("time", [12.5, 3]),
        ("time", ["0:12", "0:03"]),
        ("batch", ["pilot", "main"]),
        ("batch", [["a"], ["b", "c"]]),
        ("when", ["2026-01-01", "2026-01-02"]),
    ],
)
def test_nothing_is_guessed(name, cells):
    assert cm.Annotations.from_long(table(cells, name)).periods is None


@pytest.mark.parametrize("repeats", ["keep", "first", "last"])
def test_each_vote_keeps_its_period_and_nothing_else_changes(repeats):
    frame = crowd(0).astype({"label": "Int64"})
    frame.loc[:9, ["label", "batch"]] = None
    data = cm.Annotations.from_long(frame, repeats=repeats)
    plain = cm.Annotations.from_long(frame.drop(columns="batch"), repeats=repeats)
    assert data.to_frame().equals(plain.to_frame())
    assert data.account == plain.account
    kept = frame.dropna()
    kept = kept if repeats == "keep" else kept.drop_duplicates(["item", "worker"], keep=repeats)
    assert same_rows(dated(data), kept)

    rows = dated(data)
    some = data.select(votes=rows["worker"] > 0, items=[7, 3])
    assert same_rows(dated(some), rows[(rows["worker"] > 0) & rows["item"].isin([3, 7])])
    assert replace(data, items=some.items, codes=some.codes).periods is None


def test_very_many_times_are_rounded():
    times = pd.date_range("2026-01-01", periods=60_000, freq="7s")
    assert names(cm.Annotations.from_long(table(times, "timestamp"))) == [
        str(time) for time in times.floor("min")
    ]


def test_a_fit_keeps_its_periods_and_update_adds_batches(tmp_path):
    first, second, third = (crowd(n, 30 * n) for n in range(3))
    idata = cm.fit_em(cm.honest_worker(first.drop(columns="batch")))
    assert as_fit(cm.update(idata, gold={0: 1})).data.periods is None
    idata = cm.update(idata, pd.concat([first, second]).drop(columns="batch"))
    cm.save(cm.update(idata, third), tmp_path / "fit.nc")
    data = as_fit(cm.load(tmp_path / "fit.nc")).data
    assert data.periods.values.tolist() == ["batch 1", "batch 2", *(f"b{n}" for n in range(12))]
    expected = [first.assign(batch="batch 1"), second.assign(batch="batch 2"), third]
    assert same_rows(dated(data), pd.concat(expected))


def test_dates_that_come_late_take_their_place():
    first, second = (crowd(n, 30 * n).assign(batch=f"2026-01-0{2 - n}") for n in range(2))
    data = as_fit(cm.update(cm.fit_em(cm.honest_worker(first)), second)).data
    assert data.periods.values.tolist() == ["2026-01-01", "2026-01-02"]
    assert same_rows(dated(data), pd.concat([first, second]))
