"""Goodness of fit: how often each pattern of votes was seen, beside how often it is expected.

Items that are in one group, and that went to the same workers, form a stratum. Its patterns are the
cells of one multinomial table. Gold plays no part, since it may have been chosen by the votes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb, prod
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import csr_array
from scipy.special import chdtrc, chdtri, fdtrc, gammaln

from crowd_models._util.arguments import Seed
from crowd_models._util.errors import InputError, counted, warn
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.covariates import indicators
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.emissions import VOTE_LIKELIHOOD, as_table
from crowd_models.kinds.classes.identification import PARAMETERS
from crowd_models.kinds.classes.kernels.conditionals import FLOOR
from crowd_models.kinds.classes.posterior import ClassFit, as_fit, mean_point, worker_model_of
from crowd_models.kinds.classes.results.replicates import Parameters, parameters_at
from crowd_models.kinds.classes.tallies import (
    repeats,
    runs,
    same_sequences,
    some_items,
    tally,
    without_gold,
    worker_rows,
)

_REPLICATES = 500
_ENOUGH = 5  # further replicates that fit as badly, to steady a p-value that stops early
_MOST_VOTES = 1_000_000
_MOST_SIMULATED_VOTES = 50_000
_MOST_WORKERS = 200  # the table of patterns has a column for each
_MOST_ITERATIONS = 5000
_LEAST_GAIN = 1e-6  # in G²
_HUGE = 1e15
NO_FREEDOM = (
    "This design leaves no degrees of freedom, so whether the workers err independently cannot be "
    "checked. Another worker on the same items would allow it."
)


@dataclass(frozen=True)
class GoodnessOfFit:
    """What `goodness_of_fit` found. It prints as a sentence.

    Attributes
    ----------
    g2, df
        The likelihood-ratio statistic, 2 Σ seen · log(seen / expected), and its degrees of freedom.
    p_value
        Small if the model does not fit. NaN if there are no degrees of freedom.
    method
        How that was found: "chi-squared", "predictive" or "none".
    patterns
        A row for each pattern that was seen, indexed by any ``group`` and by each worker's answer:
        ``seen``, ``expected``, and the ``residual``, (seen - expected) / √expected.
    """

    g2: float
    df: int
    p_value: float
    method: str
    patterns: pd.DataFrame

    def __repr__(self) -> str:
        return NO_FREEDOM if self.method == "none" else f"{figures(self)}."


class Outcome(NamedTuple):
    g2: float
    df: int
    p_value: float
    method: str
    expected: np.ndarray


def figures(found: Outcome | GoodnessOfFit) -> str:
    freedom = f"{found.df:,}" if found.df < _HUGE else f"over {_HUGE:g}"
    p_value = "below 0.001" if found.p_value < 0.001 else f"{found.p_value:.3f}"
    return (
        f"G² is {found.g2:,.1f} on {freedom} degree{'s' * (found.df != 1)} of freedom, and the "
        f"{found.method} p-value is {p_value}"
    )


@dataclass(frozen=True)
class Table:
    """Items with votes, and the stratum of each."""

    data: Annotations
    stratum: np.ndarray

    @classmethod
    def of(cls, data: Annotations, most_votes: int) -> Table:
        data = without_gold(data.select(items=some_items(data, data.codes.sizes > 0, most_votes)))
        offsets, worker, label, _ = data.codes
        return cls(data, same_sequences(offsets, worker, data.covariates.group)).with_labels(label)

    def with_labels(self, label: np.ndarray) -> Table:
        """A worker's repeats are sorted, as they are when votes are read."""
        codes = self.data.codes
        starts, lengths = runs(codes)
        if len(starts) < len(label):
            label = label[np.lexsort((label, np.repeat(starts, lengths)))]
        return replace(self, data=replace(self.data, codes=codes._replace(label=label)))

    @cached_property
    def _patterns(self) -> tuple[np.ndarray, np.ndarray]:
        pattern = same_sequences(self.data.codes.offsets, self.data.codes.label, self.stratum)
        return np.unique(pattern, return_index=True, return_counts=True)[1:]

    @property
    def firsts(self) -> np.ndarray:
        """The first item with each pattern."""
        return self._patterns[0]

    @property
    def seen(self) -> np.ndarray:
        return self._patterns[1]

    @cached_property
    def answers(self) -> csr_array:
        """Patterns by the rows of a table of workers × given classes."""
        data = self.data
        shape = len(data.items), len(data.workers) * len(data.classes)
        votes = np.ones(data.n_votes), worker_rows(data), data.codes.offsets
        return csr_array(votes, shape)[self.firsts]

    @cached_property
    def n_strata(self) -> int:
        return int(self.stratum.max()) + 1

    @cached_property
    def n_cells(self) -> int:
        codes = self.data.codes
        n_answers = len(self.data.classes) - self.data.unsaid
        times = repeats(codes)
        shape = same_sequences(codes.offsets, times, np.zeros_like(self.stratum))
        strata = np.unique(self.stratum, return_index=True)[1]
        _, firsts, n_alike = np.unique(shape[strata], return_index=True, return_counts=True)
        total = 0
        for item, n in zip(strata[firsts], n_alike.tolist(), strict=True):
            votes = Counter(times[codes.offsets[item] : codes.offsets[item + 1]].tolist())
            total += n * prod(comb(k + n_answers - 1, k) ** (votes[k] // k) for k in votes)
        return total

    @cached_property
    def log_orders(self) -> np.ndarray:
        """By pattern: the number of orders in which the workers' repeats can have come."""
        codes = self.data.codes
        times = repeats(codes)
        every_order = np.bincount(codes.item, gammaln(times + 1) / times)[self.firsts]
        alike = self.answers.copy()
        alike.sum_duplicates()
        alike.data = gammaln(alike.data + 1)
        return every_order - alike.sum(axis=1)

    @property
    def is_dense(self) -> bool:
        return len(self.stratum) >= CONSTANTS.items_per_cell * self.n_cells

    def log_expected(self, draw: Parameters) -> np.ndarray:
        """By pattern."""
        sizes = indicators(self.stratum, self.n_strata) @ draw.priors
        tables = np.log(as_table(draw.matrices) + FLOOR).transpose(1, 0, 2)
        evidence = self.answers @ tables.reshape(len(tables), -1) + self.log_orders[:, None]
        joint = draw.kind_shares[:, None] * sizes[self.stratum[self.firsts], None]
        return np.logaddexp.reduce(evidence + np.log(joint.reshape(evidence.shape) + FLOOR), axis=1)

    def g2(self, log_expected: np.ndarray) -> float:
        return max(2 * float(self.seen @ (np.log(self.seen) - log_expected)), 0.0)


def goodness_of_fit(idata: xr.DataTree, *, random_seed: Seed = 0) -> GoodnessOfFit:
    """Compare the patterns of votes that were seen, group by group, with those that are expected.

    It suits a few workers who saw the same items, such as diagnostic tests. With five or more items
    per possible pattern, and a model that gives each worker a free confusion matrix, it is the
    classical test of independence: G² at the maximum likelihood, whatever the priors, against χ².
    Any other point estimate without gold is tested against χ² too. Otherwise the p-value is
    posterior predictive, which errs towards passing.

    Parameters
    ----------
    idata
        A fit of classes, with at most 200 workers. Calibration plays no part.
    random_seed
        Of the simulated votes behind a predictive p-value.

    Returns
    -------
    GoodnessOfFit
        With ``g2``, ``df``, ``p_value`` and the table of ``patterns``.

    Examples
    --------
    >>> found = cm.goodness_of_fit(fit)
    >>> found.df, found.p_value > 0.05
    (20, True)
    """
    fit = as_fit(idata)
    if VOTE_LIKELIHOOD in fit.draws:
        raise InputError(
            "goodness_of_fit needs one confusion matrix for each worker, and this model's differs "
            "by item or vote. Use pm.sample_posterior_predictive."
        )
    if len(fit.data.workers) > _MOST_WORKERS:
        raise InputError(
            f"goodness_of_fit takes at most {_MOST_WORKERS} workers, and this fit has "
            f"{len(fit.data.workers):,}. Use diagnose, and its table of pairs."
        )
    table = Table.of(fit.data, _MOST_VOTES)
    if not _is_classical(fit, table):
        table = Table.of(fit.data, _MOST_SIMULATED_VOTES)
    if len(table.stratum) < (n_voted := int(np.count_nonzero(fit.data.codes.sizes))):
        warn(f"Used {len(table.stratum):,} of the {counted(n_voted, 'item')}, evenly spaced.")
    if sizes_follow_votes(table.data):
        warn(
            "Items with more votes are agreed on more, or less, than the others, as when a vote is "
            "added to settle a dispute. That alone can make a right model fail this check."
        )
    found = check(fit, table, _REPLICATES, np.random.default_rng(random_seed))
    return GoodnessOfFit(*found[:4], _patterns(table, found.expected))


def has_free_matrices(fit: ClassFit) -> bool:
    """Whether its model assumes nothing of the votes but independence."""
    model = worker_model_of(fit)
    return bool(model and model.update and "confusion" in model.emission.variables) and (
        "capacity" not in fit.draws and fit.info.settings is not None
    )


def _is_classical(fit: ClassFit, table: Table) -> bool:
    is_likeliest = fit.is_point and not fit.data.is_gold.any()  # so many items outweigh a prior
    return table.is_dense and (has_free_matrices(fit) or is_likeliest)


def degrees_of_freedom(fit: ClassFit, table: Table) -> int:
    return max(table.n_cells - table.n_strata - _n_parameters(fit, table), 0)


def _n_parameters(fit: ClassFit, table: Table) -> int:
    if PARAMETERS in fit.info.options:
        return fit.info.options[PARAMETERS]
    data = table.data
    n_classes = len(data.classes)
    voters = np.unique(data.codes.worker)
    model = worker_model_of(fit)
    if model and model.n_parameters and "confusion" not in fit.draws:
        of_workers = len(voters) * model.n_parameters(n_classes)
    else:
        of_workers = len(voters) * n_classes * (n_classes - data.unsaid - 1)
    settings = fit.info.settings or {}
    if "confusion_prior" in settings:  # a rate that is fixed at 1 is no parameter
        prior = settings["confusion_prior"]
        each = list(prior.values()) if isinstance(prior, dict) else [prior] * len(data.workers)
        of_workers -= int(np.sum(np.array(each)[voters] == 0))
    if has_free_matrices(fit) and table.is_dense:
        n_shares = table.n_strata
    else:
        n_shares = 0 if settings.get("prevalence") else len(np.unique(data.covariates.group))
    return of_workers + np.size(fit.means.get("loading", ())) + n_shares * (n_classes - 1)


def check(
    fit: ClassFit, table: Table, n_replicates: int, rng: np.random.Generator, level: float = 1.0
) -> Outcome:
    """The search for the maximum likelihood, or the simulation, stops once the p-value is surely
    above ``level``."""
    df = degrees_of_freedom(fit, table)
    is_classical = _is_classical(fit, table)
    positions = np.resize(fit.thinned(n_replicates), 1 if is_classical else n_replicates)
    draws = parameters_at(fit, table.data, positions)
    if not is_classical:
        log_expected, p_value = _predictive(table, draws, _ENOUGH + level * n_replicates, rng)
    else:
        if has_free_matrices(fit):
            log_expected = _likeliest(fit, table, chdtri(max(df, 1), level))
        else:
            log_expected = table.log_expected(next(draws))
        p_value = float(chdtrc(df, table.g2(log_expected)))
    method = "none" if not df else "chi-squared" if is_classical else "predictive"
    p_value = p_value if df else np.nan
    return Outcome(table.g2(log_expected), df, p_value, method, np.exp(log_expected))


def _predictive(
    table: Table, draws: Iterable[Parameters], enough: float, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The log of the mean expected counts, and how often simulated votes fit as badly (Gelman, Meng
    and Stern 1996). It stops when ``enough`` have done so (Besag and Clifford 1991)."""
    total = np.full(len(table.seen), -np.inf)
    n_worse = n_draws = 0
    for draw in draws:
        n_draws += 1
        log_expected = table.log_expected(draw)
        total = np.logaddexp(total, log_expected)
        replicate = table.with_labels(draw.votes(table.data, rng))
        n_worse += replicate.g2(replicate.log_expected(draw)) >= table.g2(log_expected)
        if n_worse >= enough:
            break
    return total - np.log(n_draws), (n_worse + 1) / (n_draws + 1)


def _likeliest(fit: ClassFit, table: Table, good_enough: float) -> np.ndarray:
    """The log expected counts of independent workers, by EM on the patterns from the fit's mean.

    Each stratum has its own class shares, since teams can be given unlike items.
    """
    point = mean_point(fit, fit.thinned(_REPLICATES))
    chances = point.matrices.dense().mT
    stratum = table.stratum[table.firsts]
    members = indicators(stratum, table.n_strata)
    by_answer = table.answers.T.tocsr()
    sizes = np.outer(members @ table.seen, point.prevalence)
    g2 = np.inf
    for _ in range(_MOST_ITERATIONS):
        logs = np.log(chances.reshape(-1, sizes.shape[1]) + FLOOR)
        joint = table.answers @ logs + table.log_orders[:, None] + np.log(sizes + FLOOR)[stratum]
        log_expected = np.logaddexp.reduce(joint, axis=1)
        before = g2
        g2 = table.g2(log_expected)
        if g2 <= good_enough or before - g2 < _LEAST_GAIN:
            break
        items = table.seen[:, None] * np.exp(joint - log_expected[:, None])
        sizes = members @ items
        counts = (by_answer @ items).reshape(chances.shape)
        chances = counts / (counts.sum(axis=1, keepdims=True) + FLOOR)
    return log_expected


def sizes_follow_votes(data: Annotations) -> bool:
    """Whether agreement on an item goes with its number of votes, by an analysis of variance."""
    sizes = data.codes.sizes.astype(float)
    counts = tally(data)[sizes > 1]
    sizes = sizes[sizes > 1]
    levels, level = np.unique(sizes, return_inverse=True)
    if not 1 < len(levels) < len(sizes):
        return False
    agreement = (counts * (counts - 1)).sum(axis=1) / (sizes * (sizes - 1))
    means = (np.bincount(level, agreement) / np.bincount(level))[level]
    df = len(levels) - 1, len(sizes) - len(levels)
    between = np.square(means - agreement.mean()).sum() / df[0]
    within = np.square(agreement - means).sum() / df[1]
    return bool(fdtrc(*df, between / (within + FLOOR)) < CONSTANTS.misfit_level)


def _patterns(table: Table, expected: np.ndarray) -> pd.DataFrame:
    data = table.data.select(items=table.firsts)
    votes = data.to_frame().assign(item=data.codes.item, worker=data.codes.worker)
    if repeats(data.codes).max() > 1:
        said = votes.groupby(["item", "worker"])["label"].agg(lambda x: " ".join(map(str, x)))
    else:
        said = votes.set_index(["item", "worker"])["label"].astype(object)
    keys = said.unstack()
    keys.columns = data.workers[keys.columns].map(str)  # pandas takes a number for a position
    if "groups" in data.covariates:
        groups = data.covariates.group_names[data.covariates.group]
        keys.insert(0, "group", groups, allow_duplicates=True)
    residual = (table.seen - expected) / np.sqrt(expected + FLOOR)
    columns = {"seen": table.seen, "expected": expected, "residual": residual}
    return pd.DataFrame(columns, pd.MultiIndex.from_frame(keys)).sort_index()
