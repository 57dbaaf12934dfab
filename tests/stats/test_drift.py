import numpy as np
import pandas as pd
import pytest

from crowd_models.data.ids import Column
from crowd_models.stats.drift import declines
from tests.crowds import seeds


def study(rng, late_accuracy):
    """12 workers over 8 weeks. The last four weeks are harder for all."""
    worker = rng.integers(12, size=4000)
    week = rng.integers(8, size=4000)
    accuracy = np.where(week < 4, 0.9, 0.8)
    accuracy[(worker == 3) & (week >= 5)] = late_accuracy
    periods = Column(week, pd.Index([f"week {n}" for n in range(8)]))
    return worker, periods, (rng.random(4000) < accuracy).astype(float)


@pytest.mark.parametrize("rng", seeds())
def test_a_worker_who_got_worse_is_found_with_the_week(rng):
    worker, periods, quality = study(rng, 0.4)
    found = declines(worker, periods, quality, 12)
    assert found.since[3] in (4, 5, 6)
    assert found.before[3] > 0.75
    assert found.after[3] < 0.6
    assert set(worker[found.is_late(worker, periods)]) == {3}


def test_harder_batches_seldom_name_a_steady_worker():
    named = [(declines(*study(rng, 0.8), 12).since >= 0).any() for rng in seeds(40)]
    assert sum(named) <= 2


def test_answers_without_times_name_nobody():
    worker = np.arange(100) % 2
    found = declines(worker, None, np.ones(100), 2)
    assert not found.is_late(worker, None).any()
