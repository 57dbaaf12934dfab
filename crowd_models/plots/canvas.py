"""What the figures share. Style is set on each artist, never in rcParams."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from crowd_models._util.errors import told_apart

# Okabe and Ito's colours, which survive colour blindness, and three of Tol's.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"),
    *("#d55e00", "#f0e442", "#332288", "#882255", "#999933"),
)
MAIN, FLAG, GREY = PALETTE[0], PALETTE[5], "#8a9199"
MOST_ROWS = 40
NAME_WIDTH = 28
_LINE = 75  # characters of a legend

AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For every text that holds a user's name, where `$` and `_` are only characters."""


def panel(ax: Axes | None, rows: int | None = None) -> Axes:
    """The user's axes, or new ones, tall enough for ``rows`` named rows."""
    if ax is None:
        height = 4 if rows is None else 1.4 + 0.22 * max(rows, 3)
        _, ax = plt.subplots(figsize=(6.4, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def name_rows(ax: Axes, names: Sequence[Hashable]) -> None:
    """Put the names down the side, the first on top."""
    ax.set_yticks(range(len(names)), told_apart(names, NAME_WIDTH), **AS_TYPED)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, labelsize="small")


def count_rows(ax: Axes, counts: Sequence[int], title: str) -> None:
    """Put a number for each row down the other side."""
    side = ax.secondary_yaxis("right", ylabel=title)
    side.set_yticks(range(len(counts)), [f"{count:,}" for count in counts])
    side.tick_params(length=0, labelsize="small")


def legend_above(
    ax: Axes, handles: Sequence[Artist | tuple[Artist, ...]], names: Iterable[str], title: str = ""
) -> None:
    """Names go in afterwards, since matplotlib hides those that begin with an underscore."""
    names = list(names)
    widths = [len(name) + 5 for name in names]
    legend = ax.legend(
        handles,
        ["-"] * len(names),
        title=title,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=len(names) if sum(widths) <= _LINE else _LINE // max(widths),
        alignment="left",
        borderaxespad=0,
        columnspacing=1.2,
        handlelength=1.2,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **AS_TYPED)
