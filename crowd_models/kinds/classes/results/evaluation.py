"""Scores against known classes, and leave-one-item-out comparison of models."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from crowd_models._util.arguments import Truth
from crowd_models._util.arrays import evenly_spaced, tied_for_best
from crowd_models._util.errors import InputError, listed, warn
from crowd_models._util.work import Budget
from crowd_models.data.answers import storable
from crowd_models.data.frames import as_truth
from crowd_models.data.ids import match
from crowd_models.kernels.marginal import item_log_likelihood
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.emissions import ByWorker, as_table
from crowd_models.kinds.classes.posterior import (
    ClassFit,
    as_fit,
    chunks,
    draws_of_rows,
    emission_of,
)
from crowd_models.kinds.classes.results.labels import label_probabilities
from crowd_models.stats.scores import Scores, log_loss

_BINS = 10
_ESS_ITEMS = 100


def evaluate(fit: ClassFit, truth: Truth) -> Scores:
    return evaluate_table(label_probabilities(fit, True), truth, _n_gold(fit.data, truth))


def evaluate_table(table: pd.DataFrame, truth: Truth, n_gold: int = 0) -> Scores:
    probabilities, true, n_unmatched = align(table, truth)
    rows, n_classes = np.arange(len(true)), probabilities.shape[1]
    right = credit(probabilities, true)
    items, confidence, accuracy = reliability(probabilities, true)
    with np.errstate(invalid="ignore"):
        recall = np.bincount(true, right, n_classes) / np.bincount(true, minlength=n_classes)
    given = probabilities[rows, true]
    return Scores(
        "item",
        len(true),
        n_unmatched=n_unmatched,
        n_gold=n_gold,
        accuracy=right.mean(),
        log_loss=log_loss(given),
        brier=((probabilities**2).sum(axis=1) - 2 * given + 1).mean(),
        ece=np.average(np.abs(confidence - accuracy), weights=items),
        recall=pd.Series(recall, table.columns, name="recall"),
    )


def _n_gold(data: Annotations, truth: Truth) -> int:
    gold = data.items[data.codes.gold >= 0].rename("item")
    return int(np.sum(match(as_truth(truth).index, gold) >= 0)) if len(gold) else 0


def align(table: pd.DataFrame, given: Truth) -> tuple[np.ndarray, np.ndarray, int]:
    """The probabilities and true class of each item in both, and how many the table lacks."""
    values = table.select_dtypes("number").to_numpy(float)
    if (
        values.shape != table.shape
        or (values < 0).any()
        or not np.allclose(values.sum(1), 1, atol=0.01)
    ):
        raise InputError(
            "Expected a fit, or a table with a column for each class whose rows sum to 1, "
            f"such as label_probabilities gives. This has the columns {listed(table.columns)}."
        )
    has_ids, truth = not isinstance(given, list | tuple | np.ndarray), as_truth(given)
    items = match(truth.index, table.index.rename("item"))
    found = items >= 0
    if not has_ids and not found.all():
        raise InputError(
            f"A plain list of true classes is for the items 0, 1, 2 and so on, but the result has "
            f"no item {listed(truth.index[~found], 3)}. Give a Series or a mapping by item."
        )
    if not found.any():
        raise InputError(
            f"No item of the truth ({listed(truth.index, 3)}) is among those of the result "
            f"({listed(table.index, 3)})."
        )
    true = match(truth[found], table.columns)
    if (true < 0).any():
        raise InputError(
            f"The truth has the class {listed(truth[found][true < 0].unique())}, but the result's "
            f"classes are {listed(table.columns)}."
        )
    return values[items[found]], true, int((~found).sum())


def credit(probabilities: np.ndarray, true: np.ndarray) -> np.ndarray:
    """1 for a right label, 0 for a wrong one, and an even share for a tie."""
    best = tied_for_best(probabilities)
    return best[np.arange(len(true)), true] / best.sum(axis=1)


def reliability(
    probabilities: np.ndarray, true: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each bin of top probability that has items: their number, confidence and accuracy."""
    confidence = probabilities.max(axis=1)
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    items = np.bincount(bins)
    sums = np.bincount(bins, confidence), np.bincount(bins, credit(probabilities, true))
    used = items > 0
    return items[used], sums[0][used] / items[used], sums[1][used] / items[used]


def log_likelihood(idata: xr.DataTree) -> xr.DataTree:
    """A fit with the ``log_likelihood`` group that `arviz.loo` needs, with one value per item.

    Votes on one item share its unknown class, so it is items that are left out, not single votes.
    An item's own parameters, such as its easiness, are averaged out. Calibration plays no part.

    Items with no votes are left out. Past 20,000 items, a random 20,000 are used, with a warning.
    Past 20 million items × draws, the result keeps evenly spaced draws.

    Parameters
    ----------
    idata
        A fit with draws, from `aggregate`, `sample` or `pm.sample`. It is not changed.

    Returns
    -------
    xarray.DataTree
        The fit, and ``log_likelihood["votes"]`` by ``chain``, ``draw`` and ``item``.

    Examples
    --------
    >>> import arviz as az
    >>> print(az.loo(cm.log_likelihood(fit)).n_data_points)
    100
    """
    fit = as_fit(idata)
    fit.need_draws("log_likelihood")
    data = _some_items(fit)
    if len(data.items) < (voted := np.count_nonzero(fit.data.codes.sizes)):
        warn(f"Used a random {len(data.items):,} of the {voted:,} items.")
    return _with_log_likelihood(fit, data)


def compare(fits: Mapping[str, xr.DataTree]) -> pd.DataFrame:
    """Rank fits of the same votes by leave-one-item-out cross-validation.

    Every fit is scored on the same items, chosen as in `log_likelihood`.

    Parameters
    ----------
    fits
        Two or more fits with draws, by name.

    Returns
    -------
    pandas.DataFrame
        The table of `arviz.compare`, with the best fit first.

    Examples
    --------
    >>> model = cm.honest_worker(votes)
    >>> honest = cm.sample(model, method="gibbs", random_seed=0, progressbar=False)
    >>> sorted(cm.compare({"pooled": fit, "honest": honest}).index)
    ['honest', 'pooled']
    """
    import arviz as az  # slow to import

    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError("compare needs a mapping from names to two or more fits.")
    read = {name: as_fit(idata) for name, idata in fits.items()}
    (first_name, first), *_ = read.items()
    for name, fit in read.items():
        fit.need_draws(f"compare, for {name!r},")
        if not all(map(np.array_equal, fit.data.codes, first.data.codes)):
            raise InputError(f"{name!r} and {first_name!r} were fitted to different votes or gold.")
    scores = {}
    for name, fit in read.items():
        idata = _with_log_likelihood(fit, _some_items(fit))
        reff = relative_ess(idata["log_likelihood"]["votes"].to_numpy())
        scores[name] = az.loo(idata, pointwise=True, reff=reff)
    return az.compare(scores, round_to="none")


def relative_ess(values: np.ndarray) -> float:
    """The ESS per draw of the likelihood, averaged over some items, from (chain, draw, item) logs.

    ArviZ's default, the mean ESS of every parameter, can take longer than the fit did.
    """
    logs = np.moveaxis(values[..., evenly_spaced(_ESS_ITEMS, values.shape[-1])], -1, 0)
    ess = array_stats.ess(np.exp(logs - logs.max(axis=(1, 2), keepdims=True)), method="mean")
    return float(np.nan_to_num(ess / logs[0].size, nan=1).mean())


def _some_items(fit: ClassFit) -> Annotations:
    voted = np.flatnonzero(fit.data.codes.sizes)
    chosen = np.random.default_rng(0).permutation(voted)[: Budget.loo_items]
    return fit.data.select(items=np.sort(chosen))


def _with_log_likelihood(fit: ClassFit, data: Annotations) -> xr.DataTree:
    length = fit.n_draws // fit.n_chains
    room = max(Budget.loo_values // (len(data.items) * fit.n_chains), 1)
    kept = evenly_spaced(room, length)
    values = log_likelihoods(fit, data, (length * np.arange(fit.n_chains)[:, None] + kept).ravel())
    idata = fit.idata.copy()
    if len(kept) < length:
        for name, group in fit.idata.children.items():
            if group.sizes.get("draw") == length:
                idata[name] = group.isel(draw=kept)
    coords = {dim: idata["posterior"][dim].to_numpy() for dim in ("chain", "draw")}
    coords["item"] = storable(data.items)
    votes = (tuple(coords), values.reshape(fit.n_chains, len(kept), -1))
    idata["log_likelihood"] = xr.DataTree(xr.Dataset({"votes": votes}, coords))
    return idata


def log_likelihoods(fit: ClassFit, data: Annotations, positions: np.ndarray) -> np.ndarray:
    """log p(votes on item), draws by items. An item's own parameters are averaged out."""
    votes, out = ByWorker().votes(data)[:3], np.empty((len(positions), len(data.items)))
    rows = iter(out)
    for draws in chunks(fit, positions):
        tables = [as_table(confusion) for confusion in emission_of(fit).kinds(draws)]
        by_kind = np.empty((len(tables), len(data.items)))
        priors, row = draws_of_rows(draws, data.covariates)
        for draw, prior in enumerate(priors):
            for table, result in zip(tables, by_kind, strict=True):
                item_log_likelihood(prior, table[draw], (*votes, row), result)
            next(rows)[:] = (
                logsumexp(by_kind, axis=0, b=1 / len(tables)) if len(tables) > 1 else by_kind[0]
            )
    return out
