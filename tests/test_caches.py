import os
import sys
import tempfile

from pytensor.configparser import parse_config_string

from crowd_models._util import caches


def test_the_stand_in_folder_survives_backslashes_and_spaces(tmp_path, monkeypatch):
    folder = tmp_path / r"C:\Users\Ann Lee\Temp"
    folder.mkdir()
    (tmp_path / "file").touch()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.delitem(sys.modules, "pytensor")
    monkeypatch.setenv("PYTENSORRC", str(tmp_path / "none"))
    monkeypatch.setenv("PYTENSOR_FLAGS", f"base_compiledir={tmp_path}/file/cache")
    caches.give_pytensor_a_folder()
    [made] = folder.iterdir()
    assert parse_config_string(os.environ["PYTENSOR_FLAGS"])["base_compiledir"] == str(made)
