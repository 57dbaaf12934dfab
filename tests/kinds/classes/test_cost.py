"""What keeps the default cheap: no PyMC, no matrices for many classes, and early refusals."""

import re
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from crowd_models._util import work
from crowd_models.kinds.classes import fitting
from crowd_models.kinds.classes.posterior import as_fit
from crowd_models.kinds.classes.results.suspects import suspects
from tests.crowds import accuracy, independent, quick, thinned

pytestmark = pytest.mark.slow


def test_the_default_and_its_report_do_not_import_pymc(tmp_path):
    code = """
import sys, numpy as np, crowd_models as cm
fit = cm.aggregate(cm.Annotations.from_wide(np.random.default_rng(0).integers(2, size=(50, 3))))
cm.save(fit, "fit.nc"), cm.report(cm.load("fit.nc"), "report.html"), cm.progress(fit)
sys.exit(any(name in sys.modules for name in ("pymc", "pytensor")))
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


def test_the_quick_draws_are_close_to_those_of_the_whole_model():
    ratios, gaps = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        truth = rng.choice(3, 500, p=[0.6, 0.3, 0.1])
        votes = thinned(rng, independent(rng, truth, rng.uniform(0.6, 0.9, 12), 3), 4)
        fits = quick(votes, method=None), quick(votes, method="gibbs", draws=300)
        short, whole = (fit.posterior["prevalence"].to_numpy().reshape(-1, 3) for fit in fits)
        ratios.append(short.std(axis=0) / whole.std(axis=0))
        gaps.append((short.mean(axis=0) - whole.mean(axis=0)) / whole.std(axis=0))
        pd.testing.assert_frame_equal(*map(cm.labels, fits))
    assert 0.8 < np.mean(ratios) < 1.1
    assert np.abs(gaps).mean() < 0.4


@pytest.fixture(scope="module")
def many_classes():
    """The votes, the truth, their default fit, and the most memory that it took."""
    rng = np.random.default_rng(0)
    truth, skill = rng.integers(1000, size=600), np.append(0.05, rng.uniform(0.5, 0.95, 299))
    votes = independent(rng, truth, skill, 1000)
    votes = np.column_stack([votes[:, 0], thinned(rng, votes[:, 1:], 5)])
    data = cm.Annotations.from_wide(votes, classes=range(1000), gold=dict(enumerate(truth[:30])))
    return data, truth, *with_peak_memory(lambda: quick(data, method=None))


def with_peak_memory(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.xdist_group("many_classes")
def test_a_thousand_classes_need_no_matrix_per_worker(many_classes, tmp_path):
    data, truth, fit, peak_of_fit = many_classes

    def use():
        cm.save(fit, tmp_path / "fit.nc")
        loaded = cm.load(tmp_path / "fit.nc")
        cm.report(loaded, tmp_path / "report.html")
        return loaded, cm.progress(loaded)

    (idata, status), peak = with_peak_memory(use)
    assert max(peak, peak_of_fit) < 300e6  # one matrix per worker is 2.4 GB
    assert accuracy(idata, truth) > max(accuracy(cm.majority_vote(data), truth), 0.97)
    assert status.expected_accuracy == pytest.approx(accuracy(idata, truth), abs=0.01)
    assert list(suspects(as_fit(idata))) == [0]
    assert cm.workers(idata).information.idxmin() == 0
    renamed = data.to_frame().assign(item=lambda votes: votes["item"] + 1000)
    np.testing.assert_allclose(cm.predict(idata, renamed)[30:], cm.label_probabilities(idata)[30:])
    assert len(cm.next_votes(idata, 5, strategy="entropy")) == 5


@pytest.mark.xdist_group("many_classes")
@pytest.mark.parametrize(
    "call",
    [
        lambda data, fit: cm.fit_em(cm.pooled_worker(data)),
        lambda data, fit: cm.biased_worker(data),
        lambda data, fit: cm.aggregate(data, method="gibbs"),
        lambda data, fit: cm.confusion(fit),
        lambda data, fit: cm.next_votes(fit, 1),
    ],
)
def test_what_would_need_those_matrices_is_refused(many_classes, call, monkeypatch):
    data, _, fit, _ = many_classes
    monkeypatch.setattr(fitting, "fit_default", lambda *_: pytest.fail("refused only after EM"))
    with pytest.raises(cm.InputError, match=r"2\.4 GB, over the limit"):
        call(data, fit)


def test_too_many_probabilities_are_refused():
    votes = {"item": np.arange(300_000), "worker": 0, "label": np.arange(300_000) % 1000}
    with pytest.raises(cm.InputError, match="300,000 items in 1,000 classes"):
        cm.aggregate(cm.Annotations.from_long(pd.DataFrame(votes), classes=range(1000)))


@pytest.mark.parametrize("terminal", ["0", "1"])
def test_long_work_tells_the_time_left_and_quick_work_says_nothing(terminal, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    with work.showing_progress(True):
        work.report_progress("Sampling", 0.5)
    assert capsys.readouterr().err == ""

    monkeypatch.setattr(work, "_QUIET_SECONDS", 0.0)
    monkeypatch.setattr(work, "_SECONDS_PER_LINE", 0.01)
    shown, give_up = "", time.monotonic() + 30
    with work.showing_progress(True), work.showing_progress(True):
        work.report_progress("Sampling", 0.5)
        while "left" not in shown and time.monotonic() < give_up:
            time.sleep(0.01)
            shown += capsys.readouterr().err
    assert re.search(r"Sampling: 50%, about \d+ s left", shown)
