import numpy as np
import pandas as pd
import polars as pl
import pytest

import crowd_models as cm


def long(labels, **columns):
    n = len(labels)
    return pd.DataFrame({"item": range(n), "worker": ["w"] * n, "label": labels} | columns)


def pairs(winners, left="x", right="y"):
    return pd.DataFrame({"worker": "w", "left": left, "right": right, "winner": winners})


def test_ratings_written_as_text_are_numbers_and_blanks_are_counted():
    data = cm.Ratings.from_long(long([" 4", "4.0", "−1", "", None, " "]))
    assert data.value.tolist() == [4, 4, -1]
    assert data.account.left_out == {"no label": 3}
    assert len(data.items) == 6


@pytest.mark.parametrize(
    ("labels", "scale", "message"),
    [
        ([1, 7, 3], (1, 5), r"off the scale.*7 in row 1\b"),
        ([1, 2, 2.5], range(1, 6), r"off the scale.*2.5 in row 2\b"),
        (["1", "2", "n/a"], None, r"not a number: 'n/a' in row 2\b"),
        ([1, np.inf], None, r"not a number: inf in row 1\b"),
        (["poor", "great"], ["poor", "good"], r"off the scale.*'great' in row 1\b"),
        ([1, 2], (5, 1), "from low to high"),
        ([1, 2], 5, "two ends"),
    ],
)
def test_a_bad_rating_is_named(labels, scale, message):
    with pytest.raises(cm.InputError, match=message):
        cm.Ratings.from_long(long(labels), scale=scale)


def test_a_scale_of_words_counts_from_one():
    words = ["poor", "fair", "good"]
    data = cm.Ratings.from_long(long(["Good", "poor"]), scale=words, gold={0: "fair"})
    assert (data.value.tolist(), data.scale, data.gold.to_dict()) == ([3, 1], (1, 3), {0: 2})
    ordered = pd.Categorical(["good", "poor"], words, ordered=True)
    assert cm.Ratings.from_long(long(ordered)).value.tolist() == [3, 1]


def test_gold_ratings_can_be_means_but_not_off_the_scale():
    table = long([1, 5], truth=[4.33, None])
    assert cm.Ratings.from_long(table, gold="truth", scale=range(1, 6)).gold.to_dict() == {0: 4.33}
    for gold, message in ({0: 9}, "off the scale"), ({7: 1}, "lack: 7"), ({0: "x"}, "not a number"):
        with pytest.raises(cm.InputError, match=message):
            cm.Ratings.from_long(table, gold=gold, scale=(1, 5))


@pytest.mark.parametrize(
    "table",
    [
        pairs(["left", "Right ", "tie", None]),
        pairs(["x", "y", "draw", ""]),
        pairs(["b", "a", "tie", ""], left="b", right="a"),
        pairs([1.0, 2.0, "tie", None], left=1, right=2),
        pairs(["model_a", "model_b", "tie (bothbad)", ""]).rename(
            columns={"left": "model_a", "right": "model_b"}
        ),
    ],
)
def test_a_winner_is_a_side_or_an_id(table):
    data = cm.Comparisons.from_long(table.assign(worker=list("pqrs")))
    assert data.to_frame()["winner"].tolist() == ["left", "right", "tie"]
    assert data.account.left_out == {"no winner": 1}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pairs(["left", "z"]), r"either side: 'z' in row 1\b"),
        (pairs(["x", "x"], left=["x", "z"]), r"either side: 'x' in row 1\b"),
        (pairs(["left", "left"], right=[None, "y"]), r"lacks one of its two items in row 0\b"),
        (pairs([]), "no comparisons"),
    ],
)
def test_a_bad_comparison_is_named(table, message):
    with pytest.raises(cm.InputError, match=message):
        cm.Comparisons.from_long(table)


def test_repeated_comparisons():
    table = pairs(["left", "right"])
    assert cm.Comparisons.from_long(table).account.repeats == 1
    assert cm.Comparisons.from_long(table, repeats="last").outcome.tolist() == [-1]
    with pytest.raises(cm.InputError, match="row 1"):
        cm.Comparisons.from_long(table, repeats="error")


@pytest.mark.parametrize(
    "table",
    [
        long(["cat|dog", "", "dog"]),
        long(["dog | cat|", None, "Dog"]).iloc[[2, 1, 0]].replace("Dog", "dog "),
        long([["cat", "dog"], [], {"dog"}]),
        long(["['cat', 'dog']", "[]", '["dog"]']),
        long(["cat", "dog", np.nan, "dog"], item=[0, 0, 1, 2]),
        pl.DataFrame({"item": [0, 1, 2], "worker": "w", "tags": [["cat", "dog"], [], ["dog"]]}),
    ],
)
def test_tags_are_the_same_however_they_are_written(table):
    data = cm.Tags.from_long(table)
    assert data.tags.tolist() == ["cat", "dog"]
    assert data.ticks.tolist() == [[True, True], [False, False], [False, True]]


@pytest.mark.parametrize(
    "gold",
    [
        {0: ["cat"], 1: []},
        pd.Series(["cat", ""]),
        pd.DataFrame({"item": [0, 1], "truth": ["cat", None]}),
        pd.DataFrame({"cat": [1, 0], "dog": [0, 0]}),
        pd.DataFrame({"item": [0, 0, 1, 1], "tag": ["cat", "dog"] * 2, "truth": [1, 0, 0, 0]}),
    ],
)
def test_gold_tags_in_each_form(gold):
    data = cm.Tags.from_long(long(["cat|dog", "", "dog"]), gold=gold)
    assert data.known.tolist() == [[1, 0], [0, 0], [-1, -1]]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (long(["cat", "cat|cow"]), {"tags": ["cat", "dog"]}, r"'cow' in row 1\b"),
        (long(["cat", "cat, dog"]), {}, "separator"),
        (long(["", None]), {}, "has a tag"),
        (long(["cat", ""], worker=["w", None]), {}, r"no worker in row 1\b"),
        (long(["cat"]), {"gold": {0: "cow"}}, "no answer mentions: 'cow'"),
    ],
)
def test_bad_tags_are_named(table, options, message):
    with pytest.raises(cm.InputError, match=message):
        cm.Tags.from_long(table, **options)


@pytest.mark.parametrize("kind", [cm.Ratings, cm.Comparisons, cm.Tags])
def test_the_order_of_rows_does_not_matter_and_a_table_reads_back(kind):
    rng = np.random.default_rng(0)
    item, worker = rng.integers(9, size=(2, 60))
    columns = {
        cm.Ratings: {"item": item, "label": rng.normal(size=60)},
        cm.Comparisons: {"left": item, "right": item + 1, "winner": item + worker % 2},
        cm.Tags: {"item": item, "label": rng.choice(["a|b", "b", ""], 60)},
    }
    table = pd.DataFrame({"worker": worker} | columns[kind])
    expected = kind.from_long(table).to_frame()
    for other in table.sample(frac=1, random_state=0), expected:
        pd.testing.assert_frame_equal(kind.from_long(other).to_frame(), expected)


def test_a_table_of_tags_past_the_limit_is_refused():
    with pytest.raises(cm.InputError, match=r"60,000 answers by 1,000 tags.*limit is 50,000,000"):
        cm.Tags.from_long(long(np.arange(60_000) % 1000))
