"""Scores against known classes."""

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm


def test_evaluate_points_out_gold_and_refuses_a_list_for_other_ids():
    table = pd.DataFrame([[0, 0], [1, 1], [0, 1]], index=[1, 2, 3])
    fit = cm.fit_em(cm.honest_worker(cm.Annotations.from_wide(table, gold={1: 0, 3: 1})))
    scores = cm.evaluate(fit, {2: 1, 3: 1})
    assert scores.n_gold == 1
    assert "had 1 of them as gold" in repr(scores)
    with pytest.raises(ValueError, match=r"plain list .* no item 0"):
        cm.evaluate(fit, [0, 1, 1])


def test_scores_can_be_listed_as_a_mapping_can():
    scores = cm.evaluate(pd.DataFrame([[0.9, 0.1]]), [0])
    assert list(scores) == list(scores.keys())
    assert "accuracy" in scores


def test_evaluate_by_hand():
    table = pd.DataFrame([[0.9, 0.1], [0.5, 0.5], [1, 0], [0.3, 0.7]], list("abcd"), ["no", "yes"])
    scores = cm.evaluate(table, {"c": "yes", "a": "no", "b": "no", "z": "no"})
    assert (scores.n_items, scores.n_unmatched, scores["accuracy"]) == (3, 1, 0.5)
    assert scores.log_loss == pytest.approx(-np.log([0.9, 0.5, 1e-6]).mean())
    assert scores.brier == pytest.approx((0.02 + 0.5 + 2) / 3)
    assert scores.ece == pytest.approx(2 / 3 * 0.45)
    assert scores.recall.to_dict() == {"no": 0.75, "yes": 0}
    for truth, message in [({"z": "no"}, "No item"), ({"a": "maybe"}, "'maybe'")]:
        with pytest.raises(ValueError, match=message):
            cm.evaluate(table, truth)


def test_majority_vote_scores_as_published(data_folder):
    folder = data_folder / "benchmark"
    peers = pd.read_csv(folder / "peers.csv", index_col=["method", "dataset"])
    for name in ("rte", "MS", "trec"):
        shares = cm.majority_vote(pd.read_csv(folder / name / "label.csv"))
        scores = cm.evaluate(shares, pd.read_csv(folder / name / "truth.csv"))
        for measure, value in peers.loc["majority vote", name].items():
            assert scores[measure] == pytest.approx(value, abs=1e-4), (name, measure)
