"""How the crowd's work changed from one batch to the next, for any kind of answer."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri

from crowd_models._util.errors import InputError, short
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import CanPlan, HasHistory, kind_of
from crowd_models.data.ids import Column
from crowd_models.data.periods import MOST_BATCHES, batches_of
from crowd_models.reporting.tables import CI_PROB, Row
from crowd_models.stats.agreement import agreement_in
from crowd_models.stats.intervals import hull, tails

# For the crowd to have declined. All are guessed.
_LEAST_FALL = 0.1  # of Krippendorff's alpha
_STANDARD_ERRORS = 3
_MORE_FAULTS = 1.25  # times as many, for the typical worker
_WELL_BELOW = 0.9  # of the crowd's quality, for a worker who is a case apart

_MOST_WORKERS = 40
_FEWEST_CHECKS = 10  # for a worker's quality to be shown in the report
_NAME_WIDTH = 60


class Work(NamedTuple):
    batch: Column
    """By answer."""
    answers: pd.DataFrame
    """The ``batch``, ``item`` and ``worker`` as positions, the ``quality``, and ``is_top_up``."""


@remembered
def work_of(fit: Fit) -> Work:
    kind = kind_of(fit.data)
    assert isinstance(kind, HasHistory)
    checks = kind.checks(fit)
    batch, is_top_up = batches_of(fit.data.periods, checks.item)
    columns = checks._asdict() | {"batch": batch.codes, "is_top_up": is_top_up}
    return Work(batch, pd.DataFrame(columns))


@remembered
def _qualities(fit: Fit, ci_prob: float) -> pd.DataFrame:
    """By the positions of the batch and the worker."""
    answers = work_of(fit).answers
    groups = answers.groupby(["batch", "worker"])["quality"]
    table = groups.agg(answers="size", checked="count", quality="mean")
    table["quality"] = table["quality"].clip(0, 1)
    # An answer is worth more than a toss of a coin if its quality varies less.
    mean = answers["quality"].mean()
    dispersion = answers["quality"].var(ddof=0) / (mean * (1 - mean)) if 0 < mean < 1 else 1
    n = table["checked"].to_numpy() / max(dispersion, 1e-3)
    quality = table["quality"].to_numpy()
    bounds = betaincinv(n * quality + 0.5, n * (1 - quality) + 0.5, tails(ci_prob)[:, None])
    table["low"], table["high"] = hull(bounds, quality)
    return table


def _stands_out(fit: Fit) -> pd.Series:
    """By those positions: whether the worker is clearly well below the crowd in that batch."""
    usual = work_of(fit).answers.groupby("batch")["quality"].mean()
    return _qualities(fit, CI_PROB)["high"].lt(_WELL_BELOW * usual, level="batch")


def workers_by_batch(fit: Fit, ci_prob: float) -> pd.DataFrame:
    table = _qualities(fit, ci_prob)
    at, worker = (table.index.get_level_values(name) for name in ("batch", "worker"))
    ids = work_of(fit).batch.values[at].rename("batch"), fit.data.workers[worker]
    return table.set_axis(pd.MultiIndex.from_arrays(ids))


def _agreement(fit: Fit, counts: np.ndarray, ci_prob: float, most: int | None) -> pd.DataFrame:
    """In each of the last batches, among the answers that ``counts`` picks.

    A top-up is left out, since it goes to the items in dispute.
    """
    batch, answers = work_of(fit)
    counts = counts & ~answers["is_top_up"].to_numpy()
    last = pd.RangeIndex(len(batch.values))[-most if most else 0 :]
    table = pd.DataFrame(np.nan, last, ["alpha", "alpha_low", "alpha_high"])
    for at in last:
        some = fit.data.select(votes=counts & (batch.codes == at))
        with suppress(InputError):  # if no two workers met
            found = agreement_in(kind_of(some).units(some), None, ci_prob)
            table.loc[at] = found.alpha, found.alpha_low, found.alpha_high
    return table


def crowd_by_batch(fit: Fit, ci_prob: float, most: int | None = None) -> pd.DataFrame:
    batch, answers = work_of(fit)
    table = answers.groupby("batch").agg(
        items=("item", "nunique"), answers=("item", "size"), quality=("quality", "mean")
    )
    table["quality"] = table["quality"].clip(0, 1)
    table = table.join(_agreement(fit, np.ones(len(answers), bool), ci_prob, most), how="right")
    kind = kind_of(fit.data)
    if isinstance(kind, CanPlan):
        verdicts = kind.verdicts(fit)
        errors = 1 - verdicts["probability"].to_numpy()
        items = answers.groupby("batch")["item"].unique()[table.index]
        # The whole fit says how many labels are wrong, and each batch's own says where they are.
        in_all = np.array([errors[each].sum() for each in items])
        apart = np.array([kind.errors_apart(fit, each) for each in items])
        wrong = apart * in_all.sum() / (apart.sum() or 1)
        table = table.assign(accuracy=(1 - wrong / table["items"]).clip(lower=0))
    if kind.form.is_pair:  # whose items return in every batch
        table = table.drop(columns="items")
    return table.set_axis(batch.values[table.index].rename("batch"))


def has_trend(fit: Fit) -> bool:
    periods = fit.data.periods
    if periods is None or len(periods.values) < 2 or not isinstance(kind_of(fit.data), HasHistory):
        return False
    return len(work_of(fit).batch.values) > 1


@remembered
def decline(fit: Fit) -> str:
    """In words, if the whole crowd did worse in the last batch. No worker's flag shows that."""
    if not has_trend(fit):
        return ""
    batch, answers = work_of(fit)
    last = len(batch.values) - 1
    is_usual = ~_stands_out(fit)[pd.MultiIndex.from_frame(answers[["batch", "worker"]])].to_numpy()
    table = _agreement(fit, is_usual, CI_PROB, MOST_BATCHES).dropna()
    if len(table) < 2 or last not in table.index:
        return ""
    variance = np.square((table["alpha_high"] - table["alpha_low"]) / np.ptp(ndtri(tails(CI_PROB))))
    sizes = batch.uses()[table.index[:-1]]
    weights = sizes / sizes.sum()
    before = weights @ table["alpha"][:-1]
    after = table["alpha"][last]
    error = np.sqrt(weights**2 @ variance[:-1] + variance[last])

    # Alpha also falls when a class gets rarer. The typical worker's quality does not.
    first = answers[~answers["is_top_up"]].dropna()
    typical = first.groupby(first["batch"] == last).apply(_typical_quality).reindex([False, True])
    has_more_faults = 1 - typical[True] > _MORE_FAULTS * (1 - typical[False])
    if before - after < max(_LEAST_FALL, _STANDARD_ERRORS * error) or not has_more_faults:
        return ""
    return (
        f"The whole crowd got worse in “{short(batch.values[last], _NAME_WIDTH)}”. Agreement fell, "
        "and not only because of a few workers: the typical one's quality went from "
        f"{typical[False]:.0%} to {typical[True]:.0%}. The items may be harder, or the work less "
        "careful. Have an expert check a random sample."
    )


def _typical_quality(answers: pd.DataFrame) -> float:
    """The median over workers, who count by their answers."""
    own = answers.groupby("worker")["quality"].agg(["mean", "size"])
    return float(
        np.quantile(own["mean"].clip(0, 1), 0.5, weights=own["size"], method="inverted_cdf")
    )


def trend_values(fit: Fit) -> Row | None:
    """For the report: the last batches, and the workers who did most in them."""
    if not has_trend(fit):
        return None
    batches = crowd_by_batch(fit, CI_PROB, MOST_BATCHES)
    table = workers_by_batch(fit, CI_PROB).assign(is_low=_stands_out(fit).to_numpy())
    table = table.loc[batches.index]
    shown = table[table["checked"] >= _FEWEST_CHECKS]
    busiest = shown["answers"].groupby("worker").sum().nlargest(_MOST_WORKERS).index
    by_worker = {
        name: shown.xs(name, level="worker").reindex(batches.index).to_dict("records")
        for name in busiest
    }
    return {
        "batches": batches.assign(name=batches.index).to_dict("records"),
        "n_batches": len(work_of(fit).batch.values),
        "workers": by_worker,
        "n_workers": table.index.get_level_values("worker").nunique(),
        "decline": decline(fit),
    }
