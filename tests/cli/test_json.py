import json

import numpy as np
import pandas as pd
import pytest
import typer

import crowd_models as cm
from crowd_models.cli import main
from crowd_models.cli.as_json import as_json
from crowd_models.cli.commands import app


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    assert main(["simulate", "--items", "40", "--seed", "0", "--out", str(folder)]) == 0
    cm.save(cm.aggregate(cm.read(folder / "votes.csv"), random_seed=0), folder / "fit.nc")
    return folder


@pytest.fixture
def printed(capsys):
    def run(*arguments):
        capsys.readouterr()
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run


def test_every_command_takes_json():
    for command in typer.main.get_command(app).commands.values():
        assert ["--json"] in [parameter.opts for parameter in command.params]


def test_fit_prints_the_tables_that_it_writes(study, printed, tmp_path):
    found = printed("fit", study / "votes.csv", "--out", tmp_path)
    written = pd.read_csv(tmp_path / "labels.csv")
    pd.testing.assert_frame_equal(pd.DataFrame(found["labels"]), written)
    assert sorted(found["files"]) == sorted(map(str, tmp_path.iterdir()))
    assert found["diagnosis"]["codes"] == cm.diagnose(cm.load(tmp_path / "fit.nc")).codes


def test_a_record_gives_its_figures_by_name(study, printed):
    fit = cm.load(study / "fit.nc")
    scores = cm.evaluate(fit, pd.read_csv(study / "truth.csv"))
    assert printed("evaluate", study, study / "truth.csv")["log_loss"] == scores.log_loss
    assert printed("agreement", study)["alpha"] == cm.agreement(fit).alpha


def test_a_table_goes_to_its_file_or_else_to_the_rows(study, printed, tmp_path):
    assert len(printed("draw", study, "-n", 2)["rows"]) == 40
    found = printed("draw", study, "--out", tmp_path / "drawn.csv")
    assert "rows" not in found
    assert len(pd.read_csv(*found["files"])) == 40


def test_awkward_values_are_valid_json():
    table = pd.DataFrame({"x": [np.nan, np.inf], "tags": [("a", "é"), ()]}, ["007", "=1"])
    table = table.rename_axis("item").assign(n=pd.array([2**62 + 1, None]))
    assert json.loads(as_json(table)) == [
        {"item": "007", "x": None, "tags": ["a", "é"], "n": 2**62 + 1},
        {"item": "=1", "x": None, "tags": [], "n": None},
    ]
