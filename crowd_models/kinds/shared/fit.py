"""A fit of ratings, comparisons or tags: how it is laid out, and how it is read."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.errors import InputError
from crowd_models._util.wording import counted
from crowd_models.data.account import Account
from crowd_models.data.answers import Answers
from crowd_models.data.comparisons import Comparisons
from crowd_models.data.gold import GOLD_CHOSEN, Chosen, is_valid
from crowd_models.data.ids import as_text
from crowd_models.data.kind import COORDINATE, kind_of
from crowd_models.data.ratings import Ratings
from crowd_models.data.tags import Tags
from crowd_models.data.typed_ids import is_typed
from crowd_models.fit.info import FitInfo, info_of
from crowd_models.kinds.shared.arrays import LABEL, answers_from, arrays_of, ids_of, sizes_of
from crowd_models.kinds.shared.effects import Values
from crowd_models.kinds.shared.gold import ENOUGH_GOLD, TOO_FEW
from crowd_models.kinds.shared.model import AnswerModel

LAPLACE = "laplace"
DATA_TYPES = {each.kind: each for each in (Ratings, Comparisons, Tags)}
_FEWEST_DRAWS = 20
_MOST_DRAWS = 1000


@dataclass(frozen=True)
class AnswerFit[Data: Answers]:
    """``draws`` holds the model's variables, with the chains end to end."""

    idata: xr.DataTree
    info: FitInfo
    data: Data
    draws: dict[str, np.ndarray]

    @property
    def model(self) -> AnswerModel:
        return self.data.kind.models[self.info.model]

    @property
    def n_chains(self) -> int:
        return self.idata["posterior"].sizes["chain"]

    @property
    def n_draws(self) -> int:
        """In all the chains."""
        return self.n_chains * self.idata["posterior"].sizes["draw"]

    @cached_property
    def means(self) -> Values:
        return {name: values.mean(axis=0) for name, values in self.draws.items()}

    @property
    def description(self) -> str:
        """The model, and how it was fitted."""
        how = "Laplace's approximation"
        if self.info.has_chains:
            draws = counted(self.n_draws // self.n_chains, "draw")
            sampler = "NUTS" if self.info.method else "MCMC"
            how = f"{sampler}, {counted(self.n_chains, 'chain')} of {draws}"
        return f"The {self.info.model} model, fitted by {how}."

    def need_draws(self, what: str) -> None:
        if not self.info.has_chains:
            raise InputError(f'{what} needs chains, and this fit has none. Use method="nuts".')

    def affordable(self, work: int) -> Iterator[Values]:
        """The draws that the budget allows, if each takes ``work`` multiplications."""
        n = int(np.clip(self.info.budget.summary // max(work, 1), _FEWEST_DRAWS, _MOST_DRAWS))
        # Laplace's draws come in pairs, which must stay together.
        pairs = evenly_spaced(n // 2, (self.n_draws + 1) // 2)
        for at in np.add.outer(2 * pairs, [0, 1]).ravel()[: self.n_draws]:
            yield {name: values[min(at, self.n_draws - 1)] for name, values in self.draws.items()}


def lay_out(
    data: Answers,
    info: FitInfo,
    posterior: xr.Dataset,
    sample_stats: xr.Dataset,
    constants: Mapping[str, Any] = {},
    coords: Mapping[str, Any] = {},
) -> xr.DataTree:
    """Put the draws together with all that the result functions need: answers, record and ids."""
    arrays: dict[str, Any] = {**arrays_of(data), **constants}
    ids = {dim: _storable(index) for dim, index in ids_of(data).items()}
    known = {**coords, **ids, **{dim: np.arange(posterior.sizes[dim]) for dim in ("chain", "draw")}}

    def labelled(group: xr.Dataset) -> xr.Dataset:
        return group.assign_coords(
            {dim: np.asarray(known[dim]) for dim in map(str, group.dims) if dim in known}
        )

    groups = {
        "/": xr.Dataset(attrs=info.to_attrs() | {"account": data.account.to_json()}),
        "posterior": labelled(posterior),
        "sample_stats": labelled(sample_stats),
        "observed_data": labelled(xr.Dataset({"votes": arrays.pop(LABEL)})),
        "constant_data": xr.Dataset(arrays, ids | {COORDINATE: [data.kind.name]}),
    }
    return xr.DataTree.from_dict(groups)


def _storable(ids: pd.Index) -> np.ndarray:
    ids = as_text(ids) if is_typed(ids) else ids
    return ids.to_numpy(dtype=object if isinstance(ids.dtype, pd.StringDtype) else None)


def read_fit(idata: xr.DataTree) -> AnswerFit:
    """Read a result of ours, or of `pm.sample` on one of these models."""
    for group in "posterior", "observed_data":
        _require(group in idata.children, f"it has no {group}")
    posterior, constant = (idata[group].to_dataset() for group in ("posterior", "constant_data"))
    _require(
        {"chain", "draw"} <= set(posterior.dims),
        "it has no chain and draw dimensions; select with lists, as in chain=[0]",
    )
    kind, info = kind_of(idata), info_of(idata)
    _require(info.model in kind.models, f"{info.model!r} is no model of {kind.name}")
    try:
        arrays = {str(name): array.to_numpy() for name, array in constant.items()}
        arrays[LABEL] = idata["observed_data"]["votes"].to_numpy()
        coords = {str(dim): ids.to_numpy() for dim, ids in constant.coords.items()}
        coords = {str(dim): ids.to_numpy() for dim, ids in posterior.coords.items()} | coords
        data = answers_from(DATA_TYPES[kind], arrays, coords, Account())
    except KeyError as missing:
        raise _not_whole(f"it has no {missing}") from None
    counts = Account(data.n_votes, data.n_votes).to_json()
    data = replace(data, account=Account.from_json(idata.attrs.get("account", counts)))
    fit = AnswerFit(idata, info, data, {})
    sizes = sizes_of(data)
    for name, dims in fit.model.dims.items():
        if name in posterior:
            values = posterior[name].transpose("chain", "draw", ...).to_numpy()
            values = values.reshape(math.prod(values.shape[:2]), *values.shape[2:])
        else:  # fixed by `pm.do`
            _require(name in arrays, f"its posterior has no {name!r}")
            values = np.broadcast_to(arrays[name], (fit.n_draws, *arrays[name].shape))
        shape = values.shape[1:]
        matches = len(shape) == len(dims) and shape == tuple(map(sizes.get, dims, shape))
        _require(matches, _MISMATCH)
        fit.draws[name] = values
    _require(_codes_match(data), _MISMATCH)
    _require(is_valid(arrays.get(GOLD_CHOSEN, data.chosen), len(data.items)), _MISMATCH)
    return fit if GOLD_CHOSEN in arrays else replace(fit, data=_as_first_saved(data))


def _as_first_saved(data: Answers) -> Answers:
    """A fit from before declarations took a few gold items for random, and keeps its results."""
    is_few = 0 < data.is_gold.sum() < ENOUGH_GOLD
    if is_few and data.kind.does("gold_sample")(data).problems == [TOO_FEW]:
        return replace(data, chosen=np.full(len(data.items), Chosen.RANDOM))
    return data


_MISMATCH = "its answers and draws do not match; only chains and draws can be selected"


def _codes_match(data: Answers) -> bool:
    arrays = {name: getattr(data, name) for name in data.per_answer}
    codes = [
        (arrays[name], data.workers if name == "worker" else data.items)
        for name in data.per_answer[:-1]
    ]
    return (
        len(data.known) == len(data.items)
        and all(len(values) == data.n_votes for values in arrays.values())
        and all(0 <= at.min(initial=0) <= at.max(initial=0) < len(ids) for at, ids in codes)
    )


def _not_whole(fault: str) -> InputError:
    return InputError(f"This is not a whole fit of a crowd model: {fault}.")


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise _not_whole(fault)
