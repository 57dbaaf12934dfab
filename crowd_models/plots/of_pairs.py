"""The figure of agreement between pairs of workers."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from crowd_models._util.arguments import integer
from crowd_models._util.errors import InputError
from crowd_models._util.names import told_apart
from crowd_models.checks import pairs
from crowd_models.fit.fit import as_fit
from crowd_models.plots.canvas import FLAG, GREY, MAIN, count_rows, legend_above, name_rows, panel

_NAME_WIDTH = 12


def pair_agreement(idata: xr.DataTree, *, n: int = 25, ax: Axes | None = None) -> Axes:
    """How often pairs of workers agree, against the 90% interval that the model predicts.

    A pair far above its interval may copy, or share a misunderstanding. The legend counts all the
    pairs that were checked; if the model is right, at most about one in ten is outside.

    Parameters
    ----------
    idata
        A fit. Calibration plays no part.
    n
        How many pairs to show: those that are furthest from what the model predicts.
    ax
        Axes to draw on; by default, new ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> cm.plots.pair_agreement(fit).figure.savefig("pairs.png")
    """
    table = pairs.pair_agreement(as_fit(idata))
    if table.empty:
        raise InputError(f"No two workers share {pairs.FEWEST_SHARED} items: there is no pair.")
    above, below = table["observed"] > table["high"], table["observed"] < table["low"]
    excess, reach = table["observed"] - table["expected"], table["high"] - table["expected"]
    reach = reach.where(excess > 0, table["expected"] - table["low"])
    surprise = excess / np.maximum(reach, 0.5 / table["items"])
    order = surprise[surprise.abs().nlargest(integer("n", n, 1)).index].sort_values(ascending=False)
    shown = table.assign(outside=above | below).loc[order.index].reset_index(drop=True)

    ax = panel(ax, len(shown) + 3)
    bars = ax.hlines(shown.index, shown["low"], shown["high"], color=GREY, linewidth=4, alpha=0.5)
    for outside, colour, marker in (False, MAIN, "o"), (True, FLAG, "s"):
        part = shown[shown["outside"] == outside]
        ax.plot(part["observed"], part.index, marker, color=colour, markersize=5)
    names = [
        "Predicted, 90%",
        "Inside",
        f"Outside: {above.sum():,} above, {below.sum():,} below",
    ]
    title = f"{(above | below).mean():.0%} of pairs are outside; chance explains about 10%"
    legend_above(ax, [bars, *ax.lines[-2:]], names, title)
    ids = told_apart([*shown["worker"], *shown["other"]], _NAME_WIDTH)
    name_rows(ax, [f"{a} & {b}" for a, b in zip(ids, ids[len(shown) :], strict=False)])
    count_rows(ax, shown["items"], "Shared items")
    ax.grid(axis="y", alpha=0.25)
    some = f"The {len(shown)} most surprising of {len(table):,} pairs"
    ax.set(xlabel="Share of items on which they agree", ylabel=some if len(table) > n else "Pair")
    return ax
