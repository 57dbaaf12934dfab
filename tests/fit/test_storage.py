from dataclasses import replace
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import crowd_models as cm
from crowd_models.core.fit import FitInfo, info_of
from tests.reference import FIVE_VOTES, gibbs

# These files are never rewritten. A new format adds files; an old one needs a migration.
RELEASED = Path(__file__).parent / "saved_fits"
AFRESH = ["v1-aggregate", "v2-aggregate", "v2-known-items", "v2-one-coin"]
AS_SAVED = sorted(path.stem for path in RELEASED.glob("*.nc") if path.stem not in AFRESH)
ON_DASK = "dask/v2-dask"


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "fit.nc"
    cm.save(gibbs(cm.honest_worker(cm.Annotations.from_wide(FIVE_VOTES))), path)
    return path


@pytest.mark.parametrize("classes", [(False, True), (-2, 10), (0.5, 1.5), ("None", "é/$")])
def test_ids_and_classes_come_back_as_they_were(classes, tmp_path):
    table = pd.DataFrame(FIVE_VOTES, ["007", "7", "NA", "x" * 300, "1" * 20], [3, 2, 2**40, 0])
    fit = cm.fit_em(cm.biased_worker(cm.Annotations.from_wide(table.map(classes.__getitem__))))
    cm.save(fit, tmp_path / "fit.nc")
    loaded = cm.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(cm.labels(loaded), cm.labels(fit))
    assert cm.labels(loaded)["label"].to_dict() == dict(
        zip(table.index, classes[::-1] * 3, strict=False)
    )
    assert cm.workers(loaded).index.tolist() == [3, 2, 2**40, 0]


def test_arviz_opens_a_saved_fit(saved):
    assert len(az.summary(az.from_netcdf(saved), var_names=["capacity"])) == 4


def test_a_loaded_fit_can_be_saved_over_its_file(saved):
    before = cm.load(saved)
    cm.save(before, saved)
    assert cm.load(saved).identical(before)


def flip_a_draw(content, path):
    at = content.index(cm.load(path).posterior["capacity"][0, 0, 0].to_numpy().tobytes())
    return content[:at] + b"1234" + content[at + 4 :]


@pytest.mark.parametrize(
    "damage", [lambda content, _: content[:5000], lambda *_: b"", lambda *_: b"a,b\n", flip_a_draw]
)
def test_a_damaged_file_is_refused(saved, damage):
    saved.write_bytes(damage(saved.read_bytes(), saved))
    with pytest.raises(ValueError, match=r"fit\.nc is damaged"):
        cm.load(saved)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda tree: tree.attrs.update(format_version=99), "version 99, newer"),
        (lambda tree: tree.attrs.update(FitInfo("wise_worker").to_attrs()), "wise_worker"),
        (lambda tree: tree.attrs.clear(), "no format version"),
        (lambda tree: tree.__delitem__("observed_data"), "observed_data"),
        (lambda tree: tree["constant_data/vote_worker"].values.fill(9), "do not match"),
    ],
)
def test_a_newer_or_incomplete_fit_is_refused(saved, edit, message):
    tree = xr.load_datatree(saved)
    edit(tree)
    tree.to_netcdf(saved)
    with pytest.raises(ValueError, match=message):
        cm.load(saved)


def test_a_missing_folder_is_named(saved):
    with pytest.raises(ValueError, match=r"Cannot write .*nowhere.fit\.nc"):
        cm.save(cm.load(saved), saved.parent / "nowhere" / "fit.nc")


def test_a_failed_save_leaves_the_earlier_file_whole(saved):
    before, fit = saved.read_bytes(), cm.load(saved)
    fit.attrs["unwritable"] = {"a": None}
    with pytest.raises(TypeError):
        cm.save(fit, saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def released(*names):
    return pytest.mark.parametrize("path", [RELEASED / f"{name}.nc" for name in names], ids=names)


def probabilities_given(path):
    return pd.read_csv(path.with_suffix(".csv"), index_col="item").to_numpy()


def assert_close_to_those_given(probabilities, path):
    """Another calibration may move a close call, but not a clear one."""
    now, then = probabilities.to_numpy(), probabilities_given(path)
    clear = then.max(axis=1) > 0.7
    assert clear.mean() > 0.5
    np.testing.assert_array_equal(now.argmax(axis=1)[clear], then.argmax(axis=1)[clear])
    assert np.abs(now - then).mean() < 0.07


@released(*AS_SAVED, *AFRESH, ON_DASK)
def test_a_fit_in_any_released_format_keeps_its_votes_draws_and_settings(path):
    raw, fit = xr.load_datatree(path), cm.load(path)
    for group in ("observed_data", "constant_data", "posterior", "sample_stats"):
        xr.testing.assert_identical(fit[group].to_dataset(), raw[group].to_dataset())
    # The record's calibration is derived. All the rest of it is not.
    assert replace(info_of(fit), dependence=None) == replace(info_of(raw), dependence=None)
    assert fit.attrs.get("account") == raw.attrs.get("account")
    assert len(cm.workers(fit)) == raw.constant_data.sizes["worker"]


@released(*AS_SAVED)
def test_uncalibrated_fits_and_those_of_format_3_give_the_answers_they_gave(path):
    fit = cm.load(path)
    assert fit.identical(xr.load_datatree(path))
    np.testing.assert_allclose(cm.label_probabilities(fit), probabilities_given(path), atol=1e-6)


@released(*AFRESH, ON_DASK)
def test_a_fit_that_is_calibrated_afresh_says_so_once(path, tmp_path):
    fit = cm.load(path)
    version = xr.load_datatree(path).attrs["format_version"]
    for text in (fit.attrs["summary"], fit.attrs["calibration"], str(cm.diagnose(fit))):
        text = " ".join(text.split())
        assert f"saved in format {version}" in text
        assert text.count("computed afresh") == 1
    cm.save(fit, tmp_path / "fit.nc")
    assert cm.load(tmp_path / "fit.nc").identical(fit)


@released(*AFRESH)
def test_a_fit_that_is_calibrated_afresh_keeps_its_clear_labels(path):
    assert_close_to_those_given(cm.label_probabilities(cm.load(path)), path)


@released(ON_DASK)
def test_a_dask_fit_of_format_2_predicts_much_as_it_did(path):
    """It has two groups of three copies, a constant worker, and one whose rows appear twice."""
    table = pd.read_csv(path.with_name("v2-dask-votes.csv"), index_col="item")
    votes = cm.Annotations.from_wide(table.rename(columns=int)).to_frame()
    votes = pd.concat([votes, votes[votes.worker == 2]], ignore_index=True)
    predicted = cm.predict(cm.load(path), votes)
    assert_close_to_those_given(predicted, path)
    # The old fit found few shared mistakes besides the copies', so it must not grow timid.
    before = probabilities_given(path).max(axis=1).mean()
    assert predicted.max(axis=1).mean() == pytest.approx(before, abs=0.04)
