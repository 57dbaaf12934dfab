"""Class shares that rest on random gold."""

import numpy as np
from scipy.special import ndtri

from crowd_models._util.arrays import mean_shares
from crowd_models.calibration.gold import FEWEST_RANDOM, GoldSample, gold_sample
from crowd_models.calibration.predictor import ROUGH, predictor_of
from crowd_models.data.annotations import Annotations
from crowd_models.data.gold import Chosen
from crowd_models.data.tallies import without_gold
from crowd_models.fit.fit import Fit
from crowd_models.summaries.intervals import hull, tails

_UNSEEN = 0.6  # items: each bound allows for a mistake that the gold happened to miss


def random_gold(fit: Fit) -> tuple[np.ndarray, GoldSample] | None:
    """The probabilities without gold, and the gold's kinds; None unless some of it is random."""
    is_declared = (fit.data.chosen == Chosen.RANDOM).any()
    if np.count_nonzero(fit.data.codes.gold >= 0) < FEWEST_RANDOM and not is_declared:
        return None
    blind = predictor_of(fit, blind=True, most_draws=ROUGH).probabilities(without_gold(fit.data))
    sample = gold_sample(blind, fit.data)
    return (blind, sample) if sample.random.any() else None


def prediction_powered(
    blind: np.ndarray, data: Annotations, sample: GoldSample, ci_prob: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the probabilities, corrected by their mean error on the random gold.

    This is prediction-powered inference, with a slope that keeps poor probabilities from doing
    harm. The other gold items are a stratum that is known exactly.
    """
    gold, n_classes = data.codes.gold, len(data.classes)
    voted = data.codes.sizes > 0
    picked = sample.known & ~sample.random
    rest, n = voted & ~picked, sample.random.sum()
    truth, guess = np.eye(n_classes)[gold[sample.random]], blind[sample.random]
    centred = guess - guess.mean(axis=0)
    slope = np.clip(((centred * truth).sum(axis=0) + 1) / ((centred**2).sum(axis=0) + 1), 0, 2)
    errors = truth - slope * guess
    mean_error, weight = errors.mean(axis=0), rest.sum() / voted.sum()
    known = np.bincount(gold[picked], minlength=n_classes) / voted.sum()
    share = known + weight * (slope * blind[rest].mean(axis=0) + mean_error)
    inside = mean_shares(np.maximum(share, 0.5 / voted.sum()))

    # One more item could have been wholly wrong, in the direction of each bound.
    surprise = np.array([-slope * blind[rest].max(axis=0), 1 - slope * blind[rest].min(axis=0)])
    surprise, unsampled = surprise - mean_error, 1 - n / rest.sum()
    spread = (n * errors.var(axis=0) + _UNSEEN * surprise**2) / max(n - 1, 1)
    variance = weight**2 * unsampled * spread / n + inside * (1 - inside) / voted.sum()
    shift = weight * unsampled * _UNSEEN * surprise / (n + _UNSEEN)
    bounds = share + shift + ndtri(tails(ci_prob))[:, None] * np.sqrt(variance)
    return inside, hull(bounds.clip(0, 1), inside)
