"""Ratings: each answer is a number on a scale."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models.core.fit import Fit
from crowd_models.core.kind import (
    CanReview,
    Checked,
    HasGroups,
    HasHistory,
    HasLikelihood,
    HasOpinions,
    HasReplicates,
    HasScores,
    Kind,
    News,
    StudyDesign,
)
from crowd_models.data.ids import Column, match
from crowd_models.data.item_tables import indexed
from crowd_models.inference.choosing import ChoosesByVariance
from crowd_models.inference.laplace import Approximation
from crowd_models.inference.pooled import PooledKind, drawn, unit_log_likelihoods
from crowd_models.kinds.ratings import findings, groups
from crowd_models.kinds.ratings import results as tables
from crowd_models.kinds.ratings.consensus import MODELS, model_file
from crowd_models.kinds.ratings.data import FORM, Ratings, parse, units
from crowd_models.kinds.ratings.draws import replicates, with_scores
from crowd_models.kinds.ratings.gaussian_worker import MODEL, PLAIN, likelihood
from crowd_models.reporting.tables import CI_PROB

_SIMULATED_STEPS = 5


class RatingsKind(
    PooledKind[Ratings],
    CanReview[Ratings],
    HasHistory[Ratings],
    HasScores[Ratings],
    HasGroups[Ratings],
    HasOpinions[Ratings],
    HasLikelihood[Ratings],
    HasReplicates[Ratings],
    ChoosesByVariance[Ratings],
):
    data_type = Ratings
    form = FORM
    results_file = "scores.csv"
    pooled_models = MODELS
    limits = dict.fromkeys(("spread", "noise", "typical_noise"), (0, np.inf))

    sure_of = "whose score would stay within an eighth of the scale, with"
    caveat = "That is about further ratings. It leaves out any error that all the workers share."

    doubts = staticmethod(tables.doubts)
    verdicts = staticmethod(tables.verdicts)
    parse = staticmethod(parse)
    completed = staticmethod(with_scores)
    replicates = staticmethod(replicates)
    units = staticmethod(units)
    scores = staticmethod(tables.scores)
    workers = staticmethod(tables.workers)
    evaluate = staticmethod(tables.evaluate)
    contrast = staticmethod(groups.contrast)
    opinions = staticmethod(groups.opinions)
    diagnose = staticmethod(findings.diagnose)
    page = staticmethod(findings.page)
    lines = staticmethod(findings.lines)
    by_group = staticmethod(findings.by_group)

    def results(self, fit: Fit[Ratings]) -> pd.DataFrame:
        return self.scores(fit, None, CI_PROB)

    def checked(self, fit: Fit[Ratings]) -> Fit[Ratings]:
        fit = super().checked(fit)
        marks = {PLAIN: np.ones(fit.n_draws)} if PLAIN in fit.constants else {}
        return replace(fit, draws=fit.draws | marks)

    def checks(self, fit: Fit[Ratings]) -> Checked:
        data = fit.data
        n_others = np.bincount(data.item)[data.item] - 1
        total = np.bincount(data.item, data.value)[data.item] - data.value
        distance = np.abs(data.value - total / np.where(n_others, n_others, np.nan))
        return Checked(data.item, data.worker, 1 - distance / (np.ptp(data.value) or 1))

    def own_groups(self, fit: Fit[Ratings]) -> Column | None:
        return fit.data.groups

    def beliefs(self, fit: Fit[Ratings]) -> np.ndarray:
        return self.results(fit)[["score"]].to_numpy()

    def updated(self, fit: Fit[Ratings], news: News) -> Ratings:
        """The fit's items keep their groups, unless they are given others."""
        groups = fit.data.groups
        if groups is not None:
            known = pd.Series(groups.values[groups.codes], fit.data.items)
            if news.tables.groups is not None:
                given = indexed("groups", news.tables.groups, one_column=True).iloc[:, 0]
                known = pd.concat([known[match(known.index, given.index) < 0], given])
            news = news._replace(tables=news.tables._replace(groups=known))
        return super().updated(fit, news)

    def log_likelihoods(
        self, fit: Fit[Ratings], draws: Callable[[int], np.ndarray]
    ) -> tuple[pd.Index, np.ndarray]:
        return unit_log_likelihoods(fit, draws, fit.data.items, model_file(fit).log_likelihoods)

    def fast_fit(self, data: Ratings, rng: np.random.Generator) -> xr.DataTree:
        found = Approximation(MODEL.effects(data), MODEL.sizes(data), likelihood(data)).fit()
        return with_scores(drawn(MODEL, data, found, rng))

    def blank(self, design: StudyDesign, rng: np.random.Generator) -> Ratings:
        """The scale runs from 1 to ``n_classes``. Gaussian Worker's ratings can leave it."""
        steps = np.arange(design.n_classes or _SIMULATED_STEPS) + 1.0
        return Ratings(
            items=design.items,
            workers=design.workers,
            item=design.item,
            worker=design.worker,
            value=np.resize(steps, len(design.item)),
            known=np.full(len(design.items), np.nan),
        )


KIND: Kind[Ratings] = RatingsKind()
