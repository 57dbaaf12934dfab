"""Point estimates by expectation-maximisation (Dawid and Skene 1979)."""

from itertools import pairwise

import numpy as np
import pymc as pm
import xarray as xr

from crowd_models._util.arguments import whole
from crowd_models._util.errors import InputError
from crowd_models._util.threads import in_threads
from crowd_models.data.tallies import first_guess
from crowd_models.fit.layout import assemble, posterior_of
from crowd_models.inference.start import starting_state, warn_if_workers_never_meet
from crowd_models.kernels.marginal import expected_counts
from crowd_models.kernels.sweeps import State, parameter_step
from crowd_models.models.family import kernel_votes, unchanged

_VOTES_PER_THREAD = 200_000
_MOST_THREADS = 8


def fit_em(
    model: pm.Model, *, max_iter: int = 1000, tol: float = 1e-9, prior: bool = True
) -> xr.DataTree:
    """Fit a built-in model by EM, from the majority vote.

    The result is laid out like that of `sample`, with one chain of one draw and
    ``attrs["method"] == "em"``. ``sample_stats["objective"]`` holds the objective after each
    iteration: the log-likelihood, plus the log prior up to a constant. ``attrs["converged"]`` is 0
    if ``max_iter`` was reached first.

    Parameters
    ----------
    tol
        Stop when an iteration gains less than this for each vote. 0 runs all ``max_iter``.
    prior
        Find the posterior mode on the log-odds scale, where no probability is 0 or 1. False gives
        plain maximum likelihood.
    """
    data, blueprint = unchanged(model, "fit_em")
    whole("max_iter", max_iter, 1)
    if not tol >= 0:
        raise InputError(f"tol must be 0 or more, not {tol!r}.")
    warn_if_workers_never_meet(data)
    family = blueprint.family
    state = starting_state(data, blueprint, first_guess(data))
    priors = blueprint.prevalence.prior, blueprint.prior
    if not prior:
        priors = 0 * priors[0], family.flatten(priors[1])
    maximise, votes = parameter_step(family.update), kernel_votes(data, family)

    objective: list[float] = []
    converged = False
    while len(objective) < max_iter and not converged:
        log_prior = maximise(None, state, *priors)
        objective.append(_expect(state, votes) + (log_prior if prior else 0))
        gain = objective[-1] - objective[-2] if len(objective) > 1 else np.inf
        converged = abs(gain) < tol * data.n_votes

    draws = {name: value[None, None] for name, value in state.variables().items() if name in model}
    stats = xr.Dataset({"objective": ("iteration", objective)})
    attrs = {"method": "em", "converged": int(converged), "prior": int(prior)}
    return assemble(model, data, posterior_of(model, draws), stats, **attrs)


def _expect(state: State, votes: tuple[np.ndarray, np.ndarray, np.ndarray]) -> float:
    """Set the expected counts, and return the log-likelihood."""
    offsets, rows, gold = votes
    table = state.table.reshape(-1, len(state.prevalence))

    def count(items: tuple[int, int]) -> tuple[float, np.ndarray, np.ndarray]:
        first, last = items
        part = offsets[first : last + 1], rows, gold[first:last]
        sizes, counts = np.zeros(table.shape[1]), np.zeros(table.shape)
        return expected_counts(state.prevalence, table, part, None, sizes, counts), sizes, counts

    # The split depends on the data alone, so the sums are the same on any number of cores. Each
    # part has counts of its own, which must be small beside its votes.
    n_parts = min(max(len(rows) // max(_VOTES_PER_THREAD, 4 * len(table)), 1), _MOST_THREADS)
    parts = in_threads(count, pairwise(len(gold) * i // n_parts for i in range(n_parts + 1)))
    log_likelihood, sizes, counts = (sum(rest, first) for first, *rest in zip(*parts, strict=True))
    state.class_sizes[:], state.counts[:] = sizes, counts.reshape(state.counts.shape)
    return log_likelihood
