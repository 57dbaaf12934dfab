"""Groups of workers who copy one another, and those who only seem to."""

import re
from collections import Counter

import numpy as np
import pytest

import crowd_models as cm
from benchmarks.panels import panel
from crowd_models.kinds.classes.copies import find_groups
from tests.crowds import accuracy, independent, quick, seeds, thinned

SEEDS = range(5)


def groups(data):
    return sorted(copies.workers.tolist() for copies in find_groups(data).copies)


@pytest.mark.parametrize("shares", [(0.3, 0.7), (0.25,) * 4])
@pytest.mark.parametrize("fidelity", [0.7, 1.0])
def test_five_of_nine_judges_who_copy_are_named(shares, fidelity):
    overlaps = []
    for seed in SEEDS:
        data, _ = panel(
            seed, n_items=2000, shares=shares, copying=[(1, 2, 4, 6, 8)], fidelity=fidelity
        )
        [copies] = find_groups(data).copies
        assert copies.workers.tolist() == [1, 2, 4, 6, 8]
        overlaps.append(copies.overlap)
    # Four pairs hold the leader, and the other six must both copy.
    assert np.mean(overlaps) == pytest.approx(0.4 * fidelity + 0.6 * fidelity**2, abs=0.03)


@pytest.mark.parametrize("seed", SEEDS)
def test_families_of_judges_are_told_apart(seed):
    families = [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
    assert groups(panel(seed, copying=families)[0]) == families


def test_experts_who_agree_are_not_copies():
    judges = [0.98] * 3 + [0.62] * 6
    assert not any(
        groups(panel(seed, n_items=n, accuracy=judges)[0])
        for seed in range(10)
        for n in (200, 2000)
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_gold_tells_copies_from_experts(seed):
    judges = {"accuracy": [0.55] * 5 + [0.97] * 4, "copying": [range(5)], "fidelity": 0.8}
    assert not cm.diagnose(quick(panel(seed, **judges, n_items=3000)[0])).ok
    data, truth = panel(seed, **judges, n_items=3000, n_gold=200)
    idata = quick(data)
    assert groups(data) in ([], [[0, 1, 2, 3, 4]])
    assert accuracy(idata, truth) > 0.98
    np.testing.assert_allclose(cm.workers(idata).accuracy, judges["accuracy"], atol=0.05)


@pytest.mark.parametrize("seed", SEEDS)
def test_two_loose_camps_are_named(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(2, size=(2, 600))
    votes = np.column_stack(
        [independent(rng, first, [0.85] * 3), independent(rng, second, [0.85] * 6)]
    )
    camps = find_groups(cm.Annotations.from_wide(votes)).camps
    assert sorted(camp.tolist() for camp in camps) == [[0, 1, 2], [3, 4, 5, 6, 7, 8]]


@pytest.mark.parametrize("seed", SEEDS)
def test_two_perfect_workers_among_many_are_no_problem(seed):
    assert cm.diagnose(quick(panel(seed, n_items=300, accuracy=[1, 1] + [0.75] * 8)[0])).ok


def test_two_alike_in_a_panel_of_three_are_a_problem_that_gold_settles():
    twins = {"accuracy": [0.7, 0.7, 0.85], "copying": [(0, 1)], "fidelity": 1}
    assert "twins" in cm.diagnose(quick(panel(0, **twins)[0])).codes
    assert cm.diagnose(quick(panel(0, accuracy=[1, 1, 0.8], n_gold=30)[0])).ok


@pytest.mark.parametrize("n_names", [2, 3, 5])
@pytest.mark.parametrize("seed", range(2))
def test_a_panel_that_never_differs_is_unsure_until_gold_says_what_it_is(n_names, seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=600)

    def fitted(rate, n_gold):
        answers = np.where(rng.random(600) < rate, truth, 1 - truth)
        gold = {"gold": dict(enumerate(truth[:n_gold])), "gold_chosen": "random"} if n_gold else {}
        return quick(cm.Annotations.from_wide(np.tile(answers[:, None], n_names), **gold))

    blind = fitted(0.7, 0)
    assert "twins" in cm.diagnose(blind).codes
    assert cm.labels(blind).probability.max() < 0.95
    assert cm.labels(fitted(0.7, 100)).probability[100:].mean() < 0.85
    flawless = fitted(1, 100)
    assert cm.diagnose(flawless).ok
    assert cm.labels(flawless).probability.min() > 0.95


def test_loose_copies_are_a_problem_until_the_fit_is_calibrated():
    idata = cm.fit_em(cm.biased_worker(panel(6, copying=[range(5)], fidelity=0.85)[0]))
    before, after = cm.diagnose(idata), cm.diagnose(cm.calibrate(idata))
    assert before.codes == ["copies", "misfit"]
    assert after.ok and after.correlated
    assert "Workers 0, 1, 2, 3, 4 agree far more" in repr(after)
    assert f"worth about {after.independent_votes:.1f} independent" in repr(after)


def counted_by_hand(votes, members):
    """Items on which members met and one went against the others; and those where they did so
    together: at least two of them, and at least half of those present."""
    disputes = shared = 0
    for row in votes:
        theirs = Counter(label for label in row[members] if not np.isnan(label))
        others = Counter(label for label in np.delete(row, members) if not np.isnan(label))
        most = max(others.values(), default=0)
        against = [n for label, n in theirs.items() if others[label] < most]
        if against and theirs.total() >= 2:
            disputes += 1
            shared += max(against) >= max(theirs.total() / 2, 2)
    return shared, disputes


@pytest.mark.parametrize(("members", "n_classes"), [([0, 1], 2), ([1, 4, 6], 3)])
def test_a_charge_of_copying_quotes_the_shared_mistakes_that_were_seen(members, n_classes):
    for rng in seeds(2):
        truth = rng.integers(n_classes, size=1500)
        votes = independent(rng, truth, [0.75] * 9, n_classes)
        copied = rng.random((1500, len(members))) < 0.9
        votes[:, members] = np.where(copied, votes[:, members[:1]], votes[:, members])
        votes = thinned(rng, votes, 8)
        said = " ".join(str(cm.diagnose(quick(votes))).split())
        charge = rf"Workers {', '.join(map(str, members))} agree .*? on ([\d,]+) of the ([\d,]+) "
        [quoted] = re.findall(charge, said)
        assert tuple(int(n.replace(",", "")) for n in quoted) == counted_by_hand(votes, members)


def test_workers_who_made_no_mistake_together_are_not_charged():
    for rng in seeds():
        truth = rng.integers(2, size=300)
        votes = independent(rng, truth, [1, 1] + [0.9] * 9)
        assert "copied" not in str(cm.diagnose(quick(votes)))
