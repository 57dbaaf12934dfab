"""The manual's three weeks, as typed. The test only plays the crowd and the expert."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from crowd_models.cli import main
from crowd_models.io.writing import write_table
from tests.crowds import seeds

PAGE = Path(__file__).parents[2] / "docs" / "labelling.md"
NAMES = np.array(["billing", "refund", "shipping"])
WORKERS = ["ann", "bo", "cy", "di", "eve", "fay", "gus", "hal"]
PER_WEEK = 250


class Job:
    """Eve works well for two weeks, and then guesses."""

    def __init__(self, kind, rng):
        self.rng = rng
        self.is_tags = kind == "tags"
        n = 3 * PER_WEEK
        self.truth = rng.random((n, 3)) < 0.35 if self.is_tags else rng.integers(3, size=n)

    def answer(self, item, care=1):
        truth = self.truth[int(item[1:])]
        if self.is_tags:
            ticks = np.where(self.rng.random(3) < care, truth, self.rng.random(3) < 0.35)
            return "|".join(NAMES[ticks])
        return NAMES[truth if self.rng.random() < care else self.rng.integers(3)]

    def write_week(self, week):
        rows = [
            (
                f"t{i}",
                worker,
                self.answer(f"t{i}", 0.75 * ((worker, week) != ("eve", 3))),
                f"Hi {i}",
            )
            for i in range((week - 1) * PER_WEEK, week * PER_WEEK)
            for worker in self.rng.choice(WORKERS, 3, replace=False)
        ]
        table = pd.DataFrame(rows, columns=["item", "worker", "label", "text"])
        table.to_csv(f"week{week}.csv", index=False)

    def fill_in(self, path):
        table = pd.read_excel(path, engine="calamine") if "xlsx" in path else pd.read_csv(path)
        if "truth" in table:
            table["truth"] = [self.answer(item) or "none" for item in table["item"]]
        else:
            table["label"] = [self.answer(item, 0.75) for item in table["item"]]
        write_table(table, Path(path))


def play(kind, rng):
    job = Job(kind, rng)
    for week in 1, 2, 3:
        job.write_week(week)
    lines = re.findall(r"^crowd-models (.*)", PAGE.read_text("utf-8"), re.MULTILINE)
    lines[0] += f" --answers {kind}"
    for words in map(shlex.split, lines):
        assert main(words) == 0, words
        if words[0] in ("review", "next"):
            job.fill_in(words[-1])
    return job


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classes", "tags"])
def test_three_weeks(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = play(kind, *seeds(1))
    train = pd.read_json("train.jsonl", lines=True)
    assert (train["text"] == "Hi " + train["item"].str[1:]).all() and len(train) == 3 * PER_WEEK
    labels = train["label"].map("|".join) if job.is_tags else train["label"]
    is_right = labels == train["item"].map(job.answer)
    assert is_right[train["status"] == "gold"].tolist() == [True] * 150
    assert is_right[train["status"] == "accepted"].mean() > 0.93

    history = pd.read_csv("history.csv", index_col=["batch", "worker"])
    assert history.groupby("batch")["answers"].sum().sum() == 9 * PER_WEEK + 300
    assert history.index.unique("batch").tolist() == ["week1", "week2", "week3"]
    assert history.loc["week3", "quality"].idxmin() == "eve"
    assert history.loc[("week3", "eve"), "high"] < history.loc[("week1", "eve"), "low"]

    assert pd.read_csv("job/workers.csv", index_col="worker").loc["eve", "votes"] == 0
    assert main(["next", "job", "-n", "500", "--strategy", "entropy", "--out", "more.csv"]) == 0
    assert set(pd.read_csv("more.csv")["worker"]) == set(WORKERS) - {"eve"}

    page = Path("job/report.html").read_text("utf-8")
    assert "Support tickets" in page and "week3" in page
    [claimed] = re.findall(r"(\d+)% of the labels are right", page)
    assert int(claimed) / 100 == pytest.approx(is_right.mean(), abs=0.06)
