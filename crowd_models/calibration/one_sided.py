"""Workers who give only one answer, as a spammer or a keyword rule does.

The answer says nothing, but the choice of items can: a rule fires where its class is common.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import bdtrc

from crowd_models._util.arrays import mean_shares
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import tally

_FEWEST_VOTES = 5
_BY_CHANCE = 0.001  # of giving one answer so often, below which a worker is one-sided
_NEARLY_ALL = 0.9
_SMOOTHING = 0.25  # votes, added to an item's shares
_PRIOR_ITEMS = 4


def find_one_sided(answers: np.ndarray, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """Who is one-sided. And the *rules*: those of them who pick their items, if they supply most of
    what is known. With too few other votes to judge them by, rules are judged by one another."""
    votes, most, answer = answers.sum(axis=1), answers.max(axis=1), answers.argmax(axis=1)
    usual = (answers.sum(axis=0)[answer] - most + 1) / (votes.sum() - votes + 1)
    unlikely = (bdtrc(most - 1, votes, usual) < _BY_CHANCE) & (votes >= _FEWEST_VOTES)
    single, nearly = (votes > 0) & (most == votes), (votes > 0) & (most >= _NEARLY_ALL * votes)
    picky = votes < _NEARLY_ALL * n_items

    def prevail(workers: np.ndarray, others: np.ndarray) -> bool:
        return bool(votes[others].sum() < min(votes[workers].sum(), 2 * n_items))

    # Among rules, one that seldom fires or has a few stray votes is a rule too. Elsewhere a worker
    # who nearly always gives one answer may be the only one to know a rare class.
    candidates = nearly & unlikely & picky
    if prevail(candidates, ~nearly) and len(np.unique(answer[candidates])) > 1:
        return nearly, nearly & picky
    one_sided = single & unlikely
    return one_sided, one_sided & picky & prevail(one_sided & picky, ~one_sided)


def chosen_items(
    data: Annotations, one_sided: np.ndarray, rules: np.ndarray, heard: np.ndarray
) -> np.ndarray:
    """Sums over each one-sided worker's items, and then over all items, which add up over shards.

    The first is of ``heard``: the items' probabilities from the other workers, or 0 where there are
    none. The second is of the vote shares, without those who give one answer to everything.
    """
    votes = tally(data, (rules | ~one_sided)[data.codes.worker].astype(float))
    shares = mean_shares(votes + _SMOOTHING / len(data.classes))
    by_item = np.ones(data.n_votes), data.codes.worker, data.codes.offsets
    voted = csr_array(by_item, (len(data.items), len(data.workers))).T.tocsr()[one_sided]
    known = heard * (not rules.any())
    return np.array(
        [np.vstack([voted @ each, (data.codes.sizes > 0) @ each]) for each in (known, shares)]
    )


def lift_of(chosen: np.ndarray, answer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each one-sided worker's vote takes off the score of each class, beside the ``answer``
    that it names; and the class shares that this is relative to."""
    among = mean_shares(chosen[0] + _PRIOR_ITEMS * mean_shares(chosen[1]))
    lift = np.log(among[:-1] / among[-1])
    return np.minimum(lift - lift[np.arange(len(answer)), answer, None], 0), among[-1]
