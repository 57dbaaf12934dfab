import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp, softmax

import crowd_models
from crowd_models.kernels import marginal
from crowd_models.kernels.compilation import announce_compilation, compiled, jitable
from crowd_models.kinds.classes.kernels import conditionals


def random_case(seed, n_classes, most_votes):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(0, most_votes + 1, 6)
    offsets = np.append(0, sizes.cumsum()).astype(np.int32)
    rows = rng.integers(0, 7, offsets[-1], dtype=np.int32)
    gold = np.where(rng.random(6) < 0.3, rng.integers(0, n_classes, 6), -1).astype(np.int32)
    prior_row = rng.integers(3, size=6 * (seed % 2), dtype=np.int32)
    prevalence, table = rng.dirichlet(np.ones(n_classes), 3), rng.uniform(0.01, 1, (7, n_classes))
    item = np.repeat(np.arange(6), sizes)
    joint = np.log(prevalence)[prior_row if len(prior_row) else [0] * 6]
    np.add.at(joint, item, np.log(table[rows]))
    joint[(gold[:, None] >= 0) & (gold[:, None] != np.arange(n_classes))] = -np.inf
    return prevalence, table, (offsets, rows, gold, prior_row), item, joint


@given(st.integers(0, 10_000), st.integers(2, 8), st.sampled_from([1, 5, 300, 2500]))
def test_kernels_equal_a_sum_of_logs(seed, n_classes, most_votes):
    prevalence, table, votes, item, joint = random_case(seed, n_classes, most_votes)
    posterior, expected = softmax(joint, axis=1), np.zeros_like(table)
    np.add.at(expected, votes[1], posterior[item])

    sizes, counts = np.zeros_like(prevalence), np.zeros_like(table)
    total = marginal.expected_counts(prevalence, table, votes, None, sizes, counts)
    each, probabilities = np.empty(6), np.zeros((6, n_classes))
    marginal.item_log_likelihood(prevalence, table, votes, each)
    marginal.add_posterior(prevalence[None], table[None], votes, probabilities)

    np.testing.assert_allclose(each, logsumexp(joint, axis=1), atol=1e-9)
    assert total == pytest.approx(each.sum())
    np.testing.assert_allclose(probabilities, posterior, atol=1e-9)
    np.testing.assert_allclose(counts, expected, atol=1e-6)
    members = np.eye(3)[votes[3] if len(votes[3]) else [0] * 6]
    np.testing.assert_allclose(sizes, members.T @ posterior, atol=1e-9)


def test_another_data_set_does_not_compile_the_kernel_again():
    def run(n_classes):
        prevalence, table, votes, _, _ = random_case(n_classes, n_classes, 4)
        marginal.item_log_likelihood(prevalence, table, votes, np.empty(6))
        return len(marginal.item_log_likelihood.signatures)

    assert run(2) == run(3) == run(9)


@pytest.mark.parametrize("shares", [(0.8, 0.2), (0.2, 0.5, 0.3), (0.1, 0.2, 0.1, 0.2, 0.3, 0.1)])
def test_redrawing_labels_preserves_their_distribution_and_counts(shares):
    rng, n, shares = np.random.default_rng(0), 40_000, np.array(shares)
    labels = rng.choice(len(shares), n, p=shares).astype(np.int32)
    sizes = np.bincount(labels).astype(float)
    counts = sizes[None].copy()
    votes = np.arange(n + 1, dtype=np.int32), np.zeros(n, np.int32), np.full(n, -1, np.int32)
    before = labels.copy()
    marginal.redraw_labels(
        shares[None],
        np.ones((1, len(shares))),
        (*votes, marginal.ONE_ROW),
        rng,
        labels,
        sizes[None],
        counts,
    )
    np.testing.assert_allclose(sizes / n, shares, atol=0.01)
    assert sizes.tolist() == counts[0].tolist() == np.bincount(labels).tolist()
    assert (labels == before).mean() == pytest.approx(max(2 * shares.max() - 1, 0), abs=0.01)


@compiled
def _reflect_all(rng, prior, counts, rows):
    for row in rows:
        conditionals.reflect_dirichlet(rng, prior, counts, row)


def test_reflection_preserves_a_dirichlet_and_crosses_its_middle():
    rng, prior, counts = np.random.default_rng(0), np.ones(3), np.array([30.0, 4, 0])
    before = rng.dirichlet(prior + counts, 50_000)
    after = before.copy()
    _reflect_all(rng, prior, counts, after)
    for column, a in zip(after.T, prior + counts, strict=True):
        assert stats.kstest(column, stats.beta(a, 37 - a).cdf).pvalue > 0.01
    assert np.corrcoef(before[:, 1], after[:, 1])[0, 1] < -0.6


@jitable
def _gamma_density(x, shape):
    return (shape - 1) * np.log(x) - x if x > 0 else -np.inf


@compiled
def _steps(rng, x, n):
    for _ in range(n):
        x = conditionals.step(rng, _gamma_density, x, 2.0, (3.0,))
    return x


def test_a_step_samples_or_climbs_its_density():
    rng = np.random.default_rng(0)
    draws = [_steps(rng, 9.0, 30) for _ in range(2000)]
    assert stats.kstest(draws, stats.gamma(3).cdf).pvalue > 0.01
    assert _steps(None, 9.0, 30) == pytest.approx(2, abs=1e-4)


@pytest.mark.slow
def test_an_edited_kernel_is_not_served_from_a_cache(tmp_path):
    """The Op's cache, and that of the function it calls, must see an edit two files away."""
    shutil.copytree(Path(crowd_models.__file__).parent, tmp_path / "crowd_models")
    program = """
import numpy as np, pytensor, pytensor.tensor as pt
from crowd_models.inference.ops import ItemLogLikelihood
shares, codes = pt.dmatrix(), [np.array(a, "int32") for a in ([0, 1], [0], [-1], [])]
value = ItemLogLikelihood()(shares, np.ones((1, 2)), *codes)
print(pytensor.function([shares], value, mode="NUMBA")([[0.5, 0.5]])[0])
"""
    flags = {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path / 'cache'}"}

    def run():
        command = [sys.executable, "-c", program]
        return float(subprocess.check_output(command, cwd=tmp_path, env=os.environ | flags))

    assert run() == 0
    kernel = tmp_path / "crowd_models" / "kernels" / "marginal.py"
    kernel.write_text(kernel.read_text().replace("np.log(total) + shift", "np.log(total) + 7"))
    assert run() == 7


def test_announcing_compilation_does_not_break_code_that_calls_back_into_python():
    """PyTensor finds its BLAS routines so."""

    @numba.njit
    def through_python():
        with numba.objmode(found="intp"):
            found = len("abc")
        return found

    with announce_compilation():
        assert through_python() == 3
