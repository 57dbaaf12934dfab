"""Each item's score, for the kinds of answer that have one."""

import pandas as pd
import xarray as xr

from crowd_models.data.item_tables import Groups
from crowd_models.data.kind import kind_of


def scores(idata: xr.DataTree, by: Groups | None = None, *, ci_prob: float = 0.9) -> pd.DataFrame:
    """Each item's score, from ratings or comparisons, with an interval.

    Without gold, a score is what workers like these would say, and its interval leaves out any
    error that they all share. Gold on items picked at random moves the scores to its own standard,
    and widens the intervals by how far the workers miss it.

    Parameters
    ----------
    idata
        A fit of `Ratings` or `Comparisons`.
    by
        For ratings: each item's group, as a Series by item id. The table is then of each group's
        mean score, for the items at hand.
    ci_prob
        The probability that the interval should hold.

    Returns
    -------
    pandas.DataFrame
        By item: ``score``, ``low``, ``high`` and the number of ``votes``. A rating's score is on
        the ratings' scale. A comparison's is in log-odds, and comes with ``rank``, where 1 is the
        best, ``rank_low``, ``rank_high`` and ``component``. Items of different components were
        never compared, even through others, so scores and ranks hold only within one.

    Examples
    --------
    >>> study = cm.simulate("bradley_terry", n_items=20, random_seed=0)
    >>> table = cm.scores(cm.aggregate(study.data))
    >>> table.columns.tolist()
    ['score', 'low', 'high', 'rank', 'rank_low', 'rank_high', 'component', 'votes']
    """
    return kind_of(idata).does("scores")(idata, by=by, ci_prob=ci_prob)
