"""Figures of the sampler's chains, drawn by ArviZ."""

import arviz as az
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from crowd_models._util.errors import InputError, short
from crowd_models.core.diagnosis import screen
from crowd_models.core.layout import read_fit
from crowd_models.plots.canvas import AS_TYPED

_MOST_ROWS = 5
_FEWEST_DRAWS = 10


def convergence(idata: xr.DataTree) -> Figure:
    """The density and trace, by chain, of the parameter that mixes most slowly in each variable.

    At most five variables are shown, the slowest first. Chains that have converged look alike.

    Parameters
    ----------
    idata
        A fit with draws.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> cm.plots.convergence(fit).savefig("convergence.png")
    """
    fit = read_fit(idata, needs_votes=False)
    fit.need_chains("A plot of convergence")
    if fit.n_draws < _FEWEST_DRAWS * fit.n_chains:
        raise InputError(f"A plot of convergence needs {_FEWEST_DRAWS} draws or more per chain.")
    slowest = [_slowest(array) for array in idata["posterior"].data_vars.values()]
    series = [each for score, each in sorted(slowest, key=lambda pair: -pair[0]) if score >= 0]
    series = series[:_MOST_ROWS]
    if not series:
        raise InputError("No parameter of this fit varies, so there is nothing to plot.")

    posterior = xr.Dataset({each.name: each.reset_coords(drop=True) for each in series})
    collection = az.plot_trace_dist(
        xr.DataTree.from_dict({"posterior": posterior}),
        backend="matplotlib",
        compact=False,
        visuals={"label": False, "trace": {"linewidth": 0.4}},
        figure_kwargs={"figsize": (8, 0.4 + 1.6 * len(series)), "layout": "constrained"},
    )
    figure = collection.viz["figure"].item()
    for each, (density, trace) in zip(series, np.reshape(figure.axes, (-1, 2)), strict=True):
        dims = (dim for dim in idata["posterior"][str(each.name)].dims if dim not in each.dims)
        ids = (short(each[dim].item(), 16) for dim in dims)
        title = f"{each.name}[{', '.join(ids)}]".removesuffix("[]")
        density.set_title(title, loc="left", fontsize="medium", **AS_TYPED)
        density.set(xlabel="", ylabel="Density", yticks=[])
        trace.set(xlabel="Draw" if each is series[-1] else "", ylabel="")
    return figure


def _slowest(array: xr.DataArray) -> tuple[float, xr.DataArray]:
    """The element that wanders most, and how much: -1 if none varies."""
    array = array.transpose("chain", "draw", ...)
    scores = screen(array.to_numpy().reshape(*array.shape[:2], -1))[0]
    # A dimension of the user's own may have no coordinates to name the element by.
    array = array.assign_coords({dim: array[dim] for dim in array.dims})
    return scores.max(), array[(..., *np.unravel_index(scores.argmax(), array.shape[2:]))]
