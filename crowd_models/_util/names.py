"""Users' ids and labels, cut to the room that there is."""

from collections import defaultdict
from collections.abc import Iterable
from os.path import commonprefix
from typing import Any


def short(name: Any, width: int) -> str:
    """One line. The middle goes first, since long ids such as paths differ at either end."""
    text = "".join(char if char.isprintable() else " " for char in str(name))
    if len(text) <= width:
        return text
    tail = (width - 1) // 2
    return f"{text[: width - 1 - tail]}…{text[-tail:]}"


def told_apart(names: Iterable[Any], width: int) -> list[str]:
    """`short`, but names that it would make equal show the part where they differ."""
    texts = [str(name) for name in names]
    alike = defaultdict(set)
    for text in texts:
        alike[short(text, width)].add(text)
    shown = {}
    for cut, group in alike.items():
        shared = commonprefix(list(group))  # noqa: RUF071, as these are not paths
        start = len(shared) - width // 4
        for text in group:
            part = text[start : start + width - 2]
            rest = "…" * (start + width - 2 < len(text))
            shown[text] = short(f"…{part}{rest}", width) if len(group) > 1 and start > 0 else cut
    return [shown[text] for text in texts]
