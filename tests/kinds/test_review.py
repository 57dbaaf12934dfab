import warnings

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.cli import main
from crowd_models.core.layout import read_fit, with_item_notes
from crowd_models.io.writing import write_table
from tests.crowds import independent, quick, seeds

MODELS = {"classes": "honest_worker", "tags": "tag_worker", "ratings": "gaussian_worker"}
LONG = "=SUM(A1) " + "long é " * 100


def run(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module", params=MODELS)
def study(request, tmp_path_factory):
    """A saved fit with text, and each item's truth as an expert would write it."""
    shape = {"n_items": 60, "n_workers": 6, "votes_per_item": 3, "n_classes": 3}
    data, truth, _ = cm.simulate(MODELS[request.param], **shape, random_seed=0)
    if request.param == "tags":
        truth = truth.apply(lambda row: "|".join(map(str, row.index[row > 0])) or "None", axis=1)
    elif request.param == "ratings":
        truth = truth.round(1)
    with warnings.catch_warnings(action="ignore"):
        fit = cm.aggregate(data, random_seed=0)
    folder = tmp_path_factory.mktemp(request.param)
    cm.save(with_item_notes(fit, text=pd.Series(LONG, data.items)), folder / "fit.nc")
    return folder, truth


def test_the_sheet_has_the_least_sure_items_and_no_guess(study):
    fit = cm.load(study[0] / "fit.nc")
    sheet = cm.review(fit, 10, 5, random_seed=0)
    assert sheet.columns.tolist() == ["item", "text", "votes", "chosen", "truth"]
    assert sheet["chosen"].value_counts().to_dict() == {"doubtful": 10, "random": 5}
    assert sheet["item"].is_unique and sheet["truth"].isna().all()
    assert (sheet["votes"].str.findall(r"\((\d)\)").map(lambda n: sum(map(int, n))) == 3).all()
    sure = cm.export(fit, 1e-9).set_index("item")["probability"]
    assert sure[sheet.query("chosen == 'doubtful'")["item"]].max() <= sure.drop(sheet["item"]).min()
    assert len(cm.review(fit, 1000, 1000)) == 60


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_only_the_filled_rows_become_gold(study, tmp_path, capsys, name):
    folder, truth = study
    path = tmp_path / name
    assert run("review", folder, "-n", 12, "--random", 8, "--seed", 0, "--out", path) == 0
    back = ["fit", "--continue", folder, "--gold", path, "--out", tmp_path]
    assert run(*back) == 2
    assert "No row has an answer in the column 'truth'" in capsys.readouterr().err

    sheet = pd.read_excel(path, engine="calamine") if name.endswith("xlsx") else pd.read_csv(path)
    answers = sheet["item"].map(truth).where(sheet.index < 13)
    write_table(sheet.assign(expert=answers), path)
    assert run(*back) == 2
    assert "If 'expert' holds the answers" in capsys.readouterr().err

    write_table(sheet.assign(truth=answers), path)
    assert run(*back) == 0
    fit = cm.load(tmp_path / "fit.nc")
    assert set(cm.export(fit, 1e-9).query("status == 'gold'")["item"]) == set(sheet["item"][:13])
    chosen = read_fit(fit).data.chosen[sheet["item"][:13]]
    np.testing.assert_array_equal(chosen, np.where(sheet["chosen"][:13] == "random", 1, 2))
    assert not cm.review(fit, 60)["item"].isin(sheet["item"][:13]).any()


def test_a_fits_own_labels_are_refused_as_gold(study, tmp_path, capsys):
    path = tmp_path / "train.csv"
    assert run("export", study[0], "--out", path) == 0
    assert run("fit", "--continue", study[0], "--gold", path, "--out", tmp_path) == 2
    assert "a fit's own guesses" in capsys.readouterr().err


def test_the_training_file_has_the_whole_text(study, tmp_path):
    assert run("export", study[0], "--threshold", 0.7, "--out", tmp_path / "a.jsonl") == 0
    table = pd.read_json(tmp_path / "a.jsonl", lines=True)
    assert (table["text"] == LONG).all() and len(table) == 60
    np.testing.assert_array_equal(table["status"] == "accepted", table["probability"] >= 0.7)
    path = tmp_path / "a.parquet"
    assert run("export", study[0], "--threshold", 0.7, "--accepted", "--out", path) == 0
    assert len(pd.read_parquet(path)) == (table["status"] == "accepted").sum()


def test_answers_in_a_second_column_are_not_dropped_silently():
    [rng] = seeds(1)
    fit = quick(independent(rng, rng.integers(2, size=50), [0.8] * 3))
    sheet = cm.review(fit, 4).assign(truth=[1, 0, None, " "], second=[None, None, 1, None])
    with pytest.warns(UserWarning, match="Left out 1 row with nothing in 'truth'.*'second'"):
        assert read_fit(cm.update(fit, gold=sheet)).data.is_gold.sum() == 2


def test_export_warns_of_a_class_that_is_seldom_accepted():
    [rng] = seeds(1)
    fit = quick(independent(rng, (rng.random(2000) < 0.1).astype(int), [0.75] * 5))
    with pytest.warns(UserWarning, match="short of the label 1"):
        cm.export(fit, cm.labels(fit)["probability"].median())
