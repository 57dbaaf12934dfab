"""Correct the probabilities of tags by the gold.

A few gold items hardly move a model that has thousands of answers, even where it is wrong. So the
gold is regressed on the model's log-odds and on whether anyone ticked the tag, with a term for each
tag. The prior is that the model is right.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit

from crowd_models.data.tags import Tags
from crowd_models.kinds.shared.gold import RandomGold, random_gold
from crowd_models.kinds.shared.tables import mean_by

_SOFTENING = 3  # log-odds far beyond this count for little more
_SLOPE_SD, _SHIFT_SD, _TAG_SD = 0.3, 0.5, 0.4


def gold_sample(data: Tags) -> RandomGold:
    """Its mask is items by tags."""
    is_gold = data.known >= 0
    if not is_gold.any():
        return RandomGold(is_gold, [])
    shares = [mean_by(data.item, ticks, len(data.items)) for ticks in data.ticks.T]
    return random_gold(np.transpose(shares), is_gold, data.chosen)


def anchored(chance: np.ndarray, data: Tags) -> np.ndarray:
    """``chance`` is items by tags, and was computed without each item's own gold."""
    is_gold = gold_sample(data).mask
    if not is_gold.any():
        return chance
    n_tags, log_odds = len(data.tags), logit(chance)
    ticked = np.zeros(chance.shape, bool)
    answer, tag = np.nonzero(data.ticks)
    ticked[data.item[answer], tag] = True
    soft = _SOFTENING * np.arcsinh(log_odds / _SOFTENING)
    case = ticked * n_tags + np.arange(n_tags)

    shared = np.column_stack([soft[is_gold], ~ticked[is_gold], ticked[is_gold]])
    design = sparse.hstack(
        [shared, sparse.eye_array(2 * n_tags, format="csr")[case[is_gold]]]
    ).tocsr()
    sd = np.array([_SLOPE_SD, _SHIFT_SD, _SHIFT_SD, *[_TAG_SD] * 2 * n_tags])
    start, truth = log_odds[is_gold], data.known[is_gold]

    def loss(standard: np.ndarray) -> tuple[float, np.ndarray]:
        x = start + design @ (sd * standard)
        value = (np.logaddexp(0, x) - truth * x).sum() + standard @ standard / 2
        return value, sd * (design.T @ (expit(x) - truth)) + standard

    found = sd * minimize(loss, np.zeros(len(sd)), jac=True, method="L-BFGS-B").x
    return expit(log_odds + found[0] * soft + found[1:3][ticked.astype(int)] + found[3:][case])
