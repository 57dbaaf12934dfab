"""What the assessment and the gold show, in words: notes, and problems with what to do."""

import math
from collections.abc import Iterator

import numpy as np

from crowd_models._util.errors import Problem, counted, listed, named, option
from crowd_models.core.fit import Dependence
from crowd_models.data.gold import Chosen
from crowd_models.kinds.classes.calibration.assessment import Assessment
from crowd_models.kinds.classes.calibration.classifier import are_lone
from crowd_models.kinds.classes.calibration.gold import GoldReview
from crowd_models.kinds.classes.class_prior import TRUSTS
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.copies import Copies
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.weights import Survey
from crowd_models.stats.design import ENOUGH_GOLD

_MOST_NAMED = 12  # workers
_GOLD_DISAGREES = (
    "The gold contradicts the labels far more often than their probabilities allow. It is too "
    "little, or too unlike a random sample, to correct them, so it settles only its own items. If "
    "it was picked for being hard, that is as it should be. If not, the labels are too sure: add "
    f"gold until there are {ENOUGH_GOLD} or more labels on items drawn at random."
)
_USED = {
    "item_prior": "item_prior is used with a trust of {:.2f}, where 1 takes it at its word.",
    "predicted": "The features are used, through a classifier of the crowd's labels, with a trust "
    "of {:.2f}.",
}
_CANNOT_SEE = (
    "the votes cannot show reliably whether workers share their mistakes. Only gold labels can."
)
_NONE_SEEN = "Workers agree no more than the true classes explain."
NO_CORRELATION = _CANNOT_SEE, _NONE_SEEN
"""The endings of the notes that a failed check of fit overrules."""
_ADD_GOLD = f"Add {ENOUGH_GOLD} or more gold labels, on items drawn at random, to settle it."


def describe(
    data: Annotations,
    assessment: Assessment,
    unsupervised: np.ndarray,
    gold: GoldReview,
    *,
    allowed_for: bool,
) -> Dependence:
    """``unsupervised`` holds the calibrated probabilities without the gold. ``allowed_for`` says
    that the fit weighs the votes."""
    suspected = assessment.survey.groups.copies
    copies = [each for each in suspected if each.overlap > CONSTANTS.notable_overlap]
    correlated = assessment.correlation.is_significant or bool(copies)
    worth = max(assessment.votes.sum() / assessment.survey.answers.n_items, 1)
    if correlated:
        worth = max(worth * assessment.calibrated(assessment.point).freshness, 1)

    are_one = bool(assessment.survey.groups.as_one.problems())
    notes = [_correlation_note(data, correlated, worth, are_one)]
    if allowed_for:
        notes += _weight_notes(data, assessment.survey, copies)
    notes += _covariate_notes(data, assessment)
    problems = list(_weight_problems(data, assessment.survey, copies, allowed_for))
    if gold.usable.sum() < ENOUGH_GOLD:
        problems += _camp_problems(data, assessment)[:1]
        problems += _overruled_alone(data, assessment, unsupervised)
    if gold.disagrees:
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
    gold_note = _gold_note(data, unsupervised, gold)
    return Dependence(correlated, float(worth), tuple(notes), tuple(problems), gold_note)


def _correlation_note(data: Annotations, correlated: bool, worth: float, are_one: bool) -> str:
    votes = data.n_votes / np.count_nonzero(data.codes.sizes)
    if correlated:
        return (
            "Workers' mistakes are correlated: they tend to go wrong on the same items. An item's "
            f"{votes:.1f} votes are worth about {worth:.1f} independent ones."
        )
    if worth < CONSTANTS.votes_to_see_correlation or are_one:
        return f"With {votes:.1f} votes per item, {_CANNOT_SEE}"
    return _NONE_SEEN


def _weight_notes(data: Annotations, surveyed: Survey, copies: list[Copies]) -> Iterator[str]:
    for group in copies:
        if not _is_one_source(group):
            n = len(group.workers)
            worth = n / (1 + (n - 1) * group.overlap)
            yield f"{_copying(data, group)} Together they count as about {worth:.1f} workers."
    is_constant = surveyed.weights.answer_weight < 0.5
    if is_constant.any():
        yield (
            f"{named('Worker', data.workers[is_constant])} nearly always gave one answer. Such a "
            "vote counts only as far as the worker picks out items of that class, as a keyword "
            "rule does."
        )
    repeaters = surveyed.weights.repeat_overlap > 0.5
    if repeaters.any():
        yield (
            f"{named('Worker', data.workers[repeaters])} repeated the same vote on an item, so the "
            "repeats are not counted as fresh evidence."
        )


def _covariate_notes(data: Annotations, assessment: Assessment) -> Iterator[str]:
    terms = assessment.point.terms
    for trust, table in TRUSTS.items():
        if trust in terms:
            yield _USED[table].format(float(terms[trust]))
    if assessment.point.has_classifier and are_lone(data):
        yield (
            "With about one vote per item, a poor classifier and good workers look much like the "
            "reverse. Second votes on some items, or gold labels, would tell them apart."
        )


def _is_one_source(group: Copies) -> bool:
    return group.overlap >= CONSTANTS.same_source or group.shared == group.disputes


def _copying(data: Annotations, group: Copies) -> str:
    return (
        f"Workers {_names(data, group.workers)} agree far more than their accuracy "
        f"explains, as if they copied one another: on {group.shared:,} of the "
        f"{counted(group.disputes, 'item')} where one of them went against most other workers, "
        "they gave the same answer."
    )


def _weight_problems(
    data: Annotations, surveyed: Survey, copies: list[Copies], allowed_for: bool
) -> Iterator[Problem]:
    remedy = "Use calibrate or aggregate, which allow for that."
    if groups := [each for each in copies if _is_one_source(each) or not allowed_for]:
        advice = (
            "Such a group counts as about one worker. If it is one source, keep one of its names."
            if allowed_for
            else f"The fit takes their agreement for accuracy, and follows them. {remedy}"
        )
        yield Problem("copies", " ".join([*(_copying(data, group) for group in groups), advice]))
    votes = surveyed.answers.counts.sum(axis=1)
    if not allowed_for and votes @ surveyed.weights.answer_weight < votes.sum() / 2:
        fault = "Most votes are by workers who only ever give one answer, which misleads a model."
        yield Problem("one_sided", f"{fault} {remedy}")


def _camp_problems(data: Annotations, assessment: Assessment) -> list[Problem]:
    """Ways in which the votes support two stories, the most specific first."""
    groups = assessment.survey.groups
    problems = []

    def camps(first: np.ndarray, second: np.ndarray, relation: str, side: str) -> Problem:
        return Problem(
            "two_camps",
            f"There are two camps: workers {_names(data, first)} {relation} workers "
            f"{_names(data, second)}. {side}The votes alone cannot show which camp is "
            f"right. {_ADD_GOLD}",
        )

    if groups.camps:
        first, second = groups.camps
        problems.append(camps(first, second, "agree with each other, but not with", ""))
    if groups.unresolved > CONSTANTS.notable_overlap:
        text = (
            f"Workers {_names(data, groups.twins)} seldom differ. They may be very "
            "good, or one source under several names, and the others cannot tell which. So "
            f"aggregate stays near the majority vote. {_ADD_GOLD}"
        )
        problems.append(Problem("twins", text))
    problems += groups.as_one.problems()

    accuracy = assessment.point.matrices.diagonal.mean(axis=1)
    contrary = accuracy + 1 / np.sqrt(assessment.votes + 1) < 1 / len(data.classes)
    if contrary.all():
        text = f"The fit takes every worker to be worse than chance. Check any priors. {_ADD_GOLD}"
        problems.append(Problem("overruled", text))
    elif assessment.votes[contrary].sum() > CONSTANTS.contrary_share * assessment.votes.sum():
        side = "The labels follow the second camp. "
        problems.append(camps(contrary, ~contrary, "mostly give the opposite answer to", side))
    return problems


def _overruled_alone(
    data: Annotations, assessment: Assessment, unsupervised: np.ndarray
) -> Iterator[Problem]:
    if not assessment.point.has_classifier or not are_lone(data):
        return
    share = np.mean(unsupervised.argmax(axis=1)[data.codes.item] != data.codes.label)
    if share > CONSTANTS.overruled_lone:
        yield Problem(
            "overruled",
            f"The labels follow the classifier against {share:.0%} of the votes. With about one "
            f"vote per item, nothing confirms that it is the workers who are wrong. {_ADD_GOLD}",
        )


def _gold_note(data: Annotations, unsupervised: np.ndarray, gold: GoldReview) -> str:
    known = gold.sample.known
    random = gold.sample.random
    if random.any():
        right = np.mean(unsupervised[random].argmax(axis=1) == data.codes.gold[random])
        how = "were drawn at random" if data.chosen[random].all() else "pass for a random sample"
        return (
            f"Labels made without the gold were right on {right:.0%} of the "
            f"{counted(int(random.sum()), 'gold item')} that {how}."
        )
    voted = data.codes.sizes > 0
    accuracy = min(unsupervised[voted].max(axis=1).mean(), CONSTANTS.best_assumed_accuracy)
    exact = accuracy * (1 - accuracy) * (CONSTANTS.gold_margin_z / CONSTANTS.gold_margin) ** 2
    needed = 10 * math.ceil(exact / 10)
    lack = "gold labels on items drawn at random" if known.any() else "gold labels"
    undeclared = (known & (data.chosen == Chosen.UNDECLARED) & ~gold.sample.doubtful).any()
    declare = f" If your gold was drawn so, say so with {option('gold_chosen')}." * bool(undeclared)
    enough = (
        f"About {needed} gold labels, on items drawn at random, would settle it to within "
        f"{100 * CONSTANTS.gold_margin:.0f} points."
        if needed < voted.sum()
        else "With so few items, only gold labels on most of them would settle it."
    )
    return (
        f"Without {lack}, nobody can know how often the whole crowd is wrong: the votes do not "
        f"show it. {enough}{declare}"
    )


def _names(data: Annotations, workers: np.ndarray) -> str:
    return listed(data.workers[workers], _MOST_NAMED)
