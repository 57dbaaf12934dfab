"""Whether the chains tell one story, and whether that story is believable."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.errors import Problem
from crowd_models._util.wording import listed
from crowd_models.calibration.gold import FEWEST_RANDOM
from crowd_models.calibration.predictor import ROUGH, predictor_of
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import some_items, tally, votes_by_worker
from crowd_models.fit.fit import Fit
from crowd_models.fit.posterior import mean_point

_DRAWS_PER_CHAIN = 25
_DISPUTED_SHARE = 0.05  # of the items
_OVERRULED_SHARE = 0.1  # of the unanimous items
_FEWEST_ITEMS = 5
_MIRROR_MARGIN = 0.1  # of the votes


def mode_problems(fit: Fit) -> list[Problem]:
    """Look for chains with the classes swapped, and for chains that label the items differently."""
    data, length = fit.data, fit.n_draws // fit.n_chains
    chains = [c * length + evenly_spaced(_DRAWS_PER_CHAIN, length) for c in range(fit.n_chains)]
    fitted = [mean_point(fit, draws) for draws in chains]
    votes = votes_by_worker(data)
    joints = (each.matrices.scaled(np.outer(votes, each.prevalence)).by_cell for each in fitted)
    mirrored = [c for c, joint in enumerate(joints) if _is_mirrored(joint)]
    # If gold puts every chain there, the crowd really is wrong.
    if mirrored and not (len(mirrored) == fit.n_chains and (data.codes.gold >= 0).any()):
        text = (
            f"Chain {listed(mirrored)} is mirrored: it has the classes swapped, and most workers "
            "as liars, so the posterior is not to be trusted. Add some gold labels, or use priors "
            "that favour right answers more strongly."
        )
        return [Problem("mirrored", text)]

    some = _sample(fit)
    first, *rest = (each.classes(some) for each in fitted)
    disputed = np.array([0, *(np.sum(np.abs(first - other).sum(axis=1) > 1.5) for other in rest)])
    apart = disputed >= max(_DISPUTED_SHARE * len(first), _FEWEST_ITEMS)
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
        f"{listed(data.workers[camps[1]])}. More draws will not help. Add 20 or more gold labels, "
        "on items drawn at random, to show which camp is right."
    )
    return [Problem("modes", text)]


def _is_mirrored(joint: np.ndarray) -> bool:
    """Whether another order of the classes puts clearly more of the votes on the diagonal."""
    best = joint[linear_sum_assignment(joint, maximize=True)].sum()
    return bool(best - joint.trace() > _MIRROR_MARGIN * joint.sum())


def overruling_problems(fit: Fit) -> list[Problem]:
    """A fit that goes against many unanimous votes has probably followed the wrong workers."""
    data = fit.data
    if np.count_nonzero(data.codes.gold >= 0) >= FEWEST_RANDOM and fit.info.calibrated:
        return []  # the gold has had its say on whom to believe
    some = _sample(fit)
    votes = tally(some)
    unanimous = (
        (votes.max(axis=1) == some.codes.sizes) & (some.codes.sizes > 1) & (some.codes.gold < 0)
    )
    labels = predictor_of(fit, most_draws=ROUGH).probabilities(some).argmax(axis=1)
    overruled = unanimous & (labels != votes.argmax(axis=1))
    if overruled.sum() < max(_OVERRULED_SHARE * unanimous.sum(), _FEWEST_ITEMS):
        return []
    text = (
        f"The labels overrule {overruled.sum() / unanimous.sum():.0%} of the items on which all "
        f"votes agree, such as {listed(some.items[overruled], 3)}, so the fit may trust the wrong "
        "workers. Check those items, and add gold labels on items drawn at random."
    )
    return [Problem("overruled", text)]


def _sample(fit: Fit) -> Annotations:
    data = fit.data
    most_votes = fit.info.budget.check // len(data.classes)
    return data.select(items=some_items(data, data.codes.sizes > 0, most_votes))
