"""Texts: each answer is a transcript, a translation or a short answer, in the worker's words."""

from collections.abc import Callable, Mapping
from functools import partial

from crowd_models.core.fit import Fit
from crowd_models.core.kind import CanUpdate, HasLabels, Kind
from crowd_models.kinds._marks.voting import VotingKind
from crowd_models.kinds.texts import findings, simulation, slots, weighing
from crowd_models.kinds.texts import results as tables
from crowd_models.kinds.texts.data import FORM, Texts, parse, updated


class TextsKind(VotingKind[Texts], HasLabels[Texts], CanUpdate[Texts]):
    data_type = Texts
    form = FORM

    parse = staticmethod(parse)
    updated = staticmethod(updated)
    simulate = staticmethod(simulation.simulate)
    aggregate = staticmethod(weighing.aggregate)
    checked = staticmethod(weighing.checked)
    find_candidates = staticmethod(slots.find_candidates)
    ballot = staticmethod(slots.ballot)
    candidate_ids = staticmethod(slots.candidate_ids)
    units = staticmethod(slots.units)
    labels = staticmethod(tables.labels)
    results = staticmethod(tables.labels)
    label_probabilities = staticmethod(tables.label_probabilities)
    workers = staticmethod(tables.workers)
    checks = staticmethod(tables.checks)
    evaluate = staticmethod(tables.evaluate)
    diagnose = staticmethod(findings.diagnose)
    page = staticmethod(findings.page)
    lines = staticmethod(findings.lines)

    def training_files(self, fit: Fit[Texts]) -> Mapping[str, Callable[[], str]]:
        return {".jsonl": partial(tables.jsonl, fit)}


KIND: Kind[Texts] = TextsKind()
