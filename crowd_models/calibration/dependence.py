"""What the assessment and the gold show, in words: notes, and problems with what to do."""

import math
from collections.abc import Iterator

import numpy as np

from crowd_models._util.budget import Budget
from crowd_models._util.errors import Problem
from crowd_models._util.wording import counted, listed, named
from crowd_models.calibration.assessment import AnyAssessment
from crowd_models.calibration.forecast import Constants
from crowd_models.calibration.gold import GoldReview
from crowd_models.calibration.lone_votes import MOST_VOTES_PER_ITEM, has_no_pattern
from crowd_models.calibration.screening import Screening
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import some_items, votes_by_worker, without_gold
from crowd_models.fit.info import Dependence
from crowd_models.models.item_priors import TRUSTS

_SAME_SOURCE = 0.9  # an overlap at which copies are probably one source under several names
_CONTRARY_SHARE = 0.25  # of the votes
_DISPUTED_SHARE = 0.1  # of the items
_OVERRULED_SHARE = 0.3  # of the votes
_MARGIN = 0.05  # within which the advised gold would show the labels' accuracy
_GOLD_DISAGREES = (
    "The gold contradicts the labels far more often than their probabilities allow. It is too "
    "little, or too unlike a random sample, to correct them, so it settles only its own items. If "
    "it was picked for being hard, that is as it should be. If not, the labels are too sure: add "
    "gold until there are 20 or more labels on items drawn at random."
)
_NO_PATTERN = (
    "The classifier is equally sure of every item, so with about one vote per item nothing shows "
    "whether it or the worker is wrong. It is not used. Give probabilities, or second votes."
)
_USELESS = {
    "item_prior": "item_prior agrees with the votes no more than chance could explain, so it is "
    "not used. Check that its ids and columns are right.",
    "predicted": "The features do not clearly predict the votes, so they are not used.",
}
_USED = {
    "item_prior": "item_prior is used with a trust of {:.2f}, where 1 takes it at its word.",
    "predicted": "The features are used, through a classifier of the crowd's labels, with a trust "
    "of {:.2f}.",
}
_ADD_GOLD = "Add 20 or more gold labels, on items drawn at random, to settle it."


def describe(
    data: Annotations,
    found: AnyAssessment,
    blind: np.ndarray,
    gold: GoldReview,
    *,
    calibrated: bool,
) -> Dependence:
    """``blind`` holds the forecast's probabilities without the gold."""
    screening = found.screening
    correlated = found.correlation.is_significant or bool(screening.copies)
    votes = data.n_votes / np.count_nonzero(data.codes.sizes)
    worth = found.votes_per_item / (Constants().temperature(found) if correlated else 1)
    worth = max(worth, 1)

    notes = [_correlation_note(found, votes, worth), *_screening_notes(data, found, calibrated)]
    notes += _covariate_notes(data, found)
    problems = _screening_problems(data, screening, calibrated)
    if not gold.sample.random.any():
        problems += [*_camp_problems(data, found)[:1], *_overruled_alone(data, found, blind)]
    if gold.is_set_aside:
        problems.append(Problem("gold_disagrees", _GOLD_DISAGREES))
    if len(gold.contradicted):
        text = (
            f"Nearly every worker contradicts the gold label of "
            f"{named('item', data.items[gold.contradicted])}. Check that gold: if it is right, "
            "the whole crowd is sometimes wrong."
        )
        if gold.is_suspect:
            problems.append(Problem("contradicted_gold", text))
        else:
            notes.append(text)
    return Dependence(
        correlated, float(worth), (*notes, *_gold_notes(data, blind, gold)), tuple(problems)
    )


def _correlation_note(found: AnyAssessment, votes: float, worth: float) -> str:
    if found.correlation.is_significant or found.screening.copies:
        return (
            "Workers' mistakes are correlated: they tend to go wrong on the same items. An item's "
            f"{votes:.1f} votes are worth about {worth:.1f} independent ones."
        )
    if found.votes_per_item < 4:
        return (
            f"With {votes:.1f} votes per item, only gold labels can show reliably whether workers "
            "share their mistakes. The votes give no sign of it."
        )
    return "Workers agree no more than the true classes explain."


def _screening_notes(data: Annotations, found: AnyAssessment, calibrated: bool) -> Iterator[str]:
    screening = found.screening
    for workers, overlap in screening.copies:
        if calibrated and overlap < _SAME_SOURCE:
            yield f"{_copying(data, workers, overlap)} They count as about one worker."
    if calibrated and screening.one_sided.any():
        yield (
            f"{named('Worker', data.workers[screening.one_sided])} only ever gave one answer. Such "
            "a vote counts only as far as the worker picks out items of that class, as a keyword "
            "rule does."
        )
    if calibrated and len(repeaters := np.flatnonzero(found.repeat_overlap > 0.5)):
        yield (
            f"{named('Worker', data.workers[repeaters])} repeated the same vote on an item, so the "
            "repeats are not counted as fresh evidence."
        )


def why_unused(data: Annotations, table: str) -> str:
    return _NO_PATTERN if has_no_pattern(data, data.covariates[table]) else _USELESS[table]


def _covariate_notes(data: Annotations, found: AnyAssessment) -> Iterator[str]:
    terms = found.sturdy.terms
    for trust, table in TRUSTS.items():
        if table in data.covariates:
            yield (
                _USED[table].format(float(terms[trust]))
                if trust in terms
                else why_unused(data, table)
            )
    if terms.keys() & TRUSTS.keys() and found.votes_per_item <= MOST_VOTES_PER_ITEM:
        yield (
            "With about one vote per item, a poor classifier and good workers look much like the "
            "reverse. Second votes on some items, or gold labels, would tell them apart."
        )


def _copying(data: Annotations, workers: np.ndarray, overlap: float) -> str:
    return (
        f"Workers {listed(data.workers[workers], 12)} agree far more than their accuracy explains, "
        f"as if they copied one another: {overlap:.0%} of their mistakes are shared."
    )


def _screening_problems(data: Annotations, screening: Screening, calibrated: bool) -> list[Problem]:
    groups = [
        group for group in screening.copies if group.overlap >= _SAME_SOURCE or not calibrated
    ]
    problems, use_forecast = [], "Use calibrate or aggregate, which allow for that."
    if groups:
        advice = (
            "Such a group counts as about one worker. If it is one source, keep one of its names."
            if calibrated
            else f"The fit takes their agreement for accuracy, and follows them. {use_forecast}"
        )
        sentences = (_copying(data, workers, overlap) for workers, overlap in groups)
        problems.append(Problem("copies", " ".join([*sentences, advice])))
    if not calibrated and screening.rules.any():
        fault = "Most votes are by workers who only ever give one answer, which misleads a model."
        problems.append(Problem("one_sided", f"{fault} {use_forecast}"))
    return problems


def _camp_problems(data: Annotations, found: AnyAssessment) -> list[Problem]:
    """Ways in which the votes support two stories, the most specific first."""
    screening, problems = found.screening, []

    def camps(first: np.ndarray, second: np.ndarray, relation: str, side: str) -> Problem:
        return Problem(
            "two_camps",
            f"There are two camps: workers {listed(data.workers[first], 12)} {relation} workers "
            f"{listed(data.workers[second], 12)}. {side}The votes alone cannot show which camp is "
            f"right. {_ADD_GOLD}",
        )

    if screening.camps:
        first, second = screening.camps
        problems.append(camps(first, second, "agree with each other, but not with", ""))
    if len(screening.twins):
        text = (
            f"Workers {listed(data.workers[screening.twins])} hardly ever differ. They may be very "
            "good, or one source under several names, and the others cannot tell which. The "
            f"labels follow them. {_ADD_GOLD}"
        )
        problems.append(Problem("twins", text))

    votes, n_classes = votes_by_worker(data), len(data.classes)
    accuracy = found.sturdy.accuracy
    contrary = (accuracy + 1 / np.sqrt(votes + 1) < 1 / n_classes) & ~screening.one_sided
    if votes[contrary].sum() > _CONTRARY_SHARE * data.n_votes:
        side = "The labels follow the second camp. "
        problems.append(camps(contrary, ~contrary, "mostly give the opposite answer to", side))

    some = without_gold(data).select(votes=screening.heard)
    some = some.select(items=some_items(some, some.codes.sizes > 0, Budget.check // n_classes))
    distance = np.abs(found.model.classes(some) - found.sturdy.classes(some)).sum(axis=1) / 2
    if (disputed := np.count_nonzero(distance > 0.9)) > max(_DISPUTED_SHARE * len(distance), 4):
        text = (
            f"Two reasonable models are each sure of a different label on "
            f"{disputed / len(distance):.0%} of the items, so the labels depend on what is assumed "
            f"about the workers. {_ADD_GOLD}"
        )
        problems.append(Problem("models_disagree", text))
    return problems


def _overruled_alone(
    data: Annotations, found: AnyAssessment, blind: np.ndarray
) -> Iterator[Problem]:
    if not found.sturdy.terms.keys() & TRUSTS.keys() or found.votes_per_item > MOST_VOTES_PER_ITEM:
        return
    if (
        share := np.mean(blind.argmax(axis=1)[data.codes.item] != data.codes.label)
    ) > _OVERRULED_SHARE:
        yield Problem(
            "overruled",
            f"The labels follow the classifier against {share:.0%} of the votes. With about one "
            f"vote per item, nothing confirms that it is the workers who are wrong. {_ADD_GOLD}",
        )


def _gold_notes(data: Annotations, blind: np.ndarray, gold: GoldReview) -> Iterator[str]:
    known, random, _ = gold.sample
    if random.any():
        right = np.mean(blind[random].argmax(axis=1) == data.codes.gold[random])
        yield (
            f"Labels made without the gold were right on {right:.0%} of the "
            f"{counted(int(random.sum()), 'gold item')} that pass for a random sample."
        )
        return
    voted = data.codes.sizes > 0
    accuracy = min(blind[voted].max(axis=1).mean(), 0.9)
    needed = 10 * math.ceil(accuracy * (1 - accuracy) * (1.645 / _MARGIN) ** 2 / 10)
    lack = "gold labels on 20 or more items drawn at random" if known.any() else "gold labels"
    enough = (
        f"About {needed} gold labels, on items drawn at random, would settle it to within "
        f"{100 * _MARGIN:.0f} points."
        if needed < voted.sum()
        else "With so few items, only gold labels on most of them would settle it."
    )
    yield (
        f"Without {lack}, nobody can know how often the whole crowd is wrong: the votes do not "
        f"show it. {enough}"
    )
