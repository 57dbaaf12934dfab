"""``fit --cluster``: from a folder of Parquet files to labels in another, on Dask."""

import logging
import math
import tempfile
from argparse import Namespace
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xarray as xr
from distributed import Client, KilledWorker, LocalCluster

import crowd_models as cm
from crowd_models._util.errors import InputError, counted, listed
from crowd_models._util.work import report_progress, showing_progress
from crowd_models._util.writing import writing
from crowd_models.cli.files import FIT, LABELS_FOLDER, PARQUET, check_writable
from crowd_models.data.ids import as_text
from crowd_models.data.labels import label_column, typed
from crowd_models.io.options import usual_missing
from crowd_models.io.writing import with_probabilities, write_csv
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.partitioned.fitting import (
    VOTES_PER_SHARD,
    aggregate_frame,
    predict_frame,
)
from crowd_models.kinds.classes.partitioned.frames import vote_columns
from crowd_models.kinds.classes.posterior import as_fit
from crowd_models.kinds.classes.results.labels import label_table

_MOST_LABEL_CELLS = 20_000_000  # of votes × classes behind one file of labels


def fit_on_cluster(args: Namespace, priors: dict[str, Any]) -> xr.DataTree:
    """Fit, and write the labels, the workers and the fit."""
    folder, out = _folder(args.votes), args.out.resolve()
    if out.is_relative_to(folder) or folder.is_relative_to(out / LABELS_FOLDER):
        raise InputError(f"The results would be among the votes in {folder}. Choose another --out.")
    check_writable(args.out, ["workers.csv", FIT])
    classes = None if args.classes is None else typed(pd.Index(args.classes, dtype="str"))
    missing = usual_missing(args.classes or []) if args.missing is None else args.missing

    with _reading(folder), _client(args.cluster), showing_progress(not args.quiet):
        # Nullable integers, as a gap would otherwise round long ids to floats.
        frame = dd.read_parquet(
            folder, dtype_backend="numpy_nullable", parquet_file_extension=PARQUET
        )
        votes = vote_columns(frame, args.item, args.worker, args.label)
        votes = votes.map_partitions(_without_marks, missing, meta=votes._meta)
        idata = aggregate_frame(votes, priors, classes)
        report_progress("Writing the labels")
        with ExitStack() as earlier, writing(args.out) as drafts:
            _write_labels(idata, votes, (drafts / LABELS_FOLDER).resolve())
            write_csv(cm.workers(idata), drafts / "workers.csv")
            cm.save(idata, drafts / FIT)
            if (args.out / LABELS_FOLDER).exists():
                earlier.enter_context(_set_aside(args.out / LABELS_FOLDER))
    return idata


def _folder(paths: list[str]) -> Path:
    folder = Path(paths[0]).expanduser().resolve()
    if len(paths) > 1 or not folder.is_dir():
        raise InputError(f"--cluster reads one folder of Parquet files, not {listed(paths)}.")
    # Names such as _SUCCESS and .part.crc are the bookkeeping of whatever wrote the folder.
    files = sorted(path for path in folder.rglob("[!._]*") if path.is_file())
    if others := [file.name for file in files if file.suffix not in PARQUET]:
        raise InputError(
            f"{paths[0]} holds files that are not named as Parquet, and would be left out: "
            f"{listed(others)}. Move them, or end their names in .parquet."
        )
    if not files:
        raise InputError(f"There are no Parquet files in {paths[0]}.")
    _check_columns(files)
    return folder


def _check_columns(files: list[Path]) -> None:
    """Dask takes the first file's columns for those of all."""
    first: dict[str, str] = {}
    for file in files:
        with _reading(file):
            schema = pq.read_schema(file)
        kinds = schema.empty_table().to_pandas(ignore_metadata=True).dtypes.items()
        columns = {name: "numbers" if dtype.kind in "iuf" else dtype.name for name, dtype in kinds}
        columns.pop("__index_level_0__", None)  # pandas's row numbers
        first = first or columns
        # A column of nothing but gaps has no type, and suits any.
        if unlike := [name for name in first if columns.get(name) not in (first[name], "object")]:
            raise InputError(
                f"{file} has other columns than {files[0].name}: {listed(unlike)} is missing, or "
                "of another type."
            )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise InputError(f"{path} is damaged, or is not Parquet: {error}") from None
    except KilledWorker as error:
        raise InputError(
            f"The cluster's processes kept dying, perhaps for lack of memory. {error}"
        ) from None


@contextmanager
def _client(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        if address == "local":
            stack.enter_context(Client(stack.enter_context(local_cluster())))
        else:
            try:
                stack.enter_context(Client(address))
            except (OSError, ValueError) as error:
                raise InputError(
                    f"--cluster takes local, or the address of a running Dask scheduler. {error}"
                ) from None
        yield


def local_cluster(**options: Any) -> LocalCluster:
    """Whoever reaches a scheduler can run code on it, so only this machine may."""
    # A shuffle would otherwise let each process queue a gigabyte for sending.
    with dask.config.set({"distributed.p2p.comm.buffer": "128 MiB"}):
        return LocalCluster(
            host="127.0.0.1",
            dashboard_address=None,
            # Without a dashboard, a scheduler would still take port 8787 for its health checks.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,  # a task's error is reported once, by the command
            **options,
        )


def _without_marks(part: pd.DataFrame, missing: Collection[str]) -> pd.DataFrame:
    """Blank the labels that mean no vote, as `read` does."""
    name = part.columns[2]
    label = label_column(part[name], f"column {name!r}")
    marked = as_text(label.values).str.strip().isin(missing).nonzero()[0]
    if len(marked):
        part = part.copy(deep=False)
        part[name] = part[name].mask(pd.Index(label.codes).isin(marked))
    return part


def _write_labels(idata: xr.DataTree, votes: dd.DataFrame, target: Path) -> None:
    fit = as_fit(idata, needs_votes=False)
    per_file = min(VOTES_PER_SHARD, _MOST_LABEL_CELLS // len(fit.data.classes))
    n_files = math.ceil(fit.data.account.rows_read / per_file)
    predict_frame(fit, votes, _labels, n_files).to_parquet(target, write_index=False)
    if (found := len(list(target.glob("*.parquet")))) < n_files:
        raise InputError(
            f"The cluster wrote {counted(n_files, 'file')} of labels, and this machine sees "
            f"{found:,}. Choose an --out that every machine has under the same path."
        )


def _labels(probabilities: pd.DataFrame, data: Annotations) -> pd.DataFrame:
    return with_probabilities(label_table(probabilities, data), probabilities).reset_index()


@contextmanager
def _set_aside(path: Path) -> Iterator[None]:
    """A folder cannot be renamed over another. The earlier one comes back after a failure."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".replacing-") as hidden:
        earlier = path.rename(Path(hidden) / path.name)
        try:
            yield
        except BaseException:
            earlier.rename(path)
            raise
