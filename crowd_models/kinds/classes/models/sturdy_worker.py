"""Sturdy Worker: the model that `aggregate` fits. It holds up when workers share their mistakes.

Its Gibbs updates are in `kernels.log_linear`. Its M-step, `maximise`, is those updates with each
draw replaced by its mean. That is in NumPy so that it needs no compiling, and so that with many
classes it can work on sums, and never build a matrix.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr

from crowd_models._util.arguments import ById, TableLike, numbers, positive
from crowd_models._util.arrays import mean_shares, softmax_rows, tied_for_best
from crowd_models._util.errors import InputError
from crowd_models.core.fit import Draws
from crowd_models.data.item_tables import Groups
from crowd_models.kinds.classes.class_prior import TERM_DIMS, Shares
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.data import CONFUSION_DIMS, Annotations, VotesLike, described_votes
from crowd_models.kinds.classes.emissions import (
    ByWorker,
    Dense,
    Factored,
    Margins,
    Matrices,
    refuse_if_too_large,
)
from crowd_models.kinds.classes.kernels.log_linear import Gamma, Parameters, Prior, update
from crowd_models.kinds.classes.specification import (
    Specification,
    WorkerModel,
    read_class_prior,
    specified,
    with_shared_docs,
)
from crowd_models.kinds.classes.tallies import by_item, tally, with_known
from crowd_models.kinds.classes.weights import Survey, Weights, survey

if TYPE_CHECKING:
    import pymc as pm

MOST_CELLS = 1_000_000
"""Of workers × classes². The quirks fade out on the way there, so that no matrix is needed."""
_FIRST_STEPS = 3
_TRACE = 1e-3  # of a vote, so that an item without any has even shares
_DIMS = TERM_DIMS | {
    "confusion": CONFUSION_DIMS,
    "crowd_error": (),
    "error": ("worker",),
    "mistakes": CONFUSION_DIMS[1:],
    "habit": ("worker", "given_class"),
}


@with_shared_docs
def sturdy_worker(
    data: VotesLike,
    *,
    correlation: float = CONSTANTS.usual_correlation,
    crowd_skill_prior: ById | None = None,
    pooling_prior: ById | None = None,
    habit_prior: ById = CONSTANTS.habit_shape,
    mistakes_prior: ById = CONSTANTS.mistakes_shape,
    prevalence: Shares | None = None,
    prevalence_prior: ById | None = None,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
) -> pm.Model:
    """Confusion matrices held near a simple form, as firmly as workers share their mistakes.

        confusion[j, k, l] ∝ mistakes[k, l] · habit[j, l] · quirk[j, k, l]
                             · (crowd_error · error[j] if l ≠ k)

    Every factor has a gamma prior. At the priors' means all workers are equally good, their
    mistakes lean to the common classes, and the class shares are near the vote shares. Shared
    mistakes do not average out as votes add up, so the priors grow with the votes, in proportion
    to ``correlation``.

    Repeated and copied votes count for less than 1, and an item leans to the classes that its
    workers were handed. Neither happens in a study that shows no sign of it. The manual's page on
    calibration has the equations.

    Parameters
    ----------
    $data
    correlation
        Of two workers' mistakes on one item, from 0 to 1. The default is that of a typical crowd.
        `aggregate` estimates it.
    crowd_skill_prior
        ``(a, b)``: as if the crowd had known the answer a times and guessed b times.
        ``crowd_error``, the odds of a guess, is Gamma(b, a). By default (4, 2), or (5, 0.5) with
        ``item_prior`` or ``features``.
    pooling_prior
        How many votes in each row of a matrix the simple form is worth: a median, and the standard
        deviation of its log. The quirks get the variance that this implies. By default, 8K exactly.
    habit_prior, mistakes_prior
        The shapes of those factors' gammas: one number, or one per class.
    $prevalence
    prevalence_prior
        Otherwise the shares are learned, under a Dirichlet with this concentration: one number, or
        one per class. By default it is centred on the vote shares.
    $item_tables

    Returns
    -------
    pymc.Model
        For `sample`, `fit_em` or `pm.sample`. Its variables are ``prevalence``, ``confusion`` and
        those above.

    Examples
    --------
    >>> point = cm.fit_em(cm.sturdy_worker(votes))
    >>> cm.evaluate(point, truth).accuracy > 0.9
    True
    """
    import pymc as pm

    from crowd_models.kinds.classes.likelihood import attach_votes, model_coordinates

    data = described_votes(data, groups, item_prior, features)
    refuse_if_too_large(len(data.workers), len(data.classes))
    surveyed = survey(data)
    specification = specify(
        data,
        surveyed,
        vote_sums(data, surveyed.weights),
        correlation=correlation,
        crowd_skill_prior=crowd_skill_prior,
        pooling_prior=pooling_prior,
        habit_prior=habit_prior,
        mistakes_prior=mistakes_prior,
        prevalence=prevalence,
        prevalence_prior=prevalence_prior,
    )
    prior = specification.prior
    is_right = np.eye(len(data.classes), dtype=bool)

    with pm.Model(coords=model_coordinates(data)) as model:
        crowd_error = pm.Gamma("crowd_error", *np.ravel(prior.crowd_error))
        error = pm.Gamma("error", *prior.error, dims="worker")
        mistakes = pm.Gamma("mistakes", *prior.mistakes, dims=CONFUSION_DIMS[1:])
        habit = pm.Gamma("habit", *prior.habit, dims=("worker", "given_class"))
        odds = pm.math.where(is_right, 1, crowd_error * error[:, None, None])
        odds *= mistakes * habit[:, None]
        if prior.has_quirks:
            odds *= pm.Gamma("quirk", *prior.quirk, dims=CONFUSION_DIMS)
        confusion = odds / odds.sum(axis=-1, keepdims=True)
        confusion = pm.Deterministic("confusion", confusion, dims=CONFUSION_DIMS)
        attach_votes(data, specification.class_prior.variables(), confusion, surveyed.weights)

    return specified(model, specification)


class VoteSums(NamedTuple):
    """Sums of the weighted votes, which add up over shards of the items."""

    shares: np.ndarray
    """Each item's vote shares, sharpened and summed by group and class."""
    labels: np.ndarray
    """The majority's labels, likewise."""
    unchecked: np.ndarray
    """The shares, as far as the fit leaves the items' votes out."""
    votes: np.ndarray
    fitted: np.ndarray
    """By worker: the weight of all their votes, and of those that the fit uses."""


def vote_sums(data: Annotations, weights: Weights) -> VoteSums:
    codes = data.codes
    shares = weighted_guess(data, weights, np.full(len(data.classes), _TRACE))
    # Stray votes swell a rare class's share of the votes. Squaring discounts them.
    is_judged = ((codes.sizes > 0) | (codes.gold >= 0))[:, None]
    shares = mean_shares(shares**2) * is_judged
    members = data.covariates.members()
    of_votes = weights.of_votes(codes)
    in_fit = weights.in_fit(data)
    left_out = np.bincount(codes.item, 1 - in_fit / of_votes, len(shares)) / codes.sizes.clip(1)
    return VoteSums(
        shares=members @ shares,
        labels=members @ (mean_shares(tied_for_best(shares)) * is_judged),
        unchecked=members @ (shares * left_out[:, None]),
        votes=np.bincount(codes.worker, of_votes, len(data.workers)),
        fitted=np.bincount(codes.worker, in_fit, len(data.workers)),
    )


def weighted_guess(data: Annotations, weights: Weights, smoothing: np.ndarray) -> np.ndarray:
    """`first_guess` by weighted votes, to which each item adds ``smoothing``."""
    codes = data.codes
    of_votes = weights.of_votes(data.codes)
    guess = tally(data, of_votes * weights.answer_weight[codes.worker]) + smoothing
    if weights.exposure.any():
        guess *= softmax_rows(by_item(codes, codes.worker, weights.exposure, of_votes))
    return mean_shares(with_known(guess, codes.gold))


def first_smoothing(sums: VoteSums) -> np.ndarray:
    """Nothing contradicts a lone vote, so EM would be slow to revise one that began as certain."""
    return CONSTANTS.start_smoothing * mean_shares(sums.shares.sum(axis=0) + 1)


def specify(
    data: Annotations,
    surveyed: Survey,
    sums: VoteSums,
    *,
    correlation: float = CONSTANTS.usual_correlation,
    crowd_skill_prior: ById | None = None,
    pooling_prior: ById | None = None,
    habit_prior: ById = CONSTANTS.habit_shape,
    mistakes_prior: ById = CONSTANTS.mistakes_shape,
    prevalence: Shares | None = None,
    prevalence_prior: ById | None = None,
) -> Specification:
    """`sturdy_worker` without its PyMC graph. ``data`` can be a sample of the items."""
    n_classes = len(data.classes)
    rho = numbers("correlation", correlation)
    if rho.shape or not 0 <= rho <= 1:
        raise InputError(f"correlation must be a number from 0 to 1, not {correlation!r}.")
    if crowd_skill_prior is None:
        crowd_skill_prior = (
            CONSTANTS.skill_beside_classifier if data.covariates.by_item else CONSTANTS.crowd_skill
        )
    given = {
        "correlation": rho,
        "crowd_skill_prior": positive("crowd_skill_prior", crowd_skill_prior, (2,)),
        "habit_prior": positive("habit_prior", habit_prior, (n_classes,)),
        "mistakes_prior": positive("mistakes_prior", mistakes_prior, (n_classes,)),
    }
    if pooling_prior is not None:
        given["pooling_prior"] = positive("pooling_prior", pooling_prior, (2,))
    settings = {name: value.tolist() for name, value in given.items()}

    class_prior = read_class_prior(data, prevalence, prevalence_prior)
    settings |= class_prior.settings
    if prevalence is None and prevalence_prior is None:
        class_prior = class_prior.anchored(_anchor(surveyed, sums, float(rho)))
        settings["prevalence_prior"] = None
    if prevalence is None:
        class_prior = class_prior.anchored(sums.unchecked)
    prior = _prior(surveyed, sums, **given)
    return Specification(class_prior, WORKER_MODEL, prior, settings, weights=surveyed.weights)


PRIORS = tuple(specify.__kwdefaults__ or ())
"""The arguments that `aggregate` passes on."""


def _anchor(surveyed: Survey, sums: VoteSums, correlation: float) -> np.ndarray:
    """Prior items, by group and class, as the votes have them.

    A class can be made out of noise, and the more easily the more workers there are to fit it.
    Shared mistakes can do the same on any scale, unless lopsided votes point to a rare class.
    """
    overall = mean_shares(sums.shares.sum(axis=0) + 1)
    evenness = (1 - overall @ overall) / (1 - 1 / len(overall))
    n_workers = surveyed.weights.answer_weight @ (sums.fitted > 0)
    against_noise = CONSTANTS.items_per_worker * n_workers / max(sums.shares.sum(), 1)
    against_twins = CONSTANTS.twins_gain * surveyed.groups.unresolved
    at_labels = (against_noise + against_twins) * sums.labels
    return at_labels + CONSTANTS.shares_gain * correlation * evenness**2 * sums.shares


def _prior(
    surveyed: Survey,
    sums: VoteSums,
    correlation: np.ndarray,
    crowd_skill_prior: np.ndarray,
    habit_prior: np.ndarray,
    mistakes_prior: np.ndarray,
    pooling_prior: np.ndarray | None = None,
) -> Prior:
    answers = surveyed.answers.counts
    answer_weight = surveyed.weights.answer_weight
    n_workers, n_classes = answers.shape
    per_answer = (correlation + surveyed.groups.unresolved / 2) * sums.fitted[:, None] / n_classes
    per_cell = per_answer / n_classes

    shares = mean_shares(sums.shares.sum(axis=0) + 1)
    # The usual lean would explain away a lone vote for a rare class, though nothing shows it to be
    # wrong. So as far as votes are lone, mistakes lean further, and the vote stands.
    lone = surveyed.sums.alone.sum() / max(answers.sum(), 1)
    usual_mistakes = np.where(np.eye(n_classes), 1, mean_shares(shares ** (CONSTANTS.lean + lone)))
    is_favourite = answers == answers.max(axis=1, keepdims=True)
    usual_habit = np.where(
        is_favourite, 1, np.maximum(answer_weight, CONSTANTS.least_habit)[:, None]
    )

    quirk = _gamma(1, np.ones((0, 0, 0)))
    room = 1 - n_workers * n_classes**2 / MOST_CELLS
    if room > 0:
        shape = (
            CONSTANTS.quirk_shape if pooling_prior is None else _per_cell(pooling_prior, n_classes)
        )
        shape = (shape + CONSTANTS.quirk_gain * per_cell[:, None]) / room
        quirk = _gamma(shape, np.ones((n_workers, n_classes, n_classes)))

    # Lone votes show each worker's habits, which a crowd that is worse than chance fits best.
    # They are no evidence of that, so as far as the fit uses them, the crowd's skill is held.
    lone_in_fit = surveyed.weights.alone @ surveyed.sums.alone.sum(axis=1)
    held = CONSTANTS.skill_gain * correlation * lone_in_fit
    known, guessed = crowd_skill_prior * (1 + held / crowd_skill_prior.sum())
    return Prior(
        crowd_error=Gamma(np.array([guessed]), np.array([known])),
        error=_gamma(
            CONSTANTS.error_shape + CONSTANTS.twins_gain * surveyed.groups.unresolved * sums.fitted,
            np.ones(n_workers),
        ),
        mistakes=_gamma(
            mistakes_prior + CONSTANTS.mistakes_gain * (answer_weight @ per_cell), usual_mistakes
        ),
        habit=_gamma(habit_prior + CONSTANTS.habit_gain * per_answer, usual_habit),
        quirk=quirk,
    )


def _per_cell(pooling_prior: np.ndarray, n_classes: int) -> float:
    """A quirk's variance goes as 1 / pooling, so this is the harmonic mean of the log-normal."""
    median, spread = pooling_prior
    return median * math.exp(-(spread**2) / 2) / n_classes


def _gamma(shape: np.ndarray | float, mean: np.ndarray) -> Gamma:
    shapes = np.broadcast_to(shape, mean.shape).astype(float)
    return Gamma(shapes, shapes / mean)


def start(prior: Prior, counts: np.ndarray | Margins, design: None) -> Parameters:
    shape = (0, 0, 0) if isinstance(counts, Margins) else counts.shape
    parameters = Parameters._make([*(each.shape / each.rate for each in prior), np.empty(shape)])
    for _ in range(_FIRST_STEPS):
        maximise(parameters, prior, counts, design, np.empty(shape))
    return parameters


def flatten(prior: Prior) -> Prior:
    """Free quirks can give any matrix, whatever the other factors are."""
    if not prior.has_quirks:
        raise InputError("This study is too large for sturdy_worker's maximum likelihood.")
    return prior._replace(quirk=_gamma(1e-12, np.ones(prior.quirk.shape.shape)))


def factored(values: Draws) -> Factored | None:
    if np.size(values.get("confusion", ())):
        return None
    factors = (values[name] for name in ("crowd_error", "error", "mistakes", "habit"))
    return simple_odds(*factors).normalised()


def simple_odds(
    crowd_error: np.ndarray, error: np.ndarray, mistakes: np.ndarray, habit: np.ndarray
) -> Factored:
    """The product of all the factors but the quirks."""
    return Factored(np.ones(habit.shape), mistakes, habit, crowd_error * error)


def maximise(
    p: Parameters, prior: Prior, counts: np.ndarray | Margins, design: None, table: np.ndarray
) -> float:
    """Overwrite ``p``, and ``table`` unless the counts are `Margins`. Return the log prior."""
    seen = counts if isinstance(counts, Margins) else Dense(counts.mT)
    sizes = seen.by_true
    misses = _misses(seen)

    def due() -> Matrices:
        odds = _odds(p)
        return odds.scaled(sizes / odds.by_true)

    _scale(p.crowd_error, prior.crowd_error, misses.sum(), _misses(due()).sum())
    _scale(p.error, prior.error, misses, _misses(due()))
    _scale(p.mistakes, prior.mistakes, seen.by_cell, due().by_cell)
    _scale(p.habit, prior.habit, seen.by_given, due().by_given)
    if p.quirk.size and isinstance(seen, Dense):
        _scale(p.quirk, prior.quirk, seen.values, due().dense())
    _climb_ridges(p, prior)

    if isinstance(seen, Dense):
        odds = _odds(p)
        p.confusion[:] = odds.scaled(1 / odds.by_true).dense()
        table[:] = p.confusion.mT
    return sum(_log_density(factor, gamma) for factor, gamma in zip(p, prior, strict=False))


def _odds(p: Parameters) -> Matrices:
    simple = simple_odds(p.crowd_error, p.error, p.mistakes, p.habit)
    return Dense(simple.dense() * p.quirk) if p.quirk.size else simple


def _misses(counts: Matrices | Margins) -> np.ndarray:
    return np.maximum((counts.by_true - counts.diagonal).sum(axis=1), 0)


def _scale(factor: np.ndarray, prior: Gamma, seen: np.ndarray, due: np.ndarray) -> None:
    factor *= (prior.shape + seen) / (prior.rate * factor + due)


def _log_density(factor: np.ndarray, prior: Gamma) -> float:
    """It is 0 at the mode."""
    ratio = factor * prior.rate / prior.shape
    # Not a dot product, for which BLAS would wake threads that then spin beside the sampler's.
    return float(np.sum(prior.shape * (np.log(ratio) - ratio + 1)))


def _climb_ridges(p: Parameters, prior: Prior) -> None:
    """No move changes the confusion."""
    is_wrong = ~np.eye(len(p.mistakes), dtype=bool)
    crowd_error, error, mistakes, habit, quirk = zip(p, prior, strict=False)
    _trade(crowd_error, error, (0,))
    _trade(crowd_error, mistakes, (0, 1), is_wrong)
    if p.quirk.size:
        _trade(error, quirk, (1, 2), is_wrong)
        _trade(habit, quirk, (1,))
        _trade(mistakes, quirk, (0,))
    for factor, (shape, rate) in mistakes, habit, quirk:  # the scale of a row cancels
        factor *= shape.sum(axis=-1, keepdims=True) / (rate * factor).sum(axis=-1, keepdims=True)


def _trade(
    coarse: tuple[np.ndarray, Gamma],
    fine: tuple[np.ndarray, Gamma],
    axes: tuple[int, ...],
    cells: np.ndarray | bool = True,
) -> None:
    """Multiply each coarse factor by the best t, and divide the ``cells`` along ``axes`` by it."""
    factor, prior = coarse
    parts, of_parts = fine
    power = prior.shape - (of_parts.shape * cells).sum(axis=axes)
    up = prior.rate * factor
    down = (of_parts.rate * parts * cells).sum(axis=axes)
    # Two forms of a quadratic's root: each is exact where the other would cancel.
    larger = np.sqrt(power**2 + 4 * up * down) + np.abs(power)
    t = np.where(power > 0, larger / (2 * up), 2 * down / larger)
    factor *= t
    covered = [1 if axis in axes else n for axis, n in enumerate(parts.shape)]
    parts /= np.where(cells, t.reshape(covered), 1)


def known_posterior(values: Draws) -> xr.Dataset:
    """`posterior_of`, without building the model."""
    posterior = xr.Dataset()
    for name, draws in values.items():
        dims = "chain", "draw", *_DIMS[name]
        posterior[name] = dims, draws.reshape(draws.shape[: len(dims)])
    return posterior


WORKER_MODEL = WorkerModel(
    name="sturdy_worker",
    factory=sturdy_worker,
    start=start,
    update=update,
    maximise=maximise,
    flatten=flatten,
    weighs_votes=True,
    emission=ByWorker(factored=factored),
)
