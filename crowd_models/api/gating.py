"""Whether a candidate may replace a baseline."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr, ndtri, stdtrit

from crowd_models._util.errors import InputError, counted, listed, option
from crowd_models.core.fit import Fit
from crowd_models.core.kind import HasGroups, HasOpinions, able_to, kind_of
from crowd_models.core.layout import prompts_of, read_fit
from crowd_models.data.answers import Answers
from crowd_models.data.ids import match
from crowd_models.data.item_tables import Groups, grouping
from crowd_models.reporting.tables import CI_PROB
from crowd_models.stats.gap import Gap, gap_between, gap_in_log_odds
from crowd_models.stats.intervals import tails

type Verdict = Literal["pass", "fail", "undecided"]

_PROBABLY = 2 / 3  # the chance that the advised labels decide
_BATCHES = [step * 10**power for power in range(1, 5) for step in (2, 3, 4, 6, 8, 10, 15)]
_TINY = 1e-300


@dataclass(frozen=True)
class Gate:
    """What `gate` found. It prints as its verdict and its reason.

    Attributes
    ----------
    verdict
        "pass", "fail" or "undecided".
    difference, low, high
        The candidate less the baseline, with its interval.
    reason
        The same in words. If the verdict is "undecided", it says what would decide it.
    labels_needed
        How many more human labels would probably decide it. It is 0 once it is decided, and None
        if labels on the items at hand would not be enough.
    """

    verdict: Verdict
    difference: float
    low: float
    high: float
    reason: str
    labels_needed: int | None

    def __repr__(self) -> str:
        return f"{self.verdict.capitalize()}. {self.reason}"

    def __bool__(self) -> bool:
        return self.verdict == "pass"


def gate(
    idata: xr.DataTree,
    candidate: Hashable,
    baseline: Hashable,
    *,
    by: Groups | None = None,
    label: Hashable | None = None,
    pairs: Groups | None = None,
    margin: float = 0,
    ci_prob: float = 0.9,
) -> Gate:
    """Decide whether a candidate is surely no more than a margin behind a baseline.

    Judges can all favour one system, and their answers cannot show it. So without human labels the
    interval allows for a bias as large as in public studies, and only a wide gap is decided. Random
    gold in the two systems, or the answers of ``reference`` workers, take the place of that
    allowance. Each system is corrected by its own gold alone, so the interval can differ from that
    of `contrast`, which pools the corrections of all.

    Parameters
    ----------
    idata
        A fit of classes, ratings or comparisons.
    candidate, baseline
        Two groups; or, for comparisons, two items. Higher is better.
    by
        Each item's group, as a Series by item id. By default, the groups that the fit was given.
    label
        For classes, the one whose rate is compared. It can be left out if the classes are "pass"
        and "fail", True and False, 1 and 0, or Inspect's "C" and "I".
    pairs
        As in `contrast`. By default, those that the command line saved with the fit.
    margin
        How far behind the candidate may be: as a rate, on the ratings' scale, or in log-odds. A
        negative margin asks for a lead.
    ci_prob
        The probability that the interval should hold. At 0.9, a candidate that is behind by just
        the margin passes one time in twenty.

    Returns
    -------
    Gate
        With ``verdict``, ``difference``, ``low``, ``high``, ``reason`` and ``labels_needed``. It is
        true only if the verdict is "pass".

    Examples
    --------
    >>> system = pd.Series(np.where(votes.items < 50, "old", "new"), votes.items)
    >>> cm.gate(fit, "new", "old", by=system, margin=0.05).verdict
    'undecided'
    """
    upper_tail = tails(ci_prob)[1]
    if not (isinstance(margin, int | float | np.number) and np.isfinite(margin)):
        raise InputError(f"{option('margin')} must be a number, not {margin!r}.")
    fit = read_fit(idata)
    if kind_of(idata).form.is_pair:
        if by is not None:
            raise InputError("A gate on comparisons is between two items, so give no by.")
        gaps = able_to("gate", HasGroups, idata).contrast(fit, by, label, pairs, CI_PROB)
        gap = _gap_of_items(fit.data, gaps, candidate, baseline)
    else:
        gap = _gap_of_groups(fit, candidate, baseline, by, label, pairs)
    if abs(margin) >= gap.extent:
        raise InputError(
            f"{option('margin')} is {margin:g}, but the {gap.measure} of two systems can differ by "
            f"at most {gap.extent:g}."
        )
    return _decided(gap, candidate, baseline, margin, upper_tail)


def _gap_of_groups(
    fit: Fit,
    candidate: Hashable,
    baseline: Hashable,
    by: Groups | None,
    label: Hashable,
    pairs: Groups | None,
) -> Gap:
    kind = able_to("gate", HasOpinions, fit.data)
    groups = kind.own_groups(fit) if by is None else grouping("by", by, fit.data.items)
    if groups is None:
        raise InputError(
            f"gate needs each item's system. Fit with {option('groups')}, or give by=."
        )
    positions = _positions(candidate, baseline, groups.values)
    first, second = (np.flatnonzero(groups.codes == at) for at in positions)
    prompts = prompts_of(fit) if pairs is None else grouping("pairs", pairs, fit.data.items)
    return gap_between(kind.opinions(fit, groups, label), first, second, prompts)


def _gap_of_items(
    data: Answers, gaps: pd.DataFrame, candidate: Hashable, baseline: Hashable
) -> Gap:
    """From the table of `contrast`, which has each pair once."""
    first, second = _positions(candidate, baseline, data.items)
    row = gaps.loc[data.items[min(first, second)], data.items[max(first, second)]]
    if np.isnan(row["difference"]):
        raise InputError(f"No chain of comparisons links {candidate!r} and {baseline!r}.")
    difference = row["difference"] if first < second else -row["difference"]
    sd = (row["high"] - row["low"]) / np.ptp(ndtri(tails(CI_PROB)))
    return gap_in_log_odds(float(difference), sd, has_reference=data.reference is not None)


def _positions(candidate: Hashable, baseline: Hashable, systems: pd.Index) -> tuple[int, int]:
    at = [int(match([name], systems)[0]) for name in (candidate, baseline)]
    for name, position in zip((candidate, baseline), at, strict=True):
        if position < 0:
            raise InputError(f"There is no system {name!r}: they are {listed(systems, 20)}.")
    if at[0] == at[1]:
        raise InputError(f"The candidate and the baseline are both {candidate!r}.")
    return at[0], at[1]


def _decided(
    gap: Gap, candidate: Hashable, baseline: Hashable, margin: float, upper_tail: float
) -> Gate:
    z = stdtrit(gap.freedom, upper_tail)
    low, high = np.clip(gap.difference + z * gap.sd(0) * np.array([-1, 1]), -gap.extent, gap.extent)
    verdict: Verdict = "pass" if low > -margin else "fail" if high < -margin else "undecided"
    digits = max(2 - int(np.floor(np.log10(high - low or 1))), 0)
    figures = "{:+z.{n}f} ({:+z.{n}f} to {:+z.{n}f})".format(gap.difference, low, high, n=digits)
    bar = f"more than {margin:g} behind" if margin else "behind"
    met = f"no {bar}" if margin else "ahead"
    if margin < 0:
        bar = f"less than {-margin:g} ahead"
        met = f"more than {-margin:g} ahead"
    claims = {"pass": f"is surely {met}", "fail": f"is surely {bar}", "undecided": f"may be {bar}"}
    sentences = [
        f"{candidate} {claims[verdict]}: its {gap.measure} less that of {baseline} is {figures}.",
        gap.basis,
    ]
    needed: int | None = 0
    if verdict == "undecided":
        needed, advice = _advice(gap, gap.difference + margin, z)
        sentences.append(advice)
    return Gate(verdict, gap.difference, float(low), float(high), " ".join(sentences), needed)


def _chance_to_decide(gap: Gap, distance: float, z: float, more_labels: int) -> float:
    """Labels narrow the interval, and also move it, by as much as they take from its variance."""
    reach = z * gap.sd(more_labels)
    move = np.sqrt(max(gap.sd(0) ** 2 - gap.sd(more_labels) ** 2, _TINY))
    return float(ndtr((distance - reach) / move) + ndtr((-distance - reach) / move))


def _advice(gap: Gap, distance: float, z: float) -> tuple[int | None, str]:
    """The labels that would probably decide it, from the estimate's ``distance`` to the bar."""
    if not gap.room:
        return None, "Every item has a label, so deciding it takes more prompts or a wider margin."
    for n in [*(n for n in _BATCHES if n < gap.room), gap.room]:
        chance = _chance_to_decide(gap, distance, z, n)
        labels = counted(n, "more human label")
        if chance >= _PROBABLY:
            return n, f"About {labels}, on {gap.where}, would probably decide it."
    return None, (
        f"Even {labels} would have a chance of only {chance:.0%} to decide it. It may take more "
        "prompts too, or a wider margin."
    )
