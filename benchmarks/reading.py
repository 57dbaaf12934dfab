"""How long `read` takes on ten million votes, against pandas only parsing the same file."""

import argparse
import tempfile
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import crowd_models as cm
from benchmarks.common import publish

CLASSES = ["bird", "cat", "dog", "fish", "horse"]
IDS = ("integers", "numbered text", "random text")
"""Such as 42, item_42 and 16 hexadecimal digits. Beside text ids, the labels are words."""


def votes(n: int, ids: str, shuffled: bool) -> pd.DataFrame:
    """Five votes per item, from 5,000 workers, for five classes."""
    rng = np.random.default_rng(0)
    item = rng.permutation(n) // 5 if shuffled else np.arange(n) // 5
    frame = pd.DataFrame(
        {"item": item, "worker": rng.integers(5000, size=n), "label": rng.integers(5, size=n)}
    )
    if ids == "integers":
        return frame
    for role in "item", "worker":
        n_ids = frame[role].max() + 1
        if ids == "numbered text":
            names = f"{role}_" + pd.RangeIndex(n_ids).astype("str")
        else:
            names = pd.Index([f"{number:016x}" for number in rng.integers(2**63, size=n_ids)])
        frame[role] = names[frame[role]]
    frame["label"] = pd.Index(CLASSES)[frame["label"]]
    return frame


def seconds(read: Callable[[Path], object], path: Path, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        read(path)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--votes", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        csv, parquet = Path(folder, "votes.csv"), Path(folder, "votes.parquet")
        for ids, shuffled in product(IDS, (False, True)):
            frame = votes(args.votes, ids, shuffled)
            unquoted = pyarrow.csv.WriteOptions(quoting_style="none")
            pyarrow.csv.write_csv(pa.table(frame), csv, unquoted)
            frame.to_parquet(parquet)
            del frame
            for name, path, peer in (
                ("CSV", csv, pd.read_csv),
                ("Parquet", parquet, pd.read_parquet),
            ):
                theirs, ours = (seconds(read, path, args.repeats) for read in (peer, cm.read))
                rows.append(
                    {
                        "File": name,
                        "Ids": ids,
                        "Rows": "shuffled" if shuffled else "by item",
                        "pandas, s": f"{theirs:.2f}",
                        "`read`, s": f"{ours:.2f}",
                        "Ratio": f"{ours / theirs:.1f}",
                    }
                )
    publish("reading", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
