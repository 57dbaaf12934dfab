"""The check on whether workers share their mistakes."""

import numpy as np
import pytest

import crowd_models as cm
from benchmarks.panels import panel
from crowd_models.calibration.copies import find_copies
from crowd_models.fit.fit import as_fit


def agreement_of(data):
    return check_agreement(as_fit(cm.fit_em(cm.biased_worker(data))))


def groups(data):
    return sorted(copies.workers.tolist() for copies in find_copies(data))


@pytest.mark.parametrize("shares", [(0.3, 0.7), (0.25,) * 4])
@pytest.mark.parametrize("fidelity", [0.7, 1.0])
def test_five_of_nine_judges_who_copy_are_named(shares, fidelity):
    data, _ = panel(0, shares=shares, copying=[(1, 2, 4, 6, 8)], fidelity=fidelity)
    found = agreement_of(data)
    [copies] = found.copies
    assert copies.workers.tolist() == [1, 2, 4, 6, 8]
    # Four pairs hold the leader, and the other six must both copy.
    overlap = 0.4 * fidelity + 0.6 * fidelity**2
    assert copies.overlap == pytest.approx(overlap, abs=0.06)
    assert found.independent_votes == pytest.approx(4 + 5 / (1 + 4 * overlap), abs=0.2)


def test_families_of_judges_are_told_apart():
    families = [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
    assert groups(panel(1, copying=families)[0]) == families


def test_experts_who_agree_are_not_copies():
    assert groups(panel(2, accuracy=[0.98] * 3 + [0.62] * 6)[0]) == []


def test_gold_tells_copies_from_experts():
    judges = {"accuracy": [0.55] * 5 + [0.97] * 4, "copying": [range(5)], "fidelity": 0.8}
    assert groups(panel(3, **judges, n_items=3000, n_gold=200)[0]) == [[0, 1, 2, 3, 4]]


@pytest.mark.parametrize("model", ["honest_worker", "biased_worker", "mace"])
@pytest.mark.parametrize(("n_workers", "n_classes"), [(7, 2), (7, 4), (100, 3)])
def test_independent_workers_pass(model, n_workers, n_classes):
    sizes = {"n_items": 600, "n_workers": n_workers, "n_classes": n_classes, "votes_per_item": 6}
    found = agreement_of(cm.simulate(model, **sizes, random_seed=4).data)
    assert not found.correlated
    assert found.independent_votes == pytest.approx(6)


def test_more_misleading_items_leave_fewer_independent_votes():
    none, some, many = (
        agreement_of(panel(5, accuracy=[0.9] * 9, hard=hard)[0]).independent_votes
        for hard in (0, 0.1, 0.4)
    )
    assert none == 9 > some > many > 1


def test_copies_are_a_problem_until_the_fit_is_calibrated():
    data, _ = panel(6, copying=[range(5)])
    idata = cm.sample(cm.biased_worker(data), method="gibbs", random_seed=0, progressbar=False)
    before, after = cm.diagnose(idata), cm.diagnose(cm.calibrate(idata))
    assert not before.ok
    assert after.ok
    assert after.correlated
    assert "Workers 0, 1, 2, 3, 4 are correlated" in repr(after)
    assert f"worth about {after.independent_votes:.1f} independent" in repr(after)


def test_held_out_tables_are_distributions_and_agree_with_each_other():
    data, truth = panel(7, n_items=12, shares=(0.2, 0.3, 0.5), accuracy=[0.7] * 3)
    classes = 0.7 * np.eye(3)[truth] + 0.1
    counts = np.zeros((3, 3, 3))
    np.add.at(counts, (data.codes.worker, slice(None), data.codes.label), classes[data.codes.item])
    tables = HeldOut(data, classes, counts, 2)
    for true in range(3):
        answers = tables.predict(np.tile(np.eye(3)[true], (data.n_votes, 1)))
        np.testing.assert_allclose(answers.sum(axis=1), 1)
        given = answers[np.arange(data.n_votes), data.codes.label]
        np.testing.assert_allclose(given, tables.likelihood()[:, true])
