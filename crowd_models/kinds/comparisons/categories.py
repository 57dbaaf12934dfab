"""Scores by category of prompt: an item's own score, plus a shift that is pooled towards 0."""

import numpy as np
from scipy.special import logit

from crowd_models._util.errors import InputError
from crowd_models.core.fit import Fit
from crowd_models.data.ids import Column
from crowd_models.inference.effects import Effect, Values
from crowd_models.inference.laplace import Approximation, Likelihood, Slopes
from crowd_models.kinds.comparisons.constants import CONSTANTS
from crowd_models.kinds.comparisons.data import TIE, Comparisons
from crowd_models.kinds.comparisons.design import ScorePrior, centred, split
from crowd_models.kinds.comparisons.fast_fit import Terms, control_effects
from crowd_models.kinds.comparisons.gold import Ranking, ranking_of
from crowd_models.kinds.comparisons.weights import Clusters, late_weights

_MOST_CELLS = 50_000
_TINY = 1e-12


def rankings_by(fit: Fit[Comparisons], category: Column) -> list[Ranking]:
    """For each category of the comparisons. Only the reference's answers give the shifts."""
    data, overall = fit.data, ranking_of(fit)
    n_items, n_categories = len(data.items), len(category.values)
    if n_items * n_categories > _MOST_CELLS:
        raise InputError(
            f"{n_items:,} items in {n_categories:,} categories are too many. The limit is "
            f"{_MOST_CELLS:,} scores."
        )
    is_used = data.is_reference[data.worker]
    used = data.select(votes=is_used)
    cell = category.codes[is_used] * n_items + np.stack([used.left, used.right])
    terms = Terms(split(used, cell, n_items * n_categories), data.leads[is_used])
    found = _shifts(terms, fit, late_weights(used, fit.means["score"]))

    n_draws = len(overall.draws)
    shifts = found.draws(n_draws // 2 + 1, np.random.default_rng(1))["strength"][:n_draws]
    shifts = shifts.reshape(n_draws, n_categories, n_items)
    # An item's own score already holds the mean of its shifts, as its comparisons mix them.
    uses = np.bincount(cell.ravel(), minlength=shifts[0].size).reshape(n_categories, n_items)
    shifts -= np.sum(shifts * uses / np.maximum(uses.sum(axis=0), 1), axis=1, keepdims=True)
    return [
        overall._replace(draws=overall.draws + centred(each, overall.component))
        for each in shifts.swapaxes(0, 1)
    ]


def _shifts(terms: Terms, fit: Fit[Comparisons], late: np.ndarray) -> Approximation:
    """Workers are as the fit has them. Each item's level is free, so that no spread is lost."""
    means, n_items = fit.means, len(fit.data.items)
    item = terms.items % n_items
    habits = {"first": means["position_bias"]}
    habits |= {name: means["effect"][:, k] for k, name in enumerate(control_effects(fit.data))}
    if (terms.data.outcome == TIE).any():
        habits["logit_tie"] = logit(means["tie_rate"].clip(_TINY))
    terms.trust = means["reliability"][terms.data.worker]
    terms.prior = ScorePrior(0 * terms.prior.precision, 0 * terms.prior.matches)
    residuals = terms.residuals(habits | {"strength": means["score"][item]})
    # A worker's taste for an item is in all its categories, so it cancels from the shifts.
    terms.weight = late * Clusters(terms.data).weights(late * residuals, with_tastes=False)

    def by_cell(effect: Values) -> Values:
        return habits | {"strength": (means["score"] + effect["level"])[item] + effect["strength"]}

    def by_effect(slopes: list[Slopes]) -> list[Slopes]:
        own = [each for each in slopes if each.effect == "strength"]
        return own + [each._replace(effect="level", at=item[each.at]) for each in own]

    def evaluate(effect: Values) -> tuple[float, list[Slopes]]:
        total, slopes = terms.evaluate(by_cell(effect))
        return total, by_effect(slopes)

    likelihood = Likelihood(evaluate, lambda effect: by_effect(terms.fisher(by_cell(effect))))
    effects = {"strength": CONSTANTS.category_shift, "level": Effect(("item",), CONSTANTS.vague)}
    return Approximation(effects, {"cell": len(item), "item": n_items}, likelihood).fit()
