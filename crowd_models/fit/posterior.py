"""The model's own class probabilities: at one estimate, or averaged over the draws."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from crowd_models._util.arrays import mean_shares, never_certain
from crowd_models._util.threads import in_threads
from crowd_models.data.annotations import Annotations, Codes
from crowd_models.data.tallies import by_item
from crowd_models.fit.fit import Fit
from crowd_models.kernels.conditionals import FLOOR
from crowd_models.kernels.marginal import add_posterior
from crowd_models.models.emissions import ByVote, as_table
from crowd_models.models.item_priors import TERM_DIMS, Terms, draws_of_rows, item_priors
from crowd_models.models.matrices import Dense, Matrices
from crowd_models.weights.weights import Weights

_THREADS = 4
_WEIGHTED_DRAWS = 100


class Point(NamedTuple):
    """One value of the class prior's variables and of the confusion matrices."""

    terms: Terms
    matrices: Matrices

    @property
    def prevalence(self) -> np.ndarray:
        return self.terms["prevalence"]

    def evidence(
        self, data: Annotations, weights: Weights | None = None, n_items: float = np.inf
    ) -> np.ndarray:
        """log p(votes | class), items by classes. Items past ``n_items`` were not handed out as the
        fit's were, so only a constant worker's exposure applies to them."""
        codes = data.codes
        if weights is None:
            return self.matrices.log_likelihood(codes, np.ones(data.n_votes))
        of_votes, voice = weights.of_votes(codes), weights.voice[codes.worker]
        total = self.matrices.log_likelihood(codes, of_votes * voice)
        if weights.exposure.any():
            is_new = (data.covariates.row >= n_items)[codes.item]
            total += by_item(codes, codes.worker, weights.exposure, of_votes * (1 - is_new * voice))
        return total

    def classes(
        self, data: Annotations, weights: Weights | None = None, n_items: float = np.inf
    ) -> np.ndarray:
        """P(true class | votes), items by classes."""
        scores = self.evidence(data, weights, n_items) + log_priors(self.terms, data)
        return never_certain(softmax(scores, axis=1), data.codes.gold)

    def accuracy(self, weights: Weights | None = None) -> np.ndarray:
        """By worker."""
        return (self.matrices.diagonal * class_mix(self.prevalence, weights)).sum(axis=-1)


def class_mix(prevalence: np.ndarray, weights: Weights | None) -> np.ndarray:
    """The class shares on which each worker is judged: everybody's, or a rule's own items'."""
    if weights is None:
        return prevalence[..., None, :]
    own = np.exp(weights.exposure * (1 - weights.voice[:, None]))
    return mean_shares(prevalence[..., None, :] * own)


def log_priors(terms: Terms, data: Annotations) -> np.ndarray:
    """Items by classes, or one row for all."""
    return np.log(item_priors(terms, data.covariates) + FLOOR)


def as_fitted(data: Annotations, n_workers: int) -> Annotations:
    """With that many workers, of whom the last stands for all the rest."""
    codes = data.codes._replace(worker=np.minimum(data.codes.worker, n_workers - 1))
    return replace(data, workers=pd.RangeIndex(n_workers), codes=codes)


@dataclass(frozen=True)
class Posterior:
    """A `Predictor`. It uses ``most_draws`` at most; by default, all that the budget allows."""

    fit: Fit
    most_draws: int | None = None
    doubt = 0.0

    @property
    def prevalence(self) -> np.ndarray:
        return self.fit.means["prevalence"]

    def probabilities(self, data: Annotations) -> np.ndarray:
        fitted, n_classes = self.fit.data, len(data.classes)
        per_vote = isinstance(self.fit.emission, ByVote)
        if self.fit.factored or _are_weighted(self.fit):
            return _by_points(self.fit, data, self.fit.thinned(self.most_draws or _WEIGHTED_DRAWS))
        is_familiar = len(data.workers) == len(fitted.workers)
        if is_familiar and not (per_vote and not data.items.equals(fitted.items)):
            positions = self._positions((data.n_votes + len(data.workers) * n_classes) * n_classes)
            return posterior_classes(self.fit, data, positions)
        return self._with_newcomers(data, per_vote)

    def vote_likelihoods(self) -> np.ndarray:
        return self._and_newcomer(mean_confusion(self.fit)[None])[0]

    def _positions(self, work: int) -> np.ndarray:
        data = self.fit.data
        work += 50 * data.covariates.by_item * len(data.items) * len(data.classes)
        return self.fit.thinned(self.most_draws) if self.most_draws else self.fit.affordable(work)

    def _and_newcomer(self, confusion: np.ndarray) -> np.ndarray:
        """Draws of the workers' matrices, with one more for anybody new: the mean of the model's
        prior, or of the crowd where the model learns its population."""
        newcomer = self.fit.constants.get("newcomer", confusion.mean(axis=1, keepdims=True))
        return np.append(confusion, np.broadcast_to(newcomer, confusion[:, :1].shape), axis=1)

    def _with_newcomers(self, data: Annotations, per_vote: bool) -> np.ndarray:
        """A new item's kind, such as its easiness, is unknown. It is summed out with the class: the
        kernel is given each pair of a kind and a class as if it were a class."""
        fit, (offsets, worker, label, gold) = self.fit, data.codes
        n_items, n_workers, n_classes = len(data.items), len(fit.data.workers), len(data.classes)
        rows = np.minimum(worker, n_workers) * np.int32(n_classes) + label
        n_kinds = len(fit.emission.kinds(fit.at(fit.thinned(1))))

        # Where items differ, a fitted worker's vote on a fitted item has a row of its own.
        item = fit.data.items.get_indexer(data.items)[data.codes.item]
        own = np.flatnonzero((item >= 0) & (worker < n_workers) & per_vote)
        own = own[np.argsort(item[own], kind="stable")]
        starts = item[own].searchsorted(np.arange(len(fit.data.items) + 1))
        known = replace(fit.data, codes=Codes(starts, worker[own], label[own], fit.data.codes.gold))
        rows[own] = (n_workers + 1) * n_classes + np.arange(len(own))

        work = (max(data.n_votes, fit.data.n_votes) + n_workers * n_classes) * n_classes
        positions, total = self._positions(work), np.zeros((n_items, n_kinds * n_classes))
        votes = offsets.copy(), rows, np.full_like(gold, -1)
        for draws in fit.chunks(positions):
            kinds = [as_table(self._and_newcomer(kind)) for kind in fit.emission.kinds(draws)]
            if len(own):
                theirs = fit.emission.table(draws, known)
                kinds = [np.append(table, theirs, axis=1) for table in kinds]
            priors, row = draws_of_rows(draws, data.covariates)
            add_posterior(
                np.tile(priors, n_kinds), np.concatenate(kinds, axis=-1), (*votes, row), total
            )
        by_class = total.reshape(n_items, n_kinds, n_classes).sum(axis=1)
        return never_certain(by_class / len(positions), gold)


def posterior_classes(fit: Fit, data: Annotations, positions: np.ndarray) -> np.ndarray:
    """P(true class | votes), items by classes, for votes by the fit's own workers."""
    if fit.factored or _are_weighted(fit):
        return _by_points(fit, data, positions)
    votes = fit.emission.votes(data)[:3]

    def add_up(part: np.ndarray) -> np.ndarray:
        total = np.zeros((len(data.items), len(data.classes)))
        for draws in fit.chunks(part):
            tables = fit.emission.table(draws, data)
            priors, row = draws_of_rows(draws, data.covariates)
            add_posterior(priors, tables, (*votes, row), total)
        return total

    first, *rest = in_threads(add_up, np.array_split(positions, min(_THREADS, len(positions))))
    return never_certain(sum(rest, first) / len(positions), data.codes.gold)


def _are_weighted(fit: Fit) -> bool:
    return fit.weights is not None and not fit.weights.are_plain


def _by_points(fit: Fit, data: Annotations, positions: np.ndarray) -> np.ndarray:
    """Without the kernels, which take neither weights nor factored matrices."""
    weights = fit.weights and fit.weights.with_newcomer()
    data = as_fitted(data, len(fit.data.workers) + 1)
    total = np.zeros((len(data.items), len(data.classes)))
    for position in positions[:, None]:
        terms, matrices = mean_point(fit, position)
        total += Point(terms, matrices.with_newcomer()).classes(data, weights, len(fit.data.items))
    return total / len(positions)


def mean_confusion(fit: Fit, positions: np.ndarray | None = None) -> np.ndarray:
    """By worker, true class and given class."""
    positions = confusion_draws(fit) if positions is None else positions
    sums = (
        fit.emission.confusion(draws).sum(axis=0, dtype=float) for draws in fit.chunks(positions)
    )
    return sum(sums, np.zeros(())) / len(positions)


def mean_point(fit: Fit, positions: np.ndarray | None = None) -> Point:
    """Over those draws, or over all that the budget allows."""
    if fit.factored or positions is None:
        terms = {name: fit.means[name].astype(float) for name in TERM_DIMS if name in fit.means}
    else:
        draws = fit.at(positions)
        terms = {name: draws[name].mean(axis=0, dtype=float) for name in TERM_DIMS if name in draws}
    return Point(terms, fit.factored or Dense(mean_confusion(fit, positions)))


def confusion_draws(fit: Fit) -> np.ndarray:
    """The draws over which the workers' matrices can be averaged within the budget."""
    return fit.affordable(20 * len(fit.data.workers) * len(fit.data.classes) ** 2)
