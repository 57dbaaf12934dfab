"""Classes: each answer, or vote, names one of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from crowd_models.core.kind import (
    CanChoose,
    CanPlan,
    CanPredict,
    CanUpdate,
    HasCurve,
    HasGroups,
    HasHistory,
    HasLabels,
    HasLikelihood,
    HasOpinions,
    HasPositiveClass,
    HasReplicates,
    Kind,
    Run,
)
from crowd_models.kinds.classes import (
    calibrating,
    findings,
    fitting,
    joining,
    posterior,
    reading,
    sampling,
)
from crowd_models.kinds.classes.data import FORM, Annotations, units
from crowd_models.kinds.classes.models import EVERY_MODEL, model_named
from crowd_models.kinds.classes.results import (
    choosing,
    diagnosis,
    evaluation,
    groups,
    opinions,
    planning,
    prospects,
    suspects,
)
from crowd_models.kinds.classes.results.labels import label_probabilities, labels, predict, verdicts
from crowd_models.kinds.classes.results.prevalence import prevalence
from crowd_models.kinds.classes.results.replicates import replicates
from crowd_models.kinds.classes.results.workers import workers

if TYPE_CHECKING:
    import pymc as pm


class ClassesKind(
    Kind[Annotations],
    HasLabels[Annotations],
    HasPositiveClass[Annotations],
    HasGroups[Annotations],
    HasOpinions[Annotations],
    CanPredict[Annotations],
    CanPlan[Annotations],
    HasCurve[Annotations],
    HasHistory[Annotations],
    CanChoose[Annotations],
    HasLikelihood[Annotations],
    HasReplicates[Annotations],
    CanUpdate[Annotations],
):
    data_type = Annotations
    form = FORM
    results_file = "labels.csv"

    parse = staticmethod(reading.parse)
    units = staticmethod(units)
    updated = staticmethod(joining.updated)
    simulate = staticmethod(sampling.simulate)
    aggregate = staticmethod(fitting.aggregate)
    checked = staticmethod(posterior.checked)
    upgraded = staticmethod(calibrating.upgraded)
    labels = staticmethod(labels)
    verdicts = staticmethod(verdicts)
    label_probabilities = staticmethod(label_probabilities)
    predict = staticmethod(predict)
    prevalence = staticmethod(prevalence)
    contrast = staticmethod(groups.contrast)
    own_groups = staticmethod(opinions.own_groups)
    beliefs = staticmethod(opinions.beliefs)
    opinions = staticmethod(opinions.opinions)
    workers_for = staticmethod(workers)
    workers = staticmethod(workers)
    diagnose = staticmethod(diagnosis.diagnose)
    evaluate = staticmethod(evaluation.evaluate)
    log_likelihoods = staticmethod(evaluation.item_log_likelihoods)
    replicates = staticmethod(replicates)
    next_votes = staticmethod(choosing.next_votes)
    progress = staticmethod(choosing.progress)
    curve = staticmethod(planning.curve)
    errors_apart = staticmethod(prospects.errors_apart)
    prospects = staticmethod(prospects.prospects)
    checks = staticmethod(suspects.checked_votes)
    results = staticmethod(findings.results)
    counts = staticmethod(findings.counts)
    lines = staticmethod(findings.lines)
    by_group = staticmethod(findings.by_group)
    page = staticmethod(findings.page)

    @property
    def models(self) -> Sequence[str]:
        return sorted(EVERY_MODEL, key=lambda name: name != "sturdy_worker")

    @property
    def samplers(self) -> Mapping[str, Callable[..., Run]]:
        return {"gibbs": sampling.run_gibbs, "nuts": sampling.nuts_from_majority}

    def factory(self, model: str) -> Callable[..., pm.Model]:
        return model_named(model).factory


KIND: Kind[Annotations] = ClassesKind()
