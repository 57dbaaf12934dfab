"""Past 100,000 rows, ids are numbered by shortcuts and the checks look at a sample."""

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm

N = 240_000


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    item = np.arange(N) // 6 * 2 - 50
    return pd.DataFrame(
        {"item": item, "worker": np.arange(N) % 3, "label": rng.integers(3, size=N)}
    )


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("text", [False, True])
def test_the_votes_are_the_rows_sorted(frame, tmp_path, text, shuffled):
    def named(table):
        return table.assign(item="i" + (table["item"] + 50).astype("str")) if text else table

    rows = frame.sample(frac=1, random_state=0) if shuffled else frame
    named(rows).to_parquet(tmp_path / "votes.parquet", index=False)
    expected = named(frame.sort_values(list(frame), ignore_index=True))
    pd.testing.assert_frame_equal(cm.read(tmp_path / "votes.parquet").to_frame(), expected)


def test_pooled_systems_are_found_in_a_sample(frame, tmp_path):
    frame.assign(source=np.arange(N) % 2).to_parquet(tmp_path / "votes.parquet")
    with pytest.raises(cm.InputError, match="Column 'source' shows several"):
        cm.read(tmp_path / "votes.parquet")
