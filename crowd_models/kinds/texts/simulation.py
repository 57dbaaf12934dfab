"""Simulated transcripts: workers leave words out, add words, and mishear them."""

from itertools import product

import numpy as np
import pandas as pd

from crowd_models._util.arguments import Settings
from crowd_models.core.kind import Simulation, StudyDesign
from crowd_models.kinds._marks.regions.simulation import drawn_rates
from crowd_models.kinds.texts.data import Texts

_SYLLABLES = ["".join(pair) for pair in product("bdklmnrst", "aeiou")]
_VOCABULARY = np.array(["".join(pair) for pair in product(_SYLLABLES, repeat=2)])
_LENGTHS = (6, 16)
_SOUND_ALIKE = 3  # so that workers who mishear a word sometimes agree
_TYPICAL = {"miss_rate": 0.05, "false_alarm_rate": 0.02, "wrong_word_rate": 0.15}


def simulate(
    model: str, design: StudyDesign, given: Settings, rng: np.random.Generator
) -> Simulation:
    rates = drawn_rates(_TYPICAL, len(design.workers), given, rng)
    n_items = len(design.items)
    true = rng.integers(len(_VOCABULARY), size=(n_items, _LENGTHS[1]))
    is_said = np.arange(_LENGTHS[1]) < rng.integers(*_LENGTHS, size=(n_items, 1))
    shape = len(design.item), _LENGTHS[1]

    def happens(name: str) -> np.ndarray:
        return is_said[design.item] & (rng.random(shape) < rates[name][design.worker, None])

    slip = happens("wrong_word_rate") * rng.integers(1, 1 + _SOUND_ALIKE, shape)
    heard = (true[design.item] + slip) % len(_VOCABULARY)
    words = np.dstack([heard, rng.integers(len(_VOCABULARY), size=shape)])
    is_typed = np.dstack(
        [is_said[design.item] & ~happens("miss_rate"), happens("false_alarm_rate")]
    )
    data = Texts(
        design.items,
        design.workers,
        item=design.item,
        worker=design.worker,
        text=_sentences(words, is_typed),
        known=np.full(n_items, "", object),
    )
    truth = pd.Series(_sentences(true, is_said), data.items, "str", "text")
    return Simulation(data, truth, rates)


def _sentences(words: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    rows = (_VOCABULARY[row[used]] for row, used in zip(words, is_used, strict=True))
    return np.array([" ".join(row).capitalize() + "." for row in rows], object)
