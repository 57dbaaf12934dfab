"""Reasons not to trust a fit of comparisons."""

import numpy as np
import xarray as xr

from crowd_models._util.errors import Problem
from crowd_models._util.wording import counted, named
from crowd_models.checks.diagnosis import Diagnosis
from crowd_models.data.comparisons import LEFT, TIE, Comparisons
from crowd_models.kinds.comparisons.ranking import gold_sample, ranking_of
from crowd_models.kinds.shared.checks import diagnosis
from crowd_models.kinds.shared.fit import AnswerFit, read_fit

_FEWEST_PER_ITEM = 20
_CLEAR_BIAS = 0.2
_LEAST_AGREEMENT = 0.7


def diagnose(idata: xr.DataTree) -> Diagnosis:
    fit: AnswerFit[Comparisons] = read_fit(idata)
    data, (_, component, agreement) = fit.data, ranking_of(fit)
    problems, notes, decided = [], [], data.outcome != TIE
    if component.max():
        text = (
            f"The items fall into {component.max() + 1:,} sets with no comparison between them. "
            "Scores and ranks hold only within a set, which the column component names. To rank "
            "them all together, compare some items of different sets."
        )
        problems.append(Problem("disconnected", text))
    if not decided.any():
        problems.append(Problem("no_signal", "Every comparison is a tie, so nothing is ranked."))
    elif _sides_never_swap(data):
        text = (
            "No item was shown on both sides, so a worker's liking for one side cannot be told "
            "from the items' scores. Show the items in random order."
        )
        problems.append(Problem("unidentified", text))
    else:
        notes += _position_notes(fit)

    winners = np.where(data.outcome == LEFT, data.left, data.right)[decided]
    wins = np.bincount(winners, minlength=len(component))
    met = np.bincount(np.append(data.left, data.right), minlength=len(component))
    if not problems and not fit.info.has_chains and met.mean() < _FEWEST_PER_ITEM:
        text = (
            f"An item is in only {met.mean():.1f} comparisons on average. So few cannot tell close "
            "items from unreliable workers, and the scores' intervals can be too narrow. Rely on "
            'the ranks, get more comparisons, or use method="nuts".'
        )
        problems.append(Problem("sparse", text))
    if len(unbeaten := data.items[(wins == met) & (met > 0)]):
        notes.append(
            f"Every comparison was won by {named('item', unbeaten)}. Only the prior says by how "
            "much."
        )
    gold = gold_sample(data)
    n_gold = int(gold.mask.sum())
    problems += gold.problems
    if agreement < _LEAST_AGREEMENT:
        text = (
            "The workers' order is far from the gold's: their correlation is about "
            f"{agreement:.2f}. The scores allow for that, and so say little. Check the "
            "instructions, and that a higher gold score is better."
        )
        problems.append(Problem("gold_disagrees", text))
    notes.append(
        f"The order of {counted(n_gold, 'gold item')} was kept, and the other intervals allow for "
        "how far the workers depart from it."
        if n_gold
        else "Without gold on items picked at random, the ranking is what these workers prefer. "
        "The intervals leave out any taste that they all share, such as LLM judges' for long "
        "answers."
    )
    return diagnosis(fit, problems, notes)


def _sides_never_swap(data: Comparisons) -> bool:
    return not np.isin(data.left, data.right).any()


def _position_notes(fit: AnswerFit[Comparisons]) -> list[str]:
    share = np.bincount(fit.data.worker, minlength=len(fit.data.workers)) / fit.data.n_votes
    bias = fit.draws["position_bias"] @ share
    if abs(bias.mean()) < max(_CLEAR_BIAS, 3 * bias.std()):
        return []
    side, chance = "left" if bias.mean() > 0 else "right", 1 / (1 + np.exp(-abs(bias.mean())))
    return [
        f"Between equal items, workers pick the {side} one {chance:.0%} of the time. The scores "
        "allow for that."
    ]
