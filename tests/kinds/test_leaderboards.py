"""Comparisons by judges and people: `contrast`, `reference`, `controls` and categories."""

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from benchmarks import comparisons as studies
from tests.crowds import seeds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_contrast_holds_the_true_gaps():
    table, truth = studies.plain(seeds(1)[0], n_items=20)
    apart = pd.DataFrame({"worker": 0, "left": [20], "right": [21], "winner": "left"})
    gaps = cm.contrast(cm.aggregate(cm.Comparisons.from_long(pd.concat([table, apart]))))
    assert gaps.columns.tolist() == ["difference", "low", "high", "probability"]
    assert len(gaps) == 22 * 21 / 2
    gaps = gaps.dropna().drop((20, 21))
    assert len(gaps) == 20 * 19 / 2
    first, second = (gaps.index.get_level_values(name) for name in ("group", "other"))
    true = pd.Series(truth[first] - truth[second], gaps.index)
    assert true.between(gaps["low"], gaps["high"]).mean() > 0.7
    assert np.mean((gaps["probability"] > 0.5) == (true > 0)) > 0.85


@pytest.mark.parametrize("model", ["honest_worker", "tag_worker"])
@pytest.mark.parametrize("name", ["reference", "controls"])
def test_other_kinds_refuse_a_reference_and_controls(model, name):
    data = cm.simulate(model, n_items=5, random_seed=0).data
    with pytest.raises(cm.InputError, match=f"'{name}' cannot be used with {data.kind}"):
        cm.aggregate(data, **{name: [0]})
