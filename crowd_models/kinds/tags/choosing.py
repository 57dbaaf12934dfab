"""Which answers would tell most: the mutual information of an answer and the truth, over all tags.

The answers already chosen for an item are allowed for by their number of ticks of each tag.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import entr, expit

from crowd_models._util.arrays import drawn_classes
from crowd_models.core.choosing import read_offer
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import CanPlan, Checked, HasHistory, HasLikelihood
from crowd_models.core.planning import MOST_EXTRA_VOTES, Prospects, to_simulate
from crowd_models.inference.choosing import Appraisal, ChoosesGreedily, Request
from crowd_models.inference.pooled import unit_log_likelihoods
from crowd_models.kinds.tags.data import Tags
from crowd_models.kinds.tags.plain import tilts
from crowd_models.kinds.tags.results import decided, gold_sample, label_probabilities, labels
from crowd_models.kinds.tags.tag_worker import (
    CLEAR,
    TINY,
    joint,
    log_likelihoods,
    look_log_odds,
)
from crowd_models.kinds.tags.tally import against_the_others, late_weights, tally_of

_MOST_TRIED = 64  # free workers for an item, the best overall first
_BLOCK_CELLS = 200_000


class ChoosesTags(ChoosesGreedily[Tags], CanPlan[Tags], HasHistory[Tags], HasLikelihood[Tags]):
    sure_of = "whose tags are all right with"
    caveat = (
        "Without gold on items picked at random, that leaves out tags that every worker misses."
    )

    def sureness(self, fit: Fit[Tags]) -> pd.DataFrame:
        return labels(fit)

    def verdicts(self, fit: Fit[Tags]) -> pd.DataFrame:
        return labels(fit)[["label", "probability"]].assign(is_gold=self.is_known(fit.data))

    def checks(self, fit: Fit[Tags]) -> Checked:
        data = fit.data
        return Checked(data.item, data.worker, against_the_others(data))

    def prospects(self, fit: Fit[Tags]) -> Prospects:
        return _prospects(fit)

    def errors_apart(self, fit: Fit[Tags], items: np.ndarray) -> float:
        return float(np.sum(1 - labels(fit)["probability"].to_numpy()[items]))

    def is_known(self, data: Tags) -> np.ndarray:
        return (data.known >= 0).all(axis=1)

    def appraisal(self, fit: Fit[Tags], request: Request) -> Appraisal:
        return _Information(fit, request)

    def log_likelihoods(
        self, fit: Fit[Tags], draws: Callable[[int], np.ndarray]
    ) -> tuple[pd.Index, np.ndarray]:
        return unit_log_likelihoods(fit, draws, fit.data.items, log_likelihoods)


class _Information(Appraisal):
    """A belief is P(ticks so far, truth, look), with those axes first and tags last."""

    def __init__(self, fit: Fit[Tags], request: Request) -> None:
        data = fit.data
        log_odds = look_log_odds(fit.means, data)
        by_look = tally_of(data).log_likelihood(log_odds)
        self.prior, self.likelihood, _ = joint(fit.means, by_look, tilts(data))
        self.chance = label_probabilities(fit, True).to_numpy()
        self.item = request.questions[:, 0]
        self.beliefs: dict[int, np.ndarray] = {}

        # The last worker is a typical one, who stands in for any that the fit has not seen.
        typical = np.median(log_odds, axis=1, keepdims=True)
        self.rates = expit(np.hstack([log_odds, typical]))
        self.weight = np.append(late_weights(data), 1)
        n_told_apart = len(data.workers) * request.by_worker
        workers = np.arange(len(request.offer.workers))
        self.row = np.where(workers < n_told_apart, workers, len(data.workers))
        self.merit = self.weight * _bits(self.prior[None, :, :, None], self.rates)

    def bounds(self) -> np.ndarray:
        """Those of a worker with the fewest false alarms and misses of anyone, on every tag."""
        rates = self.rates[:, np.unique(self.row)]
        best = rates.max(axis=1, keepdims=True)
        best[CLEAR] = rates[CLEAR].min(axis=0)
        n_blocks = len(self.item) * rates.shape[-1] // _BLOCK_CELLS + 1
        blocks = np.array_split(self.item, n_blocks)
        return np.concatenate([_bits(self.first_belief(items), best) for items in blocks])

    def bits(self, at: int, workers: np.ndarray) -> np.ndarray:
        rows, which = np.unique(self.row[workers], return_inverse=True)
        tried = np.argsort(-self.merit[rows])[:_MOST_TRIED]
        found = np.full(len(rows), -np.inf)
        found[tried] = _bits(self._belief(at), self.rates[:, rows[tried]])
        found[tried] *= self.weight[rows[tried]]
        return found[which]

    def take(self, at: int, worker: int) -> None:
        belief = self._belief(at)
        ticked = belief * self.rates[:, [self.row[worker]]]
        nothing = np.zeros_like(belief[:1])
        self.beliefs[at] = np.vstack([belief - ticked, nothing]) + np.vstack([nothing, ticked])

    def _belief(self, at: int) -> np.ndarray:
        return self.beliefs[at] if at in self.beliefs else self.first_belief(self.item[[at]])

    def first_belief(self, items: np.ndarray) -> np.ndarray:
        """The model gives the looks, and `label_probabilities` the truth."""
        is_new = (items >= len(self.chance))[:, None]
        seen = np.minimum(items, len(self.chance) - 1)
        looks = self.prior[:, :, None] * np.where(is_new, 1, self.likelihood[:, seen] + TINY)
        looks /= looks.sum(axis=1, keepdims=True)
        chance = np.where(is_new, self.prior[1].sum(axis=0), self.chance[seen])
        return (np.stack([1 - chance, chance])[:, None] * looks)[None]


@remembered
def _prospects(fit: Fit[Tags]) -> Prospects:
    """Each tag's look is drawn from what is believed of it, and then answers by this crowd."""
    data = fit.data
    rng = np.random.default_rng(0)
    items = to_simulate((data.known >= 0).all(axis=1), len(data.tags))
    offer = read_offer(data.items, data.workers, None)
    crowd = _Information(fit, Request(offer, items[:, None], by_worker=True))
    [belief] = crowd.first_belief(items)
    looks = belief.sum(axis=0).reshape(belief.shape[1], -1).T
    look = drawn_classes(looks, rng.random(len(looks))).reshape(1, *belief.shape[2:])

    # As in `decided`, some likely tags are given only once somebody has ticked them.
    given = decided(fit)
    least = crowd.chance[given].min(initial=0.5)
    is_backed = (given | (crowd.chance < least))[items]
    sure = [labels(fit)["probability"].to_numpy()[items]]
    for _ in range(MOST_EXTRA_VOTES):
        rates = crowd.rates[:, rng.choice(data.worker, len(items))]
        [ticked] = rng.random(look.shape) < np.take_along_axis(rates, look, axis=0)
        belief = belief * np.where(ticked, rates, 1 - rates)
        belief /= belief.sum(axis=(0, 1))
        absent, present = belief.sum(axis=1)
        is_backed |= ticked
        sure.append(np.where(is_backed & (present >= least), present, absent).prod(axis=1))
    n_random = gold_sample(data).mask.any(axis=1).sum()
    return Prospects(np.transpose(sure), int(n_random))


def _bits(belief: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The expected fall in entropy. The axis before the tags is of items, or of workers."""
    before = belief.sum(axis=2)
    ticked = np.einsum("nzk...,k...->nz...", belief, rates)
    unticked = np.maximum(before - ticked, 0)
    fall = _entropy(before) - _entropy(ticked) - _entropy(unticked)
    return np.maximum(fall, 0) / np.log(2)


def _entropy(shares: np.ndarray) -> np.ndarray:
    """Of the truth given the ticks, from P(ticks, truth), summed over tags."""
    return (entr(shares).sum(axis=1) - entr(shares.sum(axis=1))).sum(axis=(0, -1))
