"""``fit --cluster``: from a folder of Parquet files to labels in another, on Dask."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask
import dask.dataframe as dd
import pandas as pd
from distributed import Client, KilledWorker, LocalCluster

import crowd_models as cm
from crowd_models._util.errors import InputError, listed
from crowd_models._util.work import report_progress, showing_progress
from crowd_models._util.writing import writing
from crowd_models.cli.files import FIT, LABELS_FOLDER, PARQUET, check_writable
from crowd_models.cli.flags import Fitting
from crowd_models.cli.reading import Source
from crowd_models.core.fit import Fit
from crowd_models.core.layout import read_fit
from crowd_models.data.gold import need_gold
from crowd_models.data.labels import typed
from crowd_models.io.item_files import file_and_column, read_item_column, read_truth
from crowd_models.io.options import Options
from crowd_models.io.writing import write_csv
from crowd_models.kinds.classes.partitioned import parquet
from crowd_models.kinds.classes.partitioned.fitting import aggregate_frame
from crowd_models.kinds.classes.partitioned.frames import vote_columns


def fit_on_cluster(source: Source, run: Fitting, progressbar: bool) -> Fit:
    """Fit, and write the labels, the workers and the fit."""
    paths = source.votes
    flags = source.flags
    folder = Path(paths[0]).expanduser().resolve()
    if len(paths) > 1 or not folder.is_dir():
        raise InputError(f"--cluster reads one folder of Parquet files, not {listed(paths)}.")
    labels = run.out / LABELS_FOLDER
    if run.out.resolve().is_relative_to(folder) or folder.is_relative_to(labels.resolve()):
        raise InputError(f"The results would be among the votes in {folder}. Choose another --out.")
    check_writable(run.out, ["workers.csv", FIT])
    classes = typed(pd.Index(flags["classes"], dtype="str")) if "classes" in flags else None
    marks = Options(missing=flags.get("missing"), declared=flags.get("classes")).marks
    need_gold(flags.get("gold_chosen"), has_gold="gold" in flags)
    gold = read_truth(flags["gold"], source.options) if "gold" in flags else None

    frame = parquet.read_folder(folder, PARQUET)
    marked = vote_columns(frame, *map(flags.get, ("item", "worker", "label")))
    votes = parquet.without_marks(marked, marks)
    with parquet.naming_damage(folder), _client(str(run.cluster)), showing_progress(progressbar):
        groups = _groups(source, frame, votes.columns[0])
        chosen = flags.get("gold_chosen")
        idata = aggregate_frame(votes, run.priors(), classes, gold, chosen, groups)
        found = read_fit(idata, needs_votes=False)
        print(found.data.account, *parquet.notes_on_marks(marked, marks), sep="\n")
        report_progress("Writing the labels")
        with writing(run.out, whole=[LABELS_FOLDER]) as drafts:
            parquet.write_labels(found, votes, groups, (drafts / LABELS_FOLDER).resolve())
            write_csv(cm.workers(found.idata), drafts / "workers.csv")
            cm.save(found.idata, drafts / FIT)
    return found


def _groups(source: Source, frame: dd.DataFrame, item: str) -> pd.Series | None:
    """From a column of the votes, or from a file."""
    given = source.items.get("group")
    if given is None:
        return None
    if given in frame.columns:
        return frame[[item, given]].drop_duplicates().compute().set_index(item)[given]
    if place := file_and_column(given):
        return read_item_column(*place, "group", source.options)
    raise InputError(f"--group is {given!r}, which is no file, nor one of {listed(frame.columns)}.")


@contextmanager
def _client(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        scheduler = stack.enter_context(local_cluster()) if address == "local" else address
        try:
            stack.enter_context(Client(scheduler))
        except (OSError, ValueError) as error:
            raise InputError(
                f"--cluster takes local, or the address of a running Dask scheduler. {error}"
            ) from None
        try:
            yield
        except KilledWorker as error:
            raise InputError(
                f"The cluster's processes kept dying, perhaps for lack of memory. {error}"
            ) from None


def local_cluster(**options: object) -> LocalCluster:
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
