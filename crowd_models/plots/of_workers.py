"""Figures of workers, and of pairs of them."""

from collections.abc import Hashable, Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from crowd_models._util.arguments import integer
from crowd_models._util.errors import InputError, counted, listed, told_apart
from crowd_models.data.ids import match
from crowd_models.kinds.classes.posterior import as_fit
from crowd_models.kinds.classes.results import diagnosis
from crowd_models.kinds.classes.results.workers import reported_confusion
from crowd_models.kinds.classes.results.workers import workers as class_workers
from crowd_models.plots.canvas import (
    AS_TYPED,
    FLAG,
    GREY,
    MAIN,
    MOST_ROWS,
    count_rows,
    legend_above,
    name_rows,
    panel,
)
from crowd_models.reporting.tables import CI_PROB

_MOST_TICKS = 20
_SIDEWAYS = 0.04  # of a factor of ten, either way
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, with no random numbers
_NAME_WIDTH = 12
_DARK = 0.55  # a probability whose cell needs white text


def workers(idata: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Each worker's accuracy, with its 90% interval, against the votes that they cast.

    Up to 40 workers get a named row each; more are drawn as a scatter plot. The workers that
    `report` lists as worth a look are marked.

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
    >>> cm.plots.workers(fit).figure.savefig("workers.png")
    """
    fit = as_fit(idata)
    table = class_workers(fit, CI_PROB)
    table = table.assign(flagged=table["flag"] != "")
    table = table[table["votes"] > 0].sort_values(["votes", "accuracy"], ascending=False)
    ax = _rows(ax, table) if len(table) <= MOST_ROWS else _cloud(ax, table)
    if table["flagged"].any():
        marks = [Line2D([], [], linestyle="", **_mark(flagged)) for flagged in (True, False)]
        n = table["flagged"].sum()
        legend_above(ax, marks, [f"Workers to look at ({n:,})", f"Others ({len(table) - n:,})"])
    return ax


def _mark(flagged: object) -> dict[str, Any]:
    return {"color": FLAG, "marker": "s"} if flagged else {"color": MAIN, "marker": "o"}


def _accuracy_label(table: pd.DataFrame) -> str:
    return "Accuracy" + (", with 90% interval" if table["accuracy_low"].notna().any() else "")


def _rows(ax: Axes | None, table: pd.DataFrame) -> Axes:
    ax = panel(ax, len(table))
    for flagged, part in table.reset_index(drop=True).groupby("flagged"):
        mark = _mark(flagged)
        ax.hlines(part.index, part["accuracy_low"], part["accuracy_high"], color=mark["color"])
        ax.plot(part["accuracy"], part.index, linestyle="", markersize=5, **mark)
    name_rows(ax, table.index)
    count_rows(ax, table["votes"], "Votes cast")
    ax.grid(axis="y", alpha=0.25)
    ax.set(xlabel=_accuracy_label(table), ylabel="Worker")
    ax.set_xlim(right=1.005)
    return ax


def _cloud(ax: Axes | None, table: pd.DataFrame) -> Axes:
    ax = panel(ax)
    equals = table.groupby("votes")["accuracy"]
    # Work comes in batches, so many workers cast the same number of votes. Fan them out.
    place = (equals.cumcount() * _GOLDEN + 0.5) % 1 * 2 - 1
    table = table.assign(x=table["votes"] * 10 ** (_SIDEWAYS * place))
    for flagged, part in table.groupby("flagged"):
        mark = _mark(flagged)
        ink = min(max(5 / np.sqrt(len(part)), 0.1), 1)
        bounds = part["accuracy_low"], part["accuracy_high"]
        # An opaque tint, since hundreds of translucent lines would add up and hide the points.
        tint = 1 - 0.7 * max(ink, 0.3) * (1 - np.array(to_rgb(mark["color"])))
        ax.vlines(part["x"], *bounds, color=tint, linewidth=0.8, zorder=1)
        mark |= {"linestyle": "", "markersize": 3 + 2 * ink, "markeredgewidth": 0}
        ax.plot(part["x"], part["accuracy"], alpha=0.5 + ink / 2, **mark)
    fewest = table["votes"].min()
    most = table["votes"].max()
    ax.set(xscale="log", xlim=(fewest / 1.5, most * 1.5), ylabel=_accuracy_label(table))
    ax.set_ylim(top=1.005)
    ax.set_xlabel("Votes cast" + (" (equal numbers fanned out)" if place.any() else ""))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if most < 300 * fewest else (1,)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    return ax


def confusion(idata: xr.DataTree, *, workers: Iterable[Hashable] | None = None) -> Figure:
    """Confusion matrices, with the true class in the rows, for at most 40 ``workers``.

    By default: the crowd's, weighted by votes, then those of the busiest 11 workers, or of the
    busiest 5 where there are more than five classes.

    Parameters
    ----------
    idata
        A fit.
    workers
        The ids of the workers to show.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> cm.plots.confusion(fit, workers=[0, 3]).savefig("confusion.png")
    """
    fit = as_fit(idata)
    data = fit.data
    n_classes = len(fit.data.classes)
    votes = np.bincount(data.codes.worker, minlength=len(data.workers))
    if workers is None:
        chosen = np.argsort(-votes, kind="stable")[: 11 if n_classes <= 5 else 5]
    else:
        chosen = _positions(workers, data.workers)
    matrices = reported_confusion(fit)
    titles = zip(chosen, told_apart(data.workers[chosen], 16), strict=True)
    panels = [(f"Worker {name}", votes[j], matrices[j]) for j, name in titles]
    if workers is None:
        panels.insert(0, ("All workers", data.n_votes, np.average(matrices, 0, votes)))

    n_rows = -(-len(panels) // (4 if n_classes <= 5 else 3))
    n_columns = -(-len(panels) // n_rows)
    names = told_apart(data.classes, 18)
    side = np.clip(0.3 * n_classes + 0.3, 1.6, 2.8)
    margin = 0.075 * max(map(len, names))
    figure, grid = plt.subplots(
        n_rows,
        n_columns,
        figsize=(side * n_columns + margin + 1.4, (side + 0.35) * n_rows + margin + 0.5),
        layout="compressed",
        squeeze=False,
    )
    for at, (ax, (name, n, matrix)) in enumerate(zip(grid.flat, panels, strict=False)):
        image = _matrix(ax, matrix, names)
        ax.set_title(f"{name}\n{counted(n, 'vote')}", fontsize="small", **AS_TYPED)
        ax.tick_params(labelleft=at % n_columns == 0, labelbottom=at + n_columns >= len(panels))
    for ax in grid.flat[len(panels) :]:
        ax.set_axis_off()
    figure.colorbar(image, ax=grid, label="P(given class | true class)", aspect=15 * n_rows)
    figure.supxlabel("Given class", fontsize="medium")
    figure.supylabel("True class", fontsize="medium")
    return figure


def _positions(wanted: Iterable[Hashable], known: pd.Index) -> np.ndarray:
    ids = pd.Index(list(wanted) if pd.api.types.is_list_like(wanted) else [wanted])
    if not 1 <= len(ids) <= MOST_ROWS:
        raise InputError(f"workers must name 1 to {MOST_ROWS} workers, not {len(ids):,}.")
    positions = match(ids, known)
    if (positions < 0).any():
        raise InputError(f"The fit has no worker {listed(ids[positions < 0])}.")
    return positions


def _matrix(ax: Axes, matrix: np.ndarray, names: list[str]) -> AxesImage:
    image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    step = -(-len(names) // _MOST_TICKS)
    ticks = range(0, len(names), step)
    shown = names[::step]
    crowded = max(map(len, shown)) * len(shown) > 20
    ax.set_xticks(ticks, shown, rotation=90 * crowded, **AS_TYPED)
    ax.set_yticks(ticks, shown, **AS_TYPED)
    ax.tick_params(length=0, labelsize="small")
    ax.grid(False)
    if len(names) <= 10:
        few = len(names) <= 5
        for true, given in np.argwhere(matrix >= (0 if few else 0.1)):
            value = matrix[true, given]
            text = f"{value:.2f}".removeprefix("0")
            colour = "white" if value > _DARK else "black"
            ax.text(given, true, text, color=colour, ha="center", va="center", size=8 if few else 7)
    return image


def membership(idata: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Each worker's probability of being in each community, from the ablest worker down.

    Parameters
    ----------
    idata
        A fit of `community`.
    ax
        Axes to draw on; by default, new ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> communities = cm.fit_em(cm.community(votes))
    >>> cm.plots.membership(communities).figure.savefig("membership.png")
    """
    fit = as_fit(idata)
    if not {"membership", "community_capacity"} <= fit.draws.keys():
        raise InputError("This fit has no communities. Fit the model that community(data) builds.")
    shares, capacity = fit.means["membership"], fit.means["community_capacity"]
    order = np.argsort(-shares @ capacity, kind="stable")
    named = len(order) <= MOST_ROWS
    ax = panel(ax, len(order) if named else None)

    # One outline per community, however many workers there are.
    edges = np.arange(len(order) + 1) - 0.5
    bounds = shares[order].cumsum(axis=1).T
    colours = plt.colormaps["cividis_r"](np.linspace(0.1, 0.9, len(capacity)))
    areas = [
        ax.stairs(high, edges, baseline=low, orientation="horizontal", fill=True, color=colour)
        for low, high, colour in zip([0, *bounds], bounds, colours, strict=False)
    ]
    names = (f"{m}: capacity {value:.2f}" for m, value in enumerate(capacity))
    legend_above(ax, areas, names, "Community")
    if named:
        name_rows(ax, fit.data.workers[order])
        ax.hlines(edges, 0, 1, color="white", linewidth=2)
    ax.set(xlabel="Probability of membership", xlim=(0, 1), ylim=(edges[-1], edges[0]))
    ax.set_ylabel("Worker" if named else f"The {len(order):,} workers, by rank")
    return ax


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
    table = diagnosis.pair_agreement(as_fit(idata))
    if table.empty:
        raise InputError(f"No two workers share {diagnosis.FEWEST_SHARED} items: there is no pair.")
    above = table["observed"] > table["high"]
    below = table["observed"] < table["low"]
    excess = table["observed"] - table["expected"]
    reach = table["high"] - table["expected"]
    reach = reach.where(excess > 0, table["expected"] - table["low"])
    surprise = excess / np.maximum(reach, 0.5 / table["items"])
    order = surprise[surprise.abs().nlargest(integer("n", n, 1)).index].sort_values(ascending=False)
    shown = table.assign(outside=above | below).loc[order.index].reset_index(drop=True)

    ax = panel(ax, len(shown) + 3)
    bars = ax.hlines(shown.index, shown["low"], shown["high"], color=GREY, linewidth=4, alpha=0.5)
    for outside, colour, marker in (False, MAIN, "o"), (True, FLAG, "s"):
        part = shown[shown["outside"] == outside]
        ax.plot(part["observed"], part.index, marker, color=colour, markersize=5)
    names = ["Predicted, 90%", "Inside", f"Outside: {above.sum():,} above, {below.sum():,} below"]
    title = f"{(above | below).mean():.0%} of pairs are outside; chance explains about 10%"
    legend_above(ax, [bars, *ax.lines[-2:]], names, title)
    ids = told_apart([*shown["worker"], *shown["other"]], _NAME_WIDTH)
    name_rows(ax, [f"{a} & {b}" for a, b in zip(ids, ids[len(shown) :], strict=False)])
    count_rows(ax, shown["items"], "Shared items")
    ax.grid(axis="y", alpha=0.25)
    some = f"The {len(shown)} most surprising of {len(table):,} pairs"
    ax.set(xlabel="Share of items on which they agree", ylabel=some if len(table) > n else "Pair")
    return ax
