"""What more votes, or an expert, would buy."""

from numbers import Real

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.errors import InputError, option, warn
from crowd_models.core.kind import CanPlan, HasCurve, able_to
from crowd_models.core.layout import read_fit
from crowd_models.core.planning import Plans


def plan(
    idata: xr.DataTree,
    *,
    budget: float | None = None,
    target: float | None = None,
    vote_cost: float | None = None,
    expert_cost: float | None = None,
    ci_prob: float = 0.9,
) -> pd.DataFrame:
    """What to buy for the items at hand; or how many votes per item to buy for new ones.

    With a budget or a target, it weighs votes that `next_votes` chooses against reviews by an
    expert, who is taken to be right. With neither, it gives the accuracy to expect on more items
    like these, for each number of votes per item. Both start from the accuracy in `progress`,
    assume more workers like these, and are far more reliable with about 100 random gold labels.

    Parameters
    ----------
    idata
        A fit of classes from `aggregate` or `calibrate`. With a budget or a target it can be of
        tags, where a label is right if all its tags are.
    budget
        The most to spend from now on.
    target
        The share of all the labels that should be right, such as 0.95, for the least cost.
    vote_cost, expert_cost
        The price of one vote, and of an expert's answer on one item. What has no price is not
        bought. If neither has, a vote costs 1.
    ci_prob
        The probability that the interval should hold.

    Returns
    -------
    pandas.DataFrame
        With a budget or a target, one row: the ``votes`` to buy, the items to send to ``experts``
        after that, their ``cost``, the accuracy ``now``, and the ``accuracy`` to expect, with
        ``low`` and ``high``.

        Otherwise, by ``votes`` per item, up to 10 or twice the present number: the ``accuracy``,
        with ``low`` and ``high``; and whether that many are ``enough``, in that doubling them and
        adding one would gain less than 0.01.

    Examples
    --------
    >>> best = cm.plan(fit, budget=10, vote_cost=0.1, expert_cost=1).iloc[0]
    >>> bool(best["cost"] <= 10 and best["accuracy"] > best["now"])
    True
    >>> curve = cm.plan(fit)
    >>> bool(curve.loc[1, "accuracy"] < curve.loc[5, "accuracy"])
    True
    """
    either = f"{option('budget')} or {option('target')}"
    kind = able_to("plan", CanPlan, idata)
    fit = read_fit(idata)
    if budget is None and target is None:
        if vote_cost is not None or expert_cost is not None:
            raise InputError(f"Prices need {either}.")
        if not isinstance(kind, HasCurve):
            raise InputError(f"A plan for {fit.data.kind} needs {either}.")
        return kind.curve(fit, ci_prob)
    if budget is not None and target is not None:
        raise InputError(f"Give {either}, not both.")
    _check("budget", None if budget == 0 else budget)
    _check("target", target, most=1)
    _check("vote_cost", vote_cost)
    _check("expert_cost", expert_cost)
    if vote_cost is None and expert_cost is None:
        vote_cost = 1

    plans = Plans(kind.verdicts(fit), kind.prospects(fit), vote_cost, expert_cost)
    if target is None:
        return plans.for_budget(budget or 0, ci_prob)
    if target > plans.accuracy[-1] + 1e-9:
        warn(
            f"Votes alone would reach only {plans.accuracy[-1]:.1%}, and this plan stops there. To "
            f"go further, give the price of an expert in {option('expert_cost')}."
        )
    return plans.for_target(target, ci_prob)


def _check(name: str, value: float | None, most: float = np.finfo(float).max) -> None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) <= most):
        limit = " and at most 1, such as 0.95" if most == 1 else ""
        raise InputError(f"{option(name)} must be a number above 0{limit}, not {value!r}.")
