"""The flags that describe items: each names a file, or a column of the votes."""

from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models.io.item_files import (
    file_and_column,
    read_features,
    read_item_column,
    read_item_prior,
)
from crowd_models.io.options import Options

FLAGS = ("group", "pairs", "text", "item_prior", "features")
_BY_COLUMN = FLAGS[:3]


def _given(args: Namespace) -> dict[str, Any]:
    return {flag: value for flag in FLAGS if (value := getattr(args, flag, None)) is not None}


def _files(args: Namespace) -> dict[str, tuple[Path, str | None]]:
    found = {
        flag: file_and_column(value) if flag in _BY_COLUMN else (value, None)
        for flag, value in _given(args).items()
    }
    return {flag: place for flag, place in found.items() if place}


def item_files(args: Namespace) -> list[Path]:
    return [path for path, _ in _files(args).values()]


def item_columns(args: Namespace) -> dict[str, str]:
    """The flags that name a column of the votes."""
    return {flag: value for flag, value in _given(args).items() if flag not in _files(args)}


def known_of_items(
    args: Namespace, columns: Mapping[str, pd.Series], data: Any, item: str | None
) -> dict[str, Any]:
    """The ``columns`` that were read with the votes, and what the files hold.

    The keys are the library's arguments. ``item`` is the flag that named the votes' items.
    """
    if absent := [(flag, name) for flag, name in item_columns(args).items() if flag not in columns]:
        raise InputError(
            "--{} needs a file here, and there is none called {!r}.".format(*absent[0])
        )
    options, known = Options(item=item, encoding=args.encoding), dict[str, Any](columns)
    for flag, (path, column) in _files(args).items():
        if flag == "features":
            known[flag] = read_features(path, options)
        elif flag == "item_prior":
            known[flag] = read_item_prior(path, options, data.classes)
        else:
            known[flag] = read_item_column(path, column, flag, options)
    return {"groups" if flag == "group" else flag: table for flag, table in known.items()}


def take_notes(known: dict[str, Any]) -> dict[str, pd.Series]:
    """Remove what no model uses, and return it."""
    return {name: known.pop(name) for name in ("pairs", "text") if name in known}
