import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import crowd_models as cm
from crowd_models import Annotations
from crowd_models.data.answers import Account
from crowd_models.data.frames import as_truth
from crowd_models.data.ids import match
from crowd_models.kinds.classes.data import as_annotations

FRAME = pd.DataFrame(
    {"task": ["i10", "i2", "i2", "i10"], "rater": [7, 7, 3, 3], "answer": ["b", "a", "b", "b"]}
)


def with_labels(labels, **options):
    frame = pd.DataFrame({"item": range(len(labels)), "worker": 0, "label": labels})
    return Annotations.from_long(frame, **options)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_any_frame_gives_codes_sorted_by_item(convert):
    data = as_annotations(convert(FRAME))
    assert [list(index) for index in (data.items, data.workers, data.classes)] == [
        ["i2", "i10"],
        [3, 7],
        ["a", "b"],
    ]
    assert [a.tolist() for a in data.codes] == [[0, 2, 4], [0, 1, 0, 1], [1, 0, 1, 1], [-1, -1]]
    assert all(a.dtype == np.int32 and a.flags.c_contiguous for a in data.codes)


def test_annotations_are_immutable():
    data = Annotations.from_long(FRAME)
    with pytest.raises(dataclasses.FrozenInstanceError):
        data.items = None
    with pytest.raises(ValueError, match="read-only"):
        data.codes.label[0] = 0


@pytest.mark.parametrize("order", ["by item", "nearly by item", "shuffled"])
@pytest.mark.parametrize("kind", [int, str])
def test_many_votes_sort_as_pandas_sorts_them(order, kind):
    rng, n = np.random.default_rng(0), 50_000
    item = 3 * np.sort(rng.integers(n // 7, size=n)) - 50
    if order == "shuffled":
        rng.shuffle(item)
    elif order == "nearly by item":
        item[-5] = item[0]
    frame = pd.DataFrame({"item": item + 50, "worker": rng.integers(30, size=n)})
    frame["label"] = rng.integers(4, size=n)
    data = Annotations.from_long(frame.astype({"item": kind}))
    expected = frame.sort_values(list(frame), ignore_index=True).astype({"item": kind})
    pd.testing.assert_frame_equal(data.to_frame(), expected)
    assert data.account.repeats == frame.duplicated(["item", "worker"]).sum()


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["Cat", "cat ", "CAT", "Cat", "dog"], ["Cat", "dog"]),
        (["Yes.", "Yes", "Yes", "No"], ["No", "Yes"]),
        (["10", "2", "1"], ["1", "2", "10"]),
        (["2", "-1", "-2", "unsure"], ["-2", "-1", "2", "unsure"]),
        (["1", "1.0", "1.0", "2"], ["1", "2"]),
        ([1.0, 2.0, np.nan], [1, 2]),
        ([2, -2, 0], [-2, 0, 2]),
        ([True, False, None], [False, True]),
        (["task", "label", "None"], ["None", "label", "task"]),
        ([["a"], ["b"], []], ["a", "b"]),
        (pd.Categorical(["b", "a"], categories=["b", "a", "unused"]), ["a", "b"]),
        (pd.Categorical(["hi", "lo"], categories=["lo", "hi"], ordered=True), ["lo", "hi"]),
    ],
)
def test_classes(labels, classes):
    found = with_labels(labels).classes.tolist()
    assert found == classes
    assert type(found[0]) is type(classes[0])


def test_the_account_tells_of_spellings_and_blanks_and_survives_json():
    account = with_labels(["Cat", "cat ", "Cat", "dog", None, " "]).account
    assert (account.rows_read, account.votes_kept, account.left_out) == (6, 4, {"no label": 2})
    assert "'Cat', 'cat ' as one class, 'Cat'" in str(account)
    assert Account.from_json(account.to_json()) == account


def test_given_classes_set_the_order_and_can_differ_only_in_case():
    data = with_labels(["a", "A", " b"], classes=["b", "a", "A", "unused"])
    assert data.codes.label.tolist() == [1, 2, 0]
    assert with_labels(["a"], classes=["a", "b"]).n_votes == 1


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a", "a"], {}, "only one class"),
        ([None, None], {}, "no votes"),
        ([], {}, "no votes"),
        (["a", "c"], {"classes": ["a", "b"]}, "'c'"),
        (["a", "b"], {"classes": ["a", "b", "a"]}, "each class once"),
        ([f"text {i}" for i in range(20_000)], {}, "column 'label'.*free text"),
        ([f"text {i}" for i in range(200)], {}, "free text"),
        (["a|b", "c"], {}, "several tags.*yes/no question per tag"),
        (["a, b", "a", "b"], {}, "several tags"),
        ([["a", "b"], ["a"]], {}, "several tags"),
        (["a", "b"], {"label": "verdict"}, "no column 'verdict'"),
        (["a", "b"], {"item": "worker", "worker": "worker"}, "cannot be"),
        (["a", "b"], {"repeats": "drop"}, "repeats must be"),
        (["a", "b"], {"gold": {0: "bb", 9: "a"}}, "(?s)lack: 9.*no vote mentions: 'bb'"),
    ],
)
def test_refusals(labels, options, message):
    with pytest.raises(ValueError, match=message):
        with_labels(labels, **options)


def test_a_comma_in_a_class_is_not_a_list_of_tags():
    assert len(with_labels(["Yes, clearly", "Yes", "No"]).classes) == 3


def test_unclear_columns_are_all_reported_with_the_choices():
    frame = pd.DataFrame({"item": [1], "who": [1], "label": [1], "rating": [2]})
    with pytest.raises(ValueError, match=r"(?s)worker=.*'label', 'rating'.*label=.*'who'"):
        Annotations.from_long(frame)


def test_a_vote_without_a_worker_is_refused_by_row():
    with pytest.raises(ValueError, match="no worker in row 2"):
        Annotations.from_long(FRAME.assign(rater=[1, 2, None, 3]))


@pytest.mark.parametrize(
    ("repeats", "labels", "left_out"),
    [("keep", "AABBB", 0), ("first", "ABB", 2), ("last", "BBB", 2)],
)
def test_repeats(repeats, labels, left_out):
    frame = pd.DataFrame({"item": 0, "worker": [1, 1, 2, 1, 3], "label": list("AABBB")})
    data = Annotations.from_long(frame, repeats=repeats)
    assert "".join(data.to_frame()["label"]) == labels
    assert (sum(data.account.left_out.values()), data.account.repeats) == (left_out, 2 - left_out)
    with pytest.raises(ValueError, match="worker 1 voted more than once on item 0"):
        Annotations.from_long(frame, repeats="error")


def test_mixed_ids_become_text_unless_they_collide():
    assert list(Annotations.from_long(FRAME.assign(rater=[1, "a", (1, 2), 1])).workers) == [
        "(1, 2)",
        "1",
        "a",
    ]
    with pytest.raises(ValueError, match="written the same way: '7'"):
        Annotations.from_long(FRAME.assign(rater=[7, "7", 1, 1]))


def test_a_gap_does_not_round_long_ids():
    frame = pl.DataFrame({"item": [2**60, 2**60 + 1, None], "worker": 1, "label": ["a", "b", None]})
    assert list(as_annotations(frame).items) == [2**60, 2**60 + 1]


def test_wide_keeps_its_order_and_whoever_has_no_votes(triples):
    table = pd.DataFrame({"z": [1, 2, None], "a": [1.0, np.nan, None], "idle": None}, [5, 3, 4])
    data = Annotations.from_wide(table, gold=[None, 2, None])
    assert (list(data.items), list(data.workers)) == ([5, 3, 4], ["z", "a", "idle"])
    assert triples(data) == [(5, "z", 1), (5, "a", 1), (3, "z", 2)]
    assert data.gold.to_dict() == {3: 2}
    assert data.codes.offsets.tolist() == [0, 2, 3, 3]


def test_wide_from_an_array_and_from_polars(triples):
    assert triples(Annotations.from_wide(np.array([[1, np.nan], [0, 1]])))[1] == (1, 0, 0)
    table = pl.DataFrame({"item": ["x", "y"], "ann": ["a", "b"]})
    assert triples(Annotations.from_wide(table)) == [("x", "ann", "a"), ("y", "ann", "b")]
    with pytest.raises(ValueError, match="two dimensions"):
        Annotations.from_wide([1, 2])


@pytest.mark.parametrize(
    "gold",
    [
        {"i2": "A "},
        pd.Series({"i2": "a", "i10": None}),
        pd.DataFrame({"truth": ["a"], "item": ["i2"]}),
        pl.DataFrame({"x": ["i2"], "y": ["a"]}),
        "known",
    ],
)
def test_gold(gold):
    data = Annotations.from_long(FRAME.assign(known=[None, "a", "a", None]), gold=gold)
    assert data.gold.to_dict() == {"i2": "a"}


def test_truth_that_contradicts_itself_is_refused():
    with pytest.raises(ValueError, match="more than one gold class: 'i2'"):
        Annotations.from_long(FRAME.assign(known=[None, "a", "b", None]), gold="known")
    with pytest.raises(ValueError, match="more than one true class: 1"):
        as_truth(pd.Series(["a", "b"], [1, 1]))


@pytest.mark.parametrize(
    ("values", "index", "positions"),
    [
        (["7", "007", 7.0, "7.0", None, "x"], pd.Index([3, 7], name="item"), [1, -1, 1, 1, -1, -1]),
        ([7, 3], pd.Index(["007", "7"], name="item"), [1, -1]),
        (["AB"], pd.Index(["ab"], name="worker"), [-1]),
        (["CAT ", "a", "A "], pd.Index(["Cat", "a", "A"]), [0, 1, -1]),
        ([1, 0], pd.Index([False, True]), [1, 0]),
        (["TRUE"], pd.Index([False, True]), [1]),
        ([], pd.Index(["a"]), []),
    ],
)
def test_match(values, index, positions):
    assert match(values, index).tolist() == positions


def test_display_shows_the_size_and_escapes_text():
    data = with_labels(["<script>", "<script> ", "b"])
    assert "3 votes on 3 items by 1 worker; 2 classes" in repr(data)
    assert "<script>" not in data._repr_html_()
    assert "&lt;script&gt;" in data._repr_html_()


def test_a_wide_tables_truth_is_not_a_worker():
    data = Annotations.from_wide(pd.DataFrame({"ann": [0, 1], "bo": [1, 1], "Truth": [0, 1]}))
    assert (list(data.workers), len(data.gold)) == (["ann", "bo"], 0)
    assert "Did not use the columns 'Truth'" in str(data.account)


def test_an_ordered_label_keeps_its_order_when_the_item_is_the_index():
    label = pd.Categorical(["low", "high"], ["low", "high"], ordered=True)
    frame = pd.DataFrame({"worker": [0, 1], "label": label}, pd.Index([7, 7], name="item"))
    assert cm.Annotations.from_long(frame).classes.tolist() == ["low", "high"]
