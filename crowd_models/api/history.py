"""The crowd's work, batch by batch."""

import pandas as pd
import xarray as xr

from crowd_models.core.kind import HasHistory, able_to
from crowd_models.core.layout import read_fit
from crowd_models.reporting.trend import crowd_by_batch, workers_by_batch


def history(idata: xr.DataTree, *, by_worker: bool = True, ci_prob: float = 0.9) -> pd.DataFrame:
    """How much each worker did in each batch, and how well.

    A batch is a value of the answers' column of batches, or one call of `update`. Times are put
    into days, weeks or months. A top-up, which has no name and no new item, joins its items' batch.

    Quality runs from 0 to 1. For classes it is the share of votes that agree with the gold, or with
    the class that the item's other votes clearly point to, allowing for the errors of those. For
    tags it is the F1 against the others' ticks. For ratings it is 1 less the distance from the
    others' mean, as a share of the scale. For comparisons it is the share in the fit's order.

    Parameters
    ----------
    idata
        A fit of classes, tags, ratings or comparisons.
    by_worker
        If False, the table is of the whole crowd.
    ci_prob
        The probability that the interval should hold.

    Returns
    -------
    pandas.DataFrame
        By ``batch`` and ``worker``: the ``answers``, how many could be ``checked``, and their mean
        ``quality``, with ``low`` and ``high``.

        For the whole crowd, by ``batch``: ``items``, ``answers``, ``quality``, and Krippendorff's
        ``alpha``, with ``alpha_low`` and ``alpha_high``. For classes and tags, also the
        ``accuracy`` to expect of the batch's labels.

    Examples
    --------
    >>> weekly = votes.to_frame().assign(week=lambda table: table["item"] // 50 + 1)
    >>> cm.history(cm.aggregate(weekly), by_worker=False)["answers"].to_dict()
    {'1': 250, '2': 250}
    """
    able_to("history", HasHistory, idata)
    fit = read_fit(idata)
    return workers_by_batch(fit, ci_prob) if by_worker else crowd_by_batch(fit, ci_prob)
