"""Which comparisons would tell most: those of items that are close, and whose scores are unsure."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri

from crowd_models._util.arrays import evenly_spaced
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import Checked, HasHistory, HasLikelihood
from crowd_models.inference.choosing import ChoosesByVariance, Doubts
from crowd_models.inference.pooled import unit_log_likelihoods
from crowd_models.kinds.comparisons.bradley_terry import log_likelihoods
from crowd_models.kinds.comparisons.data import LEFT, TIE, Comparisons
from crowd_models.kinds.comparisons.results import item_scores, workers
from crowd_models.reporting.tables import CI_PROB
from crowd_models.stats.intervals import tails

_RIVALS = 200  # against whom an item's place is judged
_NEIGHBOURS = 10  # in the ranking, with whom an item may be paired
_JUDGE_WORTH = 0.01  # no number of a judge's answers removes its favours, so judges are asked last


class ChoosesPairs(
    ChoosesByVariance[Comparisons], HasHistory[Comparisons], HasLikelihood[Comparisons]
):
    roles = ("left", "right")
    sure_of = "whose order beside another item has"
    caveat = "That is the order that these workers prefer, unless there is gold."

    def doubts(self, fit: Fit[Comparisons]) -> Doubts:
        return _doubts(fit)

    def questions(self, fit: Fit[Comparisons]) -> np.ndarray:
        """Sides go by lot, so that a worker's liking for one cannot pass for merit."""
        order = np.argsort(item_scores(fit, CI_PROB)["score"].to_numpy(), kind="stable")
        steps = range(1, _NEIGHBOURS + 1)
        pairs = np.vstack([np.column_stack([order[step:], order[:-step]]) for step in steps])
        return np.random.default_rng(0).permuted(pairs, axis=1)

    def sharpness(self, fit: Fit[Comparisons], questions: np.ndarray) -> np.ndarray:
        """The Fisher information of a win. A new item has the middle score."""
        score = np.append(item_scores(fit, CI_PROB)["score"], 0)
        left, right = score[np.minimum(questions, len(score) - 1)].T
        return expit(left - right) * expit(right - left)

    def checks(self, fit: Fit[Comparisons]) -> Checked:
        data = fit.data
        score = item_scores(fit, CI_PROB)["score"].to_numpy()
        follows = (data.outcome == LEFT) == (score[data.left] > score[data.right])
        return Checked(data.left, data.worker, np.where(data.outcome == TIE, np.nan, follows))

    def can_ask_again(self, data: Comparisons) -> bool:
        return len(data.prompts) > 0

    def log_likelihoods(
        self, fit: Fit[Comparisons], draws: Callable[[int], np.ndarray]
    ) -> tuple[pd.Index, np.ndarray]:
        votes = pd.RangeIndex(fit.data.n_votes, name="vote")
        return unit_log_likelihoods(fit, draws, votes, log_likelihoods)


@remembered
def _doubts(fit: Fit[Comparisons]) -> Doubts:
    table = item_scores(fit, CI_PROB)
    score = table["score"].to_numpy()
    component = table["component"].to_numpy()
    variance = np.square((table["high"] - table["low"]).to_numpy() / np.ptp(ndtri(tails(CI_PROB))))
    rivals = np.argsort(score, kind="stable")[evenly_spaced(_RIVALS, len(score))]
    gap = np.abs(score[:, None] - score[rivals]) * (component[:, None] == component[rivals])
    in_order = ndtr(gap / np.sqrt(variance[:, None] + variance[rivals] + 1e-12))
    is_other = np.arange(len(score))[:, None] != rivals
    habits = workers(fit, CI_PROB)
    precision = (2 * habits["reliability"] - 1) ** 2 * (1 - habits["tie_rate"])
    return Doubts(
        table=table.assign(probability=in_order.mean(axis=1, where=is_other)),
        variance=np.append(variance, score.var() + variance.mean()),
        precision=precision.to_numpy() * np.where(fit.data.is_reference, 1, _JUDGE_WORTH),
    )
