"""What the benchmarks share: the public data sets, timing, and writing tables into the docs."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import crowd_models as cm

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("CROWD_MODELS_DATA", ROOT.parent / "shared" / "data")) / "benchmark"
PAGE = ROOT / "docs" / "benchmarks.md"
FIRST_SETS = ("CF", "MS", "SP", "ZC_all", "ZC_in", "product", "face", "bird", "rte", "trec", "web")


def studies() -> pd.Series:
    """The study that each set comes from. Sets of one study share items or workers."""
    return pd.read_csv(DATA / "studies.csv", index_col="dataset")["study"]


def load_set(name: str) -> tuple[cm.Annotations, pd.Series]:
    """The votes, and the true class of those items that have both."""
    votes, truth = load_votes(name), load_truth(name)
    truth = truth[truth.index.isin(votes["item"])]
    return cm.Annotations.from_long(votes, classes=sorted({*votes["label"], *truth})), truth


def load_votes(name: str) -> pd.DataFrame:
    """``item``, ``worker``, ``label``, without exact duplicates, as in the sets' papers."""
    return pd.read_csv(DATA / name / "label.csv").drop_duplicates(ignore_index=True)


def load_truth(name: str) -> pd.Series:
    return pd.read_csv(DATA / name / "truth.csv", index_col="item")["truth"]


def timed[T](call: Callable[[], T]) -> tuple[float, T]:
    """Wall seconds, and the result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def markdown(table: pd.DataFrame) -> str:
    """A named index is the first column. Floats get three decimals; format others beforehand."""

    def cell(value: Any) -> str:
        return "" if pd.isna(value) else f"{value:.3f}" if isinstance(value, float) else str(value)

    table = table.reset_index() if any(table.index.names) else table
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in rows)


def publish(name: str, table: pd.DataFrame) -> None:
    """Print a table, and put it between ``<!-- name -->`` and ``<!-- /name -->`` in the docs. If
    no page has a place for it, it goes to a CSV file."""
    text = markdown(table)
    print(f"\n{name}\n{text}", flush=True)
    block = f"<!-- {name} -->\n{text.strip()}\n<!-- /{name} -->"
    marked = re.compile(f"<!-- {re.escape(name)} -->.*?<!-- /{re.escape(name)} -->", re.DOTALL)
    for page in PAGE.parent.glob("*.md"):
        content = page.read_text("utf-8")
        if marked.search(content):
            page.write_text(marked.sub(lambda _: block, content), "utf-8")
            return
    path = PAGE.with_suffix("") / f"{name}.csv"
    table.to_csv(path, index=any(table.index.names), float_format="%.3f")
