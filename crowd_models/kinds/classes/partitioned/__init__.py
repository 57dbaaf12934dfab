"""Fitting and predicting on a Dask frame. Only this package's other modules import Dask."""

import sys

from crowd_models._util.errors import InputError


def is_dask_frame(data: object) -> bool:
    """Whoever has a Dask frame has imported Dask, so this need not."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def refuse_on_dask(uses_covariates: bool) -> None:
    if uses_covariates:
        raise InputError(
            "item_prior and features cannot be used with a Dask frame. Use a pandas frame."
        )
