import numpy as np
import pandas as pd
import pytest

import crowd_models as cm


def ranking(ranks, **columns):
    items = list("abcde"[: len(ranks)])
    return pd.DataFrame({"worker": "w", "ranking": "r", "item": items, "rank": ranks} | columns)


def results(data):
    signs = {"left": ">", "tie": "=", "right": "<"}
    return " ".join(f"{r.left}{signs[r.winner]}{r.right}" for r in data.to_frame().itertuples())


@pytest.mark.parametrize(
    ("ranks", "expected"),
    [
        ([2, 3, 1], "a>b a<c b<c"),
        ([1, 1, 3], "a=b a>c b>c"),
        ([None, 4, 1, None], "a>b a<c b<c b<d c>d"),
        ([None, 3, 0, None], "a>b a<c b<c b<d c>d"),
        (["", "Worst", "best", None], "a>b a<c b<c b<d c>d"),
        ([None, 2, 1, None], "a<b a<c b<c b>d c>d"),
    ],
)
def test_a_ranking_gives_the_pairs_whose_order_it_shows(ranks, expected):
    data = cm.Comparisons.from_rankings(ranking(ranks))
    assert results(data) == expected
    assert not data.has_sides
    assert set(data.to_frame()["prompt"]) == {"r"}


def test_workers_and_rankings_are_kept_apart():
    parts = [ranking([1, 2]), ranking([2, 1], worker="v"), ranking([2, 1], ranking="s")]
    data = cm.Comparisons.from_rankings(pd.concat(parts))
    assert (data.n_votes, data.account.repeats, list(data.prompts)) == (3, 0, ["r", "s"])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (ranking([1, 2], item="a"), "twice in one ranking in row 1"),
        (ranking([1, "top"]), "not 'top'"),
        (ranking([1, 2], ranking=["r", None]), "no ranking in row 1"),
        ({"worker": 1, "ranking": 1, "item": np.arange(20_000), "rank": 1}, "the limit"),
    ],
)
def test_a_bad_ranking_is_named(table, message):
    with pytest.raises(cm.InputError, match=message):
        cm.Comparisons.from_rankings(table)
