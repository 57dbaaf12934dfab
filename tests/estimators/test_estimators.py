import numpy as np
import pandas as pd
import polars as pl
import pytest

from crowd_models.estimators import GLAD, MACE, DawidSkene, MajorityVote, OneCoinDawidSkene

ESTIMATORS = [MajorityVote, DawidSkene, OneCoinDawidSkene, GLAD, MACE]
TRUTH = pd.Series(["yes", "no"] * 4, [f"t{i}" for i in range(8)])
ANSWERS = {"ann": "10101010", "bo": "10111010", "cy": "10101011", "di": "1" * 8, "ed": "1" * 8}
VOTES = pd.DataFrame(
    [
        (task, worker, "yes" if answer == "1" else "no")
        for worker, answers in ANSWERS.items()
        for task, answer in zip(TRUTH.index, answers, strict=True)
    ],
    columns=["task", "worker", "label"],
)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_results_have_crowd_kits_names(estimator):
    fitted = estimator()
    assert fitted.fit(VOTES) is fitted
    labels, probas = fitted.labels_, fitted.probas_
    assert (labels.name, labels.index.name, probas.index.name) == ("agg_label", "task", "task")
    assert set(probas.columns) == {"yes", "no"}
    np.testing.assert_allclose(probas.sum(axis=1), 1)
    assert (labels[TRUTH == "yes"] == "yes").all()
    pd.testing.assert_series_equal(estimator().fit_predict(pl.from_pandas(VOTES)), labels)
    pd.testing.assert_frame_equal(estimator().fit_predict_proba(VOTES), probas)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_batch_with_one_label(estimator):
    assert estimator().fit_predict_proba(VOTES.assign(label="yes"))["yes"].tolist() == [1] * 8


def test_ids_and_labels_are_used_as_given():
    votes = pd.DataFrame({"task": [(1, 2), (3, 4)], "worker": 7, "label": ["Cat", "cat"]})
    assert MajorityVote().fit_predict(votes).to_dict() == {(1, 2): "Cat", (3, 4): "cat"}


def test_majority_vote_with_skills():
    plain = MajorityVote().fit(VOTES)
    assert (plain.labels_ == TRUTH).sum() == 6
    assert plain.skills_.to_dict() == {
        "ann": 0.75,
        "bo": 0.875,
        "cy": 0.875,
        "di": 0.75,
        "ed": 0.75,
    }
    skills = pd.Series({"ann": 3.0, "bo": 1.0})
    with pytest.raises(ValueError, match="lacks the worker 'cy'"):
        MajorityVote().fit(VOTES, skills)
    assert MajorityVote(on_missing_skill="ignore").fit(VOTES, skills).probas_["no"]["t3"] == 0.75
    assert MajorityVote(2, "value").fit_predict_proba(VOTES, skills)["no"]["t3"] == 0.5


def test_dawid_skene_gives_the_papers_estimates(data_folder):
    votes = pd.read_csv(data_folder / "classic" / "anesthesia.csv")
    fitted = DawidSkene(tol=1e-10).fit(votes.set_axis(["task", "worker", "label"], axis=1))
    np.testing.assert_allclose(fitted.priors_, [0.400, 0.422, 0.112, 0.067], atol=1e-3)
    first = fitted.errors_.loc[1]
    np.testing.assert_allclose(np.diag(first), [0.907, 0.877, 0.661, 0.444], atol=1e-3)
    np.testing.assert_allclose(first.sum(axis=0), 1)  # the true label is in the columns
    assert fitted.loss_history_[-1] == pytest.approx(-190.731 / 315, abs=1e-5)


def test_dawid_skene_with_true_labels_and_a_fixed_number_of_iterations():
    known = pd.Series({"t0": "no", "elsewhere": "yes"})
    fitted = DawidSkene(n_iter=7, tol=-np.inf).fit(VOTES, true_labels=known)
    assert (fitted.probas_["no"]["t0"], len(fitted.loss_history_)) == (1, 7)
    assert (fitted.errors_.index.names, len(fitted.errors_)) == (["worker", "label"], 8)
    assert len(fitted.errors_.stack().reset_index()) == 16


def test_worker_and_task_parameters_point_the_right_way():
    skills = OneCoinDawidSkene().fit(VOTES, true_labels=TRUTH).skills_
    assert (skills.name, skills.index.name) == ("skill", "worker")
    np.testing.assert_allclose(skills, [1, 7 / 8, 7 / 8, 0.5, 0.5])
    glad = GLAD().fit(VOTES)
    assert glad.betas_["t0"] > glad.betas_["t3"]
    doubted = GLAD(alphas_priors_mean=glad.alphas_ * 0 + [1, -3, 1, 1, 1]).fit(VOTES)
    assert (
        doubted.alphas_["bo"] < doubted.alphas_["cy"] and doubted.alphas_["bo"] < glad.alphas_["bo"]
    )
    mace = MACE().fit(VOTES)
    assert mace.spamming_[3, 0] > 0.5 > mace.spamming_[0, 0]
    assert mace.thetas_[3, list(mace.probas_).index("yes")] > 0.5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DawidSkene(initial_error_strategy="add"), "initial_error_strategy"),
        (lambda: DawidSkene(1, 0, "assign").fit(VOTES, initial_error=VOTES), "initial_error"),
        (lambda: DawidSkene().fit(VOTES.drop(columns="task")), "column 'task'"),
        (lambda: GLAD(betas_priors_mean=pd.Series([1.0])), "betas_priors_mean"),
        (lambda: GLAD(m_step_tol=0.1), "m_step_tol"),
        (lambda: MACE(n_restarts=3), "n_restarts"),
        (lambda: MACE(smoothing=1), "smoothing"),
        (lambda: MajorityVote(default_skill=1), "default_skill"),
    ],
)
def test_what_cannot_be_honoured_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("estimator", [DawidSkene, OneCoinDawidSkene, GLAD, MACE])
def test_no_iterations_give_the_starting_labels(estimator):
    fitted = estimator(n_iter=0).fit(VOTES)
    assert fitted.labels_.to_dict() == MajorityVote().fit_predict(VOTES).to_dict()
    assert fitted.loss_history_ == []
    with pytest.raises(ValueError, match="n_iter must be a whole number, at least 0"):
        estimator(n_iter=-1).fit(VOTES)
