"""Timestamps, dates, UUIDs and tuples come back as they were given."""

from datetime import date
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import crowd_models as cm
from crowd_models.cli import main
from tests.reference import FIVE_VOTES, nuts

KINDS = {
    "day": lambda n: pd.Timestamp("2020-01-01") + pd.Timedelta(days=n, hours=n // 5),
    "zoned": lambda n: pd.Timestamp("2020-03-27", tz="Europe/Paris") + pd.Timedelta(n, "D"),
    "nanosecond": lambda n: pd.Timestamp(n),
    "date": lambda n: date(2020, 1, 1 + n),
    "uuid": lambda n: UUID(int=n),
    "tuple": lambda n: (np.int64(n), "a", (UUID(int=n), 0.5)),
}


def table(make, votes):
    rows = [[make(n) for n in vote] for vote in votes]
    return pd.DataFrame(rows, columns=["item", "worker", "label"])


def five(make):
    return table(make, [(i, j, FIVE_VOTES[i][j]) for i in range(5) for j in range(4) if i != j])


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_ids_come_back_as_given(make, tmp_path):
    ids, votes = [make(n) for n in range(7)], five(make)
    data = cm.Annotations.from_long(votes, gold={ids[0]: ids[1]})
    assert data.items.dtype == votes["item"].dtype
    model = cm.honest_worker(data, capacity_prior={ids[1]: (9, 1)})
    cm.save(cm.fit_em(model), tmp_path / "fit.nc")
    fit = cm.load(tmp_path / "fit.nc")

    labels = cm.labels(fit)
    pd.testing.assert_index_equal(labels.index, data.items)
    assert labels["label"].to_dict() == {ids[i]: ids[1 - i % 2] for i in range(5)}
    assert list(cm.workers(fit).index) == list(cm.confusion(fit).indexes["worker"]) == ids[:4]
    assert list(cm.prevalence(fit).index) == list(cm.majority_vote(votes)) == ids[:2]
    assert cm.evaluate(fit, labels["label"]).accuracy == 1
    assert set(cm.next_votes(fit, 9)["item"]) == set(cm.next_votes(fit, 9)["worker"]) == {*ids[1:4]}
    offer = table(make, [(5, 1, 0), (1, 6, 0)])[["item", "worker"]]
    assert set(cm.next_votes(fit, 2, candidates=offer)["item"]) == {ids[1], ids[5]}

    batch = table(make, [(5, 1, 0), (6, 5, 1)])
    assert list(cm.predict(fit, batch).index) == ids[5:]
    updated = cm.update(fit, pd.concat([votes, batch]))
    assert cm.labels(updated)["votes"].to_dict() == dict(
        zip(ids, [3, 3, 3, 3, 4, 1, 1], strict=True)
    )
    assert list(cm.workers(updated).index) == [*ids[:4], ids[5]]


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_text_still_names_them_and_the_command_line_writes_them(make, tmp_path):
    data = cm.Annotations.from_long(five(make))
    fit = cm.fit_em(cm.honest_worker(data))
    assert cm.evaluate(fit, {str(data.items[2]): str(data.classes[1])}).accuracy == 1
    cm.save(fit, tmp_path / "fit.nc")
    assert main(["report", str(tmp_path)]) == 0
    assert main(["next", str(tmp_path), "--out", str(tmp_path / "next.csv")]) == 0
    assert len(cm.next_votes(fit, 9, candidates=pd.read_csv(tmp_path / "next.csv"))) == 4
    cm.plots.confusion(fit, workers=[data.workers[1]])


def test_a_calibrated_fit_keeps_them(tmp_path):
    votes = five(KINDS["tuple"])
    cm.save(cm.aggregate(votes, random_seed=0), tmp_path / "fit.nc")
    fit = cm.update(cm.load(tmp_path / "fit.nc"), votes, random_seed=0)
    assert set(cm.labels(fit).index) == set(votes["item"])
    assert cm.log_likelihood(fit).log_likelihood.sizes["item"] == 5


def test_a_wide_table_keeps_its_index():
    index = pd.MultiIndex.from_product([["b"], range(5, 0, -1)])
    data = cm.Annotations.from_wide(pd.DataFrame(FIVE_VOTES, index), gold=[1, None, None, 0, None])
    assert data.gold.to_dict() == {("b", 5): 1, ("b", 2): 0}


def test_other_types_become_text():
    for make, first in (Decimal, "0"), (lambda n: (n, b"x"), "(0, b'x')"):
        assert cm.Annotations.from_long(five(make)).items[0] == first


@pytest.mark.slow
def test_a_model_of_ones_own_can_use_them_as_coordinates():
    data = cm.Annotations.from_long(five(KINDS["uuid"]))
    with pm.Model(coords={"worker": data.workers}) as model:
        right = pm.Beta("right", 9, 1, dims="worker")[:, None, None]
        confusion = pm.math.where(np.eye(2), right, 1 - right)
        cm.observe_votes(data, prevalence=[0.5, 0.5], confusion=confusion)
    for fit in nuts(model), pm.sample(model=model, chains=2, progressbar=False):
        assert cm.workers(fit).index.equals(data.workers)
