"""Whether who voted on what lets the workers' quality be learned at all."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crowd_models._util.errors import Problem
from crowd_models._util.wording import counted, listed
from crowd_models.calibration.gold import FEWEST_RANDOM
from crowd_models.calibration.informing import agrees
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import vote_shares
from crowd_models.fit.fit import Fit
from crowd_models.models.item_priors import TERM_DIMS, item_priors

_LEAST_LINKED = 0.9  # of the votes
_LEAST_SHARED = 0.1  # of the items
_SHARED_PER_WORKER = 5
_FEWEST_TRIPLES = 5


def priors_differ(fit: Fit) -> bool:
    """Whether the items' class priors differ, and the votes clearly bear that out."""
    if not fit.is_conditional:
        return False
    data, terms = fit.data, {name: fit.means[name] for name in TERM_DIMS if name in fit.means}
    priors = np.broadcast_to(
        item_priors(terms, data.covariates), (len(data.items), len(data.classes))
    )
    return agrees(priors[data.codes.sizes > 0], vote_shares(data)[data.codes.sizes > 0])


def design_problems(data: Annotations, have_priors: bool = False) -> list[Problem]:
    """Workers can be told apart only where they meet each other, or gold, on the same item.

    Class priors that differ stand in for a third worker (Hui and Walter 1980). If they differ from
    item to item, they also meet every worker.
    """
    if np.ptp(data.codes.label) == 0 and np.isin(data.codes.gold, (-1, data.codes.label[0])).all():
        text = (
            f"Every vote is {listed(data.classes[data.codes.label[:1]])}, so nothing shows whether "
            "these workers would notice another class. Add gold labels that include the others."
        )
        return [Problem("one_class", text)]
    if have_priors and data.covariates.by_item:
        return []
    item, worker, n_workers = data.codes.item, data.codes.worker, len(data.workers)
    meeting = np.flatnonzero((item[1:] == item[:-1]) & (worker[1:] != worker[:-1]))
    meetings = np.bincount(item[meeting], minlength=len(data.items))
    on_gold = data.codes.gold[item] >= 0
    shared = meetings > 0
    shared[item[on_gold]] = True
    remedy = "Have some items labelled by several workers, or add gold labels."
    if shared.sum() < min(_LEAST_SHARED * len(data.items), _SHARED_PER_WORKER * n_workers):
        text = (
            f"There is too little overlap between workers: {counted(int(shared.sum()), 'item')} "
            f"of {len(data.items):,} had two workers or gold, so worker quality is mostly the "
            f"prior's. {remedy}"
        )
        return [Problem("overlap", text)]

    # Gold is one more node, which meets everyone who voted on a gold item.
    left = np.append(worker[meeting], worker[on_gold])
    right = np.append(worker[meeting + 1], np.full(on_gold.sum(), n_workers, np.int32))
    votes = np.bincount(_components(left, right, n_workers + 1)[worker])
    if votes.max() < _LEAST_LINKED * data.n_votes:
        text = (
            f"There is too little overlap between workers: they fall into "
            f"{np.count_nonzero(votes)} groups that share no item, so workers of different groups "
            f"cannot be compared. {remedy}"
        )
        return [Problem("overlap", text)]

    has_gold = len(np.unique(item[on_gold])) >= FEWEST_RANDOM
    if have_priors or has_gold or np.count_nonzero(meetings > 1) >= _FEWEST_TRIPLES:
        return []
    # Pairs suffice if they form a cycle of odd length. Such a cycle leads from a worker to their
    # double in a graph where every link crosses between the workers and their doubles.
    left, right = worker[meeting], worker[meeting + 1]
    sides = _components(np.append(left, right), np.append(right, left) + n_workers, 2 * n_workers)
    if (sides[:n_workers] == sides[n_workers:]).any():
        return []
    text = (
        "This design is not identified: workers only meet in pairs, and when two disagree the "
        "votes cannot show who is wrong. Accuracies and class shares then rest on the priors. Add "
        "a third worker on some items, 20 or more gold labels, or groups whose class shares differ."
    )
    return [Problem("unidentified", text)]


def _components(left: np.ndarray, right: np.ndarray, n_nodes: int) -> np.ndarray:
    links = coo_array((np.ones(len(left), bool), (left, right)), (n_nodes, n_nodes))
    return connected_components(links, directed=False)[1]
