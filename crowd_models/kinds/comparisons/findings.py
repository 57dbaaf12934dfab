"""What the diagnosis says of a fit of comparisons."""

import numpy as np
import pandas as pd
from scipy.special import expit

from crowd_models._util.errors import Problem, counted, named, option
from crowd_models.core.diagnosis import Diagnosis, diagnosis
from crowd_models.core.fit import Fit, remembered
from crowd_models.kinds.comparisons.constants import CONSTANTS
from crowd_models.kinds.comparisons.data import LEFT, TIE, Comparisons
from crowd_models.kinds.comparisons.design import mimicry, one_side_wins, sum_by_item
from crowd_models.kinds.comparisons.favours import favours, in_words
from crowd_models.kinds.comparisons.gold import crowd_ranking, gold_sample, ranking_of
from crowd_models.kinds.comparisons.weights import twins_of
from crowd_models.reporting.tables import CI_PROB
from crowd_models.stats.intervals import interval

_MOST_NAMED = 3
_WHOLLY_MIMICKED = 0.999
_SURE = 3  # standard deviations


@remembered
def diagnose(fit: Fit[Comparisons]) -> Diagnosis:
    problems = [
        *_design_problems(fit),
        *_control_problems(fit.data),
        *_reference_problems(fit.data),
        *(_camp_problems(fit) or _judge_problems(fit)),
        *_gold_problems(fit),
    ]
    if not fit.data.is_gold.any():
        problems += twins_of(fit.data).problems()
    notes = [
        *_reference_notes(fit),
        *_position_notes(fit),
        *_control_notes(fit),
        *_unbeaten_notes(fit.data),
    ]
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
    if (data.outcome[data.is_reference[data.worker]] == TIE).all():
        whose = " by the reference" if data.has_judges else ""
        found["no_signal"] = f"Every comparison{whose} is a tie, so nothing is ranked."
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


def _control_problems(data: Comparisons) -> list[Problem]:
    is_fixed = [
        lead @ mimicry(data, lead) > _WHOLLY_MIMICKED * lead @ lead for lead in data.leads.T
    ]
    if not any(is_fixed):
        return []
    text = (
        f"The {named('control', data.control_names[is_fixed])} hardly varies between an item's "
        "prompts, so a taste for it cannot be told from a difference in score. Only the priors "
        "divide the two."
    )
    return [Problem("control_unidentified", text)]


def _reference_problems(data: Comparisons) -> list[Problem]:
    is_seen = sum_by_item(data, data.is_reference[data.worker]) > 0
    unseen = data.items[~is_seen & (sum_by_item(data, np.ones(data.n_votes)) > 0)]
    if unseen.empty:
        return []
    text = (
        f"The reference never compared {named('item', unseen)}. Only the judges speak there, so a "
        "favour of theirs would go unseen. Have the reference compare every item."
    )
    return [Problem("not_in_reference", text)]


def _judge_problems(fit: Fit[Comparisons]) -> list[Problem]:
    if fit.data.has_judges or not (said := _favours_in_words(fit)):
        return []
    text = (
        f"Workers disagree about some items, whose intervals are wider for it. {said} If some "
        f"workers define the truth, name them in {option('reference')}."
    )
    return [Problem("judges_disagree", text)]


def _favours_in_words(fit: Fit[Comparisons]) -> str:
    clear = favours(fit, CI_PROB).query("is_clear").sort_values("favour", key=abs, ascending=False)
    by_judge = list(clear.groupby("worker", sort=False))
    sentences = [
        f"Beside the scores, {named('worker', [judge])} puts {in_words(rows[:_MOST_NAMED])}."
        for judge, rows in by_judge[:_MOST_NAMED]
    ]
    return " ".join(sentences)


def _reference_notes(fit: Fit[Comparisons]) -> list[str]:
    if not fit.data.has_judges:
        return []
    data = fit.data
    note = (
        f"The scores are those of the reference: {counted(data.is_reference.sum(), 'worker')}, "
        f"with {counted(data.is_reference[data.worker].sum(), 'comparison')}. The other workers "
        "count only as far as they track it."
    )
    return [f"{note} {_favours_in_words(fit)}".strip()]


def _control_notes(fit: Fit[Comparisons]) -> list[str]:
    if fit.data.controls is None:
        return []
    notes = [f"The scores hold {named('control', fit.data.control_names)} equal."]
    for k, name in enumerate(fit.data.control_names):
        low, high = interval(fit.draws["effect"][:, :, k], CONSTANTS.flag_ci_prob)
        for side, is_clear in {"more": low > 0, "less": high < 0}.items():
            if is_clear.any():
                who = named("worker", fit.data.workers[is_clear])
                notes.append(f"An answer with {side} {name!r} does better with {who}.")
    return [" ".join(notes)]


def _camp_problems(fit: Fit[Comparisons]) -> list[Problem]:
    votes = np.bincount(fit.data.worker, minlength=len(fit.data.workers))
    at_most = interval(fit.draws["reliability"], CONSTANTS.flag_ci_prob)[1]
    is_reversed = (at_most < CONSTANTS.reversed_below) & (votes > 0)
    share = np.average(is_reversed, weights=votes)
    if max(share, is_reversed[votes > 0].mean()) >= CONSTANTS.second_camp:
        camp = named("worker", fit.data.workers[is_reversed])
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
    if fit.data.has_judges:
        return "The ranking is what the reference prefers. It allows for the judges' favours."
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
