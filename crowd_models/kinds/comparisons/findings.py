"""What the diagnosis, the report and the command line say of a fit of comparisons."""

import numpy as np

from crowd_models._util.errors import Problem, counted, named
from crowd_models.core.diagnosis import Diagnosis, diagnosis
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import Page
from crowd_models.kinds.comparisons.data import LEFT, TIE, Comparisons
from crowd_models.kinds.comparisons.results import (
    gold_sample,
    item_scores,
    ranking_of,
    workers,
)
from crowd_models.reporting.tables import (
    CI_PROB,
    MOST_ROWS,
    charted,
    crowd_values,
    score_lines,
    template_beside,
)

_SHOWN = "{:z.2f}".format
_MOST_SETS = 12
# With these the results stand, though they may be too sure.
_EXCUSED = ("disconnected", "sparse", "gold_not_random")
_HABITS = {
    "reliability": ("Reliability", "{:.2f}".format),
    "position_bias": ("Left bias", "{:+z.2f}".format),
    "tie_rate": ("Tie rate", "{:.0%}".format),
}
_FEWEST_PER_ITEM = 20
_CLEAR_BIAS = 0.2
_LEAST_AGREEMENT = 0.7


def lines(fit: Fit[Comparisons]) -> list[str]:
    table = item_scores(fit, CI_PROB)
    largest = table[table["component"] == 0]
    scope = " in the largest set of linked items" if len(largest) < len(table) else ""
    return score_lines(largest, f"The highest scores{scope}", _SHOWN)


def page(fit: Fit[Comparisons]) -> Page:
    table = item_scores(fit, CI_PROB).sort_values("rank", kind="stable")
    outcome = fit.data.outcome
    n_sets = table["component"].nunique()
    ends = table["low"].min(), table["high"].max()
    sets = [table[table["component"] == each] for each in range(min(n_sets, _MOST_SETS))]
    values = crowd_values(fit.data, workers(fit, CI_PROB), _HABITS) | {
        "votes": table["votes"],
        "shown": _SHOWN,
        "sets": [(len(each), charted(each[:MOST_ROWS], ends)) for each in sets],
        "n_sets": n_sets,
        "contenders": int((sets[0]["rank_low"] == 1).sum()),
        "left_share": (outcome == LEFT).sum() / max((outcome != TIE).sum(), 1),
    }
    return Page(template_beside(__file__), values, _EXCUSED)


@remembered
def diagnose(fit: Fit[Comparisons]) -> Diagnosis:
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
    gold_note = (
        f"The order of {counted(n_gold, 'gold item')} was kept, and the other intervals allow for "
        "how far the workers depart from it."
        if n_gold
        else "Without gold on items picked at random, the ranking is what these workers prefer. "
        "The intervals leave out any taste that they all share, such as LLM judges' for long "
        "answers."
    )
    return diagnosis(fit, problems, notes, gold_note)


def _sides_never_swap(data: Comparisons) -> bool:
    return not np.isin(data.left, data.right).any()


def _position_notes(fit: Fit[Comparisons]) -> list[str]:
    share = np.bincount(fit.data.worker, minlength=len(fit.data.workers)) / fit.data.n_votes
    bias = fit.draws["position_bias"] @ share
    if abs(bias.mean()) < max(_CLEAR_BIAS, 3 * bias.std()):
        return []
    side, chance = "left" if bias.mean() > 0 else "right", 1 / (1 + np.exp(-abs(bias.mean())))
    return [
        f"Between equal items, workers pick the {side} one {chance:.0%} of the time. The scores "
        "allow for that."
    ]
