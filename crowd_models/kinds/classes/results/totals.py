"""What the tables of shares and of workers rest on: sums over the votes, and intervals.

They add up over items, so a fit on Dask stores them in place of its votes.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtri

from crowd_models._util.arrays import mean_shares
from crowd_models._util.errors import InputError
from crowd_models.data.gold import Chosen
from crowd_models.kinds.classes.calibration.calibrated import ROUGH, Predictor, predictor_of
from crowd_models.kinds.classes.calibration.gold import GoldSample, gold_sample
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.posterior import ClassFit
from crowd_models.kinds.classes.tallies import answers_by_worker, without_gold
from crowd_models.stats.design import ENOUGH_GOLD
from crowd_models.stats.intervals import hull, tails

TOTALS = "totals"
_DIMS = {
    "answers": ("worker", "given_class"),
    "right": ("worker",),
    "class_sizes": ("true_class",),
    "labelled": ("true_class",),
}
# Without gold, a calibrated figure is taken to be as uncertain as a sample of this many items.
WORTH_WITHOUT_GOLD = 20
_UNSEEN = 0.6  # items: each bound allows for a mistake that the gold happened to miss


class Totals(NamedTuple):
    answers: np.ndarray
    """The number of votes by worker and class."""
    right: np.ndarray
    """By worker: the expected number of right votes."""
    class_sizes: np.ndarray
    """The expected number of items of each class, among those that have votes."""
    labelled: np.ndarray
    """The number of those items that get each label."""

    def to_dataset(self) -> xr.Dataset:
        return xr.Dataset({name: (_DIMS[name], value) for name, value in self._asdict().items()})


def add_up(predictor: Predictor, data: Annotations) -> Totals:
    codes, classes = data.codes, predictor.probabilities(data)
    right = np.bincount(codes.worker, classes[codes.item, codes.label], len(data.workers))
    voted = codes.sizes > 0
    labelled = np.bincount(classes.argmax(axis=1)[voted], minlength=len(data.classes))
    return Totals(answers_by_worker(data), right, voted @ classes, labelled)


def totals_of(fit: ClassFit) -> Totals:
    if fit.info.has_votes:
        return add_up(predictor_of(fit, most_draws=ROUGH), fit.data)
    stored = fit.idata[TOTALS].dataset if TOTALS in fit.idata.children else xr.Dataset()
    shape = len(fit.data.workers), len(fit.data.classes)
    if not set(_DIMS) <= set(stored) or stored["answers"].shape != shape:
        raise InputError("This is not a whole fit of a crowd model: it lacks its votes' totals.")
    return Totals._make(stored[name].to_numpy() for name in Totals._fields)


def answers_of(fit: ClassFit) -> np.ndarray:
    """``totals_of(fit).answers``, without the cost of the probabilities."""
    return answers_by_worker(fit.data) if fit.info.has_votes else totals_of(fit).answers


def posterior_interval(fit: ClassFit, draws: np.ndarray, ci_prob: float) -> np.ndarray:
    """Equal-tailed; NaN for a point estimate."""
    bounds = np.quantile(draws, tails(ci_prob), axis=0)
    return np.full_like(bounds, np.nan) if fit.is_point else bounds


def doubtful_interval(
    share: np.ndarray, n: ArrayLike, doubt: float, n_gold: int, ci_prob: float
) -> np.ndarray:
    """Jeffreys's interval for a share of ``n``, widened for the chance that all are misjudged."""
    worth = 1 / (1 / np.asarray(n) + doubt / (WORTH_WITHOUT_GOLD + n_gold))
    bounds = betaincinv(worth * share + 0.5, worth * (1 - share) + 0.5, tails(ci_prob)[:, None])
    return hull(bounds, share)


def random_gold(fit: ClassFit) -> tuple[np.ndarray, GoldSample] | None:
    """The probabilities without gold, and the gold's kinds; None unless some of it is random."""
    is_declared = (fit.data.chosen == Chosen.RANDOM).any()
    if np.count_nonzero(fit.data.codes.gold >= 0) < ENOUGH_GOLD and not is_declared:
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
