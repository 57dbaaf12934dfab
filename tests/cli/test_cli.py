import inspect
import io
import json
import subprocess
import sys

import pandas as pd
import pytest
import typer

import crowd_models as cm
from crowd_models.cli import fitting, main
from crowd_models.cli.commands import app
from crowd_models.cli.flags import MODELS, Reading
from crowd_models.core.kind import kind_named, kind_names

QUICK = ["--model", "honest_worker", "--draws", "300", "--seed", "1"]
ITEMS = ["=1+1", "007", "7", "-2", "12345678901234567890", "é, x", *(f"i{i}" for i in range(54))]


def run(*arguments):
    return main([str(argument) for argument in arguments])


def table(source):
    return pd.read_csv(source, dtype={"item": str})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A folder with awkward votes, their truth, and a fit in out/."""
    folder = tmp_path_factory.mktemp("study")
    data, truth, _ = cm.simulate(
        "honest_worker", n_items=60, n_workers=6, votes_per_item=4, capacity=0.9, random_seed=1
    )
    names = {"item": dict(enumerate(ITEMS)), "label": {0: "label", 1: "@yes"}}
    for name, frame in ("votes", data.to_frame()), ("truth", truth.rename("label").reset_index()):
        frame = frame.assign(**{column: frame[column].map(new) for column, new in names.items()})
        frame.to_csv(folder / f"{name}.csv", index=False)
    assert run("fit", folder / "votes.csv", "--out", folder / "out", *QUICK) == 0
    return folder


def test_help_imports_nothing_slow():
    code = (
        "import sys; from crowd_models.cli import main; status = main(['fit', '--help']);"
        "sys.exit(status or any(name in sys.modules for name in ('pymc', 'pandas', 'numpy')))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert MODELS in " ".join(done.stdout.split())


def test_help_lists_every_model():
    models = [model for name in kind_names() for model in kind_named(name).models]
    assert sorted(MODELS.split(", ")) == sorted(models)


@pytest.mark.parametrize("name", ["fit", "predict", "agreement", "compare"])
def test_every_argument_of_read_has_a_flag(name):
    _, *arguments = inspect.signature(cm.read).parameters
    flags = {parameter.name for parameter in typer.main.get_command(app).commands[name].params}
    assert set(arguments) - flags == {"header"}
    assert Reading(no_header=True).given() == {"header": False}
    assert set(vars(Reading())) - set(arguments) == {"no_header"}


@pytest.mark.parametrize(
    "flags",
    [
        "--missing=-1",
        "--missing -1",
        "--missing=9,-1 --classes=-2,0",
        "--missing 0 --missing=-1",
        "--where label=0 --where label=-2",
        "--where label!=-1",
    ],
)
def test_negative_values_lists_and_repeated_flags(flags, tmp_path, capsys):
    rows = "1,a,0 1,b,0 1,c,-1 2,a,-2 2,b,-2 2,c,0"
    (tmp_path / "votes.csv").write_text("\n".join(["item,worker,label", *rows.split()]))
    assert run("agreement", tmp_path / "votes.csv", *flags.split()) == 0
    assert "kept 5 votes" in capsys.readouterr().out


@pytest.mark.parametrize(
    "arguments",
    ["", "guess", "next", "fit a.csv --mod mace", "fit a.csv --method best", "fit a.csv --seed"],
)
def test_a_mistyped_command_gets_one_line(arguments, capsys):
    assert main(arguments.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("crowd-models: error: ") and line.endswith(" --help.")


def test_the_module_runs_and_passes_on_its_status():
    done = subprocess.run([sys.executable, "-m", "crowd_models", "fit"], capture_output=True)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)


def test_fit_writes_four_files_that_a_spreadsheet_can_open(study):
    assert sorted(contents(study / "out")) == ["fit.nc", "labels.csv", "report.html", "workers.csv"]
    labels = table(study / "out" / "labels.csv")
    columns = ["item", "label", "probability", "entropy", "votes", "tie", "p_@yes", "p_label"]
    assert list(labels) == columns
    assert set(labels["item"]) == {"'=1+1", *ITEMS[1:]}
    assert set(labels["label"]) == {"'@yes", "label"}
    assert table(study / "out" / "workers.csv")["votes"].sum() == 240


def test_an_experts_answers_are_added_to_a_fit(study, tmp_path):
    table(study / "truth.csv").head(8).to_csv(tmp_path / "gold.csv", index=False)
    assert (
        run("fit", "--continue", study / "out", "--gold", tmp_path / "gold.csv", "--out", tmp_path)
        == 0
    )
    assert (table(tmp_path / "labels.csv").probability == 1).sum() == 8
    assert table(tmp_path / "workers.csv").gold_votes.sum() == 8 * 4


def test_the_default_takes_a_method_and_priors_and_prints_each_problem_once(
    study, tmp_path, capsys
):
    options = ["--draws", 10, "--prevalence", "uniform", "--prior", "pooling_prior=9,0.1"]
    assert run("fit", "--out", tmp_path, study / "votes.csv", "--seed", 1, *options) == 0
    settings = json.loads(cm.load(tmp_path / "fit.nc").attrs["settings"])
    assert (settings["prevalence"], settings["pooling_prior"]) == ([0.5, 0.5], [9, 0.1])
    assert "".join(capsys.readouterr()).count("(ESS), below") == 1
    assert run("fit", study / "votes.csv", "--out", tmp_path, "--prior", "wisdom=3") == 2
    assert "no prior 'wisdom'" in capsys.readouterr().err


def test_a_seed_repeats_a_fit(study, tmp_path):
    assert run("fit", study / "votes.csv", "--out", tmp_path / "a" / "b", *QUICK) == 0
    assert contents(tmp_path / "a" / "b")["labels.csv"] == contents(study / "out")["labels.csv"]


@pytest.mark.parametrize("options", [[], ["--model", "biased_worker", "--method", "em"]])
def test_fit_tells_what_it_read_found_and_wrote(study, tmp_path, capsys, options):
    gold = ["--gold", study / "truth.csv"]
    assert run("fit", study / "votes.csv", "--out", tmp_path, "--seed", 1, *gold, *options) == 0
    printed = capsys.readouterr().out
    for part in "Read 240 rows and kept 240 votes", "60 gold", "Class shares", "@yes", "Wrote":
        assert part in printed
    assert (table(tmp_path / "labels.csv")["probability"] == 1).all()


def test_evaluate_reads_our_labels_as_it_does_the_fit(study, capsys):
    printed = []
    for result in "out", "out/fit.nc", "out/labels.csv":
        assert run("evaluate", study / result, study / "truth.csv") == 0
        printed.append(capsys.readouterr().out)
    assert printed[0].startswith("Scored 60 items.")
    assert printed[0] == printed[1] == printed[2]


def test_evaluate_scores_a_class_called_na(tmp_path, capsys):
    (tmp_path / "labels.csv").write_text("item,p_EU,p_NA\na,0.9,0.1\nb,0.2,0.8\n")
    (tmp_path / "truth.csv").write_text("a,EU\nb,NA\n")
    assert run("evaluate", tmp_path / "labels.csv", tmp_path / "truth.csv") == 0
    assert capsys.readouterr().out.startswith("Scored 2 items.")


def test_predict_on_the_fitted_votes_gives_the_fitted_labels(study, capsys):
    assert run("predict", study / "out", study / "votes.csv") == 0
    printed = capsys.readouterr()
    assert "Read 240 rows" in printed.err and "already had 240 of these" in printed.err
    found = table(io.StringIO(printed.out))
    pd.testing.assert_frame_equal(found, table(study / "out" / "labels.csv"))


def test_predict_says_when_an_item_brings_earlier_votes(study, tmp_path, capsys):
    (tmp_path / "batch.csv").write_text("item,worker,label\ni0,new,label\nother,new,label\n")
    assert run("predict", study / "out", tmp_path / "batch.csv") == 0
    assert "Also used 4 votes that the fit has" in capsys.readouterr().err


def test_bought_votes_go_back_in(study, tmp_path, capsys):
    ask, experts = tmp_path / "ask.csv", tmp_path / "experts.csv"
    assert run("next", study / "out", "-n", 500, "--out", ask, "--experts", experts) == 0
    assert "Chose 120 votes on 60 items from 6 workers; no more" in capsys.readouterr().err
    labels = table(study / "out" / "labels.csv")
    assert set(table(experts)["item"]) == set(labels.query("probability < 0.95")["item"])
    assert table(experts)["truth"].isna().all() and "label" not in table(experts)

    assert run("next", study / "out", "-n", 3, "--candidates", ask, "--max-per-worker", 1) == 0
    assert table(io.StringIO(capsys.readouterr().out))["worker"].nunique() == 3

    table(ask).assign(label="label").to_csv(ask, index=False)
    assert run("fit", ask, "--continue", study / "out", "--out", tmp_path, "--seed", 1) == 0
    assert table(tmp_path / "labels.csv")["votes"].tolist() == [6] * 60


def test_compare_fits_models_or_takes_saved_fits(study, tmp_path, capsys):
    votes, options = study / "votes.csv", QUICK[2:]
    assert run("compare", votes, "--models", "honest_worker,biased_worker", *options) == 0
    assert "honest_worker best predicts" in capsys.readouterr().out
    assert run("fit", votes, "--model", "biased_worker", "--out", tmp_path, *options) == 0
    assert run("compare", tmp_path, study / "out") == 0
    assert f"{study / 'out'} best predicts" in capsys.readouterr().out
    (tmp_path / "fit.nc").write_bytes(contents(study / "out")["fit.nc"])
    assert run("compare", tmp_path, study / "out") == 0
    assert "may be luck" in capsys.readouterr().out


def test_report(study, tmp_path):
    assert run("report", study / "out", "--out", tmp_path / "page.html") == 0
    assert "@yes" in (tmp_path / "page.html").read_text("utf-8")


def test_simulate(tmp_path):
    sizes = ["--items", 30, "--workers", 5, "--classes", 3, "--votes-per-item", 2]
    assert run("simulate", *sizes, "--seed", 1, "--out", tmp_path) == 0
    data = cm.read(tmp_path / "votes.csv", gold=tmp_path / "truth.csv")
    assert (data.n_votes, len(data.classes), len(data.gold)) == (60, 3, 30)


def test_the_demo_beats_the_majority_vote(capsys):
    assert run("demo") == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    accuracy = {row[0]: float(row[-2]) for row in rows if row[:1] in (["majority"], ["model"])}
    assert accuracy["model"] > accuracy["majority"] + 0.1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.csv", "absent.csv: Cannot read"),
        ("fit votes.csv --label verdict", "no column 'verdict'"),
        ("fit votes.csv --model nope", "no model 'nope'"),
        ("fit votes.csv --draws 0", "--draws"),
        ("fit votes.csv --where worker", "--where needs a name and a value"),
        ("fit votes.csv --prevalence half", "needs numbers"),
        ("fit votes.csv --answers guesses", "--answers must be one of"),
        ("fit votes.csv --continue out --answers ratings --out new", "This fit is of classes"),
        ("compare votes.csv --models mace,tag_worker", "model of tags, not of classes"),
        ("fit votes.csv --model mace --method em --chains 2", "--chains cannot be used"),
        ("fit votes.csv --continue out --model mace", "--model cannot be used"),
        ("fit votes.csv --out truth.csv", "Cannot write in truth.csv"),
        ("fit out/labels.csv --out out", "would replace an input"),
        ("fit votes.csv --gold votes.csv", "more than one true class"),
        ("predict out votes.csv --label worker --worker label", "which the classes do not"),
        ("predict out votes.csv --out out", "it is a folder"),
        ("next absent.nc", "absent.nc: No such file"),
        ("next out --threshold 2", "threshold"),
        ("next out --candidates truth.csv", "One column must be 'worker'"),
        ("report votes.csv", "not a saved fit"),
        ("evaluate votes.csv truth.csv", "no column of probabilities"),
        ("compare out", "two or more"),
        ("simulate --workers 2 --votes-per-item 3", "only 2 workers"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(study, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(study)
    before = sorted(study.rglob("*"))
    assert main(arguments.split()) == 2
    error = capsys.readouterr().err
    assert error.startswith("crowd-models: error: ")
    assert message in error
    assert sorted(study.rglob("*")) == before


@pytest.mark.parametrize(("failure", "status"), [(KeyboardInterrupt, 130), (OSError("full"), 2)])
def test_a_run_that_stops_leaves_earlier_output_whole(study, monkeypatch, failure, status):
    def fail(*arguments):
        raise failure

    monkeypatch.setattr(fitting, "write_page", fail)  # the last file to be written
    before, options = contents(study / "out"), ["--model", "biased_worker", "--method", "em"]
    for out in "out", "new":
        assert run("fit", study / "votes.csv", "--out", study / out, *options) == status
    assert contents(study / "out") == before
    assert sorted(path.name for path in study.iterdir()) == ["out", "truth.csv", "votes.csv"]


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_plain_line(study, tmp_path, capsys):
    assert run("fit", study / "votes.csv", "--out", tmp_path, *QUICK, "--draws", 10) == 0
    warnings = [line for line in capsys.readouterr().err.splitlines() if "compiling" not in line]
    assert warnings
    assert all(line.startswith("Warning: ") for line in warnings)
