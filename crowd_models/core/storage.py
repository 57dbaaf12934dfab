"""A fit as one netCDF file."""

import io
from collections.abc import Hashable
from pathlib import Path

import h5netcdf
import xarray as xr

from crowd_models._util.arguments import File
from crowd_models._util.errors import InputError
from crowd_models._util.writing import writing_file
from crowd_models.core.fit import FORMAT_VERSION, with_info
from crowd_models.core.kind import kind_of
from crowd_models.core.layout import read_fit


def save(idata: xr.DataTree, path: File) -> None:
    """Write a fit, with its model, settings and any votes, as one netCDF file.

    An earlier file of that name is replaced only when the new one is complete.

    Parameters
    ----------
    idata
        A fit, from `aggregate`, `sample`, `fit_em` or `pm.sample`.
    path
        The file to write, in a folder that exists.

    Examples
    --------
    >>> cm.save(fit, "fit.nc")
    """
    read_fit(idata, needs_votes=False)
    idata = with_info(idata)
    # HDF5 crashes the process when a write fails, so it writes to memory and Python to disk.
    content = io.BytesIO()
    with h5netcdf.File(content, "w") as file:
        for node in idata.subtree:
            # `to_netcdf` would import Dask if it is installed, and lock through its scheduler.
            group = file if node.is_root else file.create_group(node.path)
            store = xr.backends.H5NetCDFStore(group, mode="w", lock=False)
            dataset = node.to_dataset(inherit=False)
            dataset.dump_to_store(store, encoding=_checksummed(dataset))
    with writing_file(path) as draft:
        draft.write_bytes(content.getbuffer())


def _checksummed(dataset: xr.Dataset) -> dict[Hashable, dict[str, object]]:
    """Checksums turn a damaged number into an error instead of a wrong answer. They need chunks,
    and those that HDF5 would choose are padded by up to half."""
    return {
        name: {"fletcher32": True, "chunksizes": _chunks(array)}
        for name, array in dataset.variables.items()
        if array.dtype.kind in "fi" and array.ndim and array.size
    }


def _chunks(array: xr.Variable) -> tuple[int, ...]:
    """The whole array, or one slice along its first axis if that is large."""
    return (1, *array.shape[1:]) if array.nbytes > 2**28 and array.ndim > 1 else array.shape


def load(path: File) -> xr.DataTree:
    """Read a fit that `save` wrote, in this release or an earlier one.

    The answers, ids, gold, draws and settings come back exactly. The results of a fit in an earlier
    format are computed afresh, by today's methods, and `diagnose` says so.

    Parameters
    ----------
    path
        The file. One that is damaged, or from a later release, raises `InputError`.

    Returns
    -------
    xarray.DataTree
        The fit, which every result function accepts.

    Examples
    --------
    >>> cm.save(fit, "fit.nc")
    >>> cm.labels(cm.load("fit.nc")).equals(cm.labels(fit))
    True
    """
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
        fit = read_fit(idata, needs_votes=False)
    except InputError as error:
        raise InputError(f"{path} is damaged. {error}") from None
    return idata if version == FORMAT_VERSION else kind_of(idata).upgraded(fit)
