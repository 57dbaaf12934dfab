"""The phrases that messages about input share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from crowd_models._util.errors import InputError


def counted(n: int, noun: str) -> str:
    """``1 vote``, ``2,000 votes``, ``3 classes``."""
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")


def listed(values: Sequence[Any] | np.ndarray, limit: int = 8) -> str:
    """The first few values, each quoted and cut short, and how many more there are."""
    shown = [repr(v.item() if isinstance(v, np.generic) else v) for v in values[:limit]]
    text = ", ".join(s if len(s) <= 60 else s[:56] + "..." + s[-1] for s in shown)
    return text if len(values) <= limit else f"{text} and {len(values) - limit:,} more"


def named(noun: str, values: Sequence[Any] | np.ndarray) -> str:
    """``item 7``, ``items 7, 9``."""
    return f"{noun}{'' if len(values) == 1 else 's'} {listed(values)}"


def rows(numbers: Sequence[Any] | np.ndarray) -> str:
    return named("row", numbers)


def option(name: str) -> str:
    """An option as Python and the command line spell it."""
    flag = "group" if name == "groups" else name.replace("_", "-")
    return f"{name}= (--{flag})"


def refuse(problems: Iterable[str]) -> None:
    """Raise one error that holds every problem, if there is any."""
    if found := list(problems):
        raise InputError("\n".join(found))
