"""What holds for both spans and boxes."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

import crowd_models as cm
from crowd_models.cli import main
from crowd_models.kinds._marks.regions.geometry import iou, matched, overlaps, overlaps_between

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
both = pytest.mark.parametrize("kind", ["spans", "boxes"])
SPAN = ["item", "worker", "start", "end", "label"]
BOX = ["item", "worker", "left", "top", "right", "bottom", "label"]
RATES = {
    "miss_rate": [0.7, 0.1, 0.1, 0.1, 0.1, 0.1],
    "false_alarm_rate": [0.05, 0.4, 0.05, 0.05, 0.05, 0.05],
    "wrong_label_rate": [0.03, 0.03, 0.4, 0.03, 0.03, 0.03],
    "loose_edge_rate": [0.05, 0.05, 0.05, 0.6, 0.05, 0.05],
}


@cache
def study(kind):
    return cm.simulate(kind, n_items=80, n_workers=6, n_classes=3, random_seed=0, **RATES)


@cache
def fitted(kind):
    return cm.aggregate(study(kind).data)


def spans(*rows, **options):
    table = pd.DataFrame([dict(zip(SPAN, row, strict=False)) for row in rows])
    return cm.Spans.from_long(table, **options)


def kept(data):
    return cm.labels(cm.aggregate(data)).iloc[:, : len(data.shape.edges) + 2].to_numpy().tolist()


def majority_f1(data, truth):
    """Of exact spans."""
    table = data.to_frame()
    seen = table.groupby("item")["worker"].nunique()
    votes = table.dropna().value_counts(["item", "start", "end", "label"]).reset_index()
    chosen = votes[2 * votes["count"] > seen[votes["item"]].to_numpy()]
    return 2 * len(chosen.merge(truth.dropna())) / (len(chosen) + len(truth.dropna()))


@pytest.mark.parametrize("n_axes", [1, 2])
def test_overlaps_and_matches_are_those_of_enumeration(n_axes):
    rng = np.random.default_rng(0)
    low = rng.integers(20, size=(90, n_axes))
    place = np.hstack([low, low + rng.integers(1, 12, low.shape)]).astype(float)
    item = rng.integers(3, size=90)
    cells = [set(itertools.product(*map(range, *np.split(p.astype(int), 2)))) for p in place]
    exact = np.array([[len(a & b) / len(a | b) for b in cells] for a in cells])
    np.testing.assert_allclose(iou(place[:, None], place), exact)
    near = (exact >= 0.3) & (item[:, None] == item)
    first, second, _ = overlaps(item, place, 0.3)
    pairs = sorted(map(sorted, zip(first, second, strict=True)))
    assert pairs == np.argwhere(np.triu(near, 1)).tolist()
    partner = matched(*overlaps_between(np.split(item, 2), np.split(place, 2), 0.3), 45)
    across = near[:45, 45:]
    assert len(set(partner) - {-1}) == across[linear_sum_assignment(across, maximize=True)].sum()


def test_everyone_who_saw_an_item_votes_and_nobody_else():
    data = spans(("a", 1, 0, 3, "X"), ("a", 2, 0, 5, "none"), ("a", 3), ("b", 4, 1, 2, "X"))
    votes = cm.candidates(data).to_frame().groupby("item", sort=False)
    assert votes["label"].agg(list).to_dict() == {
        ("a", 0, 3): ["X", "(none)", "(none)"],
        ("a", 0, 5): ["(none)", "none", "(none)"],
        ("b", 1, 2): ["X"],
        **{("a", "empty", n): ["(none)"] * 3 for n in (0, 1, 3, 4, 6, 7)},
        **{("b", "empty", n): ["(none)"] for n in (2, 5, 8)},
    }


def test_marking_nothing_is_an_answer():
    agreed = [(item, worker, 0, 4, "X") for item in range(20) for worker in range(4)]
    assert [20, 0, 4, "X"] in kept(spans(*agreed, (20, 0, 0, 4, "X")))
    opposed = spans(*agreed, (20, 0, 0, 4, "X"), (20, 1), (20, 2), (20, 3))
    assert [20, 0, 4, "X"] not in kept(opposed)


def test_nested_spans_survive_and_rival_edges_do_not():
    nested = [(0, w, *s) for w in range(4) for s in [(0, 20, "ORG"), (14, 20, "LOC")]]
    rivals = [(1, w, 0, 5 + w % 2, "ORG") for w in range(5)]
    assert kept(spans(*nested, *rivals)) == [
        [0, 0, 20, "ORG"],
        [0, 14, 20, "LOC"],
        [1, 0, 5, "ORG"],
    ]


def test_two_labels_that_workers_give_together_both_survive():
    rows = [(i, w, 0, 5, label) for i in range(5) for w in range(3) for label in "XY"]
    gold = pd.DataFrame({"item": 0, "start": 0, "end": 5, "label": ["Y", "X"]})
    data = spans(*rows, gold=gold)
    assert len(kept(data)) == 10
    assert cm.candidates(data).gold.iloc[:2].to_dict() == {(0, 0, 5, "X"): "X", (0, 0, 5, "Y"): "Y"}


def test_one_workers_overlapping_boxes_stay_apart_and_get_median_edges():
    rows = [(0, w, x + w**2, 0, x + 100, 100, "cat") for w in range(3) for x in (0, 30)]
    found = kept(cm.Boxes.from_long(pd.DataFrame(rows, columns=BOX)))
    assert found == [[0, 1, 0, 100, 100, "cat"], [0, 31, 0, 130, 100, "cat"]]


@both
def test_the_truth_and_the_workers_are_recovered(kind):
    scores = cm.evaluate(fitted(kind), study(kind).truth)
    assert scores.f1 > 0.96 and scores.n_items == 80
    table = cm.workers(fitted(kind))
    flags = ["misses_marks", "invents_marks", "wrong_labels", "loose_edges", "", ""]
    assert table["flag"].tolist() == flags
    for name, rates in RATES.items():
        np.testing.assert_allclose(table[name], rates, atol=0.15)


@pytest.mark.parametrize(("n", "miss", "false"), [(3, 0.05, 0.2), (3, 0.5, 0.02), (5, 0.2, 0.3)])
def test_it_does_as_well_as_the_majority(n, miss, false):
    rates = {"miss_rate": miss, "false_alarm_rate": false}
    data, truth, _ = cm.simulate("spans", n_items=150, votes_per_item=n, random_seed=1, **rates)
    assert cm.evaluate(cm.aggregate(data), truth).f1 > majority_f1(data, truth) - 0.01


def test_a_worker_with_few_marks_is_not_flagged():
    data = cm.simulate("spans", n_workers=500, votes_per_item=3, random_seed=0).data
    assert (cm.workers(cm.aggregate(data))["flag"] != "").mean() < 0.02


def test_a_worker_who_is_listed_three_times_counts_once():
    rates = {"false_alarm_rate": [0.4, 0.05, 0.05, 0.05], "miss_rate": 0.15}
    data, truth, _ = cm.simulate("spans", n_workers=4, random_seed=0, **rates)
    frame = data.to_frame()
    copies = [frame[frame["worker"] == 0].assign(worker=worker) for worker in (8, 9)]
    copied = cm.aggregate(cm.Spans.from_long(pd.concat([frame, *copies])))
    assert cm.evaluate(copied, truth).f1 > cm.evaluate(cm.aggregate(data), truth).f1 - 0.02


def test_evaluate_counts_by_hand():
    fit = cm.aggregate(
        spans(*[(i, w, s, s + 2, "X") for i in "ab" for w in (1, 2) for s in (0, 5)])
    )
    rows = [
        ("a", 0, 2, "X"),
        ("a", 5, 7, "Y"),
        ("a", 9, 11, "X"),
        ("b", *[None] * 3),
        ("c", 0, 1, "X"),
    ]
    scores = cm.evaluate(fit, pd.DataFrame(rows, columns=["item", "start", "end", "label"]))
    assert (scores.precision, scores.recall, scores.n_unmatched) == (1 / 4, 1 / 3, 1)


@both
def test_gold_is_the_answer_and_is_saved(kind, tmp_path):
    data, truth, _ = study(kind)
    gold = truth[truth["item"] < 10].replace({"label": {0: 7}})
    fit = cm.update(fitted(kind), gold=gold, gold_chosen="random")
    assert cm.evaluate(fit, gold).f1 == 1
    cm.save(fit, tmp_path / "fit.nc")
    for table in cm.labels, cm.workers, cm.label_probabilities:
        pd.testing.assert_frame_equal(table(cm.load(tmp_path / "fit.nc")), table(fit))
    with pytest.warns(UserWarning, match="Replaced the earlier gold"):
        again = cm.update(fit, data.to_frame(), gold=truth[truth["item"] < 5])
    assert cm.evaluate(again, truth[truth["item"] < 5]).f1 == 1
    assert cm.evaluate(again, truth).n_gold == 10


def test_gold_shows_that_a_lone_worker_is_right():
    rows = [(i, w, 0, 4, "X") for i in range(60) for w in range(4)]
    rows += [(i, i % 2, 10, 14, "X") for i in range(60)]
    gold = pd.DataFrame([(i, s, s + 4, "X") for i in range(30) for s in (0, 10)])
    gold.columns = ["item", "start", "end", "label"]
    assert len(kept(spans(*rows))) == 60
    assert len(kept(spans(*rows, gold=gold))) == 120


@both
def test_batches_give_the_joint_fit_in_any_order(kind):
    data = study(kind).data
    frame = data.to_frame().sample(frac=1, random_state=0)
    first = cm.aggregate(type(data).from_long(frame[(frame["item"] > 30) & (frame["worker"] > 0)]))
    joint = cm.labels(cm.update(first, frame[(frame["item"] < 50) | (frame["worker"] == 0)]))
    pd.testing.assert_frame_equal(joint, cm.labels(fitted(kind))[joint.columns])


def test_a_new_answer_replaces_the_old():
    fit = cm.aggregate(spans((0, 1, 0, 3, "X"), (1, 1, 0, 3, "X"), text={0: "Ada", 1: "Bob"}))
    with pytest.warns(UserWarning, match="Replaced 1 earlier answer"):
        table = cm.labels(cm.update(fit, spans((0, 1, 0, 2, "X"))))
    assert table["quote"].tolist() == ["Ad", "Bob"]


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ((0, 2, 3, 1, "X"), "inverted"),
        ((0, 2, 2, 2, "X"), "inverted or empty"),
        ((0, 2, 2, 9, "X"), "outside its text"),
        ((0, 2, -1, 2, "X"), "outside its text"),
        ((0, 2, 0.5, 2, "X"), "whole numbers"),
        ((0, 2, 0, None, "X"), "lacks some"),
        ((0, 2, 0, "far", "X"), "must hold numbers"),
        ((0, 2, 0, 2, None), "has no label"),
        ((0, 2, None, None, "X"), "has no span"),
        ((0, None, 0, 2, "X"), "no worker"),
    ],
)
def test_a_bad_span_is_refused_with_its_row(row, fault):
    with pytest.raises(cm.InputError, match=f"{fault}.* row 1"):
        spans((0, 1, 0, 3, "X"), row, text={0: "Ada"})


@pytest.mark.parametrize(
    ("edges", "fault"), [((5, 9, 8, 2), "inverted"), ((5, 5, 40, 9), "outside")]
)
def test_a_bad_box_is_refused_with_its_row(edges, fault):
    frame = pd.DataFrame([(0, 1, 0, 0, 5, 5, "a"), (0, 2, *edges, "a")], columns=BOX)
    with pytest.raises(cm.InputError, match=f"{fault}.* row 1"):
        cm.Boxes.from_long(frame.assign(image_width=30, image_height=30))


def test_a_crowded_item_is_refused():
    n = np.arange(5001)
    frame = pd.DataFrame(
        {"item": "a", "worker": 1, "left": n, "top": 0, "right": n + 1, "bottom": 1}
    )
    with pytest.raises(cm.InputError, match="'a' has 5,001 marks, and the limit is 5,000"):
        cm.Boxes.from_long(frame)
    with pytest.raises(cm.InputError, match="pairs of marks"):
        cm.Spans.from_long({"item": "a", "worker": n, "start": n, "end": 9000})


@both
def test_the_smallest_study_is_fitted_and_flagged(kind, tmp_path):
    data = study(kind).data
    fit = cm.aggregate(data.select(votes=np.arange(len(data.to_frame())) < 2))
    assert "overlap" in cm.diagnose(fit).codes
    assert cm.label_probabilities(fit)["probability"].max() < 0.95
    cm.report(fit, tmp_path / "r.html")
    assert "nan" not in (tmp_path / "r.html").read_text()


@both
def test_users_text_stays_text_in_the_report(kind, tmp_path):
    data = study(kind).data
    frame = data.to_frame()
    for name in "item", "worker", "label":
        frame[name] = frame[name].map("<i>{}".format, na_action="ignore")
    cm.report(
        cm.aggregate(type(data).from_long(frame.assign(text="<i> " * 50))), tmp_path / "r.html"
    )
    page = (tmp_path / "r.html").read_text()
    assert "<i>" not in page and "&lt;i&gt;" in page
    assert ("<mark" if kind == "spans" else 'class="kept"') in page


@both
def test_agreement_and_other_models_take_the_candidates(kind):
    data = study(kind).data
    assert 0.3 < cm.agreement(data).alpha < 0.9
    proposed = cm.label_probabilities(fitted(kind)).drop_duplicates(["item", *data.shape.edges])
    assert cm.majority_vote(cm.candidates(data)).shape == (4 * len(proposed), 4)


@both
def test_what_it_cannot_do_is_refused_by_name(kind):
    fit = fitted(kind)
    for call in cm.prevalence, cm.scores, cm.confusion, cm.plan, cm.progress:
        with pytest.raises(cm.InputError, match=kind):
            call(fit)
    with pytest.raises(cm.InputError, match="not a whole fit"):
        cm.labels(fit.isel(candidate=slice(3), missing_dims="ignore"))


@both
def test_the_command_line_from_simulation_to_a_training_file(kind, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert not main(["simulate", "--model", kind, "--items", "30", "--seed", "0", "--out", "."])
    assert not main(["fit", "votes.csv", "--answers", kind, "--out", "out"])
    assert not main(["evaluate", "out", "truth.csv"])
    data, truth, _ = cm.simulate(kind, n_items=30, random_seed=0)
    assert str(cm.evaluate(cm.aggregate(data), truth)) in capsys.readouterr().out
    name = "train.jsonl" if kind == "spans" else "train.json"
    assert not main(["write", "out", name]) and not main(["evaluate", "out", name])
    assert "f1                 1.0000" in capsys.readouterr().out
    assert not main(
        ["fit", "votes.csv", "--continue", "out", "--gold", "truth.csv", "--out", "out"]
    )
    assert (pd.read_csv("out/labels.csv")["probability"] == 1).all()
    assert main(["fit", "votes.csv", "--model", kind, "--out", "other"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least"),
    [
        *[("spans/conll", 0.74), ("spans/pico", 0.58), ("spans/wikigold", 0.54)],
        *[("boxes/canary", 0.78), ("boxes/asthma", 0.93), ("boxes/eiph", 0.70)],
    ],
)
def test_the_public_sets(name, least, data_folder):
    data = cm.read(data_folder / name / "answers.csv", answers=name.split("/")[0])
    assert cm.evaluate(cm.aggregate(data), pd.read_csv(data_folder / name / "truth.csv")).f1 > least


@pytest.mark.slow
def test_nuts_takes_the_candidates():
    data = cm.simulate("spans", n_items=20, n_workers=4, random_seed=0).data
    model = cm.honest_worker(cm.candidates(data))
    found = cm.labels(cm.sample(model, draws=200, tune=300, random_seed=0, progressbar=False))
    sure = cm.labels(cm.aggregate(data)).query("probability > 0.9")
    ids = list(zip(sure["item"], sure["start"], sure["end"], strict=True))
    assert found["label"][ids].tolist() == sure["label"].astype("str").tolist()
