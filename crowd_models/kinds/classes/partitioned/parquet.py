"""Votes from a folder of Parquet files, and labels into another."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from crowd_models._util.errors import InputError, counted, listed
from crowd_models.data.ids import Column
from crowd_models.data.item_tables import Groups
from crowd_models.data.labels import label_column
from crowd_models.data.values import Marks
from crowd_models.io.writing import with_probabilities
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.partitioned.fitting import predict_frame
from crowd_models.kinds.classes.partitioned.shards import VOTES_PER_SHARD
from crowd_models.kinds.classes.posterior import ClassFit
from crowd_models.kinds.classes.results.labels import label_table

_MOST_LABEL_CELLS = 20_000_000  # of votes × classes behind one file of labels
_ROW_NUMBERS = "__index_level_0__"


def read_folder(folder: Path, suffixes: tuple[str, ...]) -> dd.DataFrame:
    """Dask would take the first file's types for those of all, so it is given wide enough ones."""
    # Names such as _SUCCESS and .part.crc are the bookkeeping of whatever wrote the folder.
    files = sorted(path for path in folder.rglob("[!._]*") if path.is_file())
    if others := [file.name for file in files if file.suffix not in suffixes]:
        raise InputError(
            f"{folder} holds files that are not named as Parquet, and would be left out: "
            f"{listed(others)}. Move them, or end their names in .parquet."
        )
    if not files:
        raise InputError(f"There are no Parquet files in {folder}.")
    filled = {file: types for file in files if (types := _types_in(file))}
    if not filled:
        raise InputError(f"There are no rows in {listed([file.name for file in files])}.")
    types = _common_types(filled)
    paths = list(map(str, filled))
    columns = ds.dataset(paths, partitioning="hive").schema  # with any in paths, as in worker=ann/
    keys = [key for key in columns if key.name not in (*types, _ROW_NUMBERS)]
    partitioning = {"flavor": "hive", "schema": pa.schema(keys)} if keys else None
    dataset = {"schema": pa.schema([*types.items(), *keys]), "partitioning": partitioning}
    # Nullable integers, as a gap would otherwise round long ids to floats.
    return dd.read_parquet(paths, index=False, dtype_backend="numpy_nullable", dataset=dataset)


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise InputError(f"{path} is damaged, or is not Parquet: {error}") from None


def _common_types(filled: dict[Path, dict[str, pa.DataType]]) -> dict[str, pa.DataType]:
    """For the columns of the first file."""
    first, common = next(iter(filled.items()))
    for file, types in filled.items():
        for name, known in common.items():
            common[name] = _holding_both(known, types[name]) if name in types else None
            if common[name] is None:
                raise InputError(
                    f"{file} has other columns than {first.name}: {name!r} is missing, or of "
                    "another type."
                )
    return common


def _types_in(file: Path) -> dict[str, pa.DataType]:
    """A column of nothing but gaps suits any type, and a file without rows any columns."""
    with naming_damage(file), pq.ParquetFile(file) as parquet:
        schema, about = parquet.schema_arrow, parquet.metadata
    gaps: dict[str, int] = {}
    for group in map(about.row_group, range(about.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            n_gaps = (chunk.statistics and chunk.statistics.null_count) or 0
            gaps[chunk.path_in_schema] = gaps.get(chunk.path_in_schema, 0) + n_gaps
    return {
        column.name: pa.null() if gaps.get(column.name) == about.num_rows else column.type
        for column in schema
        if about.num_rows and column.name != _ROW_NUMBERS
    }


def _holding_both(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    if first == second:
        return first
    types = [each.value_type if pa.types.is_dictionary(each) else each for each in (first, second)]
    if pa.uint64() in types and any(map(pa.types.is_signed_integer, types)):
        return pa.large_string()  # no integer holds both, and a read in memory has such ids as text
    try:
        schemas = [pa.schema({"column": each}) for each in types]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def without_marks(votes: dd.DataFrame, marks: Marks) -> dd.DataFrame:
    """`vote_columns`, with a gap for each label that means no vote."""
    return votes.map_partitions(partial(_without_marks, marks), meta=votes._meta)


def notes_on_marks(votes: dd.DataFrame, marks: Marks) -> tuple[str, ...]:
    """What `read` would say of the user's own marks. This takes a pass over the labels."""
    if not marks.are_given:
        return ()
    label = _label_column(votes[votes.columns[2]].drop_duplicates().compute())
    return marks.removed(label)[1] + marks.unused([label])


def _without_marks(marks: Marks, part: pd.DataFrame) -> pd.DataFrame:
    cells = part.iloc[:, 2]
    label = _label_column(cells)
    is_mark = np.isin(label.codes, np.flatnonzero(marks.among(label.values)))
    return part.assign(**{cells.name: cells.mask(is_mark)}) if is_mark.any() else part


def _label_column(cells: pd.Series) -> Column:
    return label_column(cells, f"column {cells.name!r}")


def write_labels(fit: ClassFit, votes: dd.DataFrame, groups: Groups | None, target: Path) -> None:
    """In the layout of labels.csv."""
    per_file = min(VOTES_PER_SHARD, _MOST_LABEL_CELLS // len(fit.data.classes))
    n_files = math.ceil(fit.data.account.rows_read / per_file)
    predict_frame(fit, votes, groups, _labels, n_files).to_parquet(target, write_index=False)
    if (found := len(list(target.glob("*.parquet")))) < n_files:
        raise InputError(
            f"The cluster wrote {counted(n_files, 'file')} of labels, and this machine sees "
            f"{found:,}. Choose an --out that every machine has under the same path."
        )


def _labels(probabilities: pd.DataFrame, data: Annotations) -> pd.DataFrame:
    return with_probabilities(label_table(probabilities, data), probabilities).reset_index()
