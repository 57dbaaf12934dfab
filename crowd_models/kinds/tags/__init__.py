"""Tags: each answer ticks any number of them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowd_models._util.arguments import Settings
from crowd_models.core.fit import Fit
from crowd_models.core.kind import HasLabels, Kind, Simulation, StudyDesign
from crowd_models.inference.pooled import PooledKind
from crowd_models.kinds.tags import findings
from crowd_models.kinds.tags import results as tables
from crowd_models.kinds.tags.choosing import ChoosesTags
from crowd_models.kinds.tags.data import FORM, Tags, parse, units
from crowd_models.kinds.tags.fitting import fast_fit
from crowd_models.kinds.tags.tag_worker import MODEL, MODELS, REFINEMENTS

_SIMULATED_TAGS = 5
_SIMULATED_TICKS = 0.25  # the priors follow how often tags are ticked
_RATES = ("miss_rate", "false_alarm_rate")
_SHARES = ("prevalence", "doubtful_if_absent", "doubtful_if_present")


class TagsKind(PooledKind[Tags], HasLabels[Tags], ChoosesTags):
    data_type = Tags
    form = FORM
    results_file = "labels.csv"
    pooled_models = MODELS
    limits = dict.fromkeys(_RATES + _SHARES, (0, 1))

    parse = staticmethod(parse)
    units = staticmethod(units)
    fast_fit = staticmethod(fast_fit)
    labels = staticmethod(tables.labels)
    label_probabilities = staticmethod(tables.label_probabilities)
    prevalence = staticmethod(tables.prevalence)
    workers = staticmethod(tables.workers)
    evaluate = staticmethod(tables.evaluate)
    diagnose = staticmethod(findings.diagnose)
    page = staticmethod(findings.page)
    lines = staticmethod(findings.lines)
    counts = staticmethod(findings.counts)
    results = staticmethod(findings.results)

    def checked(self, fit: Fit[Tags]) -> Fit[Tags]:
        """The model of format 2 is today's without its refinements."""
        if fit.info.earlier_format is not None:
            sizes = MODEL.sizes(fit.data)
            fixed = {x: np.zeros([sizes[dim] for dim in MODEL.dims[x]]) for x in REFINEMENTS}
            fit = replace(fit, constants=fit.constants | fixed)
        return super().checked(fit)

    def simulate(
        self, model: str, design: StudyDesign, given: Settings, rng: np.random.Generator
    ) -> Simulation:
        """The refinements are 0 unless given, so that given rates are those of the answers."""
        return super().simulate(model, design, dict.fromkeys(REFINEMENTS, 0) | given, rng)

    def blank(self, design: StudyDesign, rng: np.random.Generator) -> Tags:
        n_tags = design.n_classes or _SIMULATED_TAGS
        return Tags(
            items=design.items,
            workers=design.workers,
            tags=pd.Index(np.arange(n_tags), name="tag"),
            item=design.item,
            worker=design.worker,
            ticks=rng.random((len(design.item), n_tags)) < _SIMULATED_TICKS,
            known=np.full((len(design.items), n_tags), -1, np.int8),
        )

    def truth_table(self, truth: np.ndarray, data: Tags) -> pd.DataFrame:
        return pd.DataFrame(truth.astype(int), data.items, data.tags)


KIND: Kind[Tags] = TagsKind()
