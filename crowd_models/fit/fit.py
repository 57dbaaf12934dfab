"""A result as plain arrays, read in chunks of draws so that memory stays bounded."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.errors import InputError
from crowd_models._util.wording import counted
from crowd_models.data.account import Account
from crowd_models.data.annotations import Annotations, Codes
from crowd_models.data.coordinates import ID_DIMS, PERIOD, PERIOD_NAME, TYPED_IDS
from crowd_models.data.covariates import Covariates
from crowd_models.data.gold import GOLD_CHOSEN, is_valid
from crowd_models.data.ids import Column
from crowd_models.data.kind import need_classes
from crowd_models.data.typed_ids import decode
from crowd_models.fit.info import FitInfo, info_of
from crowd_models.models.emissions import ByWorker, Draws, Emission
from crowd_models.models.item_priors import OWN, TERM_DIMS
from crowd_models.models.matrices import Factored, refuse_if_too_large
from crowd_models.weights.weights import Weights, survey

_CHUNK_CELLS = 2_000_000
_FEWEST_DRAWS = 20
_METHODS = {"nuts": "NUTS", "gibbs": "Gibbs sampling", "em": "EM, a point estimate"}
_VOTES = {"constant_data": ("vote_offsets", "vote_worker", "gold"), "observed_data": ("votes",)}


@dataclass(frozen=True)
class Fit:
    """``draws`` holds the posterior, with its chains end to end, and ``constants`` the rest of
    the model's data. ``idata`` is the result that they were read from."""

    idata: xr.DataTree
    info: FitInfo
    data: Annotations
    draws: Draws
    constants: dict[str, np.ndarray]

    @property
    def n_chains(self) -> int:
        return self.idata["posterior"].sizes["chain"]

    @property
    def n_draws(self) -> int:
        """In all the chains."""
        return self.n_chains * self.idata["posterior"].sizes["draw"]

    @property
    def is_point(self) -> bool:
        return self.info.method == "em"

    @cached_property
    def emission(self) -> Emission:
        return model.emission if (model := self.info.worker_model) else ByWorker()

    @cached_property
    def means(self) -> Draws:
        return self.constants | {name: values.mean(axis=0) for name, values in self.draws.items()}

    @cached_property
    def factored(self) -> Factored | None:
        """The matrices of a point estimate, if they can do without their cells."""
        return self.emission.factored(self.means) if self.is_point else None

    @cached_property
    def weights(self) -> Weights | None:
        """Of the votes, if the model has them."""
        model = self.info.worker_model
        return survey(self.data).weights if model and model.weighs_votes else None

    @property
    def is_short(self) -> bool:
        """Whether the draws are `aggregate`'s few. Format 2 had another name for that."""
        return bool(self.info.options.keys() & {"short", "empirical_bayes"})

    @property
    def description(self) -> str:
        """The model, and how it was fitted."""
        how = _METHODS.get(str(self.info.method), "MCMC")
        if not self.is_point:
            draws = counted(self.n_draws // self.n_chains, "draw")
            how += f", {counted(self.n_chains, 'chain')} of {draws}"
        if self.is_short:
            how = f"EM, then {how}"
        calibrated = ", and calibrated" if self.info.calibrated else ""
        return f"The {self.info.model} model, fitted by {how}{calibrated}."

    def need_draws(self, what: str) -> None:
        if self.is_point:
            raise InputError(
                f"{what} needs draws, and this is a point estimate from EM. "
                'Use sample(model, method="gibbs").'
            )

    def thinned(self, n: int) -> np.ndarray:
        """The positions of ``n`` evenly spaced draws, or of all if there are fewer."""
        return evenly_spaced(n, self.n_draws)

    def affordable(self, work: int) -> np.ndarray:
        """The draws that the budget allows, if each takes ``work`` multiplications."""
        return self.thinned(max(self.info.budget.summary // max(work, 1), _FEWEST_DRAWS))

    def at(self, positions: np.ndarray) -> Draws:
        """Some draws of the variables that give the probabilities of votes."""
        chosen = {}
        for name in (*TERM_DIMS, *self.emission.variables):
            if name in self.draws:
                chosen[name] = self.draws[name][positions]
            elif name in self.constants:  # fixed by `pm.do`
                chosen[name] = np.repeat(self.constants[name][None], len(positions), axis=0)
            elif name == "confusion" and self.factored:
                chosen[name] = self.factored.dense()[None]
        return chosen

    @property
    def is_conditional(self) -> bool:
        """Whether the class probabilities before any vote differ from item to item."""
        return any(name in self.draws or name in self.constants for name in ("base_rate", OWN))

    def chunks(self, positions: np.ndarray) -> Iterator[Draws]:
        """Those draws, in runs small enough to hold a table of vote probabilities for each."""
        refuse_if_too_large(len(self.data.workers), len(self.data.classes))
        cells = self.emission.shape(self.data)[0] * len(self.data.classes) ** 2
        cells += self.is_conditional * len(self.data.items) * len(self.data.classes)
        size = max(_CHUNK_CELLS // cells, 1)
        return (
            self.at(positions[first : first + size]) for first in range(0, len(positions), size)
        )


def as_fit(idata: xr.DataTree, *, needs_votes: bool = True) -> Fit:
    """Read a result of ours, or of `pm.sample` on a model with votes.

    A fit of a Dask frame has workers and classes, but no items. Only a caller that can do without
    the votes is given one.
    """
    need_classes(idata)
    if not isinstance(idata, xr.DataTree):
        raise InputError(
            f"Expected a fit, from sample, fit_em, aggregate or load, not {type(idata).__name__}."
        )
    for group, names in {"posterior": (), **_VOTES}.items():
        _require(group in idata.children, f"it has no {group}")
        for name in names:
            _require(name in idata[group], f"it has no {name} in its {group}")
    posterior, constant = (idata[group].to_dataset() for group in ("posterior", "constant_data"))
    _require(
        {"chain", "draw"} <= set(posterior.dims),
        "it has no chain and draw dimensions; select with lists, as in chain=[0]",
    )
    constants = {str(name): array.to_numpy() for name, array in constant.items()}
    offsets, worker, gold = (constants.pop(name) for name in _VOTES["constant_data"])
    codes = Codes(offsets, worker, idata["observed_data"]["votes"].to_numpy(), gold)
    coords = {**posterior.coords, **constant.coords}
    _require(set(ID_DIMS) <= set(coords), "it lacks the ids as coordinates")
    encoded = constants.pop(TYPED_IDS, None)
    typed = {} if encoded is None else decode(encoded.astype(np.uint8).tobytes())
    items, workers, classes = (typed.get(dim, pd.Index(coords[dim].to_numpy())) for dim in ID_DIMS)
    account = Account.from_json(idata.attrs["account"]) if "account" in idata.attrs else Account()

    draws = {}
    for variable, array in posterior.items():
        values = array.transpose("chain", "draw", ...).to_numpy()
        draws[str(variable)] = values.reshape(math.prod(values.shape[:2]), *values.shape[2:])
    if draws.get("prevalence", np.zeros(0)).ndim == 3:
        draws |= {OWN: draws["prevalence"], "prevalence": draws["prevalence"].mean(axis=1)}
    covariates = Covariates.taken_from(constants, len(items))
    periods = None
    if (period := constants.pop(PERIOD, None)) is not None:
        periods = Column(period, pd.Index(np.asarray(coords.get(PERIOD_NAME, [])), dtype="str"))
        _require(
            int(period.view(np.uint32).max(initial=0)) < len(periods.values),
            "some of its votes' periods have no name",
        )
    chosen = constants.pop(GOLD_CHOSEN, np.zeros(len(gold), np.int8))
    _require(is_valid(chosen, len(gold)), f"its {GOLD_CHOSEN} does not match its gold")
    data = Annotations(items, workers, classes, codes, account, covariates, periods, chosen)
    fit = Fit(idata, info_of(idata), data, draws, constants)
    _require(
        _matches(fit), "its votes and draws do not match; only chains and draws can be selected"
    )
    if needs_votes and not fit.info.has_votes:
        raise InputError(
            "This needs the votes, and a fit of a Dask frame does not hold them. For the items' "
            "probabilities, use predict with the fit and the votes. workers, confusion, "
            "prevalence and diagnose work on the fit alone."
        )
    return fit


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise InputError(f"This is not a whole fit of a crowd model: {fault}.")


def _matches(fit: Fit) -> bool:
    """Kernels trust their indices, and a result can have been sliced or damaged."""
    data, (offsets, worker, label, gold) = fit.data, fit.data.codes
    n_workers, n_classes = len(data.workers), len(data.classes)
    try:
        if fit.factored:
            matches = fit.factored.rows.shape == (n_workers, n_classes)
            matches &= fit.means["prevalence"].shape == (n_classes,)
        else:
            first = fit.at(fit.thinned(1))
            matches = first["prevalence"].shape == (1, n_classes)
            matches = matches and fit.emission.matches(first, data)
    except KeyError as missing:
        if missing.args[0] in fit.draws.keys() | fit.constants.keys():
            raise
        _require(False, f"its posterior has no {missing}")
    return bool(
        len(offsets) - 1 == len(gold) == len(data.items)
        and offsets[0] == 0
        and offsets[-1] == len(worker) == len(label)
        and (np.diff(offsets) >= 0).all()
        and worker.view(np.uint32).max(initial=0) < n_workers
        and max(label.view(np.uint32).max(initial=0), gold.max(initial=0)) < n_classes
        and all(len(table) == len(gold) for table in data.covariates.tables.values())
        and matches
    )
