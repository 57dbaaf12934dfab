"""Whether the design, or else the priors, can tell the workers apart."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from crowd_models._util.errors import Problem, listed
from crowd_models._util.work import Budget
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.emissions import ByWorker
from crowd_models.kinds.classes.specification import specification_of, votes_of
from crowd_models.stats.design import ENOUGH_GOLD, components, meetings, overlap_problems

if TYPE_CHECKING:
    import pymc as pm

PARAMETERS = "parameters"
"""In a fit's options: how many free numbers a user's model has."""
KNOWN_RATES = "known_rates"
"""In a fit's options: how many rates the priors know, if the design alone identifies none."""
_PRIOR_DRAWS = 400


def design_problems(data: Annotations, have_priors: bool = False) -> list[Problem]:
    """Workers can be told apart only where they meet each other, or gold, on the same item.

    Class priors that differ stand in for a third worker (Hui and Walter 1980). If they differ from
    item to item, they also meet every worker.
    """
    if np.ptp(data.codes.label) == 0 and np.isin(data.codes.gold, (-1, data.codes.label[0])).all():
        text = (
            f"Every vote is {listed(data.classes[data.codes.label[:1]])}, so nothing shows whether "
            "these workers would notice another class. Add gold labels that include the others."
        )
        return [Problem("one_class", text)]
    if have_priors and data.covariates.by_item:
        return []
    item = data.codes.item
    worker = data.codes.worker
    n_workers = len(data.workers)
    if problems := overlap_problems(data, item, worker):
        return problems
    meeting = meetings(item, worker)
    n_triples = np.count_nonzero(np.bincount(item[meeting]) > 1)
    n_gold = np.count_nonzero(data.is_gold & (data.codes.sizes > 0))
    if have_priors or n_gold >= ENOUGH_GOLD or n_triples >= CONSTANTS.fewest_triples:
        return []

    # Pairs suffice if they form a cycle of odd length. Such a cycle leads from a worker to their
    # double in a graph where every link crosses between the workers and their doubles.
    left, right = worker[meeting], worker[meeting + 1]
    sides = components(np.append(left, right), np.append(right, left) + n_workers, 2 * n_workers)
    if (sides[:n_workers] == sides[n_workers:]).any():
        return []
    text = (
        "This design is not identified: workers only meet in pairs, and when two disagree the "
        "votes cannot show who is wrong. Accuracies and class shares then rest on the priors. Add "
        f"a third worker on some items, {ENOUGH_GOLD} or more gold labels, or groups whose class "
        "shares differ."
    )
    return [Problem("unidentified", text)]


def facts_of(model: pm.Model, *, prior: bool = True) -> dict[str, int]:
    """What the checks need to know of a model, and cannot see in its draws."""
    facts = {}
    if specification_of(model) is None:
        facts[PARAMETERS] = sum(np.size(value) for value in model.initial_point(0).values())
    data = votes_of(model)
    is_small = _PRIOR_DRAWS * len(data.workers) * len(data.classes) ** 2 <= Budget.check
    if is_small and "unidentified" in [problem.code for problem in design_problems(data)]:
        worth = _prior_worth(model)
        is_known = worth >= CONSTANTS.informative_prior if prior else np.isinf(worth)
        facts[KNOWN_RATES] = int(is_known.sum())
    return facts


def _prior_worth(model: pm.Model) -> np.ndarray:
    """Of each chance of a right vote: the results that a beta prior as narrow stands for."""
    import pymc as pm

    specification = specification_of(model)
    if specification and specification.weights is not None:  # its priors come from the votes
        return np.zeros(0)
    emission = specification.worker_model.emission if specification else ByWorker()
    names = [name for name in ("prevalence", *emission.variables) if name in model.named_vars]
    try:
        values = pm.draw(
            [model[name] for name in names], _PRIOR_DRAWS, random_seed=0, mode="FAST_COMPILE"
        )
    except NotImplementedError:  # an improper prior, which knows nothing
        return np.zeros(0)
    confusion = emission.confusion(dict(zip(names, values, strict=True)))
    right = np.diagonal(confusion, axis1=-2, axis2=-1)
    mean = right.mean(axis=0)
    is_fixed = np.ptp(right, axis=0) < np.finfo(float).resolution
    return np.where(is_fixed, np.inf, mean * (1 - mean) / (right.var(axis=0) + is_fixed) - 1)
