"""Can a fit be trusted? If not, why, and what to do."""

import html
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.wording import counted, listed
from crowd_models.calibration.agreement import check_agreement
from crowd_models.data.annotations import Annotations
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.inference.convergence import check_mixing
from crowd_models.summaries.workers import mean_confusion

_MOST_CHECKED = 200
_MIRROR_DRAWS = 25
_MIRROR_MARGIN = 0.1
_LEAST_LINKED = 0.9
_LEAST_SHARED = 0.1


@dataclass(frozen=True)
class Diagnosis:
    """``problems`` make a fit not ``ok``; ``notes`` say what was checked. Both are sentences.

    ``correlated`` says whether workers share mistakes, and ``independent_votes`` how many
    independent votes the average item's votes are worth.
    """

    max_r_hat: float
    min_ess: float
    divergences: int
    problems: list[str]
    notes: list[str]
    correlated: bool
    independent_votes: float

    @property
    def ok(self) -> bool:
        return not self.problems

    def _verdict(self) -> str:
        if self.ok:
            return "No problem was found with this fit."
        return f"This fit has {counted(len(self.problems), 'problem')}."

    def __repr__(self) -> str:
        return "\n".join([self._verdict(), *(f"- {text}" for text in self.problems), *self.notes])

    def _repr_html_(self) -> str:
        problems = "".join(f"<li>{html.escape(text)}</li>" for text in self.problems)
        notes = "<br>".join(html.escape(text) for text in self.notes)
        body = f"<p><b>{self._verdict()}</b></p><ul>{problems}</ul><p>{notes}</p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'  # names can hold $


def diagnose(idata: xr.DataTree) -> Diagnosis:
    """Check r_hat, ESS, divergences, mirrored chains, and how workers overlap and agree.

    With more than 200 parameters, r_hat and ESS are of the 200 that mix most slowly.
    """
    fit = as_fit(idata)
    fit.need_draws("diagnose")
    arrays = (values.reshape(fit.n_chains, -1, *values.shape[1:]) for values in fit.draws.values())
    mixing = check_mixing(arrays, _MOST_CHECKED)
    diverging = idata["sample_stats"].get("diverging") if "sample_stats" in idata else None
    divergences = 0 if diverging is None else int(diverging.sum())

    scope = f"the slowest {mixing.checked} of" if mixing.checked < mixing.total else "all"
    notes = [
        f"Over {scope} {counted(mixing.total, 'parameter')}, r_hat is at most "
        f"{mixing.max_r_hat:.3f} and ESS at least {mixing.min_ess:,.0f}; "
        f"{counted(divergences, 'divergence')}."
        if mixing.checked
        else "There are too few draws to compute r_hat or ESS."
    ]
    if (thin := fit.info.options.get("thin", 1)) > 1:
        notes.append(f"One draw in {thin} was kept, to stay within the memory budget.")
    problems = (
        mirror_problems(fit)
        + [p.message for p in mixing.problems(divergences)]
        + overlap_problems(fit.data)
    )
    agreement = check_agreement(fit)
    notes += agreement.notes
    if agreement.copies and not fit.info.calibrated:
        problems.append(
            "Some workers are so correlated that the fit takes their agreement for accuracy, and "
            "its labels follow them. Use calibrate or aggregate, which count such a group once."
        )
    return Diagnosis(
        mixing.max_r_hat,
        mixing.min_ess,
        divergences,
        problems,
        notes,
        agreement.correlated,
        agreement.independent_votes,
    )


def mirror_problems(fit: Fit) -> list[str]:
    """Look for chains in which the crowd would be right more often with the classes swapped."""
    votes = np.bincount(fit.data.codes.worker, minlength=len(fit.data.workers))
    length, mirrored = fit.n_draws // fit.n_chains, []
    for chain in range(fit.n_chains):
        picks = chain * length + evenly_spaced(_MIRROR_DRAWS, length)
        crowd = np.average(mean_confusion(fit, picks), axis=0, weights=votes)
        joint = fit.at(picks)["prevalence"].mean(axis=0)[:, None] * crowd
        if (
            joint[linear_sum_assignment(joint, maximize=True)].sum()
            > joint.trace() + _MIRROR_MARGIN
        ):
            mirrored.append(chain)
    # If gold puts every chain there, the crowd really is wrong.
    if not mirrored or (len(mirrored) == fit.n_chains and (fit.data.codes.gold >= 0).any()):
        return []
    return [
        f"Chain {listed(mirrored)} is mirrored: it has the classes swapped, and most workers as "
        "liars, so the labels are not to be trusted. Add some gold labels, or use priors that "
        "favour right answers more strongly."
    ]


def overlap_problems(data: Annotations) -> list[str]:
    """Workers can be told apart only where they meet each other, or gold, on the same item."""
    item, worker, n_workers = data.codes.item, data.codes.worker, len(data.workers)
    meeting = np.flatnonzero((item[1:] == item[:-1]) & (worker[1:] != worker[:-1]))
    on_gold = data.codes.gold[item] >= 0
    shared = np.zeros(len(data.items), bool)
    shared[item[meeting]] = shared[item[on_gold]] = True
    remedy = "Have some items labelled by several workers, or add gold labels."
    if shared.sum() < min(_LEAST_SHARED * len(data.items), 5 * n_workers):
        return [
            f"There is too little overlap between workers: {counted(int(shared.sum()), 'item')} "
            f"of {len(data.items):,} had two workers or gold, so worker quality is mostly the "
            f"prior's. {remedy}"
        ]

    # Gold is one more node, which meets everyone who voted on a gold item.
    left = np.append(worker[meeting], worker[on_gold])
    right = np.append(worker[meeting + 1], np.full(on_gold.sum(), n_workers, np.int32))
    links = coo_array((np.ones(len(left), bool), (left, right)), (n_workers + 1,) * 2)
    votes = np.bincount(connected_components(links, directed=False)[1][worker])
    if votes.max() < _LEAST_LINKED * data.n_votes:
        return [
            f"There is too little overlap between workers: they fall into "
            f"{np.count_nonzero(votes)} groups that share no item, so workers of different groups "
            f"cannot be compared. {remedy}"
        ]
    return []
