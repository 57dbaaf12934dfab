"""A regression of the gold on the votes, whose prior is centred on the forecast without gold.

It can change how much each model counts, how far each worker is believed, and how fast doubt fades.
Random gold can also show a bias towards a class. A third model joins the forecast's two: each
worker's own record on the gold.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from crowd_models._util.arrays import mean_shares
from crowd_models.calibration.assessment import Assessment
from crowd_models.calibration.forecast import Forecast, is_blank, monotone, vote_evidence
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import count_votes

_RECORD_VOTES = 3  # per class: what a worker's matrix from the votes is worth beside their gold


class Scales(NamedTuple):
    """Prior standard deviations, chosen and scored by `python -m benchmarks.gold`."""

    models: float = 0.3
    workers: float = 0.5
    tail: float = 0.5
    classes: float = 1.0


def reweigh(
    blind: Forecast, found: Assessment, gold: Annotations, is_random: bool, scales: Scales
) -> Forecast:
    """The most probable forecast, given ``gold``: items that all have votes and a known class."""
    regression = _Regression.of(blind, found, gold, is_random, scales)
    start = np.zeros(sum(map(len, regression.deviations)))
    # Each step lowers the loss, so even a search that ends early is no worse than its start.
    best = minimize(regression.loss, start, jac=True, method="L-BFGS-B")
    mix, belief, shaped = regression.unpack(best.x)
    evidence = np.tensordot(mix, regression.tables, 1) * belief[:, None, None]
    confusion = mean_shares(
        count_votes(gold, regression.truth).mT + _RECORD_VOTES * found.sturdy.confusion
    )
    return shaped._replace(evidence=monotone(evidence, confusion))


class _Regression(NamedTuple):
    blind: Forecast
    gold: Annotations
    truth: np.ndarray
    tally: np.ndarray
    lift: np.ndarray
    tables: np.ndarray
    """Evidence by source: the blind forecast, its two models, and the record on the gold."""
    features: np.ndarray
    """The same by source, vote and class. A vote's own item is left out of the record."""
    deviations: list[np.ndarray]
    """Of the sources' weights, the log of each voter's and of the lift's, the log of the tail,
    and the offsets."""

    @classmethod
    def of(
        cls, blind: Forecast, found: Assessment, gold: Annotations, is_random: bool, scales: Scales
    ) -> Self:
        truth, worker, label = np.eye(len(gold.classes))[gold.codes.gold], *gold.codes[1:3]
        before, counts = found.sturdy.confusion.mT, count_votes(gold, truth)
        cells, totals = counts / before + _RECORD_VOTES, counts.sum(axis=1) + _RECORD_VOTES
        record = np.pad(np.log(cells / totals[:, None]), ((0, 1), (0, 0), (0, 0)))
        models = (vote_evidence(each, found) for each in (found.model, found.sturdy))
        tables = np.stack([blind.evidence, *models, blind.weight[:, None, None] * record])

        features, own = tables[:, worker, label], truth[gold.codes.item]
        left_out = (cells[worker, label] - own / before[worker, label]) / (totals[worker] - own)
        features[-1] = blind.weight[worker, None] * np.log(left_out)
        features *= blind.voters(gold)[1][:, None]
        deviations = [
            np.array([0, 1, 1, 1]) * scales.models / np.sqrt(found.votes_per_item),
            np.full(len(blind.weight), scales.workers),
            np.array([scales.workers]),
            np.array([scales.tail]),
            np.full(len(gold.classes), scales.classes * is_random),
        ]
        lift = blind.lift(gold) if blind.terms else np.zeros_like(truth)
        return cls(
            blind, gold, truth, blind.sums(gold)[1], np.asarray(lift), tables, features, deviations
        )

    def unpack(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, Forecast]:
        """From standard normal coordinates. At 0, the record has one deviation of weight."""
        ends = np.cumsum([len(each) for each in self.deviations])
        mix, belief, lift, tail, offset = np.split(x * np.concatenate(self.deviations), ends[:-1])
        centre = np.array([1, 0, 0, self.deviations[0][-1]])
        shaped = self.blind._replace(
            tail=self.blind.tail * np.exp(tail),
            offset=offset,
            lift_weight=self.blind.lift_weight * np.exp(lift[0]),
        )
        return centre + mix, np.exp(belief), shaped

    def loss(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior, and its gradient."""
        (mix, belief, shaped), codes = self.unpack(x), self.gold.codes
        by_vote = np.tensordot(mix, self.features, 1) * belief[codes.worker, None]
        evidence = np.add.reduceat(by_vote, codes.offsets[:-1])
        p = shaped.combine(evidence, self.tally, self.lift)

        # Back through `Forecast.combine`.
        judged = ~is_blank(evidence, self.tally)[:, None]
        d_logits, lifted = (p - self.truth) * judged, shaped.lift_weight * self.lift
        scores = evidence + shaped.prior_score + lifted
        behind = scores.max(axis=1, keepdims=True) - scores
        slope = 1 / (1 + behind / shaped.tail)
        d_scores = d_logits * slope
        d_scores[np.arange(len(p)), scores.argmax(axis=1)] -= d_scores.sum(axis=1)
        d_votes = d_scores[codes.item]
        gradient = (
            np.einsum("svk,vk->s", self.features, d_votes * belief[codes.worker, None]),
            np.bincount(codes.worker, (by_vote * d_votes).sum(axis=1), len(belief)),
            [(d_scores * lifted).sum()],
            [(d_logits * (behind * slope + shaped.tail * np.log(slope))).sum()],
            d_logits.sum(axis=0),
        )
        value = x @ x / 2 - np.log((p * self.truth).sum(axis=1) + 1e-300).sum()
        return value, x + np.concatenate(gradient) * np.concatenate(self.deviations)
