"""Reasons not to trust a fit of classes: its design, its modes, and pairs of workers."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array, eye_array, triu

from crowd_models._util.arrays import evenly_spaced, mean_shares
from crowd_models._util.errors import Problem, listed
from crowd_models._util.work import Budget
from crowd_models.core.diagnosis import Diagnosis, check_computation, diagnosis
from crowd_models.core.fit import Dependence, remembered
from crowd_models.kinds.classes.calibration.assessment import assess_votes
from crowd_models.kinds.classes.calibration.calibrated import ROUGH, predictor_of
from crowd_models.kinds.classes.calibration.classifier import agrees
from crowd_models.kinds.classes.calibration.dependence import describe
from crowd_models.kinds.classes.calibration.gold import review_gold
from crowd_models.kinds.classes.class_prior import TERM_DIMS
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.identification import KNOWN_RATES, design_problems
from crowd_models.kinds.classes.kernels.conditionals import FLOOR
from crowd_models.kinds.classes.posterior import (
    CELL_COST,
    ClassFit,
    as_fit,
    chunks,
    emission_of,
    is_conditional,
    item_priors,
    kind_shares,
    mean_point,
    weighs_votes,
)
from crowd_models.kinds.classes.results.misfit import with_check_of_fit
from crowd_models.kinds.classes.sampling import reported
from crowd_models.kinds.classes.tallies import (
    repeats,
    some_items,
    tally,
    vote_shares,
    votes_by_worker,
    without_covariates,
    without_gold,
)
from crowd_models.reporting.tables import CI_PROB
from crowd_models.stats.design import ENOUGH_GOLD
from crowd_models.stats.intervals import tails

_DRAWS_PER_CHAIN = 25
FEWEST_SHARED = 10
_MOST_WORKERS = 1000
_MOST_PAIRS = 2000
_PAIRS_PER_CHECK = 10  # counting a pair of votes is this much cheaper than a check's step
_MOST_DRAWS = 200
_REPLICATES = 1000
_BY_PRIORS = (
    "The votes alone do not identify this design. The informative priors do, so the result is only "
    "as good as they are."
)


@remembered
def diagnose(fit: ClassFit) -> Diagnosis:
    computation = check_computation(fit, reported if fit.is_short else None)
    dependence = dependence_of(fit)
    if fit.info.has_votes:
        dependence = with_check_of_fit(fit, dependence)
    problems = list(dependence.problems)
    if fit.info.has_votes:  # otherwise these were run on a sample, and are in the record
        modes = mode_problems(fit)
        # Chains in different modes never agree, and advice to run them longer would mislead.
        unsettled = [] if any(each.code == "modes" for each in modes) else computation.problems
        computation = computation._replace(problems=modes + unsettled)
        if rests_on_priors(fit):
            dependence = replace(dependence, notes=(*dependence.notes, _BY_PRIORS))
        else:
            design = design_problems(fit.data, priors_differ(fit))
            problems = [*design, *problems, *overruling_problems(fit)]
    return diagnosis(
        fit,
        problems,
        dependence.notes,
        dependence.gold_note,
        computation=computation,
        correlated=dependence.correlated,
        independent_votes=dependence.independent_votes,
        find_pairs=partial(_pairs_of, fit.idata),
    )


def _pairs_of(idata: xr.DataTree) -> pd.DataFrame:
    return pair_agreement(as_fit(idata))


def dependence_of(fit: ClassFit) -> Dependence:
    """What `calibrate` found, or would find. It concerns the votes, and not the fit's model."""
    if fit.info.dependence:
        return fit.info.dependence
    data = without_covariates(fit.data)
    assessment = assess_votes(data)
    unsupervised = assessment.calibrated(assessment.point).probabilities(without_gold(data))
    gold = review_gold(unsupervised, data)
    return describe(data, assessment, unsupervised, gold, allowed_for=weighs_votes(fit))


def rests_on_priors(fit: ClassFit) -> bool:
    """A design of pairs leaves as many rates unknown as there are classes (Joseph, Gyorkos and
    Coupal 1995). Priors that know that many identify it."""
    return fit.info.options.get(KNOWN_RATES, 0) >= len(fit.data.classes) and not priors_differ(fit)


def priors_differ(fit: ClassFit) -> bool:
    """Whether the items' class priors differ, and the votes clearly bear that out."""
    if not is_conditional(fit):
        return False
    data = fit.data
    terms = {name: fit.means[name] for name in TERM_DIMS if name in fit.means}
    priors = np.broadcast_to(
        item_priors(terms, data.covariates), (len(data.items), len(data.classes))
    )
    return agrees(priors[data.codes.sizes > 0], vote_shares(data)[data.codes.sizes > 0])


def mode_problems(fit: ClassFit) -> list[Problem]:
    """Look for chains with the classes swapped, and for chains that label the items differently."""
    data = fit.data
    length = fit.n_draws // fit.n_chains
    chains = [c * length + evenly_spaced(_DRAWS_PER_CHAIN, length) for c in range(fit.n_chains)]
    fitted = [mean_point(fit, draws) for draws in chains]
    votes = votes_by_worker(data)
    answers = slice(len(data.classes) - data.unsaid)
    joints = (each.matrices.scaled(np.outer(votes, each.prevalence)).by_cell for each in fitted)
    mirrored = [c for c, joint in enumerate(joints) if _is_mirrored(joint[answers, answers])]
    # If gold or informative priors put every chain there, the crowd really is wrong.
    is_anchored = data.is_gold.any() or rests_on_priors(fit)
    if mirrored and not (len(mirrored) == fit.n_chains and is_anchored):
        text = (
            f"Chain {listed(mirrored)} is mirrored: it has the classes swapped, and most workers "
            "as liars, so the posterior is not to be trusted. Add some gold labels, or use priors "
            "that favour right answers more strongly."
        )
        return [Problem("mirrored", text)]
    if fit.is_short:  # its chains start in one mode, and differ only because they are short
        return []

    some = _sample(fit)
    first, *rest = (each.classes(some) for each in fitted)
    distances = (np.abs(first - other).sum(axis=1) for other in rest)
    disputed = np.array([0, *(np.sum(each > CONSTANTS.disputed_distance) for each in distances)])
    apart = disputed >= max(CONSTANTS.disputed_share * len(first), CONSTANTS.fewest_items)
    if not apart.any():
        return []
    one, other = (fitted[c].accuracy() for c in (0, disputed.argmax()))
    lead = (one - other) * np.sqrt(votes)
    order = np.argsort(-lead, kind="stable")
    camps = order[lead[order] > 0], order[lead[order] < 0][::-1]
    text = (
        f"The chains have found two modes, which label {disputed.max() / len(first):.0%} of the "
        f"items differently. Chain {listed(np.flatnonzero(~apart))} trusts workers "
        f"{listed(data.workers[camps[0]])}; chain {listed(np.flatnonzero(apart))} trusts workers "
        f"{listed(data.workers[camps[1]])}. More draws will not help. Add {ENOUGH_GOLD} or more "
        "gold labels, on items drawn at random, to show which camp is right."
    )
    return [Problem("modes", text)]


def _is_mirrored(joint: np.ndarray) -> bool:
    """Whether another order of the classes puts clearly more of the votes on the diagonal.

    It must gain with even class shares too: a test that misses most cases of a common disease is
    usually wrong, and yet is better than chance.
    """
    swapped = linear_sum_assignment(joint, maximize=True)
    even = mean_shares(joint + FLOOR)
    gain = joint[swapped].sum() - joint.trace()
    return bool(gain > CONSTANTS.mirror_margin * joint.sum() and even[swapped].sum() > even.trace())


def overruling_problems(fit: ClassFit) -> list[Problem]:
    """A fit that goes against many unanimous votes has probably followed the wrong workers."""
    data = fit.data
    if data.is_gold.sum() >= ENOUGH_GOLD and fit.info.calibrated:
        return []  # the gold has had its say on whom to believe
    some = _sample(fit)
    votes = tally(some)
    unanimous = (
        (votes.max(axis=1) == some.codes.sizes) & (some.codes.sizes > 1) & (some.codes.gold < 0)
    )
    labels = predictor_of(fit, most_draws=ROUGH).probabilities(some).argmax(axis=1)
    overruled = unanimous & (labels != votes.argmax(axis=1))
    if overruled.sum() < max(
        CONSTANTS.overruled_unanimous * unanimous.sum(), CONSTANTS.fewest_items
    ):
        return []
    text = (
        f"The labels overrule {overruled.sum() / unanimous.sum():.0%} of the items on which all "
        f"votes agree, such as {listed(some.items[overruled], 3)}, so the fit may trust the wrong "
        "workers. Check those items, and add gold labels on items drawn at random."
    )
    return [Problem("overruled", text)]


def _sample(fit: ClassFit) -> Annotations:
    data = fit.data
    most_votes = Budget.check // len(data.classes)
    return data.select(items=some_items(data, data.codes.sizes > 0, most_votes))


class _Pairs(NamedTuple):
    worker: np.ndarray
    other: np.ndarray
    items: np.ndarray
    agreed: np.ndarray
    gold: np.ndarray
    """How many of the shared items are gold, by pair and class."""


def pair_agreement(fit: ClassFit) -> pd.DataFrame:
    """How often each pair of workers agrees, beside what the model predicts.

    The model takes workers to be independent given the true class. So on an item of class k,
    workers a and b agree with probability Σ_l C_a[k, l] C_b[k, l]. Workers who copy, or who share a
    misunderstanding, agree more often than that.

    There is one row per pair with ten or more shared items, those with the most first. On a large
    crowd the table covers the 1,000 busiest workers, evenly spaced items, and at most 2,000 pairs.

    Returns
    -------
    pandas.DataFrame
        ``worker`` and ``other``; the number of ``items`` that both voted on; the share of those on
        which they agree, ``observed`` and ``expected``; and ``low`` and ``high``, which bound the
        90% predictive interval. If the model is right, at most about one pair in ten is outside it.
    """
    n_classes = len(fit.data.classes)
    budget = Budget.check
    most_pairs = int(np.clip(budget // n_classes**2, 1, _MOST_PAIRS))
    pairs = _count(_affordable_votes(fit.data, _PAIRS_PER_CHECK * budget), most_pairs)
    chances = _chances(fit, pairs)
    repeated = chances[np.arange(_REPLICATES) % len(chances)]
    replicates = np.random.default_rng(0).binomial(pairs.items, repeated) / pairs.items
    low, high = np.quantile(replicates, tails(CI_PROB).round(9), axis=0, method="inverted_cdf")
    return pd.DataFrame(
        {
            "worker": fit.data.workers[pairs.worker],
            "other": fit.data.workers[pairs.other],
            "items": pairs.items,
            "observed": pairs.agreed / pairs.items,
            "expected": chances.mean(axis=0),
            "low": low,
            "high": high,
        }
    )


def _affordable_votes(data: Annotations, most_work: int) -> Annotations:
    """The busiest workers' votes on evenly spaced items. An item's work is its votes squared."""
    if len(data.workers) > _MOST_WORKERS:
        busiest = np.argsort(-np.bincount(data.codes.worker), kind="stable")[:_MOST_WORKERS]
        data = data.select(votes=np.isin(data.codes.worker, busiest))
    sizes = data.codes.sizes.astype(np.int64)
    shared = np.flatnonzero(sizes > 1)
    return data.select(items=shared[:: 1 + (sizes[shared] ** 2).sum() // most_work])


def _count(data: Annotations, most_pairs: int) -> _Pairs:
    item = data.codes.item.astype(np.int64)
    _, worker, label, gold = data.codes
    n_workers = len(data.workers)
    n_classes = len(data.classes)
    cells, cell = np.unique(item * n_classes + label, return_inverse=True)
    # A worker's repeated votes on an item share one vote's weight.
    answers = csr_array((1 / repeats(data.codes), (worker, cell)), (n_workers, len(cells)))
    voted = csr_array((np.ones(len(item)), (worker, item)), (n_workers, len(gold))).sign()

    shared = triu(voted @ voted.T, 1)
    enough = np.flatnonzero(shared.data >= FEWEST_SHARED)
    order = np.lexsort((shared.col[enough], shared.row[enough], -shared.data[enough]))
    a, b, items = (x[enough[order[:most_pairs]]].astype(int) for x in (*shared.coords, shared.data))
    agreed = (answers @ answers.T)[a, b] if len(a) else np.zeros(0)

    known = np.flatnonzero(gold >= 0)
    on_gold = voted[:, known]
    classes = eye_array(n_classes, format="csr")[gold[known]]
    return _Pairs(a, b, items, agreed, ((on_gold[a] * on_gold[b]) @ classes).toarray())


def _chances(fit: ClassFit, pairs: _Pairs) -> np.ndarray:
    """Each pair's probability of agreeing on one of its shared items, draws by pairs."""
    work = CELL_COST * len(fit.data.classes) ** 2 * (len(pairs.items) + len(fit.data.workers))
    positions = fit.thinned(min(len(fit.affordable(work)), _MOST_DRAWS))
    unknown = (pairs.items - pairs.gold.sum(axis=1))[:, None]
    chances = []
    for draws in chunks(fit, positions):
        kinds = emission_of(fit).kinds(draws)
        for d, prevalence in enumerate(draws["prevalence"]):
            by_kind = [(c[d, pairs.worker] * c[d, pairs.other]).sum(axis=-1) for c in kinds]
            by_class = np.average(by_kind, axis=0, weights=kind_shares(fit))
            class_sizes = pairs.gold + unknown * prevalence
            chances.append((class_sizes * by_class).sum(axis=1) / pairs.items)
    return np.clip(chances, 0, 1)
