"""A table with a row for each mark."""

import pandas as pd

from crowd_models._util.errors import InputError, option
from crowd_models.data.frames import candidates
from crowd_models.data.sheets import Shape, as_sheet
from crowd_models.data.values import MARKS_IN_FILES
from crowd_models.io.cells import written
from crowd_models.io.columns import chosen_fields, with_one_item_column
from crowd_models.io.options import FILE_NAME, Options
from crowd_models.io.tables import Table
from crowd_models.io.writing import unguarded


def from_plain(table: Table, shape: Shape, options: Options, is_truth: bool) -> pd.DataFrame:
    if options.repeats not in (None, "keep"):
        raise InputError(
            f"A worker's rows on an item are one answer, so {option('repeats')} cannot be used."
        )
    table, item = with_one_item_column(table, options)
    has_no_worker = options.worker is None and not candidates(table.frame.columns, "worker")
    by_file = options.worker == FILE_NAME or (has_no_worker and table.owner is not None)
    ids = {"item": item} if is_truth or by_file else {"item": item, "worker": options.worker}
    sheet = as_sheet(table.frame, shape, options.label, **ids)
    if by_file:
        sheet["worker"] = table.owner or table.path.stem
    if "text" in options.about and (shape.is_text or "text" not in options.if_present):
        sheet["text"] = chosen_fields(table, options.about["text"], "text")[0]
    for name in sheet.columns.intersection(["label", "quote"]):
        sheet[name] = unguarded(pd.Index(written(sheet[name]).astype("str")))
    if "label" in sheet:  # R writes NA in the cells of an empty answer
        is_gap = sheet["label"].isin(MARKS_IN_FILES) & sheet[shape.edges[0]].isna()
        sheet["label"] = sheet["label"].mask(is_gap)
    if table.owner is not None:
        sheet.index = pd.MultiIndex.from_product([[table.path.name], sheet.index]).to_flat_index()
    return sheet
