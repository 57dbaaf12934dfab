"""Answers of each kind, written in each layout, come back the same from a file and from memory."""

import json

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from tests.crowds import seeds

TYPES = {"classes": cm.Annotations, "ratings": cm.Ratings, "tags": cm.Tags}
TAGS = np.array(["indoor", "red fox", "sky"])
SAVED_TAGS = [
    "|".join,
    lambda tags: json.dumps(list(tags)),
    lambda tags: str(list(tags)),
    lambda tags: str(np.array(tags)),
    lambda tags: str(set(tags)),
]


def study(kind, rng):
    """Workers who mostly agree, and skip a fifth of the items."""
    item, worker = np.nonzero(rng.random((rng.integers(12, 30), rng.integers(4, 7))) < 0.8)
    level = np.clip(rng.integers(7, size=30)[item] + rng.integers(-1, 2, len(item)), 0, 6)
    labels = {
        "classes": np.array(["cat", "dog", "red fox", "None"])[level // 2],
        "ratings": level - 3.0,
        "tags": [tuple(TAGS[[n & 1 > 0, n & 2 > 0, n & 4 > 0]].tolist()) for n in level],
    }
    ids = {"item": [f"img{n}" for n in item], "worker": [f"rater{n}" for n in worker]}
    return pd.DataFrame(ids | {"label": labels[kind]})


def rows(frame):
    return sorted(frame.itertuples(index=False, name=None))


def saved(frame, folder, suffix):
    path = folder / f"answers{suffix}"
    if suffix == ".csv":
        frame.to_csv(path, index=False)
    elif suffix == ".parquet":
        frame.to_parquet(path, index=False)
    else:
        frame.to_json(path, orient="records", lines=True)
    return path


def label_studio(frame):
    def annotation(row):
        value = {"rating": row.label} if isinstance(row.label, float) else {"choices": row.label}
        result = [] if row.label == [] else [{"from_name": "q", "value": value}]
        return {"completed_by": row.worker, "result": result}

    tasks = [
        {"id": item, "data": {"text": item}, "annotations": [*map(annotation, own.itertuples())]}
        for item, own in frame.groupby("item")
    ]
    return pd.DataFrame(tasks)


def spread(frame, index, columns):
    return frame.pivot(index=index, columns=columns, values="label").reset_index()


LAYOUTS = {
    "long": lambda frame: frame,
    "wide": lambda frame: spread(frame, "item", "worker"),
    "by worker": lambda frame: spread(frame, "worker", "item"),
    "mturk": lambda frame: frame.set_axis(["HITId", "WorkerId", "Answer.q"], axis=1),
    "toloka": lambda f: f.set_axis(["INPUT:x", "ASSIGNMENT:worker_id", "OUTPUT:q"], axis=1),
}
NESTED = {
    "label studio": label_studio,
    "lists": lambda frame: frame.groupby("item").agg(list).reset_index(),
}


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(
    ("layout", "suffix"),
    [(layout, suffix) for layout in LAYOUTS for suffix in (".csv", ".parquet", ".jsonl")]
    + [(layout, ".jsonl") for layout in NESTED],
)
def test_answers_about_one_item(tmp_path, kind, layout, suffix):
    for rng in seeds(3):
        expected = study(kind, rng)
        frame = expected.sample(frac=1, random_state=rng)
        if kind == "tags":
            # In a grid an empty cell is no answer, so plain joined text cannot say "no tags".
            as_text = SAVED_TAGS[rng.integers(layout in ("wide", "by worker"), len(SAVED_TAGS))]
            frame["label"] = frame["label"].map(as_text if suffix == ".csv" else list)
        table = (LAYOUTS | NESTED)[layout](frame)
        found = [cm.read(saved(table, tmp_path, suffix), answers=kind)]
        if layout == "long":
            found.append(TYPES[kind].from_long(table))
        if (layout, kind) == ("wide", "classes"):
            found.append(cm.Annotations.from_wide(table))
        for data in found:
            assert rows(data.to_frame()) == rows(expected)


@pytest.mark.parametrize("kind", TYPES)
def test_marks_and_counts_mean_the_same_in_a_file_and_in_memory(tmp_path, kind):
    for rng in seeds(2):
        frame = study(kind, rng)
        n = rng.integers(1, 4, len(frame))
        is_kept = rng.random(len(frame)) < 0.9
        labels = frame["label"].map("|".join) if kind == "tags" else frame["label"].astype("str")
        table = frame.assign(label=labels.where(is_kept, "-9.0"), count=n)
        path = saved(table, tmp_path, ".csv")
        for read in (
            lambda path=path, **options: cm.read(path, answers=kind, **options),
            lambda table=table, **options: TYPES[kind].from_long(table, **options),
        ):
            with pytest.raises(cm.InputError, match="'count' looks like a count"):
                read(missing=[-9])
            if kind != "tags":  # whose repeated rows of single tags are one answer
                data = read(missing=[-9], count="count")
                assert rows(data.to_frame()) == rows(frame.loc[frame.index.repeat(n * is_kept)])
            else:
                assert read(missing=[-9], count="count").n_votes == (n * is_kept).sum()


def by_outcome(frame):
    ticks = pd.get_dummies(frame["winner"], prefix="winner", dtype=int)
    return frame.drop(columns="winner").join(ticks)


def winner_first(frame):
    has_lost = frame["winner"] == "right"
    return pd.DataFrame(
        {
            "worker": frame["worker"],
            "winner": frame["left"].mask(has_lost, frame["right"]),
            "loser": frame["right"].mask(has_lost, frame["left"]),
            "tie": frame["winner"] == "tie",
        }
    )


def as_rankings(frame):
    won = frame["winner"]
    halves = [
        frame.assign(item=frame[side], rank=1 + (won == other), ranking=frame.index)
        for side, other in (("left", "right"), ("right", "left"))
    ]
    return pd.concat(halves)[["worker", "ranking", "item", "rank"]]


def with_ids(frame):
    ids = frame["left"].where(frame["winner"] == "left", frame["right"])
    return frame.assign(winner=ids.mask(frame["winner"] == "tie", "tie"))


PAIRS = {
    "sides": (lambda frame: frame, {}),
    "ids": (with_ids, {}),
    "codes": (
        lambda f: f.assign(winner=f["winner"].map({"left": 1, "right": 0, "tie": 0.5})),
        {"winners": [1, 0, 0.5]},
    ),
    "a column for each outcome": (by_outcome, {}),
    "counted rows": (lambda frame: frame.value_counts().reset_index(), {"count": "count"}),
    "counts by outcome": (lambda f: by_outcome(f).groupby(list(f)[:3]).sum().reset_index(), {}),
    "winner and loser": (winner_first, {}),
    "rankings": (as_rankings, {}),
}


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
@pytest.mark.parametrize("layout", PAIRS)
def test_comparisons(tmp_path, layout, suffix):
    write, options = PAIRS[layout]
    for rng in seeds(2):
        left = rng.integers(6, size=60)
        frame = pd.DataFrame(
            {
                "worker": rng.choice(["ann", "bo"], 60),
                "left": left,
                "right": (left + rng.integers(1, 6, 60)) % 6,
                "winner": np.resize(["left", "right", "tie"], 60),
            }
        )
        table = write(frame)
        table = table.astype({"winner": "str"}) if layout == "ids" else table
        has_sides = "left" in table
        expected = (
            frame if has_sides else cm.Comparisons.from_long(frame).without_sides().to_frame()
        )
        for data in (
            cm.read(saved(table, tmp_path, suffix), answers="comparisons", **options),
            cm.Comparisons.from_long(table, **options),
        ):
            assert data.has_sides == has_sides
            assert rows(data.to_frame()[list(frame)]) == rows(expected)


def test_comparisons_without_workers_are_one_workers(file):
    data = cm.read(file("model_a,model_b,winner\nx,y,x\ny,z,tie\n"), answers="comparisons")
    assert (data.n_votes, len(data.workers)) == (2, 1)
    assert "all count as one" in str(data.account)
