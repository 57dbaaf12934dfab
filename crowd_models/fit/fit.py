"""A result as plain arrays, read in chunks of draws so that memory stays bounded."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models.data.account import Account
from crowd_models.data.annotations import Annotations, Codes
from crowd_models.models import FAMILIES
from crowd_models.models.family import Draws, Form

_CHUNK_CELLS = 2_000_000
# Past this many multiplications, a summary uses evenly spaced draws instead of all of them.
_MOST_WORK = 3_000_000_000
_FEWEST_DRAWS = 20


@dataclass(frozen=True)
class Fit:
    """``draws`` has chains end to end. ``attrs`` and ``constants`` are as `layout` wrote them."""

    data: Annotations
    form: Form
    draws: Draws
    n_chains: int
    attrs: dict[str, Any]
    constants: dict[str, np.ndarray]

    @property
    def n_draws(self) -> int:
        return len(self.draws["prevalence"])

    @property
    def is_point(self) -> bool:
        return self.attrs.get("method") == "em"

    @property
    def settings(self) -> dict[str, Any] | None:
        """The factory's arguments, or None unless it is a built-in model, unchanged."""
        return json.loads(self.attrs.get("settings", "null"))

    @cached_property
    def means(self) -> Draws:
        return {name: values.mean(axis=0) for name, values in self.draws.items()}

    def need_draws(self, what: str) -> None:
        if self.is_point:
            raise InputError(
                f"{what} needs draws, and this is a point estimate from EM. "
                'Use sample(model, method="gibbs").'
            )

    def picks(self, work: int) -> np.ndarray:
        """The draws to use if each takes ``work`` multiplications: all, unless that is too slow."""
        n = min(max(_MOST_WORK // max(work, 1), _FEWEST_DRAWS), self.n_draws)
        return np.arange(n) * self.n_draws // n

    def chunks(self, picks: np.ndarray) -> list[np.ndarray]:
        """``picks`` in runs small enough to hold a table of vote probabilities for each."""
        n_sources = self.data.n_votes if self.form.vote_table else len(self.data.workers)
        size = max(_CHUNK_CELLS // (n_sources * len(self.data.classes) ** 2), 1)
        return [picks[first : first + size] for first in range(0, len(picks), size)]

    def at(self, picks: np.ndarray) -> Draws:
        return {name: values[picks] for name, values in self.draws.items()}

    def each_chunk(self, picks: np.ndarray) -> Iterator[Draws]:
        return (self.at(chunk) for chunk in self.chunks(picks))


def as_fit(idata: Any) -> Fit:
    """Read a result of ours, or of `pm.sample` on a model with votes."""
    if not isinstance(idata, xr.DataTree):
        raise InputError(
            f"Expected a fit, from sample, fit_em, aggregate or load, not {type(idata).__name__}."
        )
    try:
        return _read(idata)
    except KeyError as missing:
        raise InputError(f"This is not a whole fit of a crowd model: {missing}") from None


def _read(idata: xr.DataTree) -> Fit:
    posterior, constant = (idata[group].to_dataset() for group in ("posterior", "constant_data"))
    if not {"chain", "draw"} <= set(posterior.dims):
        raise KeyError("it has no chain and draw dimensions; select with lists, as in chain=[0]")
    n_chains, n_draws = posterior.sizes["chain"], posterior.sizes["chain"] * posterior.sizes["draw"]
    constants = {str(name): array.to_numpy() for name, array in constant.items()}
    labels = idata["observed_data"]["votes"].to_numpy()
    codes = Codes(
        constants.pop("vote_offsets"), constants.pop("vote_worker"), labels, constants.pop("gold")
    )
    coords = {**posterior.coords, **constant.coords}
    items, workers, classes = (
        pd.Index(coords[dim].to_numpy()) for dim in ("item", "worker", "true_class")
    )
    attrs = {str(name): value for name, value in idata.attrs.items()}
    account = Account.from_json(attrs["account"]) if "account" in attrs else Account()

    fixed = (name for name in constants if name != "newcomer" and not name.startswith("vote_"))
    draws = {
        name: np.broadcast_to(constants[name], (n_draws, *constants[name].shape)) for name in fixed
    }
    for name, array in posterior.items():
        values = array.transpose("chain", "draw", ...).to_numpy()
        draws[str(name)] = values.reshape(n_draws, *values.shape[2:])
    data = Annotations(items, workers, classes, codes, account)
    fit = Fit(data, _form(attrs, draws), draws, n_chains, attrs, constants)
    _check(fit)
    return fit


def _form(attrs: dict[str, Any], draws: Draws) -> Form:
    if "model" in attrs:
        return Form() if attrs["model"] == "custom" else FAMILIES[attrs["model"]]
    return next((family for family in FAMILIES.values() if family.marker in draws), Form())


def _check(fit: Fit) -> None:
    """Kernels trust their indices, and a result can have been sliced or damaged."""
    data, (offsets, worker, label, gold) = fit.data, fit.data.codes
    n_workers, n_classes = len(data.workers), len(data.classes)
    first = fit.at(np.arange(min(fit.n_draws, 1)))
    whole = (
        len(offsets) - 1 == len(gold) == len(data.items)
        and offsets[0] == 0
        and offsets[-1] == len(worker) == len(label)
        and (np.diff(offsets) >= 0).all()
        and worker.view(np.uint32).max() < n_workers
        and max(label.view(np.uint32).max(), gold.max()) < n_classes
        and first["prevalence"].shape == (1, n_classes)
        and fit.form.confusion(first).shape == (1, n_workers, n_classes, n_classes)
    )
    if not whole:
        raise KeyError("its votes and draws do not match; only chains and draws can be selected")
