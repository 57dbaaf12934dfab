"""Values and columns that are no answers are caught in memory too, and honest ones are not."""

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from tests.crowds import seeds

N_ITEMS = 100


def rated(values, **options):
    """From an array of items by workers."""
    item, worker = np.indices(values.shape).reshape(2, -1)
    return cm.Ratings.from_long(
        {"item": item, "worker": worker, "label": values.ravel()}, **options
    )


def noisy(rng, truth, noise):
    return truth[:, None] + noise * rng.normal(size=(len(truth), 4))


def scale(rng, low, high, skew=1):
    truth = low + (high - low) * rng.random(N_ITEMS) ** skew
    return noisy(rng, truth, (high - low) / 8).round().clip(low, high)


HONEST = {
    "from -3 to 3": lambda rng: scale(rng, -3, 3),
    "from -3 to 3, mostly high": lambda rng: np.maximum(scale(rng, -3, 3), -1),
    "from -1 to 1": lambda rng: scale(rng, -1, 1),
    "from 1 to 9": lambda rng: scale(rng, 1, 9),
    "a slider": lambda rng: scale(rng, 0, 100),
    "a slider, mostly low": lambda rng: scale(rng, 0, 100, skew=8),
    "two humps": lambda rng: noisy(rng, rng.choice([3, 95], N_ITEMS), 2).round().clip(0, 100),
    "a few high": lambda rng: noisy(rng, np.append([90, 95], [3] * 98), 2).round().clip(0, 100),
    "a few bad": lambda rng: noisy(rng, np.append([1, 1], [9.5] * 98), 0.4).round().clip(1, 10),
    "estimates": lambda rng: np.exp(noisy(rng, rng.normal(3, 2, N_ITEMS), 0.7)).round(),
    "counts": lambda rng: rng.poisson(rng.gamma(0.7, 2, (N_ITEMS, 1)), (N_ITEMS, 4)),
    "heavy tails": lambda rng: rng.normal(size=(N_ITEMS, 1)) + rng.standard_t(1, (N_ITEMS, 4)),
}


@pytest.mark.parametrize("name", HONEST)
def test_honest_ratings_are_read(name):
    for rng in seeds(10):
        assert rated(HONEST[name](rng)).n_votes == 4 * N_ITEMS


@pytest.mark.parametrize(
    ("low", "high", "strays", "n"),
    [
        (1, 5, [999], 1),
        (1, 5, [9], 30),
        (1, 5, [-1], 1),
        (1, 5, [55], 1),
        (1, 5, [-99, 98, 99], 20),
        (0, 10, [-1], 100),
        (0, 100, [999], 5),
        (0, 100, [-1], 100),
        (0, 100, [850], 1),
        (-3, 3, [-9], 10),
        (-3, 3, [99], 250),
    ],
)
def test_a_stray_is_refused_by_name_and_missing_leaves_it_out(low, high, strays, n):
    for rng in seeds():
        values = scale(rng, low, high)
        values.flat[rng.choice(values.size, n, replace=False)] = np.resize(strays, n)
        with pytest.raises(
            cm.InputError, match=f"--missing={','.join(map(str, strays))}\\).*scale="
        ):
            rated(values)
        assert rated(values, missing=strays).n_votes == values.size - n


def test_a_rare_minus_one_below_zero_is_pointed_out():
    values = scale(seeds()[0], 0, 10)
    values[0, 0] = -1
    assert "Counted -1 as a rating" in str(rated(values).account)


def test_a_later_batch_is_judged_with_the_earlier_ratings():
    earlier = rated(scale(seeds()[0], -3, 3))
    batch = {"item": [1, 2, 3, 4], "worker": 9}
    assert earlier.conformed(batch | {"label": [-1, 1, 2, 3]}).n_votes == 4
    with pytest.raises(cm.InputError, match="far from the others, from -3 to 3: 99"):
        earlier.conformed(batch | {"label": [99, 1, 1, 1]})


def test_a_word_among_ratings_names_both_options():
    with pytest.raises(cm.InputError, match=r"'n/a'.*--missing=n/a.*scale="):
        rated(np.array([["1", "2", "n/a"]]))


def test_marks_in_a_wide_array():
    votes = np.array([["a", "a", np.nan], ["b", "b", "b"], [np.nan, "a", "a"]])
    assert list(cm.Annotations.from_wide(votes).classes) == ["a", "b"]
    codes = np.array([[0, 0, -1], [1, 1, 1], [-1, 0, 0]])
    assert "--missing=-1" in str(cm.Annotations.from_wide(codes).account)
    assert cm.Annotations.from_wide(codes, missing=-1).n_votes == 7


def test_tags_that_may_mean_none_are_pointed_out():
    table = {"item": range(5), "worker": 0, "label": ["a|b", "a", "none", "N/A", "-"]}
    assert "Counted '-', 'N/A', 'none' as a tag" in str(cm.Tags.from_long(table).account)


def test_rankings_are_not_tags():
    with pytest.raises(cm.InputError, match="from_rankings"):
        cm.Tags.from_long({"item": 1, "worker": [1, 2], "label": [["a", "b"], ["b", "a"]]})


def test_a_wide_table_in_memory_is_checked_as_a_file_is():
    counts = [[5, 0, 0], [4, 1, 0], [0, 5, 0], [0, 1, 4], [0, 0, 5], [5, 0, 0], [1, 4, 0]]
    votes = pd.DataFrame(scale(seeds()[0], 1, 5), columns=["ann", "bo", "cy", "di"])
    for table, message in (
        (counts, "table of counts"),
        (votes.assign(Mittel=votes.mean(axis=1)), "'Mittel' are unlike"),
        (votes.assign(Mittel=votes.mean(axis=1)).iloc[:, ::-1], "'Mittel' are unlike"),
        (votes.assign(min=votes.min(axis=1), max=votes.max(axis=1)), "'min', 'max' are unlike"),
        (pd.concat([votes, votes.agg(["mean", "count"])]), "'mean', sums up"),
        (pd.concat([votes, (votes.mean() + 0.001).to_frame("Mittel").T]), "'Mittel', sums up"),
        (votes.assign(kbps=320), "'kbps' are unlike"),
        (votes.set_axis(["Rater"] * 4, axis=1), "name of their own"),
        (pd.concat([votes, votes.sum().to_frame("Total").T]), "'Total', sums up"),
    ):
        with pytest.raises(cm.InputError, match=message):
            cm.Annotations.from_wide(table)
    assert cm.Annotations.from_wide(counts, workers=[0, 1, 2]).n_votes == 21


def test_listed_classes_do_not_let_counts_or_a_median_pass_for_votes():
    counts = [[2, 0, 0], [1, 1, 0], [0, 2, 0], [0, 1, 1], [0, 0, 2], [2, 0, 0]]
    with pytest.raises(cm.InputError, match="table of counts"):
        cm.Annotations.from_wide(counts, classes=range(3))
    votes = pd.DataFrame(scale(seeds()[0], 1, 5)[:, :3], columns=["ann", "bo", "cy"])
    with pytest.raises(cm.InputError, match="'median' are unlike"):
        cm.Annotations.from_wide(votes.assign(median=votes.median(axis=1)), classes=range(1, 6))


@pytest.mark.parametrize(
    ("name", "statistic"), [("Average", "mean"), ("median", "median"), ("Total", "sum")]
)
def test_a_summary_is_no_worker_in_a_long_table_but_a_namesake_is(tmp_path, name, statistic):
    def long(wide):
        return wide.rename_axis(index="item", columns="worker").stack().reset_index(name="label")

    votes = pd.DataFrame(scale(seeds()[0], 1, 5), columns=["ann", "bo", "cy", "di"])
    table = long(votes.assign(**{name: votes.agg(statistic, axis=1).round(1)}, sd=0.5))
    table.to_csv(tmp_path / "votes.csv", index=False)
    with pytest.raises(cm.InputError, match=f"'{name}' sum up"):
        cm.Ratings.from_long(table)
    with pytest.raises(cm.InputError, match=f"'{name}' sum up"):
        cm.read(tmp_path / "votes.csv")
    assert len(cm.read(tmp_path / "votes.csv", where={"worker!": [name, "sd"]}).workers) == 4
    assert name in cm.Ratings.from_long(long(votes.rename(columns={"di": name}))).workers


def test_a_wide_table_keeps_the_order_of_its_categories():
    levels = pd.CategoricalDtype(["low", "medium", "high"], ordered=True)
    table = pd.DataFrame({"ann": ["high", "low"], "bo": ["medium", None]}, dtype=levels)
    assert list(cm.Annotations.from_wide(table).classes) == ["low", "medium", "high"]
