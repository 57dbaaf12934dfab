"""Reasons not to trust a fit, and the checks of its computation.

Over every parameter they cost more than a Gibbs run. So a cheap screen of all parameters finds
those whose batch means wander most and whose half-chains differ most, and ArviZ judges those.
"""

import html
from collections.abc import Callable, Iterable, Sequence
from dataclasses import InitVar, dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.errors import (
    ConvergenceWarning,
    InputError,
    Problem,
    ProblemWarning,
    counted,
    option,
    warn,
)
from crowd_models.core.fit import Draws, Fit

MAX_R_HAT = 1.01
MIN_ESS = 400
QUICK_CHECK = 8
"""After a run, r_hat and ESS are computed for this many of the slowest parameters."""
_BATCHES = 20
_FEWEST_DRAWS = 4
_MOST_CHECKED = 200
UNSETTLED = ("r_hat", "ess", "divergences", "em_stopped")
"""The codes of the problems that a longer run would mend."""


class Mixing(NamedTuple):
    """The worst r_hat and bulk ESS among ``checked`` of the ``total`` parameters that vary."""

    max_r_hat: float
    min_ess: float
    checked: int
    total: int

    def is_poor(self, chains: int, draws: int) -> bool:
        """Is it worth more sweeps? The bar on r_hat allows for the noise of a short run, and for
        the parameters that were not checked."""
        return self.min_ess < chains * draws / 5 or self.max_r_hat > 1 + 8 / min(draws, 1000)

    def problems(self, divergences: int = 0) -> list[Problem]:
        """What is wrong, and what to do about it."""
        found = {}
        if self.max_r_hat > MAX_R_HAT:
            found["r_hat"] = (
                f"The chains have not converged: r_hat is {self.max_r_hat:.3f}, above {MAX_R_HAT}. "
                f"Take more draws with {option('draws')}; if that does not help, try a model "
                "with fewer parameters."
            )
        if not self.min_ess >= MIN_ESS:
            found["ess"] = (
                f"The draws are worth only {np.nan_to_num(self.min_ess):.0f} independent ones "
                f"(ESS), below {MIN_ESS}, so intervals are rough. Take more with {option('draws')}."
            )
        if divergences:
            found["divergences"] = (
                f"NUTS had {divergences} divergences, and may have missed part of the posterior. "
                'Raise target_accept, or use method="gibbs".'
            )
        return [Problem(*each) for each in found.items()]


def check_mixing(variables: Iterable[np.ndarray], most: int) -> Mixing:
    """Judge about ``most`` parameters of arrays that begin with chain and draw."""
    from arviz_stats.base import array_stats

    arrays = [values.reshape(*values.shape[:2], -1) for values in variables]
    if arrays[0].shape[1] < _FEWEST_DRAWS:
        return Mixing(np.nan, np.nan, 0, sum(values.shape[2] for values in arrays))
    scores = np.concatenate([screen(values) for values in arrays], axis=1)
    varying = np.flatnonzero(scores[0] >= 0)
    if not len(varying):
        return Mixing(np.nan, np.nan, 0, 0)
    best_rank = np.argsort(np.argsort(-scores[:, varying]), axis=1).min(axis=0)
    chosen = varying[np.argsort(best_rank)[:most]]

    starts = np.cumsum([0] + [values.shape[2] for values in arrays])
    owners = np.searchsorted(starts, chosen, side="right") - 1
    series = np.stack([arrays[a][..., p - starts[a]] for a, p in zip(owners, chosen, strict=True)])
    # ArviZ wants two chains for r_hat; the halves of a single one will do.
    half = series.shape[2] // 2
    chains = (
        series if series.shape[1] > 1 else series[..., : 2 * half].reshape(len(series), 2, half)
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        r_hat, ess = array_stats.rhat(chains), array_stats.ess(series)
    return Mixing(float(np.fmax.reduce(r_hat)), float(ess.min()), len(chosen), len(varying))


def screen(values: np.ndarray) -> np.ndarray:
    """The share of each parameter's variance between batches, and between half-chains; or -1."""
    n_chains, n_draws, size = values.shape
    n_batches = min(_BATCHES, n_draws // 2 * 2)
    used = values[:, : n_draws // n_batches * n_batches]
    batches = used.reshape(n_chains, n_batches, -1, size).mean(axis=2)
    halves = batches.reshape(2 * n_chains, -1, size).mean(axis=1)
    square = np.einsum("cdp,cdp->p", used, used, dtype=float) / (n_chains * used.shape[1])
    variance = square - halves.mean(axis=0) ** 2
    between = np.stack([batches.var(axis=(0, 1)), halves.var(axis=0)])
    return np.divide(
        between, variance, where=variance > 1e-12 * square, out=np.full((2, size), -1.0)
    )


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
        What else was found. The last is ``gold_note``: what the gold shows, or how much would.
    max_r_hat, min_ess, divergences
        Of the chains. The first two are NaN if there are none. For `aggregate`'s short run, they
        are of the class shares and the workers' accuracies.
    correlated
        Whether workers share their mistakes.
    independent_votes
        How many independent votes the average item's votes are worth. For classes only, as is
        ``pairs``.
    pairs
        A predictive check, computed on first use: how often each pair of workers agrees
        (``observed``), beside what the model predicts (``expected``, ``low`` and ``high``).
    """

    divergences: int
    problems: list[str]
    notes: list[str]
    correlated: bool
    independent_votes: float
    codes: list[str]
    gold_note: str
    find_pairs: InitVar[Callable[[], pd.DataFrame] | None]
    find_mixing: InitVar[Callable[[], Mixing]]

    def __post_init__(
        self, find_pairs: Callable[[], pd.DataFrame] | None, find_mixing: Callable[[], Mixing]
    ) -> None:
        # These are not fields, which would be compared and copied.
        self.__dict__.update(_find_pairs=find_pairs, _find_mixing=find_mixing)

    @cached_property
    def _mixing(self) -> Mixing:
        return self.__dict__["_find_mixing"]()

    @property
    def max_r_hat(self) -> float:
        return self._mixing.max_r_hat

    @property
    def min_ess(self) -> float:
        return self._mixing.min_ess

    @cached_property
    def pairs(self) -> pd.DataFrame:
        if self.__dict__["_find_pairs"] is None:
            raise InputError("pairs is defined for classes alone.")
        return self.__dict__["_find_pairs"]()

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


class Computation(NamedTuple):
    """How well the sampler or the optimiser did."""

    find_mixing: Callable[[], Mixing]
    divergences: int
    problems: list[Problem]
    notes: list[str]


def diagnosis(
    fit: Fit,
    problems: Sequence[Problem],
    notes: Sequence[str],
    gold_note: str,
    *,
    computation: Computation | None = None,
    correlated: bool = False,
    independent_votes: float = np.nan,
    find_pairs: Callable[[], pd.DataFrame] | None = None,
) -> Diagnosis:
    """A kind's own findings, after those on the computation."""
    computation = computation or check_computation(fit)
    problems = [*computation.problems, *problems]
    notes = [*computation.notes, *afresh_notes(fit), *notes, gold_note]
    return Diagnosis(
        find_mixing=computation.find_mixing,
        divergences=computation.divergences,
        problems=[problem.message for problem in problems],
        notes=[note for note in notes if note],
        correlated=correlated,
        independent_votes=independent_votes,
        codes=[problem.code for problem in problems],
        gold_note=gold_note,
        find_pairs=find_pairs,
    )


def afresh_notes(fit: Fit) -> list[str]:
    if fit.info.earlier_format is None:
        return []
    return [
        f"This fit was saved in format {fit.info.earlier_format}. Its answers, gold and draws are "
        "as they were. Its results have been computed afresh, by today's method, so they can "
        "differ from those that it gave."
    ]


def warn_of(found: Diagnosis) -> None:
    for code, message in zip(found.codes, found.problems, strict=True):
        warn(message, ConvergenceWarning if code in UNSETTLED else ProblemWarning)


def check_computation(
    fit: Fit, reported: Callable[[Draws], Iterable[np.ndarray]] | None = None
) -> Computation:
    """A short run is not judged, since its draws only widen the intervals of the ``reported``
    quantities. Their mixing is computed if somebody asks."""
    if not fit.info.has_chains:
        return _of_optimiser(fit)
    length = fit.n_draws // fit.n_chains
    draws = {
        name: values.reshape(fit.n_chains, length, *values.shape[1:])
        for name, values in fit.draws.items()
        if name not in fit.constants
    }
    if reported:
        note = (
            "The labels come from EM. A short run of Gibbs sampling only widens the intervals. "
            f"To study the draws themselves, ask for more with {option('draws')}."
        )
        return Computation(partial(check_mixing, reported(draws), QUICK_CHECK), 0, [], [note])

    mixing = check_mixing(draws.values(), _MOST_CHECKED)
    which = f"the slowest {mixing.checked} of" if mixing.checked < mixing.total else "all"
    scope = f"{which} {counted(mixing.total, 'parameter')}"
    stats = fit.idata.children.get("sample_stats", ())
    divergences = int(fit.idata["sample_stats/diverging"].sum()) if "diverging" in stats else 0
    notes = [
        f"Over {scope}, r_hat is at most {mixing.max_r_hat:.3f} and ESS at least "
        f"{mixing.min_ess:,.0f}; {counted(divergences, 'divergence')}."
        if mixing.checked
        else "There are too few draws to compute r_hat or ESS."
    ]
    thin = fit.info.options.get("thin", 1)
    if thin > 1:
        notes.append(f"One draw in {thin} was kept, to stay within the memory budget.")
    return Computation(partial(Mixing, *mixing), divergences, mixing.problems(divergences), notes)


def _of_optimiser(fit: Fit) -> Computation:
    if fit.is_point:
        note = "This is a point estimate, so there are no chains to check."
        stopped = "EM stopped before it had converged. Raise max_iter in fit_em."
    else:
        note = "This fit has no chains to check."
        stopped = 'The search for the best fit did not settle. Use method="nuts".'
    problems = [] if fit.info.options.get("converged", 1) else [Problem("em_stopped", stopped)]
    return Computation(partial(Mixing, np.nan, np.nan, 0, 0), 0, problems, [note])
