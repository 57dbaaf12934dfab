"""The model's own class probabilities, averaged over the draws."""

from dataclasses import dataclass, replace

import numpy as np

from crowd_models._util.arrays import never_certain
from crowd_models._util.threads import in_threads
from crowd_models.calibration.components import Component
from crowd_models.data.annotations import Annotations, Codes
from crowd_models.fit.fit import Fit
from crowd_models.kernels.marginal import add_posterior
from crowd_models.models.emissions import ByVote, as_table
from crowd_models.models.item_priors import TERM_DIMS, draws_of_rows

_THREADS = 4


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


def mean_confusion(fit: Fit, positions: np.ndarray | None = None) -> np.ndarray:
    """By worker, true class and given class."""
    positions = confusion_draws(fit) if positions is None else positions
    sums = (
        fit.emission.confusion(draws).sum(axis=0, dtype=float) for draws in fit.chunks(positions)
    )
    return sum(sums, np.zeros(())) / len(positions)


def mean_component(fit: Fit, positions: np.ndarray) -> Component:
    draws = fit.at(positions)
    terms = {name: draws[name].mean(axis=0, dtype=float) for name in TERM_DIMS if name in draws}
    return Component(terms["prevalence"], mean_confusion(fit, positions), terms)


def confusion_draws(fit: Fit) -> np.ndarray:
    """The draws over which the workers' matrices can be averaged within the budget."""
    return fit.affordable(20 * len(fit.data.workers) * len(fit.data.classes) ** 2)
