from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import crowd_models as cm
from crowd_models.fit.info import FitInfo
from tests.reference import FIVE_VOTES, gibbs

RELEASED = Path(__file__).parent / "saved_fits"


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


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.nc")), ids=lambda path: path.name)
def test_fits_in_every_released_format_give_the_answers_they_gave(path):
    """These files are never rewritten. A new format adds files; an old one needs a migration."""
    fit, expected = cm.load(path), pd.read_csv(path.with_suffix(".csv"), index_col="item")
    np.testing.assert_allclose(cm.label_probabilities(fit), expected, atol=1e-6)
    assert len(cm.workers(fit)) == fit.constant_data.sizes["worker"]
