"""Comparisons: each answer says which of two items is better."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models.core.fit import Draws, Fit
from crowd_models.core.kind import (
    CanPredict,
    HasGroups,
    HasScores,
    Kind,
    Plan,
    Run,
    StudyDesign,
)
from crowd_models.inference.effects import PooledModel
from crowd_models.inference.pooled import PooledKind, drawn
from crowd_models.kinds.comparisons import findings, groups, showing
from crowd_models.kinds.comparisons import results as tables
from crowd_models.kinds.comparisons.bradley_terry import (
    MODEL,
    MODELS,
    dims_of,
    model_of,
    starts_of,
)
from crowd_models.kinds.comparisons.choosing import ChoosesPairs
from crowd_models.kinds.comparisons.data import FORM, TIE, Comparisons, no_prompts, parse, units
from crowd_models.kinds.comparisons.panels import Panels
from crowd_models.reporting.tables import CI_PROB

if TYPE_CHECKING:
    import pymc as pm


class ComparisonsKind(
    PooledKind[Comparisons],
    HasScores[Comparisons],
    HasGroups[Comparisons],
    CanPredict[Comparisons],
    ChoosesPairs,
):
    data_type = Comparisons
    form = FORM
    results_file = "scores.csv"
    pooled_models = MODELS
    limits = dict.fromkeys(("reliability", "tie_rate"), (0, 1))

    parse = staticmethod(parse)
    units = staticmethod(units)
    scores = staticmethod(tables.scores)
    workers = staticmethod(tables.workers)
    predict = staticmethod(tables.predict)
    evaluate = staticmethod(tables.evaluate)
    contrast = staticmethod(groups.contrast)
    by_group = staticmethod(groups.by_group)
    diagnose = staticmethod(findings.diagnose)
    page = staticmethod(showing.page)
    lines = staticmethod(showing.lines)

    @property
    def samplers(self) -> Mapping[str, Callable[..., Run]]:
        nuts = super().samplers["nuts"]

        def started(
            model: pm.Model, plan: Plan, initvals: Draws | None = None, **options: object
        ) -> Run:
            return nuts(model, plan, initvals=starts_of(model) | (initvals or {}), **options)

        return {"nuts": started}

    def results(self, fit: Fit[Comparisons]) -> pd.DataFrame:
        return self.scores(fit, None, CI_PROB)

    def fast_fit(self, data: Comparisons, rng: np.random.Generator) -> xr.DataTree:
        found = Panels(data)
        return drawn(model_of(data, found.panels), data, found, rng)

    def model_for(self, name: str, data: Comparisons) -> PooledModel[Comparisons]:
        return replace(MODEL, dims=dims_of(data))

    def blank(self, design: StudyDesign, rng: np.random.Generator) -> Comparisons:
        """Each vote on an item compares it, on the left, with another picked at random."""
        n_items = len(design.items)
        if design.n_classes not in (None, 2):
            raise InputError("n_classes cannot be used with comparisons.")
        if n_items < 2:
            raise InputError("Comparisons need n_items of 2 or more.")
        left = design.item
        return Comparisons(
            items=design.items,
            workers=design.workers,
            left=left,
            right=(left + rng.integers(1, n_items, len(left), np.int32)) % n_items,
            worker=design.worker,
            prompt=np.full(len(left), -1, np.int32),
            prompts=no_prompts(),
            outcome=np.full(len(left), TIE, np.int8),
            known=np.full(n_items, np.nan),
        )


KIND: Kind[Comparisons] = ComparisonsKind()
