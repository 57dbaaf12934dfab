"""What `diagnose` makes of the check of fit."""

from dataclasses import replace

import numpy as np

from crowd_models._util.errors import Problem
from crowd_models.core.fit import Dependence
from crowd_models.kinds.classes.calibration.dependence import NO_CORRELATION
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.emissions import VOTE_LIKELIHOOD, ByKind
from crowd_models.kinds.classes.posterior import ClassFit, emission_of, weights_of
from crowd_models.kinds.classes.results.goodness import (
    NO_FREEDOM,
    Outcome,
    Table,
    check,
    degrees_of_freedom,
    figures,
    has_free_matrices,
    sizes_follow_votes,
)
from crowd_models.kinds.classes.tallies import repeats

_MOST_WORKERS = 20  # in a larger crowd, hardly a pattern is seen twice
_MOST_CLASSES = 20
_MOST_VOTES = 100_000
_MOST_SIMULATED_VOTES = 20_000
_REPLICATES = 200
_ASSUMING_INDEPENDENCE = ("copies", "twins")


def with_check_of_fit(fit: ClassFit, dependence: Dependence) -> Dependence:
    """With a problem if the check fails, and a note if the design allows none."""
    data = fit.data
    is_panel = len(data.workers) <= _MOST_WORKERS and len(data.classes) <= _MOST_CLASSES
    is_allowed_for = fit.info.calibrated and dependence.correlated
    if not is_panel or is_allowed_for:
        return dependence
    table = Table.of(data, _MOST_VOTES)
    others = tuple(note for note in dependence.notes if not note.endswith(NO_CORRELATION))
    if not degrees_of_freedom(fit, table):
        return replace(dependence, notes=(NO_FREEDOM, *others))
    found = _checked(fit, table)
    if found is None:
        return dependence
    if found.p_value < CONSTANTS.misfit_level:
        problems = (*dependence.problems, Problem("misfit", _message(fit, found)))
        correlated = dependence.correlated or has_free_matrices(fit)
        return replace(dependence, correlated=correlated, notes=others, problems=problems)
    if isinstance(emission_of(fit), ByKind) or data.unsaid:  # it explains what workers share
        problems = tuple(p for p in dependence.problems if p.code not in _ASSUMING_INDEPENDENCE)
        note = f"The patterns of votes show no misfit: {figures(found)}."
        return replace(dependence, notes=(note, *others), problems=problems)
    return dependence


def _checked(fit: ClassFit, table: Table) -> Outcome | None:
    """None where there is no check, or a failure would say nothing of the fit's results."""
    if VOTE_LIKELIHOOD in fit.draws:
        return None
    if not (has_free_matrices(fit) and table.is_dense):
        if fit.info.calibrated or weights_of(fit) is not None:
            return None  # the results are not the model's own predictions, by design
        table = Table.of(fit.data, _MOST_SIMULATED_VOTES)
    has_weighed_repeats = weights_of(fit) is not None and repeats(table.data.codes).max() > 1
    if has_weighed_repeats or sizes_follow_votes(table.data):
        return None
    return check(fit, table, _REPLICATES, np.random.default_rng(0), CONSTANTS.misfit_level)


def _message(fit: ClassFit, found: Outcome) -> str:
    if has_free_matrices(fit):
        fault = "The votes do not fit workers who err independently"
        effect = "Workers who err together look more accurate than they are."
        remedy = "Fit correlated_worker, or add gold labels on items drawn at random."
    else:
        fault = "The model does not fit the patterns of votes"
        effect = "Its accuracies and class shares can be biased."
        remedy = "Try a freer one, such as correlated_worker with loadings by class or worker."
    return f"{fault}: {figures(found)}. {effect} goodness_of_fit shows where. {remedy}"
