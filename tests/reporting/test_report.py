import html
import json
import os
import re
import shutil
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crowd_models as cm
from benchmarks.panels import panel
from crowd_models.kinds.classes.models import MODEL_NAMES, model_named
from crowd_models.kinds.classes.posterior import as_fit
from crowd_models.kinds.classes.results.suspects import suspects
from crowd_models.reporting.page import _percent
from tests.crowds import quick

SECTIONS = ["verdict", "read", "classes", "labels", "review", "workers"]
SECTIONS += ["mistakes", "plan", "agreement", "diagnostics"]
MARKUP = ["<script>alert(1)</script>", '"><img src=x>', "</title></svg><b id=odd>", "{{ 7 * 7 }}"]


@pytest.fixture
def written(tmp_path):
    """A fit's report, as the words of each section."""

    def write(idata):
        cm.report(idata, tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text("utf-8")
        sections = re.findall(r'<section id="(\w+)".*?>(.*?)</section>', page, re.DOTALL)
        return {
            name: " ".join(html.unescape(re.sub("<.*?>", " ", body)).split())
            for name, body in sections
        }

    return write


@pytest.fixture(scope="module")
def data():
    capacity = [0.9, 0.85, 0.8, 0.8, 0.75, 0.5]
    return cm.simulate("honest_worker", n_workers=6, capacity=capacity, random_seed=0).data


@pytest.fixture(scope="module")
def awkward(data):
    items = pd.Index([f"{MARKUP[i % 4]}{'long' * 100}{i}" for i in data.items])
    workers = pd.Index(["w" * 300, "_", *MARKUP])
    renamed = cm.Annotations(items, workers, pd.Index([MARKUP[0], MARKUP[1] * 9]), data.codes)
    return cm.fit_em(cm.honest_worker(renamed))


def em(data, **options):
    return cm.fit_em(cm.biased_worker(data), **options)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_model_gets_a_whole_report(name, data, written):
    page = written(cm.fit_em(model_named(name).factory(data)))
    assert list(page) == SECTIONS
    assert "point estimate" in page["verdict"] and "not calibrated" in page["verdict"]
    assert name in page["diagnostics"]
    assert "nan" not in " ".join(page.values()).lower()


def test_the_figures_are_those_of_the_tables_and_survive_saving(data, written, tmp_path):
    idata = cm.aggregate(data, random_seed=0)
    page, labels, votes = written(idata), cm.labels(idata), cm.majority_vote(data)
    assert "passed its checks" in page["verdict"] and "not calibrated" not in page["verdict"]
    assert f"{labels['probability'].mean():.0%} of the labels are right" in page["verdict"]
    assert "kept 1,200 votes" in page["read"]
    for share, low, high in cm.prevalence(idata).to_numpy():
        assert f"{share:.1%} {low:.1%} to {high:.1%}" in page["classes"]
    assert f"95% or more {(labels['probability'] >= 0.95).sum()} " in page["labels"]
    overruled = sum(votes.loc[item, label] < 0.5 for item, label in labels["label"].items())
    assert f"majority vote: {overruled} " in page["labels"]
    assert f"Runner-up Votes {labels['probability'].idxmin()} " in page["review"]
    assert "r_hat" in page["diagnostics"]

    cm.save(idata, tmp_path / "fit.nc")
    assert written(cm.load(tmp_path / "fit.nc")) == page


def test_a_run_cut_short_is_called_so_in_plain_words(data, written):
    with pytest.warns(UserWarning, match="ESS"):
        short = cm.sample(cm.biased_worker(data), method="gibbs", draws=10, random_seed=0)
    for idata, headline in (short, "Do not rely"), (em(data, max_iter=2), "as provisional"):
        verdict = written(idata)["verdict"]
        assert headline in verdict and "has not settled" in verdict
        assert "r_hat" not in verdict and "ESS" not in verdict


def test_workers_who_never_meet_spoil_the_verdict(written):
    data = cm.simulate("honest_worker", votes_per_item=1, random_seed=0).data
    with warnings.catch_warnings(action="ignore"):
        page = written(em(data))
    assert page["verdict"].startswith("Do not rely") and "too little overlap" in page["verdict"]
    assert "Nobody stands out" in page["workers"]


def test_judges_who_copy_spoil_the_verdict_until_calibrated(data, written):
    table = data.to_frame().pivot(index="item", columns="worker", values="label")
    idata = em(cm.Annotations.from_wide(table.assign(a=table[4], b=table[4], c=table[4])))
    before, after = written(idata)["verdict"], written(cm.calibrate(idata))["verdict"]
    assert before.startswith("Do not rely") and "copied" in before
    assert after.startswith("Treat these results as provisional")
    assert "counts as about one worker" in after


def test_without_gold_the_verdict_says_what_nobody_can_know(written):
    verdicts = [written(quick(panel(0, n_gold=n)[0]))["verdict"] for n in (0, 100)]
    assert re.search(
        r"nobody can know how often the whole crowd .* About \d+ gold labels", verdicts[0]
    )
    assert "nobody can know" not in verdicts[1] and "100 gold items" in verdicts[1]


def test_gold_gaps_and_idle_workers_are_accounted_for(written):
    table = [[1, 1, 0, None], [0, 0, 0, None], [None] * 4, [1, 1, 1, None]]
    data = cm.Annotations.from_wide(table, gold={0: 1})
    page = written(cm.fit_em(cm.honest_worker(data, prevalence="uniform")))
    assert "(gold): 1." in page["read"] and "only a guess: 1." in page["read"]
    assert "were fixed" in page["classes"]


def test_each_kind_of_bad_worker_gets_its_own_reason():
    good = 0.85 * np.eye(3) + 0.05
    bad = {
        "one_answer": np.tile([0, 1, 0], (3, 1)),
        "steadily_wrong": np.roll(good, 1, axis=1),
        "near_chance": np.full((3, 3), 1 / 3),
        "mixes_up_classes": np.array([good[0], [0.05, 0.35, 0.6], good[2]]),
        "often_wrong": 0.36 * np.eye(3) + 0.64 / 3,
    }
    matrices = [*bad.values(), *[good] * 25]
    shape = {"n_items": 2000, "n_workers": 30, "n_classes": 3, "votes_per_item": 7}
    data = cm.simulate("biased_worker", **shape, confusion=matrices, random_seed=0).data
    found = suspects(as_fit(em(data)))
    assert {j: reason.flag for j, reason in found.items()} == dict(enumerate(bad))
    assert re.search("Gave “2” .* seem to be “1”", found[3].evidence)


@pytest.mark.parametrize(("n_workers", "votes_per_item"), [(30, 2), (200, 3), (800, 5)])
def test_among_equal_workers_bad_luck_names_nobody(n_workers, votes_per_item):
    shape = {"n_items": 2000, "n_workers": n_workers, "votes_per_item": votes_per_item}
    crowds = (cm.simulate("honest_worker", **shape, capacity=0.75, random_seed=s) for s in range(5))
    assert sum(len(suspects(as_fit(em(crowd.data, max_iter=100)))) for crowd in crowds) <= 1


def test_on_rte_the_workers_named_are_bad_by_the_truth_too(data_folder):
    votes = pd.read_csv(data_folder / "benchmark/rte/label.csv")
    truth = pd.read_csv(data_folder / "benchmark/rte/truth.csv", index_col="item")["truth"]
    record = (votes["label"] == votes["item"].map(truth)).groupby(votes["worker"])
    named = list(suspects(as_fit(em(votes))))
    assert (record.mean().iloc[named] < 0.6).all()
    assert set(np.flatnonzero((record.mean() < 0.6) & (record.size() > 100))) <= set(named)


def test_a_fit_from_pymc_alone_gets_a_report(data, written):
    idata = cm.sample(cm.honest_worker(data), method="gibbs", random_seed=0, progressbar=False)
    idata.attrs.clear()
    assert "honest_worker model, fitted by MCMC" in written(idata)["diagnostics"]


def test_the_page_stays_small_with_many_workers_and_long_names(tmp_path):
    shape = {"n_items": 5000, "n_workers": 3000, "votes_per_item": 5}
    data = cm.simulate("honest_worker", **shape, random_seed=0).data
    workers = pd.Index([f"{'&' * 2000}{j}" for j in data.workers])
    cm.report(em(cm.Annotations(data.items, workers, data.classes, data.codes)), tmp_path / "r")
    assert (tmp_path / "r").stat().st_size < 2_500_000


def test_a_path_that_cannot_be_written_is_named(awkward, tmp_path):
    for path in tmp_path, tmp_path / "absent" / "report.html":
        with pytest.raises(ValueError, match="Cannot write"):
            cm.report(awkward, path)


def test_a_failed_write_leaves_the_earlier_page(awkward, tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    path.write_text("earlier")

    def fill_the_disk(self, text, encoding):
        self.write_bytes(text[:100].encode(encoding))
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        cm.report(awkward, path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


@given(st.floats(0, 1), st.integers(0, 1))
def test_only_all_or_nothing_is_shown_as_such(share, digits):
    text = _percent(share, digits)
    assert (text == f"{0:.{digits}%}") == (share == 0)
    assert (text == f"{1:.{digits}%}") == (share == 1)


# The report forbids scripts, so a page around it looks inside and writes down what it sees.
PROBE = """<body><script>
function look(frame) {{
  const page = frame.contentDocument, all = (what) => [...page.querySelectorAll(what)];
  all("details").forEach((folded) => folded.open = true);
  document.body.textContent = JSON.stringify({{
    sections: all("section").filter((s) => s.offsetHeight).map((s) => s.id),
    foreign: all("script, img, link, iframe, [src], #odd, a:not([href^='#'])").length,
    overflow: Math.max(...all("html, .scroll").map((e) => e.scrollWidth - e.clientWidth)),
    text: page.body.innerText,
    dots: all("circle title").map((title) => title.textContent),
  }});
}}
</script><iframe width="{width}" onload="look(this)" srcdoc="{page}"></iframe>"""


@pytest.mark.parametrize("width", [360, 1200])
def test_in_a_browser_names_stay_text_and_nothing_overflows(width, awkward, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    cm.report(awkward, tmp_path / "report.html")
    page = html.escape((tmp_path / "report.html").read_text("utf-8"))
    probe = tmp_path / "probe.html"
    probe.write_text('<meta charset="utf-8">' + PROBE.format(width=width, page=page), "utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    command = [chromium, *flags, "--dump-dom", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert seen["sections"] == SECTIONS
    assert seen["foreign"] == seen["overflow"] == 0
    assert all(name in seen["text"] and name in seen["dots"] for name in MARKUP)


def test_groups_agreement_the_curve_and_mistakes_are_those_of_the_tables(written):
    rng = np.random.default_rng(0)
    system = pd.Series(np.repeat(["good", "fair", "twin"], 300))
    truth = pd.Series(rng.random(900) < np.repeat([0.9, 0.5, 0.5], 300), dtype=int)
    votes = np.where(rng.random((900, 5)) < np.where(truth, 0.95, 0.3)[:, None], 1, 0)
    idata = quick(votes, gold=truth.sample(150, random_state=0), groups=system)
    page = written(idata)
    for name, (share, low, high) in cm.prevalence(idata, system).xs(1, level="class").iterrows():
        assert f"{name} {share:.0%} {low:.0%} to {high:.0%}" in page["groups"]
    assert re.findall(r"(\w+) is above", page["groups"]) == ["good"]
    assert f"{cm.agreement(idata).alpha:.2f}" in page["agreement"]
    assert f"450 more votes {_percent(cm.plan(idata, budget=450)['accuracy'][0])}" in page["plan"]
    now = f"{cm.progress(idata).expected_accuracy:.0%}"
    assert f"Nothing more {now}" in page["plan"] and f"{now} of the labels" in page["verdict"]
    assert int(re.search(r"Votes 0 1 (\d+)%", page["mistakes"])[1]) == pytest.approx(30, abs=5)
    assert "independent" not in page["verdict"] and "r_hat" not in page["verdict"]
    assert "err alike" in written(quick(votes, groups=system))["groups"]


def test_bars_run_from_nothing_to_all(data, tmp_path):
    cm.report(idata := quick(data), tmp_path / "report.html")
    section = (tmp_path / "report.html").read_text("utf-8").split('id="classes"')[1]
    widths = re.findall(r'<div style="width:([\d.]+)%', section)[:2]
    np.testing.assert_allclose(
        np.array(widths, float) / 100, cm.prevalence(idata)["share"], atol=1e-4
    )


def test_an_items_text_is_shown_as_text(data, tmp_path):
    text = pd.Series([f"{MARKUP[0]} {i}" for i in data.items], data.items)
    cm.report(idata := quick(data), tmp_path / "report.html", text=text)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert html.escape(text[cm.labels(idata)["probability"].idxmin()]) in page
    assert "<script>" not in page
