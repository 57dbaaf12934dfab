"""Can a fit be trusted? If not, why, and what to do."""

import html
from dataclasses import InitVar, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.errors import Problem
from crowd_models._util.wording import counted, option
from crowd_models.calibration.assessment import InMemory, assess
from crowd_models.calibration.dependence import describe
from crowd_models.calibration.gold import review_gold
from crowd_models.checks.design import design_problems, priors_differ
from crowd_models.checks.modes import mode_problems, overruling_problems
from crowd_models.checks.pairs import pair_agreement
from crowd_models.data.kind import for_each_kind
from crowd_models.data.tallies import without_covariates, without_gold
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.fit.info import Dependence
from crowd_models.inference.convergence import Mixing, check_mixing
from crowd_models.inference.run import QUICK_CHECK
from crowd_models.inference.short_run import reported

_MOST_CHECKED = 200
UNSETTLED = ("r_hat", "ess", "divergences", "em_stopped")
"""The codes of the problems that a longer run would mend."""


@dataclass(frozen=True)
class Diagnosis:
    """What `diagnose` found. It prints as plain sentences.

    Attributes
    ----------
    ok
        Whether there is no problem.
    problems, codes
        Each problem in words, with what to do; and its short code, for programs.
    notes
        What else was found.
    max_r_hat, min_ess, divergences
        Of the chains. The first two are NaN for a point estimate.
    correlated
        Whether workers share their mistakes.
    independent_votes
        How many independent votes the average item's votes are worth. For classes only, as is
        ``pairs``.
    pairs
        A predictive check, computed on first use: how often each pair of workers agrees
        (``observed``), beside what the model predicts (``expected``, ``low`` and ``high``).
    """

    max_r_hat: float
    min_ess: float
    divergences: int
    problems: list[str]
    notes: list[str]
    correlated: bool
    independent_votes: float
    codes: list[str]
    fit: InitVar[Any]

    def __post_init__(self, fit: Fit) -> None:
        self.__dict__["_fit"] = fit  # not a field, which would be compared and copied

    @cached_property
    def pairs(self) -> pd.DataFrame:
        return pair_agreement(as_fit(self.__dict__["_fit"].idata))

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


@for_each_kind
def diagnose(idata: xr.DataTree) -> Diagnosis:
    """Look for reasons not to trust a fit: in the chains, the design, the workers and the gold.

    With more than 200 parameters, r_hat and ESS are of the 200 that mix most slowly.

    Parameters
    ----------
    idata
        A fit by any method, of any kind of answer.

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> found = cm.diagnose(fit)
    >>> found.ok, found.codes
    (True, [])
    """
    fit = as_fit(idata, needs_votes=False)
    diverging = idata["sample_stats"].get("diverging") if "sample_stats" in idata else None
    divergences = 0 if diverging is None else int(diverging.sum())
    mixing, unsettled, notes = _of_em(fit) if fit.is_point else of_chains(fit, divergences)
    dependence = dependence_of(fit)
    modes, design, overruling = [], [], []
    if fit.info.has_votes:  # otherwise these were run on a sample, and are in the record
        modes, design = mode_problems(fit), design_problems(fit.data, priors_differ(fit))
        overruling = overruling_problems(fit)
    # Chains in different modes never agree, and advice to run them longer would mislead.
    problems = modes if any(problem.code == "modes" for problem in modes) else modes + unsettled
    problems += [*design, *dependence.problems, *overruling]
    return Diagnosis(
        mixing.max_r_hat,
        mixing.min_ess,
        divergences,
        [problem.message for problem in problems],
        [*notes, *dependence.notes],
        dependence.correlated,
        dependence.independent_votes,
        [problem.code for problem in problems],
        fit,
    )


def _of_em(fit: Fit) -> tuple[Mixing, list[Problem], list[str]]:
    stopped = Problem("em_stopped", "EM stopped before it had converged. Raise max_iter in fit_em.")
    problems = [] if fit.info.options.get("converged", 1) else [stopped]
    return (
        Mixing(np.nan, np.nan, 0, 0),
        problems,
        ["This is a point estimate, so there are no chains to check."],
    )


def of_chains(fit: Any, divergences: int) -> tuple[Mixing, list[Problem], list[str]]:
    length = fit.n_draws // fit.n_chains
    draws = {
        name: each.reshape(fit.n_chains, length, *each.shape[1:])
        for name, each in fit.draws.items()
    }
    if is_quick := getattr(fit, "is_short", False):
        mixing = check_mixing(reported(draws), QUICK_CHECK)
        scope = "the class shares and the workers' accuracies"
    else:
        mixing = check_mixing(draws.values(), _MOST_CHECKED)
        which = f"the slowest {mixing.checked} of" if mixing.checked < mixing.total else "all"
        scope = f"{which} {counted(mixing.total, 'parameter')}"
    notes = [
        f"Over {scope}, r_hat is at most {mixing.max_r_hat:.3f} and ESS at least "
        f"{mixing.min_ess:,.0f}; {counted(divergences, 'divergence')}."
        if mixing.checked
        else "There are too few draws to compute r_hat or ESS."
    ]
    if (thin := fit.info.options.get("thin", 1)) > 1:
        notes.append(f"One draw in {thin} was kept, to stay within the memory budget.")
    problems = mixing.problems(divergences)
    # These few draws only widen intervals, and a short run's r_hat is noisy.
    if is_quick and problems and not mixing.is_poor(fit.n_chains, length):
        notes.append(
            "That is enough for the tables, in which the draws only widen intervals. To study the "
            f"draws themselves, ask for more with {option('draws')}."
        )
        problems = []
    return mixing, problems, notes


def dependence_of(fit: Fit) -> Dependence:
    """What `calibrate` found, or would find. It concerns the votes, and not the fit's model."""
    if fit.info.dependence:
        return fit.info.dependence
    data = without_covariates(fit.data)
    found = assess(InMemory(without_gold(data)), {})
    blind = found.calibrated(found.point).probabilities(without_gold(data))
    allowed_for = fit.info.model == found.specification.worker_model.name
    return describe(data, found, blind, review_gold(blind, data), allowed_for=allowed_for)
