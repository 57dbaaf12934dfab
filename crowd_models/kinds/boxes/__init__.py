"""Boxes: each answer draws any number of rectangles on an image, and labels them."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from crowd_models._util.arguments import Settings
from crowd_models.core.fit import Fit
from crowd_models.core.kind import Kind, Page, Simulation, StudyDesign
from crowd_models.data.sheets import IMAGE_SIZE
from crowd_models.io.marks import writing
from crowd_models.kinds._marks.regions import findings, simulation
from crowd_models.kinds._marks.regions.data import Regions
from crowd_models.kinds._marks.regions.kind import RegionsKind
from crowd_models.kinds._marks.regions.results import labels
from crowd_models.kinds.boxes.data import Boxes
from crowd_models.kinds.boxes.showing import drawn
from crowd_models.reporting.tables import template_beside

# A simulated image is a row of cells. These are in pixels.
_CELL = (100, 400)
_SIDES = (30, 50)
_MARGIN = 20
_LOOSENESS = (3, 8)


class BoxesKind(RegionsKind):
    data_type = Boxes

    def page(self, fit: Fit[Regions]) -> Page:
        return findings.page(fit, template_beside(__file__), drawn)

    def training_files(self, fit: Fit[Regions]) -> Mapping[str, Callable[[], str]]:
        sizes = pd.DataFrame(fit.data.size, fit.data.items, ["width", "height"])
        return {".json": lambda: writing.coco(labels(fit), sizes, fit.data.labels)}

    def simulate(
        self, model: str, design: StudyDesign, given: Settings, rng: np.random.Generator
    ) -> Simulation:
        size = dict(zip(IMAGE_SIZE, (simulation.N_CELLS * _CELL[0], _CELL[1]), strict=True))
        return simulation.simulate(Boxes, design, given, rng, _placed, _loosened, size)


def _placed(cell: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sides = rng.integers(*_SIDES, (len(cell), 2))
    corner = rng.integers(_MARGIN, np.subtract(_CELL, _MARGIN) - sides)
    corner[:, 0] += cell * _CELL[0]
    return np.column_stack([corner, corner + sides])


def _loosened(place: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return place + rng.integers(*_LOOSENESS, place.shape) * [-1, -1, 1, 1]


KIND: Kind[Regions] = BoxesKind()
