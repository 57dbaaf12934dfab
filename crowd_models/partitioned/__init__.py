"""Fitting and predicting on a Dask frame. Only this package's other modules import Dask."""

import sys


def is_dask_frame(data: object) -> bool:
    """Whoever has a Dask frame has imported Dask, so this need not."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)
