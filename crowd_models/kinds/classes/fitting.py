"""How a fit of classes is read. One of a Dask frame is whole without its votes."""

from functools import partial

from crowd_models.fit.fit import as_fit

read_fit = partial(as_fit, needs_votes=False)
