"""What the public functions accept."""

from collections.abc import Hashable, Mapping, Sequence
from os import PathLike
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


class ArrowTable(Protocol):
    """A table of Polars, PyArrow or another library that speaks Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


type TableLike = pd.DataFrame | ArrowTable | Mapping[str, ArrayLike]

type Truth = Mapping[Any, Hashable] | pd.Series | TableLike | Sequence[Hashable] | np.ndarray
"""Known classes: by item, or a table of item and class, or a sequence for items 0, 1, 2..."""

type ById = ArrayLike | Mapping[Any, ArrayLike] | pd.Series | pd.DataFrame
"""Numbers for all workers or classes, in order, or a mapping from their ids."""

type Seed = int | np.random.Generator | None

type File = str | PathLike[str]
