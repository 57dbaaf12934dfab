"""Simulated spans and boxes.

An item is a row of cells. A cell holds a true mark, or tempts some workers to a false one.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from crowd_models._util.arguments import Settings, shaped_like
from crowd_models._util.errors import InputError
from crowd_models.core.kind import Simulation, StudyDesign
from crowd_models.data.answers import Account
from crowd_models.kinds._marks.regions.building import build
from crowd_models.kinds._marks.regions.data import Regions

N_CELLS = 8
_FILLED = 0.4
_TYPICAL = {
    "miss_rate": 0.25,
    "false_alarm_rate": 0.1,
    "wrong_label_rate": 0.1,
    "loose_edge_rate": 0.15,
}
_CONCENTRATION = 10

type Drawing = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def simulate(
    cls: type[Regions],
    design: StudyDesign,
    given: Settings,
    rng: np.random.Generator,
    placed: Drawing,
    loosened: Drawing,
    about_items: Settings,
) -> Simulation:
    """``placed`` gives a place in each of some cells, and ``loosened`` moves places' edges."""
    rates = drawn_rates(_TYPICAL, len(design.workers), given, rng)
    n_labels = design.n_classes or 2
    size = len(design.items), N_CELLS
    is_true = rng.random(size) < _FILLED
    true_label = rng.integers(n_labels, size=size)
    true_place = placed(np.indices(size)[1].ravel(), rng).reshape(*size, -1)

    def happens(chance: np.ndarray) -> np.ndarray:
        return rng.random((len(design.item), N_CELLS)) < chance[design.worker, None]

    # The rate of false alarms is their share of a worker's marks.
    odds = rates["false_alarm_rate"] / (1 - rates["false_alarm_rate"]).clip(1e-9)
    invents = odds * (1 - rates["miss_rate"]) * _FILLED / (1 - _FILLED)
    is_real = is_true[design.item]
    is_marked = np.where(is_real, ~happens(rates["miss_rate"]), happens(invents))
    answer, cell = np.nonzero(is_marked)
    item = design.item[answer]
    place = true_place[item, cell]
    is_loose = happens(rates["loose_edge_rate"])[is_marked]
    place = np.where(is_loose[:, None], loosened(place, rng), place)
    place = np.where(is_real[is_marked][:, None], place, placed(cell, rng))
    slip = happens(rates["wrong_label_rate"])[is_marked] * rng.integers(1, n_labels, len(item))
    label = (true_label[item, cell] + slip) % n_labels

    edges = list(cls.shape.edges)
    seen = pd.DataFrame({"item": design.item, "worker": design.worker})
    marks = seen.iloc[answer].assign(**dict(zip(edges, place.T, strict=True)), label=label)
    sheet = pd.concat([marks, seen]).assign(**about_items)
    data = build(cls, sheet, Account(len(sheet)))

    truth = pd.DataFrame(true_place[is_true], columns=edges).assign(label=true_label[is_true])
    truth.insert(0, "item", np.nonzero(is_true)[0])
    empty = pd.DataFrame({"item": np.flatnonzero(~is_true.any(axis=1))})
    truth = pd.concat([truth.convert_dtypes(), empty]).sort_values("item", kind="stable")
    return Simulation(data, truth.reset_index(drop=True), rates)


def drawn_rates(
    typical: Settings, n_workers: int, given: Settings, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    rates = {
        name: rng.beta(_CONCENTRATION * mean, _CONCENTRATION * (1 - mean), n_workers)
        for name, mean in typical.items()
    }
    for name, value in given.items():
        if name not in rates:
            raise InputError(f"{name} is not a variable of this model: {', '.join(rates)}.")
        rates[name] = shaped_like(name, value, (n_workers,))
        if rates[name].min() < 0 or rates[name].max() > 1:
            raise InputError(f"{name} must lie between 0 and 1.")
    return rates
