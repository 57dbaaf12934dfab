"""What the crowd makes of each item, before any gold or reference."""

from types import ModuleType
from typing import NamedTuple

import numpy as np
from scipy import sparse

from crowd_models._util.work import Budget
from crowd_models.core.fit import Draws, Fit, remembered
from crowd_models.inference.laplace import paired
from crowd_models.kinds.ratings import gaussian_worker, ordinal_worker
from crowd_models.kinds.ratings.constants import CONSTANTS
from crowd_models.kinds.ratings.data import Ratings
from crowd_models.kinds.ratings.plain import score_prior
from crowd_models.kinds.ratings.shrinkage import Evidence, shrunk
from crowd_models.stats.intervals import mean_by

_FILES = {file.MODEL.name: file for file in (gaussian_worker, ordinal_worker)}
MODELS = {name: file.MODEL for name, file in _FILES.items()}
_WORK_PER_RATING = 200
_WORK_PER_WORKER = 2000
_DRAWS_FOR_ITEMS = 100


class Consensus(NamedTuple):
    means: np.ndarray
    """Each item's expected score, given each draw of the workers: draws by items."""
    own_variance: np.ndarray
    """What would stay unknown of each score if the workers, and the groups' means, were known."""
    group_variance: np.ndarray
    """By group: what is unknown of its mean, as far as that moves its items' scores."""

    @property
    def mean(self) -> np.ndarray:
        return self.means.mean(axis=0, dtype=float)


def model_file(fit: Fit[Ratings]) -> ModuleType:
    return _FILES[fit.info.model]


@remembered
def worker_draws(fit: Fit[Ratings]) -> Draws:
    """Of each worker's ``offset``, ``slope`` and ``noise``, under either model."""
    draws = fit.paired_draws(_WORK_PER_WORKER * len(fit.data.workers))
    lines = [model_file(fit).worker_lines(draw, fit.data) for draw in draws]
    return {name: np.array([line[name] for line in lines]) for name in lines[0]}


@remembered
def rating_weights(fit: Fit[Ratings]) -> np.ndarray:
    """By worker: how much one of their ratings counts."""
    lines = {name: np.median(draws, axis=0) for name, draws in worker_draws(fit).items()}
    return model_file(fit).rating_weights(lines, fit.data)


@remembered
def _typical(fit: Fit[Ratings], name: str) -> float:
    """A root mean square over the ratings, each as far as it counts."""
    counts = np.abs(rating_weights(fit)) * np.bincount(fit.data.worker, None, len(fit.data.workers))
    return float(np.sqrt(np.average(np.mean(worker_draws(fit)[name] ** 2, axis=0), weights=counts)))


def shared_error(fit: Fit[Ratings]) -> float:
    """How far the whole crowd is from the truth, as other studies suggest."""
    if fit.data.reference is not None and not fit.data.has_judges:  # it defines the truth
        return 0
    return CONSTANTS.shared_noise * np.hypot(_typical(fit, "noise"), _typical(fit, "offset"))


def consensus_of(fit: Fit[Ratings], group: np.ndarray | None = None) -> Consensus:
    """Scores are shrunk towards those of all items, or of their ``group``."""
    data = fit.data
    level, unit, _ = gaussian_worker.standard_of(data)
    work = _WORK_PER_RATING * max(data.n_votes, len(data.items))
    if group is None:  # the workers' doubt is much of a group's, but little of one item's
        work = max(work, Budget.summary // _DRAWS_FOR_ITEMS)
    weights = rating_weights(fit) * data.in_crowd
    blocks, total = [], np.zeros((2, len(data.items)))
    for found in model_file(fit).evidence(fit.paired_draws(work), data, weights):
        pull, precision = unit * found.beyond(level).pull, unit**2 * found.precision
        centre = pull.sum(axis=1) / (precision.sum(axis=1) + 1)
        blocks.append((pull + centre[:, None]) / (precision + 1))
        total += pull.sum(axis=0), precision.sum(axis=0)
    rough = np.vstack(blocks)
    evidence = Evidence(*total / len(rough))

    if group is None:
        mean, variance = shrunk(evidence)
        of_groups = np.zeros(1)
    else:
        mean, variance, of_groups = _within_groups(evidence, group)
    means = level + unit * (mean - rough.mean(axis=0)) + unit * rough
    means += _unseen_offsets(fit, len(means))
    return Consensus(means, unit**2 * variance, unit**2 * of_groups)


def _within_groups(
    evidence: Evidence, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    mean, variance = shrunk(evidence)
    kept = 1 / (1 + (mean.var() + variance.mean()) * evidence.precision)
    of_groups = Evidence(*(np.bincount(group, kept * each) for each in evidence))
    # A wide prior on the groups' means only keeps those without ratings finite.
    precision = of_groups.precision + CONSTANTS.group_spread**-2
    centre = (of_groups.pull / precision)[group]
    deviation, variance = shrunk(evidence.beyond(centre))
    from_prior = mean_by(group, np.maximum(1 - variance * evidence.precision, 0), 0)
    return centre + deviation, variance, from_prior**2 / precision


def _unseen_offsets(fit: Fit[Ratings], n_draws: int) -> np.ndarray:
    """Draws by items. Where workers were given unlike items, the model takes the difference for
    the items'. Some of it may be the workers' after all."""
    data, prior = fit.data, score_prior(fit.data)
    parts = sparse.csr_array(
        (prior.part, (data.item, data.worker)), (len(data.items), len(data.workers))
    )
    sd = _typical(fit, "offset") * np.sqrt(prior.confounded)
    offsets = np.random.default_rng(0).normal(0, sd, (n_draws // 2, len(sd)))
    return np.pad(paired(offsets, -offsets), [(0, n_draws % 2), (0, 0)]) @ parts.T
