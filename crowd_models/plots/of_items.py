"""Figures of classes and labels."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from scipy.special import betaincinv

from crowd_models._util.arguments import Truth, integer
from crowd_models._util.errors import InputError, counted, short, told_apart
from crowd_models.data.item_tables import Groups, grouping
from crowd_models.kinds.classes.findings import largest_classes
from crowd_models.kinds.classes.posterior import as_fit
from crowd_models.kinds.classes.results import evaluation
from crowd_models.kinds.classes.results.groups import class_position, group_shares
from crowd_models.kinds.classes.results.labels import label_probabilities, labels, least_sure
from crowd_models.kinds.classes.results.prevalence import class_by_group
from crowd_models.plots.canvas import (
    AS_TYPED,
    FLAG,
    GREY,
    MAIN,
    MOST_ROWS,
    NAME_WIDTH,
    PALETTE,
    count_rows,
    legend_above,
    name_rows,
    panel,
)
from crowd_models.reporting.tables import CI_PROB, SURE
from crowd_models.stats.intervals import tails

_BINS = 40


def prevalence(
    idata: xr.DataTree,
    by: Groups | None = None,
    *,
    label: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each class's share of the items, with its 90% interval, beside its share of the votes.

    Of more than 40 classes or groups, the 40 with the largest shares are shown.

    Parameters
    ----------
    idata
        A fit.
    by, label
        Each item's group, as a Series by item id, and a class. The rows are then the groups, with
        their shares of that class. Of two classes, it is by default the second.
    ax
        Axes to draw on; by default, new ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> cm.plots.prevalence(fit).figure.savefig("prevalence.png")
    """
    fit = as_fit(idata)
    if by is None:
        table = largest_classes(fit, MOST_ROWS)
        noun = "class"
        n_rows = len(fit.data.classes)
    else:
        groups = grouping("by", by, fit.data.items)
        classes = fit.data.classes
        k = 1 if label is None and len(classes) == 2 else class_position(label, classes)
        table = class_by_group(fit, groups, group_shares(fit, groups), k)
        table, noun, n_rows = table[:MOST_ROWS], "group", len(table)
    ax = panel(ax, len(table))
    rows = np.arange(len(table))
    ax.hlines(rows, table["low"], table["high"], color=MAIN)
    handles = [
        *ax.plot(table["share"], rows, "o", color=MAIN),
        *ax.plot(table["voted"], rows, "|", color=FLAG, markersize=11, markeredgewidth=1.5),
    ]
    ranged = (table["low"] < table["high"]).any()
    legend_above(ax, handles, ["Items, with 90% interval" if ranged else "Items", "Votes"])
    name_rows(ax, table.index)
    ax.set_ylabel(noun.title() if len(table) == n_rows else f"Largest of {counted(n_rows, noun)}")
    ax.set_xlabel(
        "Share" if by is None else f"Share of “{short(classes[k], NAME_WIDTH)}”", **AS_TYPED
    )
    ax.set_xlim(0, min(1.08 * table.max(axis=None), 1))
    return ax


def probabilities(idata: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """A histogram of the probability of each item's label. Gold items are left out.

    Parameters
    ----------
    idata
        A fit.
    ax
        Axes to draw on; by default, new ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> cm.plots.probabilities(fit).figure.savefig("probabilities.png")
    """
    fit = as_fit(idata)
    best = labels(fit)["probability"].to_numpy()[fit.data.codes.gold < 0]
    if not len(best):
        raise InputError("Every item is gold, so there are no probabilities to plot.")
    edges = np.arange(_BINS // len(fit.data.classes), _BINS + 1) / _BINS
    counts = np.histogram(best.clip(edges[0], 1), edges)[0]
    ax = panel(ax)
    sure = edges[:-1] >= SURE
    colours = np.where(sure, MAIN, GREY)
    bars = ax.bar(edges[:-1], counts, 1 / _BINS, align="edge", color=colours, edgecolor="white")
    n_sure = counts[sure].sum()
    names = [f"Under {SURE}: {len(best) - n_sure:,}", f"{SURE} or more: {n_sure:,}"]
    legend_above(ax, [bars[0], bars[-1]], names)
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.set(xlabel="Probability of the label", ylabel="Items", xlim=(edges[0], 1))
    return ax


def uncertain_items(idata: xr.DataTree, *, n: int = 15, ax: Axes | None = None) -> Axes:
    """The class probabilities of the ``n`` least sure items that have votes.

    Parameters
    ----------
    idata
        A fit.
    n
        How many items to show.
    ax
        Axes to draw on; by default, new ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> cm.plots.uncertain_items(fit).figure.savefig("uncertain_items.png")
    """
    fit = as_fit(idata)
    chosen = least_sure(labels(fit), integer("n", n, 1))
    table = label_probabilities(fit, True).iloc[chosen]
    shown = np.sort(np.argsort(-table.sum().to_numpy())[: len(PALETTE)])
    values = table.to_numpy()[:, shown]
    names = told_apart(table.columns[shown], NAME_WIDTH)
    if len(shown) < table.shape[1]:
        values = np.column_stack([values, 1 - values.sum(axis=1)])
        names = [*names, "All others"]

    ax = panel(ax, len(table) + len(names) // 3)
    starts = values.cumsum(axis=1) - values
    bars = [
        ax.barh(range(len(table)), width, left=left, color=colour, edgecolor="white", linewidth=0.5)
        for width, left, colour in zip(values.T, starts.T, [*PALETTE, GREY], strict=False)
    ]
    legend_above(ax, bars, names, "Class")
    name_rows(ax, table.index)
    count_rows(ax, labels(fit)["votes"].iloc[chosen], "Votes")
    ax.set(xlabel="Probability", ylabel="Item", xlim=(0, 1))
    return ax


def reliability(
    result: xr.DataTree | pd.DataFrame, truth: Truth, *, ax: Axes | None = None
) -> Axes:
    """How often labels are right, against how sure they claim to be, with 90% intervals.

    Items are put in the ten bins of `evaluate`. Points below the diagonal show overconfidence.

    Parameters
    ----------
    result
        A fit, or a table of probabilities, items by classes, such as `majority_vote` gives.
    truth
        The true classes: a mapping or Series by item, or a table of item and class.
    ax
        Axes to draw on; by default, new ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> cm.plots.reliability(fit, truth).figure.savefig("reliability.png")
    """
    table = result if isinstance(result, pd.DataFrame) else label_probabilities(as_fit(result))
    items, claimed, right = evaluation.reliability(*evaluation.align(table, truth)[:2])
    # Jeffreys's interval, which reaches the edge when none or all are right.
    low, high = betaincinv(items * right + 0.5, items * (1 - right) + 0.5, tails(CI_PROB)[:, None])
    low = np.minimum(low, right)
    high = np.maximum(high, right)

    ax = panel(ax)
    diagonal = ax.axline((0, 0), (1, 1), color=GREY, linestyle="--", linewidth=1)
    ax.vlines(claimed, low, high, color=MAIN, linewidth=1)
    (curve,) = ax.plot(claimed, right, "o-", color=MAIN)
    for count, x, y in zip(items, claimed, low, strict=True):
        ax.annotate(
            f"{count:,}",
            (x, y),
            (0, -5),
            textcoords="offset points",
            ha="center",
            va="top",
            size="x-small",
        )
    legend_above(ax, [curve, diagonal], ["Observed, with number of items", "Perfect calibration"])
    least = 1 / table.shape[1]
    bottom = min(least, low.min())
    ax.set(xlim=(least - 0.03, 1.03), ylim=(bottom - 0.13 * (1 - bottom), 1.03))
    ax.set(xlabel="Probability of the label", ylabel="Share of labels that are right")
    return ax
