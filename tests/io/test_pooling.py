"""Votes on different things must not pass for repeats, and real repeats must still be read."""

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.cli import main

N = 120


def twice(**columns):
    """Three workers vote twice on each of 20 items. A pair of values fills one half each."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"item": np.arange(N) // 3 % 20, "worker": np.arange(N) % 3})
    filled = {name: np.repeat(v, N // 2) if len(v) == 2 else v for name, v in columns.items()}
    return frame.assign(label=rng.choice(["x", "y"], N), **filled)


@pytest.fixture
def read(file):
    def read(*frames, **options):
        paths = [file(frame.to_csv(index=False), f"{n}.csv") for n, frame in enumerate(frames)]
        return cm.read(paths, **options)

    return read


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("system_id", [1, 2]),
        ("language", ["en", "de"]),
        ("criterion", ["fluency", "tone"]),
        ("output", [f"text {n // 3}" for n in range(N)]),
    ],
)
def test_a_column_that_explains_every_repeat_is_refused(read, name, values):
    frame = twice(**{name: values})
    crossed = pd.concat([frame.assign(run=1), frame.assign(run=2)])
    for frames in [frame], [frame[: N // 2], frame[N // 2 :]], [crossed]:
        with pytest.raises(cm.InputError, match=f"Column '{name}' shows several"):
            read(*frames)
    data = read(frame, item=f"item,{name}")
    assert (len(data.items), data.account.repeats) == (40, 0)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("round", [1, 2]),
        ("model_run_id", ["a", "b"]),
        ("when", ["1/2/2026", "3/2/2026"]),
        ("key", range(N)),
        ("sureness", np.random.default_rng(1).integers(3, size=N)),
        ("model", np.arange(N) % 3),  # the judge's own
    ],
)
def test_real_repeats_are_kept(read, name, values):
    assert read(twice(**{name: values})).account.repeats == N // 2


def test_where_takes_several_values_and_names_those_there_are(read):
    frame = twice(status=np.resize(["approved", "Submitted", "rejected"], N))
    assert "whose 'status' is 'rejected'" in str(read(frame).account)
    for kept in ["approved", "submitted"], "approved,submitted":
        data = read(frame, where={"status": kept})
        assert (data.account.rows_read, data.n_votes, len(data.workers)) == (N, 80, 2)
    with pytest.raises(cm.InputError, match="No row's 'status' is 'ok': they are 'approved'"):
        read(frame, where={"status": "ok"})
    with pytest.raises(cm.InputError, match="No row has all"):
        read(frame, where={"status": ""})


def test_files_that_number_their_texts_differently_are_refused(read):
    ann = pd.DataFrame({"id": range(30), "text": range(100, 130), "label": ["x", "y"] * 15})
    for bo in ann.assign(id=range(29, -1, -1)), ann.assign(id=range(30, 60)):
        with pytest.raises(cm.InputError, match=r"separate projects.*'text'"):
            read(ann, bo)
        assert len(read(ann, bo, item="text").items) == 30
    later = ann.assign(id=range(30, 60), text=range(129, 159))  # one text comes up again
    assert "1 input under more than one id" in str(read(ann, later).account)


def test_a_user_column_that_describes_the_item_is_not_the_worker(read):
    frame = pd.DataFrame({"id": range(4), "user": list("uvuv"), "label": list("xyxy")})
    with pytest.raises(cm.InputError, match="filename"):
        read(frame, frame)
    assert read(frame, frame, worker="filename").account.repeats == 0


def test_the_command_line_can_fit_each_question_in_rows_or_in_columns(tmp_path):
    by_row = twice(criterion=["fluency", "tone"])
    by_column = by_row.pivot(index=["item", "worker"], columns="criterion", values="label")
    results = []
    for n, frame in enumerate([by_row, by_column.reset_index()]):
        frame.to_csv(path := tmp_path / "votes.csv", index=False)
        flags = ["--questions", "all", "--model", "honest_worker", "--method", "em"]
        out = tmp_path / str(n)
        assert main(["fit", str(path), "--out", str(out), *flags]) == 0
        results.append([(out / name / "labels.csv").read_text() for name in ("fluency", "tone")])
    assert results[0] == results[1] != results[1][::-1]
