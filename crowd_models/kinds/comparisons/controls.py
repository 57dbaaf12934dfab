"""Reading ``controls``: numbers about each item's answer to each prompt, such as its length."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from crowd_models._util.arguments import TableLike
from crowd_models._util.errors import InputError, counted, listed, named, option, warn
from crowd_models.data.answers import MISMATCH, Arrays, Stored, require, stored_ids
from crowd_models.data.frames import as_frame, bare
from crowd_models.data.ids import as_numbers, as_text, decode, encode, factorize, match

_ID_NAMES = {
    "item": ("item", "itemid", "system", "model"),
    "prompt": ("questionid", "promptid", "prompt"),
}
_MOST_CONTROLS = 20
_IDS = "control_ids"
_VALUES = "control_values"
_OPTION = option("controls")


class Controls(NamedTuple):
    """All the rows that were given, since a later batch may need more of them. Ids are text."""

    table: pd.DataFrame
    """By item and prompt, with a column for each control."""

    @classmethod
    def read(cls, given: TableLike) -> Self:
        frame = given.to_frame() if isinstance(given, pd.Series) else as_frame(given)
        if any(frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        at = [id_column(frame, role, _OPTION) for role in _ID_NAMES]
        frame = frame[frame.iloc[:, at].notna().all(axis=1)]
        index = pd.MultiIndex.from_arrays([_text(frame.iloc[:, k]) for k in at])
        table = _numbers(frame.iloc[:, np.delete(np.arange(frame.shape[1]), at)].set_axis(index))
        table = table[~table.reset_index().duplicated().to_numpy()]
        if table.index.has_duplicates:
            twice = _cell(*table.index[table.index.duplicated()][0])
            raise InputError(f"{_OPTION} has rows that differ for {twice}.")
        return cls(table)

    def followed_by(self, later: Self) -> Self:
        if set(later.table) != set(self.table):
            raise InputError(
                f"The fit's controls are {listed(self.table.columns)}, and the new ones are "
                f"{listed(later.table.columns)}."
            )
        both = pd.concat([self.table, later.table])
        return type(self)(both[~both.index.duplicated(keep="last")])

    def of(self, item: np.ndarray, prompt: np.ndarray, ids: dict[str, pd.Index]) -> np.ndarray:
        """A row for each of these positions of an item and a prompt."""
        if (prompt < 0).any():
            raise InputError(
                f"{_OPTION} are by prompt, and {counted(int(np.sum(prompt < 0)), 'comparison')} "
                f"name none. Give their column in {option('prompt')}."
            )
        index = self.table.index
        own_item, own_prompt = (
            match(index.levels[k], ids[role])[index.codes[k]] for k, role in enumerate(_ID_NAMES)
        )
        n_prompts = np.int64(len(ids["prompt"]))
        table = self.table.set_axis(own_item * n_prompts + own_prompt)
        table = table[(own_item >= 0) & (own_prompt >= 0)]
        table = table[~table.index.duplicated(keep="last")]
        values = table.reindex(item * n_prompts + prompt).to_numpy()
        if (rows := np.flatnonzero(np.isnan(values).any(axis=1))).size:
            names = table.columns[np.isnan(values[rows[0]])]
            cell = _cell(ids["item"][item[rows[0]]], ids["prompt"][prompt[rows[0]]])
            raise InputError(
                f"{_OPTION} has no {listed(names)} for {cell}. A value is missing for "
                f"{counted(len(rows), 'comparison')} or more."
            )
        return values

    def arrays(self) -> Arrays:
        ids = {role: self.table.index.get_level_values(k) for k, role in enumerate(_ID_NAMES)}
        return {
            _IDS: (("control_byte",), encode(ids)),
            # `pm.Data` cannot hold NaN.
            _VALUES: (("control_row", "control"), self.table.fillna(np.inf).to_numpy()),
        }

    @classmethod
    def restored(cls, stored: Stored) -> Self | None:
        if _VALUES not in stored:
            return None
        ids = decode(stored.pop(_IDS).astype(np.uint8).tobytes())
        index = pd.MultiIndex.from_arrays(list(ids.values()))
        values = stored.pop(_VALUES)
        require(len(values) == len(index), MISMATCH)
        table = pd.DataFrame(values, index, stored_ids(stored, "control"))
        return cls(table.replace(np.inf, np.nan))


def id_column(frame: pd.DataFrame, role: str, name: str) -> int:
    keys = [bare(column) for column in frame.columns]
    for key in _ID_NAMES[role]:
        if key in keys:
            return keys.index(key)
    raise InputError(f"{name} needs a column {role!r}, and has {listed(frame.columns, 20)}.")


def _text(cells: pd.Series) -> pd.Index:
    codes, values = factorize(cells)
    return as_text(values)[codes]


def _cell(item: object, prompt: object) -> str:
    return f"{named('item', [item])} on {named('prompt', [prompt])}"


def _numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """The columns that hold numbers, as floats."""
    columns, unused = {}, []
    for name, cells in frame.items():
        values = as_numbers(pd.Index(cells.replace({"True": "1", "False": "0"})))
        is_odd = ~np.isfinite(values) & cells.notna().to_numpy()
        if not np.isfinite(values).any():
            unused.append(name)
        elif is_odd.any():
            raise InputError(
                f"The control {name!r} must be a number, and is {listed(cells[is_odd].array[:1])} "
                f"for {_cell(*frame.index[is_odd][0])}."
            )
        else:
            columns[str(name)] = values
    if not 1 <= len(columns) <= _MOST_CONTROLS:
        raise InputError(
            f"{_OPTION} needs 1 to {_MOST_CONTROLS} columns of numbers beside the item and the "
            f"prompt, and has {len(columns):,} among {listed(frame.columns) or 'no others'}."
        )
    if unused:
        warn(f"Left out the {named('control', unused)}, which held no numbers.")
    return pd.DataFrame(columns, frame.index).rename_axis(columns="control")
