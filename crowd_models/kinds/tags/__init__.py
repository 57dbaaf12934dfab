"""Tags: each answer ticks any number of them."""

import numpy as np
import pandas as pd

from crowd_models.core.kind import HasLabels, Kind, StudyDesign
from crowd_models.inference.pooled import PooledKind
from crowd_models.kinds.tags import findings
from crowd_models.kinds.tags import results as tables
from crowd_models.kinds.tags.data import FORM, Tags, parse, units
from crowd_models.kinds.tags.fitting import fast_fit
from crowd_models.kinds.tags.tag_worker import MODELS

_SIMULATED_TAGS = 5


class TagsKind(PooledKind[Tags], HasLabels[Tags]):
    data_type = Tags
    form = FORM
    results_file = "labels.csv"
    pooled_models = MODELS
    limits = dict.fromkeys(("prevalence", "miss_rate", "false_alarm_rate"), (0, 1))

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

    def blank(self, design: StudyDesign, rng: np.random.Generator) -> Tags:
        n_tags = design.n_classes or _SIMULATED_TAGS
        return Tags(
            items=design.items,
            workers=design.workers,
            tags=pd.Index(np.arange(n_tags), name="tag"),
            item=design.item,
            worker=design.worker,
            ticks=np.zeros((len(design.item), n_tags), bool),
            known=np.full((len(design.items), n_tags), -1, np.int8),
        )

    def truth_table(self, truth: np.ndarray, data: Tags) -> pd.DataFrame:
        return pd.DataFrame(truth.astype(int), data.items, data.tags)


KIND: Kind[Tags] = TagsKind()
