"""The only use of nutpie's internals: it has no option for the size of its jitter."""

from dataclasses import replace
from typing import Any

import numpy as np


def with_jitter(compiled: Any, width: float) -> Any:
    """A model compiled without jitter, whose chains start within ``width`` of its initial point."""

    def start(seed: int) -> np.ndarray:
        centre = compiled.initial_point_func(seed)
        return centre + np.random.default_rng(seed).uniform(-width, width, len(centre))

    return replace(compiled, initial_point_func=start)
