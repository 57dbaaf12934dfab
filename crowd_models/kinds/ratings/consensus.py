"""What the crowd makes of each item, before any gold."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from crowd_models.data.ratings import Ratings
from crowd_models.kinds.ratings import gaussian_worker, ordinal_worker
from crowd_models.kinds.shared.fit import AnswerFit

_FILES = {file.MODEL.name: file for file in (gaussian_worker, ordinal_worker)}
MODELS = {name: file.MODEL for name, file in _FILES.items()}

_RATINGS_TO_EARN_A_WEIGHT = 20
_WORK_PER_RATING = 200


class Consensus(NamedTuple):
    means: np.ndarray
    """Each item's expected score, given each draw of the workers: draws by items."""
    own_variance: np.ndarray
    """What would stay unknown of each score if the workers were known exactly."""

    @property
    def mean(self) -> np.ndarray:
        return self.means.mean(axis=0, dtype=float)


def model_file(fit: AnswerFit[Ratings]) -> ModuleType:
    return _FILES[fit.info.model]


def consensus_of(fit: AnswerFit[Ratings]) -> Consensus:
    data, weights = fit.data, ([cautious_weights(fit)] if fit.info.calibrated else [])
    means, variance = [], np.zeros(len(data.items))
    for draw in fit.affordable(_WORK_PER_RATING * max(data.n_votes, len(data.items))):
        mean, own = model_file(fit).item_scores(draw, data, *weights)
        means.append(mean)
        variance += own
    return Consensus(np.array(means), variance / len(means))


def cautious_weights(fit: AnswerFit[Ratings]) -> np.ndarray:
    """How much each worker's rating counts in `aggregate`.

    The model weighs a worker by slope / noise². But workers who share their mistakes, as LLM judges
    do, look precise to it. So nobody counts for more than the third best, or in a larger crowd the
    best quarter. A worker with few ratings stays near the middle weight.
    """
    n = np.bincount(fit.data.worker, minlength=len(fit.data.workers))
    slope, noise = (np.median(fit.draws[name], axis=0) for name in ("slope", "noise"))
    weights = slope / noise**2
    ranked = -np.sort(-np.abs(weights[n > 0]))
    most = ranked[max(min(2, len(ranked) // 2), len(ranked) // 4)]
    earned = n / (n + _RATINGS_TO_EARN_A_WEIGHT)
    middle = np.median(ranked)
    return np.clip(middle + earned * (weights - middle), -most, most)
