"""Reading ratings, comparisons and tags."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.core import kind as kinds
from crowd_models.data.values import Form

RATINGS = "item,worker,score\na,ann,4\na,bo,4.5\nb,ann,1\nb,bo,NA\n"
PAIRS = "judge,model_a,model_b,winner\nann,x,y,model_b\nann,y,z,tie\nbo,z,x,z\n"


def rows(data):
    return list(data.to_frame().itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("text", "format"),
    [
        (RATINGS, None),
        ("item,ann,bo\na,4,4.5\nb,1,\n", None),
        ("item;ann;bo\na;4;4,5\nb;1;\n", None),
        ("rater,a,b\nann,4,1\nbo,4.5,\n", "by_worker"),
    ],
)
def test_ratings_in_each_layout(file, text, format):
    gold = file("a,4.33\nb,1\n", "gold.csv")
    data = cm.read(file(text), answers="ratings", format=format, scale=["1", "5"], gold=gold)
    assert rows(data) == [("a", "ann", 4), ("a", "bo", 4.5), ("b", "ann", 1)]
    assert (data.scale, data.gold.to_dict()) == ((1, 5), {"a": 4.33, "b": 1})


def test_a_wide_table_of_ratings_that_are_all_different(file):
    frame = pd.DataFrame(np.random.default_rng(0).random((9, 3)), columns=list("abc"))
    data = cm.read(file(frame.to_csv(index_label="photo")), answers="ratings")
    assert (list(data.workers), data.n_votes) == (list("abc"), 27)
    with pytest.raises(cm.InputError, match="'photo' are unlike"):
        cm.read(file(frame.assign(photo=range(9)).to_csv(index=False)), answers="ratings")


def test_comparisons(file):
    gold = file("item,truth\nx,1\ny,2\n", "gold.csv")
    data = cm.read(file(PAIRS), answers="comparisons", gold=gold)
    expected = [("ann", "x", "y", "right"), ("ann", "y", "z", "tie"), ("bo", "z", "x", "left")]
    assert (rows(data), data.gold.to_dict()) == (expected, {"x": 1, "y": 2})
    other = file(PAIRS.replace("model_", "p").replace("winner", "w"))
    assert rows(cm.read(other, answers="comparisons", item="pa,pb", label="w")) == expected


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("item,worker,label\n1,ann,x|y\n1,bo,\n2,ann,y\n2,bo,NA\n", {}),
        ("item,worker,tags\n1,ann,x; y\n1,bo,\n2,ann,y\n", {"separator": ";"}),
        ("item,worker,x,y\n1,ann,1,1\n1,bo,0,0\n2,ann,0,1\n", {}),
        ("item,ann,bo\n1,x|y,[]\n2,y,\n", {}),
    ],
)
def test_tags_in_each_layout(file, text, options):
    data = cm.read(file(text), answers="tags", **options)
    assert rows(data) == [(1, "ann", ("x", "y")), (1, "bo", ()), (2, "ann", ("y",))]


@pytest.mark.parametrize(
    "text",
    [
        "item,tag,truth\n1,x,1\n1,y,0\n2,x,0\n2,y,0\n",
        "item,tags\n1,x\n2,\n",
        "item,x,y\n1,1,0\n2,0,0",
    ],
)
def test_known_tags(file, text):
    votes = file("item,worker,label\n1,ann,x|y\n2,ann,y\n")
    gold = cm.read(votes, answers="tags", gold=file(text, "gold.csv")).gold
    assert gold.to_numpy().tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (RATINGS, {"answers": "ratings", "scale": (1, 4)}, "off the scale.*row 3"),
        (RATINGS + "c,bo,good\n", {"answers": "ratings"}, "'good' in row 6"),
        (PAIRS + "bo,x,y,z\n", {"answers": "comparisons"}, "either side: 'z' in row 5"),
        ("worker,p,q,winner\n1,x,y,x\n", {"answers": "comparisons"}, "left item.*--item"),
        ("item;worker;score\na;b;1,000\nb;b;2\n", {"answers": "ratings"}, "'1,000' in row 2"),
        (PAIRS, {}, "to comparisons"),
        (RATINGS, {"answers": "scores"}, "must be one of .*'classes'"),
        (RATINGS, {"scale": (1, 5)}, "scale=.*is for ratings"),
    ],
)
def test_refusals(file, text, options, message):
    with pytest.raises(cm.InputError, match=message):
        cm.read(file(text), **options)


def test_a_fault_in_one_of_several_files_names_it(file):
    paths = [file(RATINGS), file("item,worker,score\nc,bo,good\n", "late.csv")]
    with pytest.raises(cm.InputError, match=r"row \('late.csv', 2\)"):
        cm.read(paths, answers="ratings")


def test_label_studio_gives_each_kind_its_own_control(file):
    def annotation(who, stars, side, *tags):
        values = {"stars": {"number": stars}, "better": {"selected": side}}
        values |= {"tags": {"choices": tags}} if tags else {}
        return {
            "completed_by": who,
            "result": [{"from_name": n, "value": v} for n, v in values.items()],
        }

    given = [annotation(5, 0, "left", "x", "y"), annotation(6, 2.5, "right")]
    path = file([{"id": 1, "data": {"text2": "q", "text1": "p"}, "annotations": given}], "a.json")
    assert rows(cm.read(path, answers="ratings")) == [(1, 5, 0), (1, 6, 2.5)]
    assert rows(cm.read(path, answers="tags")) == [(1, 5, ("x", "y")), (1, 6, ())]
    pairs = [(5, "p", "q", "left"), (6, "p", "q", "right")]
    assert rows(cm.read(path, answers="comparisons")) == pairs

    flat = pd.DataFrame({"annotation_id": [1, 2], "annotator": [5, 6], "id": 1, "lead_time": 1})
    flat["better"] = [json.dumps([{"selected": side}]) for side in ("left", "right")]
    path = file(flat.assign(old="p", new="q").to_csv(index=False))
    assert rows(cm.read(path, answers="comparisons", item=["old", "new"])) == pairs


@pytest.mark.parametrize(
    ("classes", "spread", "is_noted"),
    [
        (range(1, 8), 1, True),
        (range(1, 8), 70, False),  # codes: a mistake can be any class
        (np.arange(101) / 100, 9, True),
        (["poor", "fair", "good"], 1, True),
        (["cat", "dog", "fox"], 1, False),
    ],
)
def test_classes_that_look_like_a_scale_are_noted(file, classes, spread, is_noted):
    rng, k = np.random.default_rng(0), len(classes)
    codes = rng.integers(k, size=(300, 1)) + rng.integers(-spread, spread + 1, (300, 3))
    codes = codes % k if spread > k else codes.clip(0, k - 1)
    frame = pd.DataFrame(np.array(classes)[codes], columns=["rater1", "rater2", "rater3"])
    account = cm.read(file(frame.to_csv(index_label="item"))).account
    assert ("to ratings" in str(account)) == is_noted


@pytest.mark.parametrize(
    ("answers", "votes"),
    [
        ("ratings", "ratings/movies/label.csv"),
        ("comparisons", "pairs/geography/comparisons.csv"),
        ("tags", "tags/sonyc/label.csv"),
    ],
)
def test_real_files_give_what_their_frames_give(data_folder, answers, votes):
    path = data_folder / votes
    data = cm.read(path, answers=answers, gold=path.with_name("truth.csv"))
    same = type(data).from_long(pd.read_csv(path), gold=pd.read_csv(path.with_name("truth.csv")))
    assert rows(data) == rows(same)
    np.testing.assert_array_equal(data.known, same.known)


@pytest.mark.parametrize(("name", "prompt"), [("question_id", None), ("topic", "topic")])
def test_comparisons_keep_their_prompts(file, name, prompt):
    text = f"judge,left,right,winner,{name}\nann,x,y,x,7\nann,x,y,y,8\n"
    data = cm.read(file(text), answers="comparisons", prompt=prompt)
    assert (data.to_frame()["prompt"].tolist(), data.account.repeats) == ([7, 8], 0)


def test_rankings_in_a_file(file):
    path = file("judge,question,model,rank\nann,1,x,1\nann,1,y,2\nann,2,x,2\nann,2,y,1\n")
    data = cm.read(path, answers="comparisons", item="model")
    assert rows(data) == [("ann", "x", "y", "left", 1), ("ann", "x", "y", "right", 2)]


def test_a_new_kind_needs_only_a_form_and_a_parser(file, monkeypatch):
    def parse(rows, options):
        votes = rows.votes(options)
        return [choices.names for choices in votes.label.values[votes.label.codes]]

    kind = SimpleNamespace(name="orders", form=Form(cell="set"), parse=parse)
    monkeypatch.setitem(kinds._kinds, "orders", kind)
    path = file("item,worker,label\n1,ann,b|a\n1,bo,\n")
    assert cm.read(path, answers="orders") == [("b", "a"), ()]
