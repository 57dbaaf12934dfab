import warnings

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.cli import main
from tests.kinds.classes.studies import classic, two_populations
from tests.reference import gibbs


def likeliest(data, **arguments):
    return cm.fit_em(cm.biased_worker(data, **arguments), prior=False)


def quietly(data, **arguments):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return cm.aggregate(data, method="em", **arguments)


@pytest.mark.parametrize(
    ("name", "g2", "df", "fits"), [("caries", 129.8, 20, False), ("myocardial", 4.3, 6, True)]
)
def test_the_published_statistics(data_folder, name, g2, df, fits):
    data = classic(data_folder, name)
    for fit in likeliest(data), quietly(data):
        found = cm.goodness_of_fit(fit)
        assert found.g2 == pytest.approx(g2, abs=0.05) and found.df == df
        assert (found.p_value > 0.05) == fits
    assert ("misfit" in cm.diagnose(likeliest(data)).codes) != fits


def test_a_sparse_table_gets_a_predictive_p_value(data_folder):
    found = cm.goodness_of_fit(gibbs(cm.biased_worker(classic(data_folder, "carcinoma"))))
    assert found.method == "predictive" and found.p_value < 0.05
    right = cm.simulate("honest_worker", n_items=118, n_workers=7, capacity=0.85, random_seed=0)
    assert cm.goodness_of_fit(gibbs(cm.biased_worker(right.data))).p_value > 0.05


@pytest.mark.parametrize("fit", [likeliest, quietly])
@pytest.mark.parametrize(("repeated", "flagged"), [(0.7, {9, 10}), (0.0, {0, 1})])
def test_dependence_is_found_in_two_populations_and_only_if_it_is_there(fit, repeated, flagged):
    studies = (two_populations(seed, repeated) for seed in range(10))
    found = [cm.diagnose(fit(data, groups=population)) for data, population in studies]
    assert sum("misfit" in each.codes for each in found) in flagged
    assert not any("cannot show" in str(each) for each in found if "misfit" in each.codes)


def test_the_patterns_are_by_group_and_follow_the_estimates():
    data, population = two_populations(0)
    fit = likeliest(data, groups=population)
    patterns = cm.goodness_of_fit(fit).patterns
    assert patterns.index.names == ["group", "0", "1", "2"]
    np.testing.assert_allclose(patterns.groupby("group")[["seen", "expected"]].sum(), 1000)
    c = cm.confusion(fit).to_numpy()
    shares = fit.posterior["group_prevalence"].sel(group="ward").to_numpy()[0, 0]
    row = patterns.loc["ward", 1, 0, 1]
    assert row["expected"] == pytest.approx(
        1000 * shares @ (c[0, :, 1] * c[1, :, 0] * c[2, :, 1]), 1e-3
    )
    assert row["seen"] == (data.codes.label.reshape(-1, 3)[1000:] == [1, 0, 1]).all(axis=1).sum()


@pytest.mark.parametrize(("n_tests", "grouped"), [(2, True), (3, False)])
def test_without_degrees_of_freedom_it_says_that_nothing_can_be_checked(n_tests, grouped):
    data, population = two_populations(0, 0.7, n_tests)
    groups = population if grouped else None
    for fit in likeliest(data, groups=groups), quietly(data, groups=groups):
        found = cm.goodness_of_fit(fit)
        assert found.df == 0 and np.isnan(found.p_value)
        assert "cannot be checked" in str(found) and "cannot be checked" in str(cm.diagnose(fit))


def test_a_default_fit_that_allows_for_shared_errors_has_no_misfit(data_folder):
    found = cm.diagnose(quietly(classic(data_folder, "caries")))
    assert found.correlated and "misfit" not in found.codes


def test_votes_that_settle_disputes_are_no_misfit():
    votes = cm.simulate("honest_worker", n_items=3000, n_workers=4, capacity=0.8, random_seed=0)
    table = votes.data.codes.label.reshape(-1, 4).astype(float)
    table[table[:, 0] == table[:, 1], 2:] = np.nan
    fit = likeliest(cm.Annotations.from_wide(table))
    assert "misfit" not in cm.diagnose(fit).codes
    with pytest.warns(UserWarning, match="settle a dispute"):
        cm.goodness_of_fit(fit)


def test_a_workers_repeats_have_no_order():
    study = cm.simulate("honest_worker", n_items=2000, n_workers=5, capacity=0.8, random_seed=0)
    votes = study.data.to_frame().replace({"worker": {1: 0, 2: 0}})
    found = cm.goodness_of_fit(likeliest(votes))
    assert found.df == 4 * 2 * 2 - 1 - 7 and found.p_value > 0.01
    assert found.patterns["expected"].sum() == pytest.approx(2000)
    predictive = cm.goodness_of_fit(gibbs(cm.honest_worker(votes)))
    assert predictive.method == "predictive" and predictive.p_value > 0.01


def test_teams_with_unlike_items_are_no_misfit():
    data, _ = two_populations(1)
    votes = data.to_frame()
    is_replaced = (votes["item"] >= 1000) & (votes["worker"] == 2)
    votes.loc[is_replaced, "worker"] = 3
    assert cm.goodness_of_fit(likeliest(votes)).p_value > 0.01


def test_the_command_prints_and_writes_the_patterns(tmp_path, capsys):
    data, population = two_populations(0, 0.7)
    cm.save(likeliest(data, groups=population), tmp_path / "fit.nc")
    assert main(["goodness", str(tmp_path), "--out", str(tmp_path / "patterns.csv")]) == 0
    assert "on 6 degrees of freedom" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "patterns.csv")["seen"].sum() == 2000
