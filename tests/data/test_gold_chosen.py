"""How the gold was chosen, from the argument or the table to the saved fit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import crowd_models as cm
from crowd_models.cli import main
from crowd_models.core.layout import read_fit
from crowd_models.kinds.classes.joining import join, with_items
from crowd_models.kinds.classes.posterior import as_fit
from crowd_models.kinds.classes.tallies import without_gold

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

VOTES = pd.DataFrame(
    {"item": np.repeat(range(5), 3), "worker": [0, 1, 2] * 5, "label": [1, 1, 2, 2, 2] * 3}
)
PAIRS = pd.DataFrame({"worker": 0, "left": range(5), "right": [1, 2, 3, 4, 0], "winner": "left"})
GOLD = pd.DataFrame(
    {
        "item": [3, 0, 1, 4],
        "truth": [1, 2, 1, 2],
        "chosen": [" Random", "by-class", None, "DOUBTFUL"],
    }
)
CHOSEN = [3, 0, 0, 1, 2]
KINDS = {
    "classes": (cm.Annotations, VOTES),
    "ratings": (cm.Ratings, VOTES),
    "comparisons": (cm.Comparisons, PAIRS),
    "tags": (cm.Tags, VOTES),
}
EM = ["--model", "honest_worker", "--method", "em"]


@pytest.fixture
def data():
    return cm.Annotations.from_long(VOTES, gold=GOLD)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    VOTES.to_csv("votes.csv", index=False)
    GOLD.to_csv("gold.csv", index=False)


@pytest.mark.parametrize("answers", KINDS)
def test_every_kind_takes_the_argument_or_the_column(answers, files):
    kind, table = KINDS[answers]
    assert kind.from_long(table).chosen.tolist() == [0] * 5
    one = kind.from_long(table, gold={1: 2}, gold_chosen="By class")
    assert one.chosen.tolist() == [0, 3, 0, 0, 0] and one.chosen.dtype == np.int8
    columns = GOLD.fillna("").to_dict("list")
    for gold in GOLD, GOLD.set_index("item"), columns, pl.DataFrame(columns):
        assert kind.from_long(table, gold=gold).chosen.tolist() == CHOSEN
    with pytest.raises(cm.InputError, match="no gold was given"):
        kind.from_long(table, gold_chosen="random")

    table.to_csv("votes.csv", index=False)
    read = cm.read("votes.csv", answers=answers, gold="gold.csv")
    assert read.chosen.tolist() == CHOSEN and len(read.gold) == 4
    read = cm.read("votes.csv", answers=answers, gold={1: 2}, gold_chosen="random")
    assert read.chosen.tolist() == [0, 1, 0, 0, 0]


def test_gold_in_a_column_or_a_list_can_be_declared():
    table = VOTES.assign(known=VOTES["item"].map({2: 1}))
    long = cm.Annotations.from_long(table, gold="known", gold_chosen="doubtful")
    wide = cm.Annotations.from_wide([[0, 1], [1, 1]], gold=[None, 1], gold_chosen="random")
    assert long.chosen.tolist() == [0, 0, 2, 0, 0] and wide.chosen.tolist() == [0, 1]


@pytest.mark.parametrize(
    "gold",
    [
        pd.DataFrame(
            {"item": [2, 2], "tag": ["a", "chosen"], "truth": 1, "chosen": ["random", ""]}
        ),
        pd.DataFrame({"item": [2], "tags": "a", "chosen": "random"}),
        pd.DataFrame({"a": 1, "b": 0, "chosen": "random"}, pd.Index([2], name="item")),
    ],
)
def test_each_table_of_tags_can_have_the_column(gold, files):
    table = VOTES.assign(label=["a", "b", "chosen"] * 5)
    assert cm.Tags.from_long(table, gold=gold).chosen.tolist() == [0, 0, 1, 0, 0]
    table.to_csv("votes.csv", index=False)
    gold.to_csv("gold.csv", index=gold.index.name is not None)
    assert cm.read("votes.csv", answers="tags", gold="gold.csv").chosen.tolist() == [0, 0, 1, 0, 0]


def test_a_column_of_answers_can_be_called_chosen():
    gold = pd.DataFrame({"item": [2], "chosen": ["b"]})
    table = VOTES.assign(label=["a", "b", "chosen"] * 5)
    assert cm.Annotations.from_long(table, gold=gold).gold.to_dict() == {2: "b"}
    tags = cm.Tags.from_long(table, gold=pd.DataFrame({"a": 0, "b": 0, "chosen": 1}, [2]))
    assert tags.gold.loc[2].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("gold", "gold_chosen", "message"),
    [
        ({0: 1}, "hard", "must be 'random', 'doubtful' or 'by_class', not 'hard'"),
        ({0: 1}, True, "not True"),
        (GOLD.assign(chosen="hard"), None, "or be blank; not 'hard'"),
        (GOLD, "random", "says otherwise for items 0, 4"),
        (GOLD.assign(item=0, truth=1), None, "different things of item 0"),
    ],
)
def test_a_faulty_declaration_is_refused(gold, gold_chosen, message):
    with pytest.raises(cm.InputError, match=message):
        cm.Annotations.from_long(VOTES, gold=gold, gold_chosen=gold_chosen)


def test_the_argument_fills_blanks_and_a_row_without_an_answer_declares_nothing():
    gold = pd.DataFrame({"item": [0, 1, 2, 9], "truth": [1, 1, None, None]})
    gold["chosen"] = ["random", " ", "doubtful", "random"]
    data = cm.Annotations.from_long(VOTES, gold=gold, gold_chosen="random")
    assert data.chosen.tolist() == [1, 1, 0, 0, 0]


def test_declarations_follow_their_items(data):
    assert data.select(items=[4, 0]).chosen.tolist() == [2, 3]
    assert data.select(votes=VOTES["worker"] > 0).chosen.tolist() == CHOSEN
    assert with_items(data, pd.RangeIndex(6)).chosen.tolist() == [*CHOSEN, 0]
    assert without_gold(data).chosen.tolist() == [0] * 5
    some = data.select(items=[0])
    assert replace(data, items=some.items, codes=some.codes).chosen.tolist() == [0]


def test_later_gold_replaces_the_declaration_of_its_items_only(data):
    batch = VOTES.assign(item=VOTES["item"] + 1)
    later = cm.Annotations.from_long(batch, gold={4: 2, 5: 1}, gold_chosen="random")
    assert join(data, later).data.chosen.tolist() == [3, 0, 0, 1, 1, 1]

    fit = cm.aggregate(data, method="em", random_seed=0)
    reviewed = cm.update(fit, gold={2: 1, 3: 1}, gold_chosen="doubtful", random_seed=0)
    assert as_fit(reviewed).data.chosen.tolist() == [3, 0, 2, 2, 2]
    assert as_fit(cm.update(fit, gold={0: 2})).data.chosen.tolist() == [0, 0, 0, 1, 2]
    with pytest.raises(cm.InputError, match="no gold was given"):
        cm.update(fit, batch, gold_chosen="random")


@pytest.mark.parametrize("answers", KINDS)
def test_a_saved_fit_keeps_the_declarations_and_evaluate_ignores_them(answers, tmp_path):
    kind, table = KINDS[answers]
    fit = cm.aggregate(kind.from_long(table, gold=GOLD), random_seed=0)
    cm.save(fit, tmp_path / "fit.nc")
    assert read_fit(cm.load(tmp_path / "fit.nc")).data.chosen.tolist() == CHOSEN
    plain = GOLD.drop(columns="chosen")
    assert str(cm.evaluate(fit, GOLD.assign(chosen="any"))) == str(cm.evaluate(fit, plain))
    undeclared = cm.aggregate(kind.from_long(table, gold=plain), random_seed=0)
    assert not read_fit(undeclared).data.chosen.any()
    assert "gold_chosen" not in undeclared["constant_data"]
    fit["constant_data"]["gold_chosen"] = "item", np.full(5, 9)
    with pytest.raises(cm.InputError, match="not a whole fit"):
        cm.save(fit, tmp_path / "fit.nc")


def test_a_model_carries_the_declarations(data):
    model = cm.honest_worker(data)
    sampled = cm.sample(model, method="gibbs", draws=5, tune=5, chains=1, random_seed=0)
    for idata in cm.fit_em(model), sampled:
        assert as_fit(idata).data.chosen.tolist() == CHOSEN
        assert "gold_chosen" not in as_fit(idata).constants


def test_the_command_line_declares_gold(files, capsys):
    def chosen(*words):
        assert main(["fit", *words, "--out", "out"]) == 0
        return as_fit(cm.load("out/fit.nc")).data.chosen.tolist()

    assert chosen("votes.csv", "--gold", "gold.csv", *EM) == CHOSEN
    assert main(["evaluate", "out", "gold.csv"]) == 0
    pd.DataFrame({"item": [2], "truth": [1]}).to_csv("more.csv", index=False)
    more = ["--continue", "out", "--gold", "more.csv", "--gold-chosen"]
    assert chosen(*more, "doubtful") == [3, 0, 2, 1, 2]
    assert chosen("votes.csv", *more, "by_class") == [3, 0, 3, 1, 2]
    VOTES[:3].assign(item=5, known=1).to_csv("batch.csv", index=False)
    column = ["--continue", "out", "--gold", "known", "--gold-chosen", "random"]
    assert chosen("batch.csv", *column) == [3, 0, 3, 1, 2, 1]
    for command in ["fit"], ["agreement"], ["compare"], ["predict", "out"]:
        assert main([*command, "votes.csv", "--gold-chosen", "random"]) == 2
        assert "no gold was given" in capsys.readouterr().err
