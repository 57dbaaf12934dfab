"""The order of the rows and the names of things are not evidence."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import crowd_models as cm
from tests.crowds import FIRST_SEED, independent, quick, thinned

ROUNDING = 1e-6


def study(rng, n_items, n_classes, per_item, trouble):
    truth = rng.choice(n_classes, n_items, p=rng.dirichlet(np.full(n_classes, 5)))
    table = independent(rng, truth, rng.uniform(0.6, 0.9, 7), n_classes)
    if trouble == "copies":
        table[:, 1:3] = np.where(rng.random((n_items, 2)) < 0.95, table[:, :1], table[:, 1:3])
    if trouble == "constant":
        table[:, 0] = 0
    votes = cm.Annotations.from_wide(thinned(rng, table, per_item), classes=range(n_classes))
    votes = votes.to_frame()
    if trouble == "repeats":
        votes = pd.concat([votes, votes.sample(frac=0.4, random_state=rng)], ignore_index=True)
    return votes, dict(enumerate(truth[: n_items // 3])) if trouble == "gold" else {}


@pytest.mark.parametrize("trouble", ["none", "copies", "constant", "repeats", "gold"])
@settings(max_examples=10)
@given(
    seed=st.integers(0, 1000),
    n_items=st.integers(10, 300),
    n_classes=st.integers(2, 4),
    per_item=st.integers(1, 7),
)
def test_shuffling_rows_and_renaming_change_no_label(trouble, seed, n_items, n_classes, per_item):
    rng = np.random.default_rng(FIRST_SEED + seed)
    votes, gold = study(rng, n_items, n_classes, per_item, trouble)
    # Ids are sorted, so new names put items, workers and classes in a new order.
    items, workers, classes = (rng.permutation(n) for n in (n_items, 7, n_classes))
    renamed = pd.DataFrame(
        {"item": items[votes.item], "worker": workers[votes.worker], "label": classes[votes.label]}
    )
    renamed = renamed.sample(frac=1, random_state=rng)
    renamed_gold = {items[item]: classes[label] for item, label in gold.items()}

    first, second = (
        quick(cm.Annotations.from_long(table, gold=known or None, classes=range(n_classes)))
        for table, known in ((votes, gold), (renamed, renamed_gold))
    )

    expected = cm.label_probabilities(first).to_numpy()
    found = cm.label_probabilities(second).loc[items, classes]
    np.testing.assert_allclose(found, expected, atol=ROUNDING, rtol=0)
    is_clear = np.ptp(np.sort(expected)[:, -2:], axis=1) > 2 * ROUNDING
    labels = cm.labels(second).label[items].to_numpy()
    np.testing.assert_array_equal(labels[is_clear], classes[cm.labels(first).label][is_clear])
