"""The measurements that set the standard: gold, which is exact, and reference workers' ratings."""

from typing import NamedTuple

import numpy as np

from crowd_models.core.fit import Fit, remembered
from crowd_models.kinds.ratings.consensus import worker_draws
from crowd_models.kinds.ratings.constants import CONSTANTS
from crowd_models.kinds.ratings.data import Ratings
from crowd_models.stats.agreement import say_numbers
from crowd_models.stats.design import RandomGold, random_gold
from crowd_models.stats.intervals import mean_by

_ROUNDS = 30


class Checks(NamedTuple):
    """By item, a measurement of its true score."""

    value: np.ndarray
    """NaN where there is none."""
    noise: np.ndarray
    """The variance of its error."""
    teaches: np.ndarray
    """Whether it can show how the other workers err."""
    unsplit: float = 0.0
    """The variance that is taken for the reference's noise, but may be the items' own."""

    def unexplained(self, variance: np.ndarray) -> np.ndarray:
        """The weight that is left for a prediction with this variance, beside the measurement."""
        return np.where(np.isnan(self.value), 1, self.noise / (self.noise + variance + 1e-300))

    def combined(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each score, from a prediction and the measurement."""
        rest = self.unexplained(variance)
        mean = rest * mean + (1 - rest) * np.nan_to_num(self.value)
        return mean, rest * variance + rest**2 * self.unsplit


def gold_sample(data: Ratings) -> RandomGold:
    """Gold on the best items, say, would pull every score up."""
    means = mean_by(data.item, data.value, len(data.items))
    return random_gold(means, data.is_gold, data.chosen)


@remembered
def checks_of(fit: Fit[Ratings]) -> Checks:
    data = fit.data
    is_random = gold_sample(data).mask
    if not data.has_judges:
        return Checks(data.known, np.zeros(len(data.items)), is_random)
    mean, size, squares = _reference_means(data)
    # Only two reference workers on one item tell their noise from what the others all miss.
    freedom = np.maximum(size - 1, 0).sum()
    guessed = CONSTANTS.noise_guess_worth / (CONSTANTS.noise_guess_worth + freedom)
    apart = np.mean(worker_draws(fit)["noise"][:, data.is_reference] ** 2)
    unsplit = guessed * CONSTANTS.reference_noise * apart
    noise = unsplit + (1 - guessed) * squares / max(freedom, 1)
    return Checks(
        value=np.where(data.is_gold, data.known, mean),
        noise=np.where(data.is_gold, 0, noise / np.maximum(size, 1)),
        teaches=is_random | ((size > 0) & ~data.is_gold),
        unsplit=unsplit,
    )


def _reference_means(data: Ratings) -> tuple[np.ndarray, np.ndarray, float]:
    """By item, the reference workers' mean and their number; and the squares around those means.

    A worker's offset is measured against the other reference workers alone. Against the judges, it
    would take in their bias on that worker's items.
    """
    own = data.is_reference[data.worker]
    item, worker = data.item[own], data.worker[own]
    say = say_numbers(item, worker)
    rating = mean_by(say, data.value[own], 0)  # a worker's repeats count once
    first = np.unique(say, return_index=True)[1]
    item, worker = item[first], worker[first]
    size = np.bincount(item, minlength=len(data.items))
    meetings = np.bincount(worker, size[item] > 1) + CONSTANTS.meetings_to_show_an_offset
    levelled = rating
    for _ in range(_ROUNDS):
        above = rating - mean_by(item, levelled, 0)[item]
        offset = (np.bincount(worker, above * (size[item] > 1)) / meetings)[worker]
        levelled = rating - (offset - offset.mean())
    mean = mean_by(item, levelled, len(data.items))
    return mean, size, float(np.sum((levelled - mean[item]) ** 2))
