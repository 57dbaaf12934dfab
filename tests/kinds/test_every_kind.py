"""What holds for each of ratings, comparisons and tags."""

import contextlib
import inspect
import subprocess
import sys
from functools import cache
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


@pytest.mark.parametrize("kind", [*MODELS, "classes"])
def test_every_public_function_answers_or_says_why_not(kind, tmp_path):
    """Each is given the data and the fit, whichever of them it wants."""
    data, truth, _ = study(MODELS.get(kind, "honest_worker"))
    fit, by = cm.aggregate(data), pd.Series(data.items % 2)
    others = {"truth": truth, "path": tmp_path / "out", "n": 2, "by": by, "new_data": data}
    others |= {"prevalence": [0.5, 0.5], "confusion": np.eye(2)}
    others |= {"level": 3, "spread": 1, "noise": 1}
    functions = [getattr(module, name) for module in (cm, cm.plots) for name in module.__all__]
    answered = set()
    for function in filter(inspect.isfunction, functions):
        first, *rest = inspect.signature(function).parameters.values()
        needed = {p.name: others[p.name] for p in rest if p.default is p.empty and p.name in others}
        needed |= {"new_data": data} if "new_data" in [p.name for p in rest] else {}
        subjects = {"idata": [fit], "result": [fit], "data": [data], "fits": [{"a": fit, "b": fit}]}
        for subject in subjects.get(first.name, []):
            if function is {"classes": cm.observe_votes, "ratings": cm.observe_ratings}.get(kind):
                continue
            with contextlib.suppress(cm.InputError):
                function(subject, **needed)
                answered.add(function.__name__)
    assert {"aggregate", "workers", "diagnose", "evaluate", "save", "report"} <= answered
    assert ("scores" in answered) == (kind in ("ratings", "comparisons"))
    assert ("next_votes" in answered) == ("confusion" in answered) == (kind == "classes")


@every_kind
def test_a_refusal_names_the_kind(kind):
    data, fit = study(MODELS[kind]).data, fitted(kind)
    model = getattr(cm, MODELS[kind])(data)
    calls = [
        lambda: cm.next_votes(fit, 3),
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
    assert main(["next", "out"]) and kind in capsys.readouterr().err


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
