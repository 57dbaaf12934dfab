"""What holds for each of ratings, comparisons and tags."""

import re
import subprocess
import sys
from functools import cache, partial
from operator import attrgetter
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import crowd_models as cm
from crowd_models.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MODELS = {"ratings": "gaussian_worker", "comparisons": "bradley_terry", "tags": "tag_worker"}
EVERY_MODEL = [*MODELS.values(), "ordinal_worker"]
SAVED = Path(__file__).parents[1] / "fit" / "saved_fits" / "kinds"
API = Path(__file__).parents[2] / "docs" / "api.md"
every_kind = pytest.mark.parametrize("kind", MODELS)


@cache
def study(model):
    return cm.simulate(model, n_items=40, n_workers=6, random_seed=0)


@cache
def fitted(kind):
    return cm.aggregate(study(MODELS[kind]).data)


def results(fit):
    is_tags = "tag" in fit["constant_data"].dims
    return cm.label_probabilities(fit) if is_tags else cm.scores(fit)


def renamed(data, name):
    frame = data.to_frame()
    ids = [column for column in ("item", "worker", "left", "right") if column in frame]
    return type(data).from_long(frame.assign(**{c: [name(x) for x in frame[c]] for c in ids}))


def promised():
    """By kind, the functions that the manual ticks for it; and all that it lists."""
    section = API.read_text("utf-8").split("## Kinds of answer")[1].split("##")[0]
    always = set(re.findall(r"`(\w+)`", section.split("This table")[0])) - {"load"}
    header, _, *rows = [line.split("|")[1:-1] for line in section.splitlines() if line[:1] == "|"]
    kinds = {re.search(r"\w+", cell)[0].lower(): set(always) for cell in header[1:]}
    listed = set(always)
    for functions, *ticks in rows:
        listed |= (names := set(re.findall(r"`([\w.]+)`", functions)))
        for kind, tick in zip(kinds, ticks, strict=True):
            kinds[kind] |= names if tick.strip() else set()
    return kinds, listed


@pytest.mark.parametrize("kind", promised()[0])
def test_each_function_takes_the_kinds_that_the_manual_says(kind, tmp_path):
    data, truth, _ = study(({"classes": "honest_worker"} | MODELS).get(kind, kind))
    fit = cm.aggregate(data)
    by = pd.Series(np.arange(len(data.items)) % 2, data.items)
    groups = {"classes": {"by": by, "label": 1}, "comparisons": {}}.get(kind, {"by": by})
    new = data.to_frame() if kind == "comparisons" else data
    calls = {
        "compare": lambda: cm.compare({"a": fit, "b": fit}),
        "contrast": lambda: cm.contrast(fit, **groups),
        "gate": lambda: cm.gate(fit, 0, 1, **groups),
        "evaluate": lambda: cm.evaluate(fit, truth),
        "update": lambda: cm.update(fit, data),
        "predict": lambda: cm.predict(fit, new),
    }
    for name in "aggregate", "candidates", "majority_vote":
        calls[name] = partial(getattr(cm, name), data)
    suffix = ".json" if kind == "boxes" else ".jsonl"
    for name in "save", "report", "write":
        calls[name] = partial(getattr(cm, name), fit, tmp_path / f"{name}{suffix}")
    for name in "next_votes", "review", "choose_workers", "draw_labels":
        calls[name] = partial(getattr(cm, name), fit, 2)

    kinds, listed = promised()
    refused = {}
    for name in listed:
        try:
            calls.get(name, partial(attrgetter(name)(cm), fit))()
        except cm.InputError as error:
            refused[name] = str(error)
    assert set(refused) == listed - kinds[kind], refused
    assert not {name: message for name, message in refused.items() if kind not in message}


@every_kind
def test_a_refusal_names_the_kind(kind):
    data, fit = study(MODELS[kind]).data, fitted(kind)
    model = getattr(cm, MODELS[kind])(data)
    calls = [
        lambda: cm.confusion(fit),
        lambda: cm.honest_worker(data),
        lambda: cm.fit_em(model),
        lambda: cm.sample(model, method="gibbs"),
        lambda: cm.aggregate(data, method="em"),
        lambda: cm.aggregate(data, prevalence_prior=2),
    ]
    for call in calls:
        with pytest.raises(cm.InputError, match=kind):
            call()


@every_kind
@pytest.mark.parametrize(
    "name", [int, "w{}".format, lambda x: (int(x), "a")], ids=["int", "text", "tuple"]
)
def test_a_saved_fit_gives_the_same_tables(kind, name, tmp_path):
    fit = cm.aggregate(data := renamed(study(MODELS[kind]).data, name))
    cm.save(fit, tmp_path / "fit.nc")
    loaded = cm.load(tmp_path / "fit.nc")
    assert results(loaded).index.equals(data.items)
    for table in results, cm.workers:
        pd.testing.assert_frame_equal(table(loaded), table(fit))


@every_kind
def test_a_fit_in_format_2_opens_whole(kind):
    fit = cm.load(SAVED / f"v2-{kind}.nc")
    stored = xr.load_datatree(SAVED / f"v2-{kind}.nc")
    for group in "posterior", "observed_data", "constant_data":
        for name, array in stored[group].dataset.variables.items():
            assert fit[group].dataset.variables[name].identical(array)
    # The results are derived by today's method, and the fit says so.
    assert str(cm.diagnose(fit)).count("computed afresh") == 1
    found = results(fit)
    earlier = pd.read_csv(SAVED / f"v2-{kind}.csv", index_col=0)
    assert found.index.tolist() == earlier.index.tolist()
    assert np.corrcoef(found.iloc[:, 0], earlier.iloc[:, 0])[0, 1] > 0.9


@every_kind
def test_a_sliced_fit_is_refused(kind):
    for dim in "worker", "item":
        with pytest.raises(cm.InputError, match="not a whole fit"):
            cm.workers(fitted(kind).isel({dim: slice(3)}, missing_dims="ignore"))


@every_kind
def test_the_seed_hardly_matters(kind):
    other = results(cm.aggregate(study(MODELS[kind]).data, random_seed=1))
    pd.testing.assert_frame_equal(other.iloc[:, :1], results(fitted(kind)).iloc[:, :1], atol=0.03)


@every_kind
def test_the_smallest_study_is_fitted_and_reported(kind, tmp_path):
    data = study(MODELS[kind]).data
    fit = cm.aggregate(data.select(votes=np.arange(data.n_votes) % 100 == 0))
    assert np.isfinite(results(fit)).all(axis=None)
    assert not cm.diagnose(fit).ok
    cm.report(fit, tmp_path / "report.html")
    assert "nan" not in (tmp_path / "report.html").read_text()


@every_kind
def test_names_stay_text_in_the_report(kind, tmp_path):
    cm.report(cm.aggregate(renamed(study(MODELS[kind]).data, "<i>{}".format)), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "<i>" not in page and "&lt;i&gt;" in page


@every_kind
def test_the_command_line_from_simulation_to_evaluation(kind, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert not main(
        ["simulate", "--model", MODELS[kind], "--items", "40", "--seed", "0", "--out", "."]
    )
    assert not main(["fit", "votes.csv", "--answers", kind, "--out", "out"])
    table = pd.read_csv("out/labels.csv" if kind == "tags" else "out/scores.csv")
    assert len(table) == 40
    assert not main(["report", "out"]) and not main(["evaluate", "out", "truth.csv"])
    direct = cm.simulate(MODELS[kind], n_items=40, random_seed=0)
    assert str(cm.evaluate(cm.aggregate(direct.data), direct.truth)) in capsys.readouterr().out
    assert not main(["next", "out", "-n", "2"])
    assert main(["draw", "out"]) and kind in capsys.readouterr().err


def test_aggregate_does_not_import_pymc():
    script = f"""
import sys, crowd_models as cm
for kind in {list(MODELS)}:
    fit = cm.load(r"{SAVED}/v2-" + kind + ".nc")
    from crowd_models.core.layout import read_fit
    cm.workers(cm.aggregate(read_fit(fit).data))
assert "pymc" not in sys.modules and "pytensor" not in sys.modules
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY_MODEL)
@pytest.mark.nightly
def test_nuts_converges_and_agrees_with_the_fast_fit(name, tmp_path):
    data = cm.simulate(name, n_items=100, n_workers=12, votes_per_item=8, random_seed=0).data
    idata = cm.sample(model := getattr(cm, name)(data), random_seed=0, progressbar=False)
    found = cm.diagnose(idata)
    assert found.max_r_hat <= 1.01 and not found.divergences
    exact, fast = results(idata), results(cm.aggregate(data))
    assert (exact - fast).iloc[:, :3].abs().mean(axis=None) < 0.12
    cm.save(idata, tmp_path / "fit.nc")
    cm.report(cm.load(tmp_path / "fit.nc"), tmp_path / "report.html")
    cm.plots.convergence(idata)
    few = idata.isel(draw=slice(100), missing_dims="ignore")
    few = pm.compute_log_likelihood(few, model=model, progressbar=False)
    assert az.loo(few).n_data_points == (data.n_votes if name == "bradley_terry" else 100)


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY_MODEL)
def test_a_model_works_with_pymc_alone(name):
    data = study(name).data
    with getattr(cm, name)(data):
        idata = pm.sample(200, tune=300, chains=2, cores=1, random_seed=0, progressbar=False)
        drawn = pm.sample_posterior_predictive(idata, random_seed=0, progressbar=False)
    assert results(idata).iloc[:, 0].corr(results(cm.aggregate(data)).iloc[:, 0]) > 0.95
    votes = drawn["posterior_predictive"]["votes"]
    assert votes.mean() == pytest.approx(idata["observed_data"]["votes"].mean().item(), abs=0.2)
