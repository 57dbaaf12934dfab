"""A fit as one netCDF file."""

import os
import tempfile
from pathlib import Path

import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models.fit.fit import as_fit
from crowd_models.fit.info import FORMAT_VERSION, with_info


def save(idata: xr.DataTree, path: str | os.PathLike[str]) -> None:
    """Write a fit, with its votes, model and settings. An earlier file stays whole until then."""
    as_fit(idata)
    idata, path = with_info(idata), Path(path)
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: name a file in a folder that exists.")
    # Checksums turn a damaged number into an error instead of a wrong answer.
    encoding = {
        node.path: {
            name: {"fletcher32": True}
            for name, array in node.dataset.variables.items()
            if array.dtype.kind in "fi" and array.ndim and array.size
        }
        for node in idata.subtree
    }
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as folder:
        draft = Path(folder) / "fit.nc"
        idata.to_netcdf(draft, engine="h5netcdf", encoding=encoding)
        draft.replace(path)


def load(path: str | os.PathLike[str]) -> xr.DataTree:
    """Read a fit that `save` wrote."""
    with Path(path).open("rb") as file:
        try:
            idata = xr.load_datatree(file, engine="h5netcdf")
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise InputError(f"{path} is damaged, or is not a saved fit: {error}") from None
    if "format_version" not in idata.attrs:
        raise InputError(f"{path} is not a saved fit: it has no format version.")
    if (version := idata.attrs["format_version"]) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {version}, newer than this crowd_models reads "
            f"({FORMAT_VERSION}). Upgrade crowd_models."
        )
    try:
        as_fit(idata)
    except InputError as error:
        raise InputError(f"{path} is damaged. {error}") from None
    return idata
