"""The checks that ratings, comparisons and tags share."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crowd_models._util.errors import Problem
from crowd_models._util.wording import counted
from crowd_models.checks.diagnosis import Diagnosis, of_chains
from crowd_models.data.ratings import Ratings
from crowd_models.data.tags import Tags
from crowd_models.inference.convergence import Mixing
from crowd_models.kinds.shared.fit import AnswerFit

_LEAST_SHARED = 0.1  # of the items
_SHARED_PER_WORKER = 5
_LEAST_LINKED = 0.9  # of the answers


def diagnosis(
    fit: AnswerFit, problems: Sequence[Problem], notes: Sequence[str], correlated: bool = False
) -> Diagnosis:
    """A kind's own findings, after those on the computation."""
    diverging = fit.idata["sample_stats"].get("diverging") if "sample_stats" in fit.idata else None
    divergences = 0 if diverging is None else int(diverging.sum())
    if fit.info.has_chains:
        mixing, unsettled, run = of_chains(fit, divergences)
    else:
        mixing, run = Mixing(np.nan, np.nan, 0, 0), ["This fit has no chains to check."]
        stopped = 'The search for the best fit did not settle. Use method="nuts".'
        unsettled = [] if fit.info.options["converged"] else [Problem("em_stopped", stopped)]
    every = [*unsettled, *problems]
    return Diagnosis(
        mixing.max_r_hat,
        mixing.min_ess,
        divergences,
        [problem.message for problem in every],
        [*run, *notes],
        correlated,
        np.nan,
        [problem.code for problem in every],
        fit,
    )


def overlap_problems(data: Ratings | Tags) -> list[Problem]:
    """Workers can be told apart only where they meet on the same item."""
    item, worker, n_workers = data.item, data.worker, len(data.workers)
    meeting = np.flatnonzero((item[1:] == item[:-1]) & (worker[1:] != worker[:-1]))
    shared = len(np.unique(item[meeting]))
    links = coo_array(
        (np.ones(len(meeting)), (worker[meeting], worker[meeting + 1])), (n_workers,) * 2
    )
    sizes = np.bincount(connected_components(links, directed=False)[1][worker])
    if shared < min(_LEAST_SHARED * len(data.items), _SHARED_PER_WORKER * n_workers):
        cause = (
            f"{counted(shared, 'item')} of {len(data.items):,} had two workers, so how much of an "
            "answer is error is mostly the prior's guess"
        )
    elif sizes.max() < _LEAST_LINKED * data.n_votes:
        cause = (
            f"they fall into {np.count_nonzero(sizes)} groups that share no item, so a difference "
            "between the groups' workers cannot be told from one between their items"
        )
    else:
        return []
    remedy = "Have some items answered by several workers."
    return [Problem("overlap", f"There is too little overlap between workers: {cause}. {remedy}")]
