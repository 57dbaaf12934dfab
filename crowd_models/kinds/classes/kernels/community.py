"""The Gibbs and EM updates of the Community model; `models.community` states it.

A worker's skill is a vector: of one entry, logit capacity, or of one for each possible mistake.
"""

from typing import NamedTuple

import numpy as np

from crowd_models.kernels.compilation import jitable
from crowd_models.kinds.classes.kernels.conditionals import (
    Rng,
    categorical,
    dirichlet,
    fill_one_coin,
    hits_and_misses,
    log_sigmoid,
    sigmoid,
    step,
)


class Prior(NamedTuple):
    known: np.ndarray
    gaps: np.ndarray
    weights: np.ndarray
    precision: float
    pull: float
    """The precision with which skills are drawn to their community: 0 for maximum likelihood."""
    bias_precision: float
    n_skills: int


class Parameters(NamedTuple):
    community_gaps: np.ndarray
    community_capacity: np.ndarray
    community_weights: np.ndarray
    community_bias: np.ndarray
    community_confusion: np.ndarray
    skill: np.ndarray
    membership: np.ndarray
    capacity: np.ndarray
    confusion: np.ndarray


@jitable
def update(
    rng: Rng,
    parameters: Parameters,
    prior: Prior,
    counts: np.ndarray,
    design: None,
    table: np.ndarray,
) -> float:
    """Update skills given memberships, then communities given skills, then memberships.

    Gibbs draws one community for each worker. EM shares the worker out by probability.
    """
    skill = parameters.skill
    shares = parameters.membership
    centres = _centres(parameters)
    n_communities, n_skills = centres.shape
    sizes = np.zeros(n_communities)
    unknown = np.zeros(n_communities)
    sums = np.zeros(centres.shape)
    pulled_to = np.empty(n_skills)

    for j in range(len(skill)):
        if rng is not None and prior.known[j] < 0:
            _draw_community(rng, parameters, j, centres, counts[j], table[j], pulled_to)
        pulled_to[:] = 0
        for m in range(n_communities):
            for d in range(n_skills):
                pulled_to[d] += shares[j, m] * centres[m, d]
        _update_skill(rng, skill[j], pulled_to, prior.pull, counts[j])
        _fill_table(skill[j], table[j])
        parameters.capacity[j] = table[j, 0, 0]
        for m in range(n_communities):
            sizes[m] += shares[j, m]
            unknown[m] += shares[j, m] * (prior.known[j] < 0)
            for d in range(n_skills):
                sums[m, d] += shares[j, m] * skill[j, d]

    log_prior = dirichlet(rng, prior.weights, unknown, parameters.community_weights)
    log_prior += _update_capacities(rng, parameters, prior, sizes, sums, counts.shape[-1])
    log_prior += _update_biases(rng, parameters.community_bias, prior, sizes, sums)
    centres = _centres(parameters)
    if n_skills > 1:
        for m in range(n_communities):
            _fill_table(centres[m], parameters.community_confusion[m].T)
        for j in range(len(skill)):
            _fill_table(skill[j], parameters.confusion[j].T)
    return log_prior + _update_memberships(parameters, prior, centres)


@jitable
def _centres(parameters: Parameters) -> np.ndarray:
    centres = parameters.community_bias.copy()
    for m, capacity in enumerate(parameters.community_capacity):
        for d in range(centres.shape[1]):
            centres[m, d] += np.log(capacity / (1 - capacity))
    return centres


@jitable
def _fill_table(skill: np.ndarray, table: np.ndarray) -> None:
    """Write ``table[given, true]`` for one skill vector."""
    if len(skill) == 1:
        fill_one_coin(sigmoid(skill[0]), table)
        return
    n_mistakes = len(table) - 1
    for true in range(len(table)):
        total = table[true, true] = 1.0
        for m in range(n_mistakes):
            table[m + (m >= true), true] = odds = np.exp(-skill[true * n_mistakes + m]) / n_mistakes
            total += odds
        for given in range(len(table)):
            table[given, true] /= total


@jitable
def _log_likelihood(skill: np.ndarray, counts: np.ndarray, table: np.ndarray) -> float:
    _fill_table(skill, table)
    total = 0.0
    for given in range(len(table)):
        for true in range(len(table)):
            if counts[given, true]:
                total += counts[given, true] * np.log(table[given, true])
    return total


@jitable
def _draw_community(
    rng: np.random.Generator,
    parameters: Parameters,
    j: int,
    centres: np.ndarray,
    counts: np.ndarray,
    table: np.ndarray,
    moved: np.ndarray,
) -> None:
    """Draw worker j's community, then offer a move to another that takes the skill along.

    Given the skill, membership is nearly certain, so without that move it would seldom change.
    """
    skill = parameters.skill[j]
    shares = parameters.membership[j]
    current = categorical(rng, shares)
    offered = categorical(rng, parameters.community_weights)
    if offered != current:
        for d in range(len(skill)):
            moved[d] = skill[d] + centres[offered, d] - centres[current, d]
        gain = _log_likelihood(moved, counts, table) - _log_likelihood(skill, counts, table)
        if gain > -rng.standard_exponential():
            current = offered
            for d in range(len(skill)):
                skill[d] = moved[d]
    shares[:] = 0
    shares[current] = 1


@jitable
def _skill_density(
    x: float, hits: float, misses: float, offset: float, centre: float, precision: float
) -> float:
    binomial = (hits + misses) * log_sigmoid(x + offset) - misses * (x + offset)
    return binomial - precision * (x - centre) ** 2 / 2


@jitable
def _update_skill(
    rng: Rng, skill: np.ndarray, centre: np.ndarray, precision: float, counts: np.ndarray
) -> None:
    """Each entry is the log-odds, up to an offset, of not making one kind of mistake."""
    n_mistakes = len(counts) - 1
    for d in range(len(skill)):
        if len(skill) == 1:
            hits, misses = hits_and_misses(counts)
            offset = 0.0
        else:
            true, m = divmod(d, n_mistakes)
            misses = counts[m + (m >= true), true]
            hits = counts[:, true].sum() - misses
            rest = float(n_mistakes)
            for other in range(n_mistakes):
                rest += (other != m) * np.exp(-skill[true * n_mistakes + other])
            offset = np.log(rest)
        width = 2 / np.sqrt(1 + precision + hits * misses / (hits + misses + 1))
        args = (hits, misses, offset, centre[d], precision)
        skill[d] = step(rng, _skill_density, skill[d], width, args)


@jitable
def _capacity_density(
    x: float, low: float, high: float, powers: tuple[float, float], mean: float, precision: float
) -> float:
    if not low < x < high:
        return -np.inf
    gaps = powers[0] * np.log(x - low) + powers[1] * np.log(high - x)
    return gaps - precision * (np.log(x / (1 - x)) - mean) ** 2 / 2


@jitable
def _update_capacities(
    rng: Rng,
    parameters: Parameters,
    prior: Prior,
    sizes: np.ndarray,
    sums: np.ndarray,
    n_classes: int,
) -> float:
    capacity = parameters.community_capacity
    gaps = parameters.community_gaps
    chance = 1 / n_classes
    jacobian = 1.0 if rng is None else 0.0
    low = chance
    log_prior = 0.0
    for m in range(len(capacity)):
        high = capacity[m + 1] if m + 1 < len(capacity) else 1.0
        powers = (prior.gaps[m] - 1 + jacobian, prior.gaps[m + 1] - 1 + jacobian)
        n = max(sizes[m] * prior.n_skills, 1e-12)
        args = (low, high, powers, sums[m].sum() / n, n * prior.precision)
        width = 0.4 / np.sqrt(1 + n * prior.precision)
        capacity[m] = step(rng, _capacity_density, capacity[m], width, args)
        gaps[m] = (capacity[m] - low) / (1 - chance)
        low = capacity[m]
    gaps[-1] = (1 - low) / (1 - chance)
    for m in range(len(gaps)):
        log_prior += prior.gaps[m] * np.log(gaps[m])
    return log_prior


@jitable
def _update_biases(
    rng: Rng, bias: np.ndarray, prior: Prior, sizes: np.ndarray, sums: np.ndarray
) -> float:
    """The conditional is an isotropic normal, so centring a draw of it gives the zero-sum one."""
    log_prior = 0.0
    for m in range(len(bias)):
        precision = prior.bias_precision + sizes[m] * prior.precision
        for d in range(prior.n_skills):
            noise = 0.0 if rng is None else rng.standard_normal() / np.sqrt(precision)
            bias[m, d] = sums[m, d] * prior.precision / precision + noise
        mean = bias[m].mean()
        for d in range(prior.n_skills):
            bias[m, d] -= mean
            log_prior -= prior.bias_precision * bias[m, d] ** 2 / 2
    return log_prior


@jitable
def _update_memberships(parameters: Parameters, prior: Prior, centres: np.ndarray) -> float:
    """Set p(community | skill) for every worker, and return log p(skills)."""
    skill = parameters.skill
    shares = parameters.membership
    log_weights = np.log(parameters.community_weights)
    log_prior = 0.0
    for j, known in enumerate(prior.known):
        top = -np.inf
        for m in range(len(centres)):
            shares[j, m] = log_weights[m] if known < 0 else 0.0 if known == m else -np.inf
            for d in range(prior.n_skills):
                shares[j, m] -= prior.precision * (skill[j, d] - centres[m, d]) ** 2 / 2
            top = max(top, shares[j, m])
        total = 0.0
        for m in range(len(centres)):
            shares[j, m] = np.exp(shares[j, m] - top)
            total += shares[j, m]
        for m in range(len(centres)):
            shares[j, m] /= total
        log_prior += top + np.log(total)
    return log_prior
