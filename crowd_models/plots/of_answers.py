"""Figures of ratings, comparisons and tags."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from crowd_models.api import results
from crowd_models.core.kind import need_kind
from crowd_models.core.layout import read_fit
from crowd_models.data.item_tables import Groups
from crowd_models.kinds.tags.data import Tags
from crowd_models.kinds.tags.findings import tag_shares
from crowd_models.plots.canvas import (
    GREY,
    MAIN,
    MOST_ROWS,
    count_rows,
    legend_above,
    name_rows,
    panel,
)

_MOST_LINES = 400
_MOST_SETS = 20


def scores(idata: xr.DataTree, by: Groups | None = None, *, ax: Axes | None = None) -> Axes:
    """Scores with their 90% intervals, the highest on top.

    Up to 60 get a named row each; of more, 400 are drawn, evenly spaced. Lines part the sets of
    items that were never compared with one another, of which the largest 20 are shown.

    Parameters
    ----------
    idata
        A fit of `Ratings` or `Comparisons`.
    by
        For ratings: each item's group, to draw the groups' mean scores.
    ax
        Axes to draw on; by default, new ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> study = cm.simulate("bradley_terry", n_items=12, random_seed=0)
    >>> cm.plots.scores(cm.aggregate(study.data)).figure.savefig("scores.png")
    """
    table = results.scores(idata, by)
    noun = str(table.index.name)
    table = table.assign(component=table.get("component", 0))
    table = table[table["component"] < _MOST_SETS]
    table = table.sort_values(["component", "score"], ascending=[True, False])
    if named := len(table) <= 1.5 * MOST_ROWS:
        ax = _rows(ax, table, "score")
        rows = np.arange(len(table))
        counted = "votes" if "votes" in table else "items"
        count_rows(ax, table[counted], counted.capitalize())
    else:
        ax = panel(ax)
        rows = np.arange(1, len(table) + 1)
        at = np.unique(np.linspace(0, len(table) - 1, _MOST_LINES).round().astype(int))
        some = table.iloc[at]
        ax.hlines(rows[at], some["low"], some["high"], color=MAIN, alpha=0.3, linewidth=0.8)
        ax.plot(some["score"], rows[at], ".", color=MAIN, markersize=3)
        ax.invert_yaxis()
    for row in rows[1:][np.diff(table["component"]) > 0]:
        ax.axhline(row - 0.5, color=GREY, linewidth=0.8)
    within = ", within each set of linked items" if table["component"].any() else ""
    ax.set_xlabel(f"Score, with 90% interval{within}")
    ax.set_ylabel(noun.capitalize() if named else f"{noun.capitalize()}s, from the highest")
    return ax


def tags(idata: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """The share of items with each tag, with its 90% interval, beside how often it was ticked.

    At most the 40 commonest tags are shown.

    Parameters
    ----------
    idata
        A fit of `Tags`.
    ax
        Axes to draw on; by default, new ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> study = cm.simulate("tag_worker", random_seed=0)
    >>> cm.plots.tags(cm.aggregate(study.data)).figure.savefig("tags.png")
    """
    need_kind(idata, Tags.kind, "plots.tags")
    table = tag_shares(read_fit(idata)).nlargest(MOST_ROWS, "share")
    ax = _rows(ax, table, "share")
    [ticked] = ax.plot(table["ticked"], range(len(table)), "x", color=GREY)
    marks = [Line2D([], [], color=MAIN, marker="o"), ticked]
    legend_above(ax, marks, ["Items that have it, with 90% interval", "Answers that tick it"])
    ax.set(xlabel="Share", ylabel="Tag", xlim=(0, None))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _rows(ax: Axes | None, table: pd.DataFrame, column: str) -> Axes:
    ax = panel(ax, len(table))
    rows = range(len(table))
    ax.hlines(rows, table["low"], table["high"], color=MAIN)
    ax.plot(table[column], rows, "o", color=MAIN, markersize=5)
    name_rows(ax, table.index)
    ax.grid(axis="y", alpha=0.25)
    return ax
