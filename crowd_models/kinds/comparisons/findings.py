"""What the diagnosis, the report and the command line say of a fit of comparisons."""

import numpy as np
import pandas as pd
from scipy.special import expit

from crowd_models._util.errors import Problem, counted, named
from crowd_models.core.diagnosis import Diagnosis, diagnosis
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import Page
from crowd_models.kinds.comparisons.constants import CONSTANTS
from crowd_models.kinds.comparisons.data import LEFT, TIE, Comparisons
from crowd_models.kinds.comparisons.design import mimicry, one_side_wins
from crowd_models.kinds.comparisons.gold import gold_sample
from crowd_models.kinds.comparisons.results import (
    crowd_ranking,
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
_EXCUSED = ("disconnected", "unidentified", "one_side_wins", "gold_not_random")
_HABITS = {
    "reliability": ("Reliability", "{:.2f}".format),
    "position_bias": ("Left bias", "{:+z.2f}".format),
    "tie_rate": ("Tie rate", "{:.0%}".format),
}
_WHOLLY_MIMICKED = 0.999
_SURE = 3  # standard deviations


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
        "has_sides": fit.data.has_sides,
        "left_share": (outcome == LEFT).sum() / max((outcome != TIE).sum(), 1),
    }
    return Page(template_beside(__file__), values, _EXCUSED)


@remembered
def diagnose(fit: Fit[Comparisons]) -> Diagnosis:
    problems = [*_design_problems(fit), *_camp_problems(fit), *_gold_problems(fit)]
    notes = [*_position_notes(fit), *_unbeaten_notes(fit.data)]
    return diagnosis(fit, problems, notes, _gold_note(fit))


def _design_problems(fit: Fit[Comparisons]) -> list[Problem]:
    data, found = fit.data, {}
    n_sets = ranking_of(fit).component.max() + 1
    if n_sets > 1:
        found["disconnected"] = (
            f"The items fall into {n_sets:,} sets with no comparison between them. "
            "Scores and ranks hold only within a set, which the column component names. To rank "
            "them all together, compare some items of different sets."
        )
    if (data.outcome == TIE).all():
        found["no_signal"] = "Every comparison is a tie, so nothing is ranked."
    elif data.has_sides and one_side_wins(data):
        found["one_side_wins"] = (
            "The same side wins every comparison, as it does if the winner is written first, and "
            "the scores take that to be so. If these are the sides as they were shown, the workers "
            "may not have looked at the items."
        )
    elif data.has_sides and mimicry(data).mean() > _WHOLLY_MIMICKED:
        found["unidentified"] = (
            "The sides follow the items, so a liking for one side cannot be told from a difference "
            "in score. The scores put it all down to the items, and their intervals allow for a "
            "modest liking. Show the items in random order."
        )
    return [Problem(*each) for each in found.items()]


def _camp_problems(fit: Fit[Comparisons]) -> list[Problem]:
    table = workers(fit, CI_PROB).query("votes > 0")
    is_reversed = table["flag"] == "reversed"
    share = np.average(is_reversed, weights=table["votes"])
    if max(share, is_reversed.mean()) >= CONSTANTS.second_camp:
        camp = named("worker", table.index[is_reversed])
        text = (
            f"{share:.0%} of the comparisons, those of {camp}, prefer what the other workers "
            "reject. The scores follow the others, and could be upside down."
        )
    elif _preferences_cancel(fit):
        text = "The workers each have clear preferences, but these cancel out in the scores."
    else:
        return []
    return [Problem("two_camps", f"{text} Check that the winner means the same for all workers.")]


def _preferences_cancel(fit: Fit[Comparisons]) -> bool:
    """Whether the scores are lost in their errors, though workers' net wins are beyond luck."""
    data, draws = fit.data, crowd_ranking(fit).draws
    if draws.mean(axis=0).var() > draws.var(axis=0).mean():
        return False
    results = {
        "worker": np.tile(data.worker, 2),
        "item": np.append(data.left, data.right),
        "opponent": np.append(data.right, data.left),
        "win": np.append(data.outcome, -data.outcome),
    }
    wins = pd.DataFrame(results).groupby(["worker", "item", "opponent"])["win"].mean()
    net = wins.groupby(["worker", "item"]).sum()
    return bool(np.square(net).sum() > CONSTANTS.clear_preferences * np.square(wins).sum())


def _gold_problems(fit: Fit[Comparisons]) -> list[Problem]:
    ranking = ranking_of(fit)
    problems = gold_sample(fit.data).problems
    if ranking.is_contradicted:
        text = (
            "The gold's order is unrelated to the workers', or opposite to it. Check that the gold "
            "is not shifted by a row, and that a higher gold score is better. The gold items keep "
            "its order, and the other scores are the workers' alone."
        )
    elif ranking.agreement < CONSTANTS.least_agreement:
        text = (
            "The workers' order is far from the gold's: their correlation is about "
            f"{ranking.agreement:.2f}. The scores allow for that, and so say little. Check the "
            "instructions."
        )
    else:
        return problems
    return [*problems, Problem("gold_disagrees", text)]


def _gold_note(fit: Fit[Comparisons]) -> str:
    n_gold = int(gold_sample(fit.data).mask.sum())
    if ranking_of(fit).is_contradicted:
        return "Until the gold is checked, the other items' ranking is what these workers prefer."
    if n_gold:
        return (
            f"The order of {counted(n_gold, 'gold item')} was kept, and the other intervals allow "
            "for how far the workers depart from it."
        )
    return (
        "Without gold on items picked at random, the ranking is what these workers prefer. "
        "The intervals leave out any taste that they all share, such as LLM judges' for long "
        "answers."
    )


def _position_notes(fit: Fit[Comparisons]) -> list[str]:
    share = np.bincount(fit.data.worker, minlength=len(fit.data.workers)) / fit.data.n_votes
    bias = fit.draws["position_bias"] @ share
    if abs(bias.mean()) < max(CONSTANTS.clear_bias, _SURE * bias.std()):
        return []
    side = "left" if bias.mean() > 0 else "right"
    return [
        f"Between equal items, workers pick the {side} one {expit(abs(bias.mean())):.0%} of the "
        "time. The scores allow for that."
    ]


def _unbeaten_notes(data: Comparisons) -> list[str]:
    winners = np.where(data.outcome == LEFT, data.left, data.right)[data.outcome != TIE]
    wins = np.bincount(winners, minlength=len(data.items))
    met = np.bincount(np.append(data.left, data.right), minlength=len(data.items))
    unbeaten = data.items[(wins == met) & (met > 0)]
    if unbeaten.empty:
        return []
    return [
        f"Every comparison was won by {named('item', unbeaten)}. Only the prior says by how much."
    ]
