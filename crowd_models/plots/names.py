"""Users' ids and labels, cut to the room that there is."""

from typing import Any


def short(name: Any, width: int) -> str:
    """One line. The middle goes first, since long ids such as paths differ at either end."""
    text = "".join(char if char.isprintable() else " " for char in str(name))
    if len(text) <= width:
        return text
    tail = (width - 1) // 2
    return f"{text[: width - 1 - tail]}…{text[-tail:]}"
