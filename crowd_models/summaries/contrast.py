"""Does one group beat another?"""

from collections.abc import Hashable

import pandas as pd
import xarray as xr

from crowd_models._util.errors import InputError, warn
from crowd_models._util.wording import listed
from crowd_models.data.ids import match
from crowd_models.data.item_tables import Groups, grouping
from crowd_models.data.kind import for_each_kind
from crowd_models.fit.fit import as_fit
from crowd_models.summaries.differences import (
    GroupMeans,
    compared_groups,
    differences,
    warn_of_unsampled,
)
from crowd_models.summaries.group_shares import GroupShares, group_shares

UNCHECKED = (
    "Without 20 or more gold labels on items drawn at random, this assumes that the workers err "
    "alike in every group. A judge who favours one group would go unseen."
)


@for_each_kind
def contrast(
    idata: xr.DataTree,
    by: Groups,
    *,
    label: Hashable | None = None,
    pairs: Groups | None = None,
    ci_prob: float = 0.9,
) -> pd.DataFrame:
    """The difference in one class's share between each two groups, such as two systems' pass rates.

    The interval is for the population that the items were drawn from: it holds the doubt about
    the labels, as in `prevalence`, and the luck of the draw. Without 20 or more gold labels on
    items drawn at random, a judge's bias towards one group cannot be seen, and a warning says so.

    Parameters
    ----------
    idata
        A fit.
    by
        Each item's group, as a Series by item id. There can be up to 200 groups.
    label
        The class to compare, such as "pass". Ratings are compared by their mean score instead.
    pairs
        Each item's prompt, as a Series by item id, where groups answered the same prompts. A prompt
        that is hard for all then no longer widens the interval.
    ci_prob
        The probability that the interval should hold.

    Returns
    -------
    pandas.DataFrame
        By ``group`` and ``other``: the ``difference``, which is the first's share less the
        second's, with ``low`` and ``high``; and the ``probability`` that it is above 0.

    Examples
    --------
    >>> system = pd.Series(np.where(votes.items < 50, "A", "B"), votes.items)
    >>> checked = cm.update(fit, gold=truth[::3], random_seed=0)
    >>> cm.contrast(checked, system, label=1).index.tolist()
    [('A', 'B')]
    """
    fit = as_fit(idata)
    items, classes = fit.data.items, fit.data.classes
    groups, prompts = (
        compared_groups(by, items),
        None if pairs is None else grouping("pairs", pairs, items),
    )
    k = class_position(label, classes)
    shares = group_shares(fit, groups)
    if not shares.on_gold:
        if not fit.info.calibrated:
            fit.need_draws("contrast, without gold or calibration,")
        warn(UNCHECKED)
    warn_of_unsampled(groups, shares.unsampled)
    return differences(of_class(shares, k), groups, prompts, ci_prob)


def class_position(label: Hashable | None, classes: pd.Index) -> int:
    if label is None or (k := match([label], classes)[0]) < 0:
        raise InputError(f"label must be one of the classes {listed(classes, 20)}, not {label!r}.")
    return int(k)


def of_class(shares: GroupShares, k: int) -> GroupMeans:
    p = shares.probabilities[:, k]
    return GroupMeans(shares.share[:, k], shares.draws[..., k], p, p * (1 - p), 1)
