"""A fit of classes as its model sees it, and the model's own class probabilities."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arrays import mean_shares, never_certain, softmax_rows
from crowd_models._util.work import Budget, in_threads
from crowd_models.core.fit import CUSTOM, Draws, Fit, remembered
from crowd_models.core.kind import need_kind
from crowd_models.core.layout import read_fit
from crowd_models.data.answers import MISMATCH, not_whole, require
from crowd_models.kernels.marginal import ONE_ROW, add_posterior
from crowd_models.kinds.classes.class_prior import OWN, TERM_DIMS, TRUSTS, Terms, lift_of
from crowd_models.kinds.classes.constants import BLOCK_CELLS
from crowd_models.kinds.classes.covariates import Covariates
from crowd_models.kinds.classes.data import Annotations, Codes
from crowd_models.kinds.classes.emissions import (
    VOTE_LIKELIHOOD,
    ByKind,
    ByVote,
    ByWorker,
    Dense,
    Emission,
    Factored,
    Matrices,
    as_table,
    recorded_by_vote,
    refuse_if_too_large,
)
from crowd_models.kinds.classes.kernels.conditionals import FLOOR
from crowd_models.kinds.classes.models import model_named
from crowd_models.kinds.classes.specification import WorkerModel
from crowd_models.kinds.classes.tallies import by_item, distinct_items
from crowd_models.kinds.classes.weights import Weights, survey
from crowd_models.stats.intervals import tails

CALIBRATED = "calibrated"
"""The group of a fit that holds its calibration."""

_THREADS = 4
_WEIGHTED_DRAWS = 100, 1000  # the fewest and the most
_PRIOR_COST = 50  # multiplications, for each item and class that has a prior of its own
CELL_COST = 20  # and for each cell of a confusion matrix


type ClassFit = Fit[Annotations]


def as_fit(idata: xr.DataTree, *, needs_votes: bool = True) -> ClassFit:
    """`read_fit`, for a function that is defined for classes alone."""
    need_kind(idata, Annotations.kind)
    return read_fit(idata, needs_votes=needs_votes)


def checked(fit: ClassFit) -> ClassFit:
    """Kernels trust their indices, and a result can have been sliced or damaged."""
    if fit.draws.get("prevalence", np.zeros(0)).ndim == 3:  # a user's model, with a row per item
        rows = fit.draws["prevalence"]
        fit = replace(fit, draws=fit.draws | {OWN: rows, "prevalence": rows.mean(axis=1)})
    if fit.data.unsaid and "confusion" in fit.draws:  # nobody gives those classes as an answer
        padding = [(0, 0)] * 3 + [(0, fit.data.unsaid)]
        fit = replace(fit, draws=fit.draws | {"confusion": np.pad(fit.draws["confusion"], padding)})
    try:
        require(_draws_match(fit), MISMATCH)
    except KeyError as missing:
        if missing.args[0] in fit.draws.keys() | fit.constants.keys():
            raise
        raise not_whole(f"its posterior has no {missing}") from None
    return fit


def _draws_match(fit: ClassFit) -> bool:
    n_classes = len(fit.data.classes)
    if factored := factored_of(fit):
        shapes = factored.rows.shape, fit.means["prevalence"].shape
        return shapes == ((len(fit.data.workers), n_classes), (n_classes,))
    first = draws_at(fit, fit.thinned(1))
    return first["prevalence"].shape == (1, n_classes) and emission_of(fit).matches(first, fit.data)


def worker_model_of(fit: ClassFit) -> WorkerModel | None:
    return None if fit.info.model == CUSTOM else model_named(fit.info.model)


def emission_of(fit: ClassFit) -> Emission:
    if model := worker_model_of(fit):
        return model.emission
    return recorded_by_vote(fit.data) if VOTE_LIKELIHOOD in fit.draws else ByWorker()


@remembered
def kind_shares(fit: ClassFit) -> np.ndarray:
    """How likely each of the emission's kinds of item is."""
    return emission_of(fit).kind_shares(draws_at(fit, fit.thinned(1)))


def without_repeats(fit: ClassFit, data: Annotations) -> tuple[Annotations, np.ndarray | slice]:
    """One item for each pattern, where a sum over kinds is costly; and how to repeat them."""
    if not isinstance(emission_of(fit), ByKind) or data.covariates.by_item:
        return data, slice(None)
    firsts, pattern = distinct_items(data, data.covariates.group)
    return data.select(items=firsts), pattern


def weighs_votes(fit: ClassFit) -> bool:
    model = worker_model_of(fit)
    return model is not None and model.weighs_votes


@remembered
def factored_of(fit: ClassFit) -> Factored | None:
    """The matrices of a point estimate, if they can do without their cells."""
    return emission_of(fit).factored(fit.means) if fit.is_point else None


@remembered
def weights_of(fit: ClassFit) -> Weights | None:
    """Of the votes, if the model has them. The default's calibration holds the same, and then a
    newcomer's."""
    if not weighs_votes(fit):
        return None
    if fit.info.aggregate is None or CALIBRATED not in fit.idata.children:
        return survey(fit.data).weights
    stored = fit.idata[CALIBRATED]
    return Weights._make(stored[f"weight_{name}"].to_numpy()[:-1] for name in Weights._fields)


def is_conditional(fit: ClassFit) -> bool:
    """Whether the class probabilities before any vote differ from item to item."""
    return any(name in fit.draws or name in fit.constants for name in ("base_rate", OWN))


def draws_at(fit: ClassFit, positions: np.ndarray) -> Draws:
    """Some draws of the variables that give the probabilities of votes."""
    chosen = {}
    for name in (*TERM_DIMS, *emission_of(fit).variables):
        if name in fit.draws:
            chosen[name] = fit.draws[name][positions]
        elif name in fit.constants:  # fixed by `pm.do`
            chosen[name] = np.repeat(fit.constants[name][None], len(positions), axis=0)
        elif name == "confusion" and (factored := factored_of(fit)):
            chosen[name] = factored.dense()[None]
    return chosen


def chunks(fit: ClassFit, positions: np.ndarray) -> Iterator[Draws]:
    """Those draws, in runs small enough to hold a table of vote probabilities for each."""
    data = fit.data
    refuse_if_too_large(len(data.workers), len(data.classes))
    cells = emission_of(fit).shape(data)[0] * len(data.classes) ** 2
    if isinstance(emission_of(fit), ByKind):
        cells *= len(kind_shares(fit))
    if is_conditional(fit):
        cells += len(data.items) * len(data.classes)
    size = max(BLOCK_CELLS // cells, 1)
    starts = range(0, len(positions), size)
    return (draws_at(fit, positions[first : first + size]) for first in starts)


class Point(NamedTuple):
    """One value of the class prior's variables and of the confusion matrices."""

    terms: Terms
    matrices: Matrices

    @property
    def prevalence(self) -> np.ndarray:
        return self.terms["prevalence"]

    @property
    def has_classifier(self) -> bool:
        return bool(self.terms.keys() & TRUSTS.keys())

    def evidence(
        self, data: Annotations, weights: Weights | None = None, n_items: float = np.inf
    ) -> np.ndarray:
        """log p(votes | class), items by classes. Items past ``n_items`` were not handed out as the
        fit's were, so only a constant worker's exposure applies to them."""
        codes = data.codes
        if weights is None:
            return self.matrices.log_likelihood(codes, np.ones(data.n_votes))
        of_votes = weights.of_votes(codes)
        answer_weight = weights.answer_weight[codes.worker]
        total = self.matrices.log_likelihood(codes, of_votes * answer_weight)
        if weights.exposure.any():
            is_new = (data.covariates.row >= n_items)[codes.item]
            total += by_item(
                codes, codes.worker, weights.exposure, of_votes * (1 - is_new * answer_weight)
            )
        return total

    def classes(
        self, data: Annotations, weights: Weights | None = None, n_items: float = np.inf
    ) -> np.ndarray:
        """P(true class | votes), items by classes."""
        scores = self.evidence(data, weights, n_items) + log_priors(self.terms, data)
        return never_certain(softmax_rows(scores), data.codes.gold)

    def accuracy(self, weights: Weights | None = None) -> np.ndarray:
        """By worker."""
        return (self.matrices.diagonal * class_mix(self.prevalence, weights)).sum(axis=-1)


def class_mix(prevalence: np.ndarray, weights: Weights | None) -> np.ndarray:
    """The class shares on which each worker is judged: everybody's, or a rule's own items'."""
    if weights is None:
        return prevalence[..., None, :]
    own = np.exp(weights.exposure * (1 - weights.answer_weight[:, None]))
    return mean_shares(prevalence[..., None, :] * own)


def log_priors(terms: Terms, data: Annotations) -> np.ndarray:
    """Items by classes, or one row for all."""
    return np.log(item_priors(terms, data.covariates) + FLOOR)


def prior_rows(terms: Terms, covariates: Covariates) -> tuple[np.ndarray, np.ndarray]:
    """The kernels' ``prior`` and ``prior_row``. New groups and items get a last, typical row."""
    if OWN in terms:
        shares = np.vstack([terms[OWN], terms["prevalence"]])
        row = covariates.row
    elif "group_prevalence" in terms:
        shares = np.vstack([terms["group_prevalence"], terms["base_rate"]])
        row = covariates["groups"]
    else:
        shares = np.array([terms.get("base_rate", terms["prevalence"])])
        row = ONE_ROW
    shares, row = shares.astype(float), np.minimum(row, len(shares) - 1).astype(np.int32)
    lift = lift_of(terms, covariates)
    if lift is None:
        return shares, row
    logs = np.log(np.maximum(shares, FLOOR))
    lifted = softmax_rows(lift + (logs[row] if len(row) else logs))
    return np.maximum(lifted, FLOOR), np.arange(len(lift), dtype=np.int32)


def item_priors(terms: Terms, covariates: Covariates) -> np.ndarray:
    """Items by classes, or one row for all."""
    shares, row = prior_rows(terms, covariates)
    return shares[row] if len(row) else shares


def draws_of_rows(
    draws: Mapping[str, np.ndarray], covariates: Covariates
) -> tuple[np.ndarray, np.ndarray]:
    """`prior_rows` for variables that have a leading axis of draws."""
    names = draws.keys() & TERM_DIMS.keys()
    if not names - {"prevalence"}:
        return np.array(draws["prevalence"][:, None], float), ONE_ROW
    each = [
        prior_rows({name: draws[name][d] for name in names}, covariates)
        for d in range(len(draws["prevalence"]))
    ]
    return np.stack([shares for shares, _ in each]), each[0][1]


def as_fitted(data: Annotations, n_workers: int) -> Annotations:
    """With that many workers, of whom the last stands for all the rest."""
    codes = data.codes._replace(worker=np.minimum(data.codes.worker, n_workers - 1))
    return replace(data, workers=pd.RangeIndex(n_workers), codes=codes)


def mean_point(fit: ClassFit, positions: np.ndarray | None = None) -> Point:
    """Over those draws, or over all that the budget allows."""
    if factored_of(fit) or positions is None:
        terms = {name: fit.means[name].astype(float) for name in TERM_DIMS if name in fit.means}
    else:
        draws = draws_at(fit, positions)
        terms = {name: draws[name].mean(axis=0, dtype=float) for name in TERM_DIMS if name in draws}
    return Point(terms, factored_of(fit) or Dense(mean_confusion(fit, positions)))


def mean_confusion(fit: ClassFit, positions: np.ndarray | None = None) -> np.ndarray:
    """By worker, true class and given class."""
    positions = confusion_draws(fit) if positions is None else positions
    total = np.zeros(())
    for draws in chunks(fit, positions):
        total = total + emission_of(fit).confusion(draws).sum(axis=0, dtype=float)
    return total / len(positions)


def confusion_draws(fit: ClassFit) -> np.ndarray:
    """The draws over which the workers' matrices can be averaged within the budget."""
    return fit.affordable(CELL_COST * len(fit.data.workers) * len(fit.data.classes) ** 2)


@dataclass(frozen=True)
class Posterior:
    """A `Predictor`. It uses ``most_draws`` at most; by default, all that the budget allows."""

    fit: ClassFit
    most_draws: int | None = None
    misspecification = 0.0

    @property
    def prevalence(self) -> np.ndarray:
        return self.fit.means["prevalence"]

    def probabilities(self, data: Annotations) -> np.ndarray:
        fitted = self.fit.data
        n_classes = len(data.classes)
        per_vote = isinstance(emission_of(self.fit), ByVote)
        if factored_of(self.fit) or _are_weighted(self.fit):
            affordable = Budget.summary // (CELL_COST * max(data.n_votes, 1) * n_classes)
            n_draws = self.most_draws or int(np.clip(affordable, *_WEIGHTED_DRAWS))
            return _by_points(self.fit, data, self.fit.thinned(n_draws))
        is_familiar = len(data.workers) == len(fitted.workers)
        if is_familiar and not (per_vote and not data.items.equals(fitted.items)):
            classify = posterior_classes
            n_votes = data.n_votes
        else:
            classify = _over_kinds
            n_votes = max(data.n_votes, fitted.n_votes)
        work = (n_votes + len(fitted.workers) * n_classes) * n_classes
        if isinstance(emission_of(self.fit), ByKind):
            work *= len(kind_shares(self.fit))
        return classify(self.fit, data, self._positions(work))

    def vote_likelihoods(self) -> np.ndarray:
        return _and_newcomer(self.fit, mean_confusion(self.fit)[None])[0]

    def _positions(self, work: int) -> np.ndarray:
        data = self.fit.data
        work += _PRIOR_COST * data.covariates.by_item * len(data.items) * len(data.classes)
        return self.fit.thinned(self.most_draws) if self.most_draws else self.fit.affordable(work)


def _and_newcomer(fit: ClassFit, confusion: np.ndarray) -> np.ndarray:
    """Draws of the workers' matrices, with one more for anybody new: the mean of the model's
    prior, or of the crowd where the model learns its population."""
    newcomer = fit.constants.get("newcomer", confusion.mean(axis=1, keepdims=True))
    return np.append(confusion, np.broadcast_to(newcomer, confusion[:, :1].shape), axis=1)


def _over_kinds(fit: ClassFit, data: Annotations, positions: np.ndarray) -> np.ndarray:
    """An item's kind, such as its easiness, may be unknown. It is summed out with the class: the
    kernel is given each pair of a kind and a class as if it were a class."""
    data, pattern = without_repeats(fit, data)
    per_vote = isinstance(emission_of(fit), ByVote)
    offsets, worker, label, gold = data.codes
    n_items = len(data.items)
    n_workers = len(fit.data.workers)
    n_classes = len(data.classes)
    rows = np.minimum(worker, n_workers) * np.int32(n_classes) + label
    n_kinds = len(kind_shares(fit))

    # Where items differ, a fitted worker's vote on a fitted item has a row of its own.
    item = fit.data.items.get_indexer(data.items)[data.codes.item]
    own = np.flatnonzero((item >= 0) & (worker < n_workers) & per_vote)
    own = own[np.argsort(item[own], kind="stable")]
    starts = item[own].searchsorted(np.arange(len(fit.data.items) + 1))
    known = replace(fit.data, codes=Codes(starts, worker[own], label[own], fit.data.codes.gold))
    rows[own] = (n_workers + 1) * n_classes + np.arange(len(own))

    shares = np.repeat(kind_shares(fit), n_classes)
    total = np.zeros((n_items, n_kinds * n_classes))
    votes = offsets.copy(), rows, np.full_like(gold, -1)
    for draws in chunks(fit, positions):
        kinds = [as_table(_and_newcomer(fit, kind)) for kind in emission_of(fit).kinds(draws)]
        if len(own):
            theirs = emission_of(fit).table(draws, known)
            kinds = [np.append(table, theirs, axis=1) for table in kinds]
        priors, row = draws_of_rows(draws, data.covariates)
        add_posterior(
            np.tile(priors, n_kinds) * shares, np.concatenate(kinds, axis=-1), (*votes, row), total
        )
    by_class = total.reshape(n_items, n_kinds, n_classes).sum(axis=1)
    return never_certain(by_class / len(positions), gold)[pattern]


def posterior_classes(fit: ClassFit, data: Annotations, positions: np.ndarray) -> np.ndarray:
    """P(true class | votes), items by classes, for votes by the fit's own workers."""
    if factored_of(fit) or _are_weighted(fit):
        return _by_points(fit, data, positions)
    if isinstance(emission_of(fit), ByKind):
        return _over_kinds(fit, data, positions)
    votes = emission_of(fit).votes(data)[:3]

    def add_up(part: np.ndarray) -> np.ndarray:
        total = np.zeros((len(data.items), len(data.classes)))
        for draws in chunks(fit, part):
            tables = emission_of(fit).table(draws, data)
            priors, row = draws_of_rows(draws, data.covariates)
            add_posterior(priors, tables, (*votes, row), total)
        return total

    first, *rest = in_threads(add_up, np.array_split(positions, min(_THREADS, len(positions))))
    return never_certain(sum(rest, first) / len(positions), data.codes.gold)


def _are_weighted(fit: ClassFit) -> bool:
    weights = weights_of(fit)
    return weights is not None and not weights.are_plain


def _by_points(fit: ClassFit, data: Annotations, positions: np.ndarray) -> np.ndarray:
    """Without the kernels, which take neither weights nor factored matrices."""
    weights = weights_of(fit)
    weights = weights and weights.with_newcomer()
    data = as_fitted(data, len(fit.data.workers) + 1)
    total = np.zeros((len(data.items), len(data.classes)))
    for position in positions[:, None]:
        terms, matrices = mean_point(fit, position)
        total += Point(terms, matrices.with_newcomer()).classes(data, weights, len(fit.data.items))
    return total / len(positions)


def posterior_interval(fit: ClassFit, draws: np.ndarray, ci_prob: float) -> np.ndarray:
    """Equal-tailed; NaN for a point estimate."""
    bounds = np.quantile(draws, tails(ci_prob), axis=0)
    return np.full_like(bounds, np.nan) if fit.is_point else bounds
