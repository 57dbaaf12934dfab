"""Errors and warnings, and the phrases that their messages share."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from os.path import commonprefix
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # the command line imports this module to answer --help
    import numpy as np

_PACKAGE = str(Path(__file__).parents[1])


class InputError(ValueError):
    """The data, a file or an argument cannot be used. The message names the cause.

    Examples
    --------
    >>> try:
    ...     cm.honest_worker(votes, capacity_prior=(-1, 1))
    ... except cm.InputError as error:
    ...     print(error)
    capacity_prior must be positive, but holds -1.
    """


class ProblemWarning(UserWarning):
    """One of the problems that `diagnose` lists."""


class ConvergenceWarning(ProblemWarning):
    """A sampler's chains, or EM, had not settled when the run ended.

    Examples
    --------
    >>> import warnings
    >>> model = cm.pooled_worker(votes)
    >>> with warnings.catch_warnings(action="ignore", category=cm.ConvergenceWarning):
    ...     quick = cm.sample(model, method="gibbs", draws=20, progressbar=False)
    """


class Problem(NamedTuple):
    """A reason not to trust a fit. Programs read the ``code``, and people the ``message``."""

    code: str
    message: str


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's code that called into this package."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,))


def counted(n: int, noun: str) -> str:
    """``1 vote``, ``2,000 votes``, ``3 classes``."""
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith(("s", "x")) else "s")


def listed(values: Sequence[object] | np.ndarray, limit: int = 8) -> str:
    """The first few values, each quoted and cut short, and how many more there are."""
    import numpy as np

    shown = [repr(v.item() if isinstance(v, np.generic) else v) for v in values[:limit]]
    text = ", ".join(s if len(s) <= 60 else s[:56] + "..." + s[-1] for s in shown)
    return text if len(values) <= limit else f"{text} and {len(values) - limit:,} more"


def named(noun: str, values: Sequence[object] | np.ndarray) -> str:
    """``item 7``, ``items 7, 9``."""
    return f"{noun}{'' if len(values) == 1 else 's'} {listed(values)}"


def rows(numbers: Sequence[object] | np.ndarray) -> str:
    return named("row", numbers)


def option(name: str) -> str:
    """An option as Python and the command line spell it."""
    flag = "group" if name == "groups" else name.replace("_", "-")
    return f"{name}= (--{flag})"


def refuse(problems: Iterable[str]) -> None:
    """Raise one error that holds every problem, if there is any."""
    if found := list(problems):
        raise InputError("\n".join(found))


def short(name: object, width: int) -> str:
    """One line. The middle goes first, since long ids such as paths differ at either end."""
    text = "".join(char if char.isprintable() else " " for char in str(name))
    if len(text) <= width:
        return text
    tail = (width - 1) // 2
    return f"{text[: width - 1 - tail]}…{text[-tail:]}"


def told_apart(names: Iterable[object], width: int) -> list[str]:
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
