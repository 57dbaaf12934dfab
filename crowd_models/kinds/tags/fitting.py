"""`aggregate` and `simulate`, for tags.

A lone tick is either a false alarm, or a faint tag that the others missed. A model with false
alarms by tag tells these apart only if a present tag is equally plain on every item. Otherwise it
takes the faint ones for false alarms. So where lone ticks depend on the item, most draws come from
the model without false alarms by tag, in which the rare tags show how seldom workers imagine one.
Gold moves that share either way.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, logit

from crowd_models.data.annotations import Annotations
from crowd_models.data.tags import Tags
from crowd_models.kinds.shared.aggregation import approximate, drawn, pairs_wanted, recommended
from crowd_models.kinds.shared.laplace import Approximation
from crowd_models.kinds.shared.simulation import answered, shared_fields
from crowd_models.kinds.tags.anchoring import gold_sample
from crowd_models.kinds.tags.checks import lone_ticks_tell
from crowd_models.kinds.tags.tag_worker import ALIKE, MODEL, Tally, likelihood, tag_worker

DEFAULT_CLASSES = 5
_ALIKE_SHARE = 0.8
_SHARES = dict.fromkeys(("prevalence", "miss_rate", "false_alarm_rate"), (0, 1))


def alike_share(data: Tags) -> tuple[Approximation, Approximation | None, float]:
    """The fits with and without false alarms by tag, and the share of the second."""
    tally = Tally.of(data)
    terms = likelihood(data, tally)
    is_random = gold_sample(data).mask

    def best(found: Approximation) -> dict[str, Any]:
        return MODEL.variables(found.values(found.mode), data, np)

    def gold_evidence(found: Approximation) -> float:
        if not is_random.any():
            return 0
        chance = np.clip(tally.presence(best(found))[is_random], 0.01, 0.99)
        return np.log(np.where(data.known[is_random], chance, 1 - chance)).sum()

    by_tag = approximate(MODEL, data, terms)
    if not lone_ticks_tell(tally):
        return by_tag, None, 0
    alike = approximate(ALIKE, data, terms)
    return by_tag, alike, expit(logit(_ALIKE_SHARE) + gold_evidence(alike) - gold_evidence(by_tag))


def _fast(data: Tags, rng: np.random.Generator) -> xr.DataTree:
    by_tag, alike, share = alike_share(data)
    n_alike = round(share * (n := pairs_wanted(data, by_tag)))
    pairs = {by_tag: n - n_alike} | ({alike: n_alike} if alike else {})
    return drawn(MODEL, data, {found: n for found, n in pairs.items() if n}, rng)


aggregate = partial(recommended, _fast, tag_worker)


def simulate(name: str, design: Annotations, rng: np.random.Generator, **given: Any) -> tuple:
    """There are as many tags as classes. The truth is a table of 1 and 0, items by tags."""
    n_tags = len(design.classes)
    blank = Tags(
        **shared_fields(design),
        tags=design.classes.rename("tag"),
        item=design.codes.item,
        ticks=np.zeros((design.n_votes, n_tags), bool),
        known=np.full((len(design.items), n_tags), -1, np.int8),
    )
    data, truth, variables = answered(MODEL, blank, given, _SHARES, rng)
    return data, pd.DataFrame(truth.astype(int), data.items, data.tags), variables
