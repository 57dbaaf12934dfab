"""Fitting, continuing and simulating."""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arguments import Seed, Settings, TableLike, Truth, integer
from crowd_models._util.errors import InputError, ProblemWarning, named, option, warn
from crowd_models._util.work import showing_progress
from crowd_models.core.diagnosis import warn_of
from crowd_models.core.fit import Fit
from crowd_models.core.kind import (
    CanUpdate,
    News,
    RunOptions,
    Simulation,
    StudyDesign,
    able_to,
    kind_of,
    kind_with_model,
)
from crowd_models.core.layout import item_notes, read_fit, with_item_notes
from crowd_models.core.leaving_out import left_out, remember_left_out, without_workers
from crowd_models.data.answers import Answers
from crowd_models.data.gold import need_gold
from crowd_models.data.ids import match
from crowd_models.data.item_tables import Groups, ItemTables, Workers
from crowd_models.inference.runner import sample
from crowd_models.kernels.compilation import announce_compilation
from crowd_models.kinds.classes.calibrating import calibrate
from crowd_models.kinds.classes.class_prior import Shares
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.em import fit_em
from crowd_models.kinds.classes.fitting import aggregate_on_dask
from crowd_models.kinds.classes.partitioned import is_dask_frame
from crowd_models.reporting.page import TITLE, with_title
from crowd_models.reporting.trend import decline

if TYPE_CHECKING:
    import pymc as pm
    from sklearn.base import BaseEstimator


def aggregate(
    data: Answers | TableLike,
    *,
    method: str | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int | None = None,
    gold: Truth | None = None,
    gold_chosen: str | None = None,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
    classifier: BaseEstimator | None = None,
    reference: Workers | None = None,
    controls: TableLike | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    **priors: Shares | None,
) -> xr.DataTree:
    """Fit `sturdy_worker`, `calibrate` it, and warn of each problem that `diagnose` finds.

    Labels and their probabilities come from EM's estimate, so they are the same for every method
    and seed. The draws of ``prevalence`` and ``confusion`` are from the same model and the same
    votes, and serve the intervals, the checks and ArviZ.

    That is for classes. `Ratings` get `gaussian_worker`, `Comparisons` get `bradley_terry`, and
    `Tags` get `tag_worker`, by Laplace's approximation; or by NUTS, with ``method="nuts"``,
    ``draws``, ``tune`` or ``chains``. They take no priors, and tags take no ``groups``.

    Parameters
    ----------
    data
        `Annotations`, or a table with one row per vote. A Dask frame is fitted by EM on the current
        cluster. That fit holds no votes, so its items' probabilities come from `predict`.
    method
        By default, EM and then a short Gibbs run from its estimate. There are no draws past two
        million votes × classes or 62,500 workers × classes², with ``item_prior`` or ``features``,
        or with "em". "gibbs" and "nuts" make a full run, from dispersed starts.
    draws, tune, chains
        As in `sample`. Giving any of them makes a full run, by default with Gibbs.
    gold, gold_chosen
        For a table or a Dask frame, as in `Annotations.from_long`. Other ``data`` holds its own.
    groups
        A Series of group names by item id, such as the system that wrote each answer. Each group
        gets its own class shares, partly pooled. For comparisons it is each prompt's category, and
        serves the report.
    item_prior
        A classifier's probabilities, by item id and class. How far to trust them is learned.
    features
        A frame of numbers or categories by item id. A classifier learns the crowd's labels from
        them, and predicts each item from folds that leave it out.
    classifier
        A scikit-learn estimator for that, with ``predict_proba``. It is given the features
        standardised, with a column for each category. By default, a ridge logistic regression.
    reference
        For ratings and comparisons: the workers who define the truth, such as people. The others,
        such as LLM judges, may favour some items, and count as far as they track the reference.
    controls
        For comparisons: a table of ``item``, ``prompt`` and numbers, such as each answer's length.
        The scores hold these equal, and `workers` gives each worker's taste for them.
    random_seed
        Makes the draws repeatable.
    progressbar
        Show one on standard error if the work takes more than two seconds.
    **priors
        Those of `sturdy_worker`, such as ``prevalence_prior`` or ``prevalence="uniform"``.

    Returns
    -------
    xarray.DataTree
        The fit. ``attrs["summary"]`` says how it was made, and what calibration found.

    Examples
    --------
    >>> idata = cm.aggregate(votes, random_seed=0)
    >>> cm.evaluate(idata, truth).accuracy > 0.9
    True
    """
    given = {name: value for name, value in priors.items() if value is not None}
    sampling = _sampling_options(draws, tune, chains)
    run = RunOptions(method, sampling, given, classifier, random_seed, progressbar)
    tables = ItemTables(groups, item_prior, features, reference, controls)
    need_gold(gold_chosen, has_gold=gold is not None)
    with showing_progress(progressbar), announce_compilation() if progressbar else nullcontext():
        if is_dask_frame(data):
            idata = aggregate_on_dask(data, gold, gold_chosen, tables, run)
        else:
            answers = as_answers(data, gold, gold_chosen).described(tables)
            idata = kind_of(answers).aggregate(answers, run)
        found = kind_of(idata).diagnose(read_fit(idata, needs_votes=False))
    warn_of(found)
    return idata


def as_answers(
    data: Answers | TableLike, gold: Truth | None = None, gold_chosen: str | None = None
) -> Answers:
    """A plain table holds votes for classes."""
    if not isinstance(data, Answers):
        return Annotations.from_long(data, gold=gold, gold_chosen=gold_chosen)
    if gold is not None:
        name = type(data).__name__
        raise InputError(f"{name} hold their own gold. Give it to read or from_long, or to update.")
    return data


def _sampling_options(draws: int | None, tune: int | None, chains: int | None) -> dict[str, int]:
    """Those that were given."""
    given = {"draws": draws, "tune": tune, "chains": chains}
    return {
        name: integer(name, n, int(name != "tune")) for name, n in given.items() if n is not None
    }


def update(
    idata: xr.DataTree,
    new_data: Answers | TableLike | None = None,
    *,
    gold: Truth | None = None,
    gold_chosen: str | None = None,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
    classifier: BaseEstimator | None = None,
    reference: Workers | None = None,
    controls: TableLike | None = None,
    without: Workers | None = None,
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
        cannot. Votes without a time of their own count as the next batch, or as a top-up if no
        item is new. A warning says if the whole crowd did worse in the last batch.
    gold
        Known classes of earlier or new items: a mapping, a Series, or a table of item and class.
        They replace any earlier gold on the same items, with a warning.
    gold_chosen
        How the items of ``gold`` were chosen, as in `Annotations.from_long`: "doubtful" for those
        that a fit was unsure of. Gold on other items keeps its declaration.
    groups, item_prior, features
        Those that the fit was given, for the new items. They replace what was known of earlier
        items that they name.
    reference, controls
        More of the fit's reference workers, and more rows of its controls. It keeps those it has.
    without
        Workers to leave out. Their answers are removed from the new fit, and from every later
        batch, and `next_votes` asks them for no more.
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
    kind = able_to("update", CanUpdate, idata)
    fit = read_fit(idata)
    if fit.info.settings is None:
        raise InputError(
            "update can build a model again only if it is built in, unchanged, and was fitted by "
            "aggregate, sample or fit_em. Build yours on all the votes, or use predict."
        )
    need_gold(gold_chosen, has_gold=gold is not None)
    tables = ItemTables(groups, item_prior, features, reference, controls)
    if new_data is None and gold is None and without is None and not tables.given():
        raise InputError("update needs new votes, gold, or both.")
    fit.data.refuse_unused(tables)
    data = kind.updated(fit, News(new_data, gold, gold_chosen, tables, classifier))
    barred = left_out(idata, without, data.workers)
    data = without_workers(data, barred)
    _warn_of_new_judges(fit.data, data)

    run: Settings = {"random_seed": random_seed, "progressbar": progressbar}
    if fit.info.aggregate is not None:
        result = aggregate(data, classifier=classifier, **fit.info.aggregate | run)
    else:
        model = kind_of(data).factory(fit.info.model)(data, **fit.info.settings)
        result = _fitted_alike(fit, model, run)
    remember_left_out(result, barred)
    if new_data is not None and (worse := decline(read_fit(result))):
        warn(worse, ProblemWarning)
    result = with_title(result, idata.attrs.get(TITLE))
    return with_item_notes(result, **item_notes(fit))


def _warn_of_new_judges(earlier: Answers, data: Answers) -> None:
    is_new = match(data.workers, earlier.workers) < 0
    if len(judges := data.workers[is_new & ~data.is_reference]):
        warn(
            f"The reference lacks the new {named('worker', judges)}, who will count only as far as "
            f"they track it. To add workers to it, name them in {option('reference')}."
        )


def _fitted_alike(fit: Fit, model: pm.Model, run: Settings) -> xr.DataTree:
    info = fit.info
    if fit.is_point:
        result = fit_em(model, prior=bool(info.options["prior"]), progressbar=run["progressbar"])
    else:
        draws = fit.n_draws // fit.n_chains * info.options.get("thin", 1)
        plan: Settings = {
            "draws": draws,
            "tune": info.options["tune"],
            "chains": fit.n_chains,
        }
        result = sample(model, method=str(info.method), **plan | run)
    return calibrate(result) if info.calibrated else result


def simulate(
    model_name: str,
    *,
    n_items: int = 200,
    n_workers: int = 10,
    n_classes: int | None = None,
    votes_per_item: int | None = None,
    prevalence: Shares | None = None,
    random_seed: Seed = None,
    **given: Any,
) -> Simulation:
    """Draw workers from a model's prior, then the items' classes, then the votes.

    For ratings, comparisons and tags, the workers come from a crowd at the middle of its priors.

    Parameters
    ----------
    model_name
        The name of a built-in model, such as "honest_worker".
    n_items, n_workers, n_classes
        The sizes of the study. Ids and classes are numbered from 0. There are 2 classes by default.
        ``n_classes`` is also the steps of a scale, which count from 1, or the tags: 5 by default.
    votes_per_item
        Each item goes to this many different workers, picked at random; by default to all. In a
        comparison it is on the left, and an item picked at random is on the right.
    prevalence
        The class shares: "uniform", the default; a sequence; or a mapping from class to share. Or
        each tag's share.
    random_seed
        An integer or a NumPy generator.
    **given
        Arguments of the model's factory, such as ``capacity_prior=(8, 2)``, or fixed values for its
        variables, such as ``capacity=[0.9, 0.6, 0.6]``.

    Returns
    -------
    Simulation
        A named tuple of ``data``, such as `Annotations`; ``truth``, a Series of classes or scores
        by item, or a table of items by tags; and ``parameters``, the values of the model's
        variables.

    Examples
    --------
    >>> study = cm.simulate("honest_worker", n_workers=3, capacity=[0.9, 0.6, 0.6], random_seed=0)
    >>> study.data
    Annotations: 600 votes on 200 items by 3 workers; 2 classes (0, 1)
    """
    kind = kind_with_model(model_name)
    rng = np.random.default_rng(random_seed)
    design = _design(rng, n_items, n_workers, n_classes, votes_per_item)
    if prevalence is not None:
        given["prevalence"] = prevalence
    return kind.simulate(model_name, design, given, rng)


def _design(
    rng: np.random.Generator,
    n_items: int,
    n_workers: int,
    n_classes: int | None,
    per_item: int | None,
) -> StudyDesign:
    n_items = integer("n_items", n_items, 1)
    n_workers = integer("n_workers", n_workers, 1)
    n_classes = None if n_classes is None else integer("n_classes", n_classes, 2)
    per_item = n_workers if per_item is None else integer("votes_per_item", per_item, 1)
    if per_item > n_workers:
        raise InputError(f"votes_per_item is {per_item}, but there are only {n_workers} workers.")
    # Floyd's sampling without replacement, for all items at once.
    workers = np.empty((n_items, per_item), np.int32)
    for slot, last in enumerate(range(n_workers - per_item, n_workers)):
        pick = rng.integers(last + 1, size=n_items)
        workers[:, slot] = np.where((workers[:, :slot] == pick[:, None]).any(axis=1), last, pick)
    workers.sort(axis=1)
    return StudyDesign(
        items=pd.Index(np.arange(n_items)),
        workers=pd.Index(np.arange(n_workers)),
        item=np.arange(n_items, dtype=np.int32).repeat(per_item),
        worker=workers.ravel(),
        n_classes=n_classes,
    )
