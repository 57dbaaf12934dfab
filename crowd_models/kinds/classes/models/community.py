"""Community: workers come in a few kinds (Winn and Bishop, ch. 7; Venanzi et al. 2014).

If members had exactly their community's capacity, memberships and item classes could not both be
summed out: the votes couple them. So each worker has a skill of their own, close to the
community's, and membership is summed out of that mixture prior.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from crowd_models._util.arguments import ById, TableLike, integer, positive
from crowd_models._util.errors import InputError
from crowd_models.core.fit import Draws
from crowd_models.data.ids import by_id
from crowd_models.data.item_tables import Groups
from crowd_models.kinds.classes.class_prior import Shares
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.data import CONFUSION_DIMS, VotesLike, described_votes
from crowd_models.kinds.classes.distributions import LogConfusion, NormalMixture, log_joint
from crowd_models.kinds.classes.emissions import ByWorker, one_coin
from crowd_models.kinds.classes.kernels.community import Parameters, Prior, update
from crowd_models.kinds.classes.likelihood import attach_votes, model_coordinates
from crowd_models.kinds.classes.specification import (
    Specification,
    WorkerModel,
    read_class_prior,
    specified,
    with_shared_docs,
)

_APART = 0.2  # the weight of even gaps in the first capacities, so that no two are equal


@with_shared_docs
def community(
    data: VotesLike,
    *,
    n_communities: int = 2,
    membership: ById | None = None,
    confusion: bool = False,
    spread: float | None = None,
    gaps_prior: ById | None = None,
    weights_prior: ById = 1,
    bias_spread: float = 1,
    prevalence: Shares | None = None,
    prevalence_prior: ById | None = None,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
) -> pm.Model:
    """Workers belong to communities whose capacities are ordered, lowest first, and above chance.

        community_gaps ~ Dirichlet(gaps_prior)
        community_capacity = the points at which the gaps cut the range from 1/K to 1
        community_weights ~ Dirichlet(weights_prior)
        skill[j] ~ Σ_m community_weights[m] · Normal(logit community_capacity[m], spread)
        capacity[j] = sigmoid(skill[j]), the probability that worker j is right

    Parameters
    ----------
    $data
    n_communities
        How many kinds of worker there are.
    membership
        Known communities, from 0 for the least able: a mapping from some or all workers, or a
        sequence with one entry per worker, None where it is unknown.
    confusion
        Give each community a confusion matrix. Skill then has an entry for each possible mistake,
        log(C[k, k] / ((K - 1) C[k, l])), and each community adds its own zero-sum
        ``community_bias`` to these entries. Their mean stays logit capacity.
    spread
        How far members' skills lie from their community's; 0 would be the textbook model. By
        default 0.4, or 0.8 with ``confusion``. With much less, NUTS cannot move a worker from one
        community to another.
    gaps_prior
        Concentrations for the ``n_communities + 1`` gaps. By default 1 for the first, and 2 for
        the others, which keeps communities apart and the best one short of perfect.
    weights_prior
        One concentration, or one per community.
    bias_spread
        The standard deviation of ``community_bias``, with ``confusion``.
    $prevalence
    $prevalence_prior
    $item_tables

    Returns
    -------
    pymc.Model
        For `sample`, `fit_em` or `pm.sample`. Its variables are ``prevalence``, those above, and
        ``membership``, each worker's probability of being in each community.

    Examples
    --------
    >>> model = cm.community(votes, n_communities=2, membership={0: 1})
    >>> model.named_vars_to_dims["membership"]
    ('worker', 'community')
    """
    data = described_votes(data, groups, item_prior, features)
    n_classes = len(data.classes)
    n = integer("n_communities", n_communities, 1)
    class_prior = read_class_prior(data, prevalence, prevalence_prior)
    known = _read_membership(membership, data.workers, n)
    gaps = positive("gaps_prior", [1] + [2] * n if gaps_prior is None else gaps_prior, (n + 1,))
    weights = positive("weights_prior", weights_prior, (n,))
    if spread is None:
        spread = CONSTANTS.matrix_spread if confusion else CONSTANTS.capacity_spread
    spread = float(positive("spread", spread, ()))
    bias_spread = float(positive("bias_spread", bias_spread, ()))
    n_skills = n_classes * (n_classes - 1) if confusion else 1
    # Known members are evidence on the weights, and the update is conjugate.
    sizes = weights + np.bincount(known[known >= 0], minlength=n)
    prior = Prior(known, gaps, sizes, spread**-2, spread**-2, bias_spread**-2, n_skills)

    coords = {"community": range(n), "gap": range(n + 1)}
    coords |= {"mistake": range(n_skills)} if confusion else {}
    with pm.Model(coords=model_coordinates(data) | coords) as model:
        cuts = pt.cumsum(pm.Dirichlet("community_gaps", gaps, dims="gap"))[:-1]
        capacity = (1 + (n_classes - 1) * cuts) / n_classes
        centre = pm.math.logit(pm.Deterministic("community_capacity", capacity, dims="community"))
        if confusion:
            bias = pm.ZeroSumNormal("community_bias", bias_spread, dims=("community", "mistake"))
            centre = centre[:, None] + bias
            dims = ("community", *CONFUSION_DIMS[1:])
            pm.Deterministic("community_confusion", _matrices(centre, n_classes), dims=dims)
        skill = _skill(centre, spread, known, sizes)
        if confusion:
            matrices = pm.Deterministic(
                "confusion", _matrices(skill, n_classes), dims=CONFUSION_DIMS
            )
        else:
            own = pm.Deterministic("capacity", pm.math.sigmoid(skill), dims="worker")
            matrices = one_coin(own, n_classes)
        attach_votes(data, class_prior.variables(), matrices)

    settings = {
        "n_communities": n,
        "membership": {str(data.workers[j]): int(known[j]) for j in np.flatnonzero(known >= 0)},
        "confusion": bool(confusion),
        "spread": spread,
        "gaps_prior": gaps.tolist(),
        "weights_prior": weights.tolist(),
        "bias_spread": bias_spread,
    }
    return specified(model, Specification(class_prior, WORKER_MODEL, prior, settings))


def _skill(
    centre: TensorVariable, spread: float, known: np.ndarray, sizes: np.ndarray
) -> TensorVariable:
    """Add the mixture prior on skill, and the memberships that it implies."""
    if len(sizes) > 1:
        weights = pm.Dirichlet("community_weights", sizes, dims="community")
    else:
        weights = pm.Deterministic("community_weights", pt.ones(1), dims="community")
    given = known[:, None]
    log_weights = pt.where(
        given < 0, pt.log(weights), np.where(given == np.arange(len(sizes)), 0, -np.inf)
    )
    dims = ("worker", "mistake")[: centre.ndim]
    skill = NormalMixture("skill", log_weights, centre, spread, size=len(known), dims=dims)
    membership = pm.math.softmax(log_joint(skill, log_weights, centre, spread), axis=-1)
    pm.Deterministic("membership", membership, dims=("worker", "community"))
    return skill


def _matrices(skill: TensorVariable, n_classes: int) -> TensorVariable:
    odds = -skill.reshape((-1, n_classes, n_classes - 1)) - np.log(n_classes - 1)
    return pt.exp(LogConfusion(n_classes)(odds))


def _read_membership(membership: ById | None, workers: pd.Index, n_communities: int) -> np.ndarray:
    """Each worker's community, or -1."""
    given = {} if membership is None else by_id("membership", membership, workers)
    if given is None:
        in_order = np.asarray(membership, object)
        if in_order.shape != workers.shape:
            raise InputError(
                f"membership has shape {in_order.shape}, but there are {len(workers)} "
                "workers. To give it for some of them, use a mapping from worker to community."
            )
        given = dict(enumerate(in_order))
    known = np.full(len(workers), -1)
    for position, value in given.items():
        if pd.isna(value):
            continue
        if value not in range(-1, n_communities):
            raise InputError(
                f"membership puts worker {workers[position]} in community {value!r}, but they are "
                f"numbered from 0, the least able, to {n_communities - 1}."
            )
        known[position] = value
    return known


def start(prior: Prior, counts: np.ndarray, design: None) -> Parameters:
    n_workers, n_classes, _ = counts.shape
    n = len(prior.weights)
    accuracy = (np.einsum("jkk->j", counts) + 2) / (counts.sum(axis=(1, 2)) + 3)
    # Each community starts at a quantile of the workers' lead over chance.
    lead = np.clip((n_classes * accuracy - 1) / (n_classes - 1), 0, 1)
    levels = (np.arange(n) + 0.5) / n
    cuts = (1 - _APART) * np.quantile(lead, levels) + _APART * levels
    capacity = (1 + (n_classes - 1) * cuts) / n_classes
    nearest = np.abs(accuracy[:, None] - capacity).argmin(axis=1)
    matrices = prior.n_skills > 1
    return Parameters(
        community_gaps=np.diff(cuts, prepend=0, append=1),
        community_capacity=capacity,
        community_weights=np.full(n, 1 / n),
        community_bias=np.zeros((n, prior.n_skills)),
        community_confusion=np.zeros((n * matrices, n_classes, n_classes)),
        skill=np.tile(np.log(accuracy / (1 - accuracy))[:, None], prior.n_skills),
        membership=np.eye(n)[np.where(prior.known < 0, nearest, prior.known)],
        capacity=accuracy,
        confusion=np.zeros((n_workers * matrices, n_classes, n_classes)),
    )


def worker_confusion(draws: Draws) -> np.ndarray:
    if "confusion" in draws:
        return draws["confusion"]
    return one_coin(draws["capacity"], draws["prevalence"].shape[-1])


def columns(means: Draws) -> dict[str, np.ndarray]:
    membership = means["membership"]
    own = {"capacity": means["capacity"]} if "capacity" in means else {}
    own["community"] = membership.argmax(axis=1)
    return own | {f"membership_{m}": column for m, column in enumerate(membership.T)}


WORKER_MODEL = WorkerModel(
    name="community",
    factory=community,
    start=start,
    update=update,
    flatten=lambda prior: prior._replace(pull=0.0),
    n_parameters=lambda n_classes: 1,
    emission=ByWorker(("capacity", "confusion"), worker_confusion),
    columns=columns,
)
