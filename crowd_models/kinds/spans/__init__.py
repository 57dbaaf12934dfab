"""Spans: each answer marks any number of stretches of a text, and labels them."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from crowd_models._util.arguments import Settings
from crowd_models.core.fit import Fit
from crowd_models.core.kind import Kind, Page, Simulation, StudyDesign
from crowd_models.io.marks import writing
from crowd_models.kinds._marks.regions import findings, simulation
from crowd_models.kinds._marks.regions.data import Regions
from crowd_models.kinds._marks.regions.kind import RegionsKind
from crowd_models.kinds._marks.regions.results import item_texts, labels
from crowd_models.kinds.spans.data import Spans
from crowd_models.kinds.spans.showing import drawn
from crowd_models.reporting.tables import template_beside

# A simulated text has words of one length, and as many of them in each cell.
_WORD = len("w00 ")
_WORDS_IN_CELL = 6


class SpansKind(RegionsKind):
    data_type = Spans

    def page(self, fit: Fit[Regions]) -> Page:
        return findings.page(fit, template_beside(__file__), drawn)

    def training_files(self, fit: Fit[Regions]) -> Mapping[str, Callable[[], str]]:
        tables = labels(fit), pd.Series(item_texts(fit), fit.data.items, object)
        return {".jsonl": lambda: writing.jsonl(*tables), ".conll": lambda: writing.conll(*tables)}

    def simulate(
        self, model: str, design: StudyDesign, given: Settings, rng: np.random.Generator
    ) -> Simulation:
        text = " ".join(f"w{n:02}" for n in range(simulation.N_CELLS * _WORDS_IN_CELL))
        return simulation.simulate(Spans, design, given, rng, _placed, _loosened, {"text": text})


def _placed(cell: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One or two words, with room in the cell for another on each side."""
    first = cell * _WORDS_IN_CELL + rng.integers(1, _WORDS_IN_CELL - 2, len(cell))
    after = first + rng.integers(1, 3, len(cell))
    return np.column_stack([first * _WORD, after * _WORD - 1])


def _loosened(place: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return place + _WORD * rng.choice([[-1, 0], [0, 1], [-1, 1]], len(place))


KIND: Kind[Regions] = SpansKind()
