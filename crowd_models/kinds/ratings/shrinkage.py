"""From what the ratings say of each score to its posterior, under a prior learned from all items.

That prior is a mixture of normal distributions, so it can be skewed, heavy-tailed or two-humped.
Mixtures of each size are fitted by EM (Bovy, Hogg and Roweis 2011), and weighed by their BIC.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from crowd_models._util.arrays import evenly_spaced
from crowd_models.kinds.ratings.constants import CONSTANTS

_MOST_ROUNDS = 80
_SETTLED = 0.01  # a round's gain in log-likelihood
_MOST_ITEMS = 5000
_PARAMETERS_PER_HUMP = 3


class Evidence(NamedTuple):
    """By item, a normal likelihood of its score. An item without ratings has zeros."""

    pull: np.ndarray
    """The estimate times the precision."""
    precision: np.ndarray

    def beyond(self, centre: np.ndarray | float) -> "Evidence":
        """Of the score less ``centre``."""
        return Evidence(self.pull - self.precision * centre, self.precision)


class Mixture(NamedTuple):
    """Each field has a row per hump."""

    share: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    def given(self, evidence: Evidence) -> tuple["Mixture", float]:
        """Each item's posterior, and the log-likelihood less a constant."""
        pull, precision = evidence.beyond(self.mean)
        variance = self.variance / (1 + self.variance * precision)
        logs = np.log(self.share) + (np.log(variance / self.variance) + variance * pull**2) / 2
        logs += self.mean * (evidence.pull + pull) / 2
        top = logs.max(axis=0)
        share = np.exp(logs - top)
        total = share.sum(axis=0)
        posterior = Mixture(share / total, self.mean + variance * pull, variance)
        return posterior, float(np.sum(top + np.log(total)))

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = np.sum(self.share * self.mean, axis=0)
        return mean, np.sum(self.share * (self.variance + (self.mean - mean) ** 2), axis=0)


def shrunk(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each score. Scores should have a spread of about 1 or less."""
    rated = np.flatnonzero(evidence.precision > 0)
    rated = rated[np.argsort(evidence.pull[rated], kind="stable")]
    some = rated[evenly_spaced(_MOST_ITEMS, len(rated))]
    sample = Evidence(evidence.pull[some], evidence.precision[some])
    normal = _fitted(sample, 1, 0)
    narrowest = CONSTANTS.narrowest_hump * normal.variance.item()
    priors = [normal, *(_fitted(sample, n, narrowest) for n in range(2, CONSTANTS.most_humps + 1))]
    cost = _PARAMETERS_PER_HUMP * np.log(len(some) + 1) / 2
    chances = softmax([prior.given(sample)[1] - cost * len(prior.share) for prior in priors])
    means, variances = np.swapaxes([prior.given(evidence)[0].moments() for prior in priors], 0, 1)
    return Mixture(chances[:, None], means, variances).moments()


def _fitted(evidence: Evidence, n_humps: int, narrowest: float) -> Mixture:
    rough = evidence.pull / (evidence.precision + 1)
    # A hump is as if it had one more item, at the typical error's distance, and so never collapses.
    least = 1 / (np.median(evidence.precision) + 1)
    ends = np.linspace(rough.min(), rough.max(), 2 * n_humps + 1)
    variance = np.full((n_humps, 1), (rough.var() + least) / n_humps)
    prior = Mixture(np.full((n_humps, 1), 1 / n_humps), ends[1::2, None], variance)
    before = -np.inf
    for _ in range(_MOST_ROUNDS):
        (share, mean, variance), log_likelihood = prior.given(evidence)
        if abs(log_likelihood - before) < _SETTLED:
            break
        before = log_likelihood
        size = share.sum(axis=1, keepdims=True) + 1e-9
        centre = np.sum(share * mean, axis=1, keepdims=True) / size
        squares = np.sum(share * (variance + (mean - centre) ** 2), axis=1, keepdims=True)
        prior = Mixture(
            size / size.sum(), centre, np.maximum((squares + least) / size.clip(1), narrowest)
        )
    return prior
