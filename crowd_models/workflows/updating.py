"""Continuing from a fit with the next batch of votes or of gold."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from crowd_models._util.errors import InputError, warn
from crowd_models._util.types import Seed, TableLike, Truth
from crowd_models._util.wording import listed
from crowd_models.data.annotations import Annotations, VotesLike
from crowd_models.data.gold import chosen_words, declared, need_gold
from crowd_models.data.item_tables import Groups, ItemTables, extended
from crowd_models.data.joining import join
from crowd_models.data.votes import gold_codes
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.fit.notes import item_notes, with_item_notes
from crowd_models.inference.em import fit_em
from crowd_models.inference.runner import sample
from crowd_models.models import model_named
from crowd_models.workflows.aggregation import aggregate
from crowd_models.workflows.calibrating import calibrate


def update(
    idata: xr.DataTree,
    new_data: VotesLike | None = None,
    *,
    gold: Truth | None = None,
    gold_chosen: str | None = None,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
    classifier: Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """Fit again with a new batch of votes, an expert's answers, or both.

    A fit holds its votes, so this is the joint fit, not an approximation to it. It has the same
    model, priors, method, chains and draws, and is calibrated if ``idata`` was; other options of
    `sample` and `fit_em` take their defaults. Where priors were given by worker, a new worker gets
    the model's default.

    Parameters
    ----------
    idata
        A fit of a built-in model.
    new_data
        `Annotations` or a table with one row per vote: the new votes, or all the votes so far. A
        vote that the fit already has counts once. Items, workers and gold can be new; classes
        cannot. Votes without a time of their own count as the next batch.
    gold
        Known classes of earlier or new items: a mapping, a Series, or a table of item and class.
        They replace any earlier gold on the same items, with a warning.
    gold_chosen
        How the items of ``gold`` were chosen, as in `Annotations.from_long`: "doubtful" for those
        that a fit was unsure of. Gold on other items keeps its declaration.
    groups, item_prior, features
        Those that the fit was given, for the new items. They replace what was known of earlier
        items that they name.
    classifier, random_seed, progressbar
        As in `aggregate`.

    Returns
    -------
    xarray.DataTree
        The new fit. ``idata`` is unchanged.

    Examples
    --------
    >>> unsure = cm.progress(fit).for_expert.index[:5]
    >>> reviewed = cm.update(fit, gold=truth[unsure], gold_chosen="doubtful", random_seed=0)
    >>> cm.labels(reviewed)["probability"][unsure].tolist()
    [1.0, 1.0, 1.0, 1.0, 1.0]
    """
    fit = as_fit(idata)
    info = fit.info
    run: dict[str, Any] = {"random_seed": random_seed, "progressbar": progressbar}
    if info.settings is None:
        raise InputError(
            "update can build a model again only if it is built in, unchanged, and was fitted by "
            "aggregate, sample or fit_em. Build yours on all the votes, or use predict."
        )
    need_gold(gold_chosen, has_gold=gold is not None)
    frames = ItemTables(groups, item_prior, features).frames()
    if new_data is None and gold is None and not frames:
        raise InputError("update needs new votes, gold, or both.")
    data = fit.data if new_data is None else join(fit.data, new_data, dated=True).data
    data = data if gold is None else _with_gold(data, gold, gold_chosen)
    known = fit.data.covariates
    if "predicted" in known and "classifier_weights" not in known.constants and classifier is None:
        raise InputError(
            "This fit was made with your own classifier. Give it again, as classifier=."
        )
    data = extended(data, known.without("predicted", "taught"), frames)
    if info.aggregate is not None:
        result = aggregate(data, classifier=classifier, **info.aggregate | run)
    else:
        result = _fitted_alike(fit, model_named(info.model).factory(data, **info.settings), run)
    return with_item_notes(result, **item_notes(idata))


def _fitted_alike(fit: Fit, model: Any, run: dict[str, Any]) -> xr.DataTree:
    info = fit.info
    if fit.is_point:
        result = fit_em(model, prior=bool(info.options["prior"]), progressbar=run["progressbar"])
    else:
        draws = fit.n_draws // fit.n_chains * info.options.get("thin", 1)
        plan: dict[str, Any] = {
            "draws": draws,
            "tune": info.options["tune"],
            "chains": fit.n_chains,
        }
        result = sample(model, method=str(info.method), **plan | run)
    return calibrate(result) if info.calibrated else result


def _with_gold(data: Annotations, gold: Truth, gold_chosen: str | None) -> Annotations:
    earlier, given = data.codes.gold, gold_codes([gold], data.items, data.classes)
    chosen = declared(chosen_words(gold), gold_chosen, data.items, given >= 0)
    if (changed := (earlier >= 0) & (given >= 0) & (given != earlier)).any():
        warn(f"Replaced the earlier gold label of item {listed(data.items[changed])}.")
    codes = data.codes._replace(gold=np.where(given >= 0, given, earlier))
    return replace(data, codes=codes, chosen=np.where(given >= 0, chosen, data.chosen))
