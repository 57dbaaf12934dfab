"""Whether one id is one item, judged by what the items show."""

from collections.abc import Iterator, Sequence

import pandas as pd

from crowd_models._util.errors import InputError, counted, listed, option


def check_ids(shown: pd.DataFrame, fields: Sequence[str], is_local: bool) -> Iterator[str]:
    """``shown`` has a ``file``, an ``item`` and the ``content`` of its ``fields``.

    Ids that are ``is_local`` start again in each project, so files may not agree on them.
    """
    shown = shown.drop_duplicates()
    pairs = shown.drop_duplicates(["item", "content"])
    if is_local and shown["file"].nunique() > 1:
        varied = pairs["item"][pairs.duplicated("item")]
        in_one_file = shown["item"][shown.duplicated(["file", "item"])]
        if not varied.isin(in_one_file).all() or _is_renumbered(shown):
            raise InputError(
                "The files number their tasks differently, as separate projects do. Join them on "
                f"what the tasks show, with {option('item')}: {listed(fields, 40)}."
            )
    if n := pairs["content"][pairs.duplicated("content")].nunique():
        names = ",".join(fields)
        yield (
            f"Found {counted(n, 'input')} under more than one id, and kept those as separate "
            f'items. To pool their votes, set item="{names}" (--item).'
        )


def _is_renumbered(shown: pd.DataFrame) -> bool:
    """Whether the files share inputs, mostly under other ids. One project has a few twins too."""
    n_files = shown.groupby("content")["file"].nunique()
    with_one_id = shown.groupby(["content", "item"]).size().groupby("content").max()
    renumbered = (with_one_id < n_files).sum()
    smallest = shown.groupby("file").size().min()
    return bool(renumbered > (n_files > 1).sum() / 2 and renumbered >= smallest / 10)
