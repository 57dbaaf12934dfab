"""With a reference, the judges and the reference are two panels, each with its own scores."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crowd_models.core.fit import Draws
from crowd_models.inference.effects import Values
from crowd_models.kinds.comparisons.data import Comparisons
from crowd_models.kinds.comparisons.design import centred, components_of
from crowd_models.kinds.comparisons.fast_fit import FastFit
from crowd_models.kinds.comparisons.tracking import Guide

JUDGE = "judge_"


class Panel(NamedTuple):
    prefix: str
    """Of its variables' names."""
    dim: str
    """Of its workers."""
    votes: np.ndarray
    workers: np.ndarray
    """Its positions among all the comparisons, and among all the workers."""
    found: FastFit

    def own(self, values: Values) -> Values:
        """Its values, without their prefix."""
        if not self.prefix:
            return {name: x for name, x in values.items() if not name.startswith(JUDGE)}
        names = [name for name in values if name.startswith(self.prefix)]
        return {name.removeprefix(self.prefix): values[name] for name in names}


class Panels:
    """The fast fit of a study. The judges are fitted first, and guide the reference's prior."""

    def __init__(self, data: Comparisons) -> None:
        if data.has_judges:
            judges = _fitted(data, JUDGE, "judge", ~data.is_reference)
            guide = _guide(judges.found, components_of(data))
            self.panels = [_fitted(data, "", "reference", data.is_reference, guide), judges]
        else:
            self.panels = [_fitted(data, "", "worker", np.ones(len(data.workers), bool))]
        self.mode = np.concatenate([panel.found.mode for panel in self.panels])
        self.converged = all(panel.found.converged for panel in self.panels)

    @property
    def weight(self) -> np.ndarray:
        """Of each comparison."""
        votes = np.concatenate([panel.votes for panel in self.panels])
        return np.concatenate([panel.found.terms.weight for panel in self.panels])[votes.argsort()]

    def draws(self, n_pairs: int, rng: np.random.Generator) -> Draws:
        return {
            panel.prefix + name: values
            for panel in self.panels
            for name, values in panel.found.draws(n_pairs, rng).items()
        }


def _fitted(
    data: Comparisons, prefix: str, dim: str, is_in: np.ndarray, guide: Guide | None = None
) -> Panel:
    is_theirs = is_in[data.worker]
    theirs = data.select(votes=is_theirs)
    worker = (np.cumsum(is_in, dtype=np.int32) - 1)[theirs.worker]
    theirs = replace(theirs, workers=data.workers[is_in], worker=worker, reference=None)
    found = FastFit(theirs, data.leads[is_theirs], guide).settled()
    return Panel(prefix, dim, np.flatnonzero(is_theirs), np.flatnonzero(is_in), found)


def _guide(judges: FastFit, component: np.ndarray) -> Guide:
    mode = judges.values(judges.mode)
    score = centred(mode["strength"], judges.component)
    return Guide.of(score, mode["strength_variance"], component)
