"""The exceptions and warnings that a user can catch by type."""

import warnings
from pathlib import Path
from typing import NamedTuple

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
