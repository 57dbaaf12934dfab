"""A kind of answer that the package has never heard of: a direction, in degrees."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import crowd_models as cm
from crowd_models.cli import main
from crowd_models.core import kind as kinds
from crowd_models.core.diagnosis import diagnosis
from crowd_models.core.fit import FitInfo
from crowd_models.core.layout import lay_out, read_fit
from crowd_models.data.answers import LABEL, Answers, stored_codes, stored_ids
from crowd_models.io.options import Form
from crowd_models.stats.scores import Scores

PAGE = """
{% extends "reporting/page.html" %}
{% set title, noun, passed = "Compass report", "bearing", ("go", "All is well") %}
{% block results %}<p>The first item lies at {{ first|number }} degrees.</p>{% endblock %}
"""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bearings(Answers):
    item: np.ndarray
    worker: np.ndarray
    degrees: np.ndarray

    kind = "bearings"
    noun = "bearing"
    per_answer = ("item", "worker", "degrees")

    @property
    def is_gold(self):
        return np.zeros(len(self.items), bool)

    def to_frame(self):
        ids = {"item": self.items[self.item], "worker": self.workers[self.worker]}
        return pd.DataFrame(ids | {"label": self.degrees})

    def arrays(self):
        named = {"vote_item": self.item, "vote_worker": self.worker, LABEL: self.degrees}
        return {name: (("vote",), array) for name, array in named.items()}

    @classmethod
    def restored(cls, stored):
        items, workers = stored_ids(stored, "item"), stored_ids(stored, "worker")
        degrees = stored.pop(LABEL)
        item = stored_codes(stored, "vote_item", items, len(degrees))
        worker = stored_codes(stored, "vote_worker", workers, len(degrees))
        return cls(items, workers, item=item, worker=worker, degrees=degrees)


def bearings(frame):
    item, items = pd.factorize(frame["item"], sort=True)
    worker, workers = pd.factorize(frame["worker"], sort=True)
    return Bearings(
        items, workers, item=item, worker=worker, degrees=frame["label"].to_numpy(float)
    )


def apart(first, second):
    return np.abs((first - second + 180) % 360 - 180)


class BearingsKind(kinds.Kind[Bearings]):
    data_type = Bearings
    form = Form(cell="number")
    results_file = "directions.csv"
    models = ("circular_mean",)
    samplers = {}  # noqa: RUF012

    def parse(self, rows, options):
        votes = rows.votes(options)
        columns = {"item": votes.item, "worker": votes.worker, "label": votes.label}
        frame = pd.DataFrame({name: cells.values[cells.codes] for name, cells in columns.items()})
        account = replace(votes.account, votes_kept=len(frame))
        return replace(bearings(frame), account=account)

    def updated(self, fit, news):
        return bearings(pd.concat([fit.data.to_frame(), news.answers.to_frame()]))

    def aggregate(self, data, run):
        arrows = pd.Series(np.exp(1j * np.radians(data.degrees))).groupby(data.item).sum()
        direction = np.angle(arrows, deg=True) % 360
        posterior = xr.Dataset({"direction": (("chain", "draw", "item"), direction[None, None])})
        info = FitInfo(self.models[0], {}, "em", {"converged": 1}, aggregate={})
        return lay_out(data, info, posterior, xr.Dataset())

    def checked(self, fit):
        return fit

    def results(self, fit):
        return pd.DataFrame({"direction": fit.means["direction"]}, fit.data.items)

    def workers(self, fit, ci_prob):
        errors = pd.Series(apart(fit.data.degrees, fit.means["direction"][fit.data.item]))
        return errors.groupby(fit.data.worker).mean().set_axis(fit.data.workers).to_frame("error")

    def diagnose(self, fit):
        return diagnosis(fit, [], [], "")

    def evaluate(self, fit, truth):
        errors = apart(self.results(fit)["direction"], pd.Series(truth))
        return Scores("item", len(errors), 0, 0, error=errors.mean())

    def page(self, fit):
        return kinds.Page(PAGE, {"first": fit.means["direction"][0]})

    def lines(self, fit):
        return [f"Found {len(fit.data.items)} directions."]

    def units(self, data):
        raise cm.InputError("Agreement is not defined for bearings.")

    def factory(self, model):
        raise cm.InputError("The circular mean has no PyMC model.")

    def simulate(self, model, design, given, rng):
        raise cm.InputError("Bearings cannot be simulated.")


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """The first item lies just east of north, where a plain mean would point south."""
    monkeypatch.setattr(kinds, "_kinds", dict(kinds._kinds))
    kinds.register(BearingsKind())
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("item,worker,label\nx,ann,350\nx,bo,30\ny,ann,80\ny,bo,100\n")
    (tmp_path / "b.csv").write_text("item,worker,label\nz,ann,170\nz,cy,190\n")
    (tmp_path / "truth.csv").write_text("item,truth\nx,0\ny,90\n")


def test_it_is_read_fitted_saved_loaded_and_reported(tmp_path):
    data = cm.read("a.csv", answers="bearings")
    assert repr(data) == "Bearings: 4 bearings on 2 items by 2 workers"
    cm.save(cm.aggregate(data), "fit.nc")
    loaded = cm.load("fit.nc")
    pd.testing.assert_frame_equal(read_fit(loaded).data.to_frame(), data.to_frame())
    np.testing.assert_allclose(loaded.posterior["direction"].squeeze(), [10, 90])
    assert cm.workers(loaded)["error"].to_dict() == pytest.approx({"ann": 15, "bo": 15})
    assert cm.diagnose(loaded).ok
    cm.report(loaded, "report.html")
    assert "The first item lies at 10 degrees." in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(cm.InputError, match="labels is not defined for bearings"):
        cm.labels(loaded)


def test_the_command_line_fits_scores_continues_and_reports_it(capsys):
    assert main(["fit", "a.csv", "--answers", "bearings", "--out", "out"]) == 0
    assert "Found 2 directions." in capsys.readouterr().out
    assert main(["evaluate", "out", "truth.csv"]) == 0
    assert "5.0" in capsys.readouterr().out
    assert main(["fit", "b.csv", "--continue", "out", "--out", "out"]) == 0
    np.testing.assert_allclose(pd.read_csv("out/directions.csv")["direction"], [10, 90, 180])
    assert main(["report", "out"]) == 0
    assert main(["fit", "a.csv", "--out", "out"]) == 2
    assert "holds directions.csv" in capsys.readouterr().err
    for command in ["next", "out"], ["predict", "out", "b.csv"]:
        assert main(command) == 2
        assert "not defined for bearings" in capsys.readouterr().err
