"""Sturdy Worker: the model that `aggregate` fits. It holds up when workers share their mistakes.

It is `kernels.log_linear` with each draw replaced by its mean. It is in NumPy so that it needs no
compiling, and so that with many classes it can work on sums, and never build a matrix.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr
from scipy.sparse import csr_array
from scipy.special import softmax

from crowd_models._util.arguments import ById, TableLike, numbers, positive
from crowd_models._util.arrays import mean_shares, tied_for_best
from crowd_models._util.errors import InputError
from crowd_models.core.fit import Draws
from crowd_models.data.item_tables import Groups
from crowd_models.kinds.classes.class_prior import TERM_DIMS, Shares, read_class_prior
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
from crowd_models.kinds.classes.specification import Specification, WorkerModel, specified
from crowd_models.kinds.classes.tallies import by_item, tally
from crowd_models.kinds.classes.weights import Survey, Weights, survey

if TYPE_CHECKING:
    import pymc as pm

USUAL_CORRELATION = 0.06
MOST_CELLS = 1_000_000
"""Of workers × classes². The quirks fade out on the way there, so that no matrix is needed."""
PRIORS = (
    "correlation",
    "crowd_skill_prior",
    "pooling_prior",
    "habit_prior",
    "mistakes_prior",
    "prevalence",
    "prevalence_prior",
)
_CROWD_SKILL_PRIOR = (4, 2)
# Little shows whether a lone vote or a classifier is wrong, so the vote gets the benefit.
_BESIDE_A_CLASSIFIER = (5, 0.5)
_ERROR_SHAPE, _MISTAKES_SHAPE, _HABIT_SHAPE, _QUIRK_SHAPE = 1.2, 10, 10, 8
# What each prior gains for each vote that it governs, at a correlation of 1.
_MISTAKES_GAIN, _HABIT_GAIN, _QUIRK_GAIN, _SHARES_GAIN = 2.5, 1.5, 30, 30
_TWINS_GAIN = 2  # the same, where the votes cannot tell copies from experts
_ITEMS_PER_WORKER = 2
_LEAN = 0.5  # the power of its share by which a class draws wrong votes
_LEAST_HABIT = 1e-4
_DOUBT = 0.3  # votes, by which a first guess leans to the class shares
_FIRST_STEPS = 3
_DIMS = TERM_DIMS | {
    "confusion": CONFUSION_DIMS,
    "crowd_error": (),
    "error": ("worker",),
    "mistakes": CONFUSION_DIMS[1:],
    "habit": ("worker", "given_class"),
}


def sturdy_worker(
    data: VotesLike,
    *,
    correlation: float = USUAL_CORRELATION,
    crowd_skill_prior: ById | None = None,
    pooling_prior: ById | None = None,
    habit_prior: ById = _HABIT_SHAPE,
    mistakes_prior: ById = _MISTAKES_SHAPE,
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
    data
        `Annotations`, or a table with one row per vote.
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
    prevalence
        Fixes the class shares: "uniform", a sequence, or a mapping from class to share.
    prevalence_prior
        Otherwise the shares are learned, under a Dirichlet with this concentration: one number, or
        one per class. By default it is centred on the vote shares.
    groups, item_prior, features
        What is known about the items, by item id: a Series of groups, whose class shares are
        partly pooled; a classifier's probabilities, items by classes, whose ``trust`` is learned;
        a frame of numbers or categories, for a multinomial regression with ``coefficients``.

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
    import pymc as pm  # slow, and `aggregate` uses this file without it

    from crowd_models.kinds.classes.likelihood import attach_votes, model_coordinates

    data = described_votes(data, groups, item_prior, features)
    refuse_if_too_large(len(data.workers), len(data.classes))
    found = survey(data)
    specification = specify(
        data,
        found,
        opening(data, found.weights),
        correlation=correlation,
        crowd_skill_prior=crowd_skill_prior,
        pooling_prior=pooling_prior,
        habit_prior=habit_prior,
        mistakes_prior=mistakes_prior,
        prevalence=prevalence,
        prevalence_prior=prevalence_prior,
    )
    prior, is_right = specification.prior, np.eye(len(data.classes), dtype=bool)

    with pm.Model(coords=model_coordinates(data)) as model:
        crowd_error = pm.Gamma("crowd_error", *np.ravel(prior.crowd_error))
        error = pm.Gamma("error", *prior.error, dims="worker")
        mistakes = pm.Gamma("mistakes", *prior.mistakes, dims=CONFUSION_DIMS[1:])
        habit = pm.Gamma("habit", *prior.habit, dims=("worker", "given_class"))
        odds = pm.math.where(is_right, 1, crowd_error * error[:, None, None])
        odds *= mistakes * habit[:, None]
        if prior.quirk.shape.size:
            odds *= pm.Gamma("quirk", *prior.quirk, dims=CONFUSION_DIMS)
        confusion = odds / odds.sum(axis=-1, keepdims=True)
        confusion = pm.Deterministic("confusion", confusion, dims=CONFUSION_DIMS)
        attach_votes(data, specification.class_prior.variables(), confusion, found.weights)

    return specified(model, specification)


class Opening(NamedTuple):
    """Sums of the weighted votes, which add up over shards of the items."""

    shares: np.ndarray
    """Each item's vote shares, sharpened and summed by group and class."""
    labels: np.ndarray
    """The majority's labels, likewise."""
    unchecked: np.ndarray
    """The shares, as far as the fit does not hear the items' votes."""
    votes: np.ndarray
    fitted: np.ndarray
    """By worker: the weight of all their votes, and of those that the fit hears."""


def opening(data: Annotations, weights: Weights) -> Opening:
    codes, known = data.codes, data.covariates
    shares = weighted_guess(data, weights, np.full(len(data.classes), 1e-3))
    # Stray votes swell a rare class's share of the votes. Squaring discounts them.
    is_judged = ((codes.sizes > 0) | (codes.gold >= 0))[:, None]
    shares = mean_shares(shares**2) * is_judged
    group = known["groups"] if "groups" in known else np.zeros(len(shares), int)
    n_groups = len(known.group_names) if "groups" in known else 1
    items = np.arange(len(group))
    members = csr_array((np.ones(len(group)), (group, items)), (n_groups, len(group)))
    of_votes, in_fit = weights.of_votes(codes), weights.in_fit(data)
    unheard = np.bincount(codes.item, 1 - in_fit / of_votes, len(group)) / codes.sizes.clip(1)
    return Opening(
        shares=members @ shares,
        labels=members @ (mean_shares(tied_for_best(shares)) * is_judged),
        unchecked=members @ (shares * unheard[:, None]),
        votes=np.bincount(codes.worker, of_votes, len(data.workers)),
        fitted=np.bincount(codes.worker, in_fit, len(data.workers)),
    )


def weighted_guess(data: Annotations, weights: Weights, smoothing: np.ndarray) -> np.ndarray:
    """`first_guess` by weighted votes, to which each item adds ``smoothing``."""
    codes, of_votes = data.codes, weights.of_votes(data.codes)
    guess = tally(data, of_votes * weights.voice[codes.worker]) + smoothing
    if weights.exposure.any():
        guess *= softmax(by_item(codes, codes.worker, weights.exposure, of_votes), axis=1)
    known = codes.gold >= 0
    guess[known] = codes.gold[known, None] == np.arange(len(data.classes))
    return mean_shares(guess)


def first_smoothing(sums: Opening) -> np.ndarray:
    """Nothing contradicts a lone vote, so EM would be slow to doubt one that began as certain."""
    return _DOUBT * mean_shares(sums.shares.sum(axis=0) + 1)


def specify(
    data: Annotations,
    found: Survey,
    sums: Opening,
    *,
    correlation: float = USUAL_CORRELATION,
    crowd_skill_prior: ById | None = None,
    pooling_prior: ById | None = None,
    habit_prior: ById = _HABIT_SHAPE,
    mistakes_prior: ById = _MISTAKES_SHAPE,
    prevalence: Shares | None = None,
    prevalence_prior: ById | None = None,
) -> Specification:
    """`sturdy_worker` without its PyMC graph. ``data`` can be a sample of the items."""
    n_classes = len(data.classes)
    rho = numbers("correlation", correlation)
    if rho.shape or not 0 <= rho <= 1:
        raise InputError(f"correlation must be a number from 0 to 1, not {correlation!r}.")
    if crowd_skill_prior is None:
        crowd_skill_prior = _BESIDE_A_CLASSIFIER if data.covariates.by_item else _CROWD_SKILL_PRIOR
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
        class_prior = class_prior.anchored(_anchor(found, sums, float(rho)))
        settings["prevalence_prior"] = None
    if prevalence is None:
        class_prior = class_prior.anchored(sums.unchecked)
    prior = _prior(found, sums, **given)
    return Specification(class_prior, WORKER_MODEL, prior, settings, weights=found.weights)


def _anchor(found: Survey, sums: Opening, correlation: float) -> np.ndarray:
    """Prior items, by group and class, as the votes have them.

    A class can be made out of noise, and the more easily the more workers there are to fit it.
    Shared mistakes can do the same on any scale, unless lopsided votes point to a rare class.
    """
    overall = mean_shares(sums.shares.sum(axis=0) + 1)
    evenness = (1 - overall @ overall) / (1 - 1 / len(overall))
    n_workers = found.weights.voice @ (sums.fitted > 0)
    against_noise = _ITEMS_PER_WORKER * n_workers / max(sums.shares.sum(), 1)
    against_twins = _TWINS_GAIN * found.groups.unresolved
    at_labels = (against_noise + against_twins) * sums.labels
    return at_labels + _SHARES_GAIN * correlation * evenness**2 * sums.shares


def _prior(
    found: Survey,
    sums: Opening,
    correlation: np.ndarray,
    crowd_skill_prior: np.ndarray,
    habit_prior: np.ndarray,
    mistakes_prior: np.ndarray,
    pooling_prior: np.ndarray | None = None,
) -> Prior:
    answers, voice = found.answers.counts, found.weights.voice
    n_workers, n_classes = answers.shape
    per_answer = (correlation + found.groups.unresolved / 2) * sums.fitted[:, None] / n_classes
    per_cell = per_answer / n_classes

    shares = mean_shares(sums.shares.sum(axis=0) + 1)
    # The usual lean would explain away a lone vote for a rare class, though nothing shows it to be
    # wrong. So as far as votes are lone, mistakes lean further, and the vote stands.
    lone = (1 - found.weights.alone) @ found.habits.alone.sum(axis=1) / max(answers.sum(), 1)
    usual_mistakes = np.where(np.eye(n_classes), 1, mean_shares(shares ** (_LEAN + lone)))
    is_favourite = answers == answers.max(axis=1, keepdims=True)
    usual_habit = np.where(is_favourite, 1, np.maximum(voice, _LEAST_HABIT)[:, None])

    quirk = _gamma(1, np.ones((0, 0, 0)))
    if (room := 1 - n_workers * n_classes**2 / MOST_CELLS) > 0:
        shape = _QUIRK_SHAPE if pooling_prior is None else _per_cell(pooling_prior, n_classes)
        shape = (shape + _QUIRK_GAIN * per_cell[:, None]) / room
        quirk = _gamma(shape, np.ones((n_workers, n_classes, n_classes)))

    known, guessed = crowd_skill_prior
    return Prior(
        crowd_error=Gamma(np.array([guessed]), np.array([known])),
        error=_gamma(
            _ERROR_SHAPE + _TWINS_GAIN * found.groups.unresolved * sums.fitted, np.ones(n_workers)
        ),
        mistakes=_gamma(mistakes_prior + _MISTAKES_GAIN * (voice @ per_cell), usual_mistakes),
        habit=_gamma(habit_prior + _HABIT_GAIN * per_answer, usual_habit),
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
    if not prior.quirk.shape.size:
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
    sizes, misses = seen.by_true, _misses(seen)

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
    return float(np.vdot(prior.shape, np.log(ratio) - ratio + 1))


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
    (factor, prior), (parts, of_parts) = coarse, fine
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
    return xr.Dataset(
        {
            name: (
                ("chain", "draw", *_DIMS[name]),
                each if _DIMS[name] else each.reshape(each.shape[:2]),
            )
            for name, each in values.items()
        }
    )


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
