"""The fast fit of tags.

A lone tick is either a false alarm, or a faint tag that the others missed. A model with false
alarms by tag tells these apart only if a present tag is equally plain on every item. Otherwise it
takes the faint ones for false alarms. So where lone ticks depend on the item, most draws come from
the model without false alarms by tag, in which the rare tags show how seldom workers imagine one.
Gold moves that share either way.
"""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit, logit

from crowd_models.inference.laplace import Approximation
from crowd_models.inference.pooled import approximate, drawn, pairs_wanted
from crowd_models.kinds.tags.data import Tags
from crowd_models.kinds.tags.findings import lone_ticks_tell
from crowd_models.kinds.tags.results import gold_sample
from crowd_models.kinds.tags.tag_worker import ALIKE, MODEL, Tally, likelihood

_ALIKE_SHARE = 0.8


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


def fast_fit(data: Tags, rng: np.random.Generator) -> xr.DataTree:
    by_tag, alike, share = alike_share(data)
    n_alike = round(share * (n := pairs_wanted(data, by_tag)))
    pairs = {by_tag: n - n_alike} | ({alike: n_alike} if alike else {})
    return drawn(MODEL, data, {found: n for found, n in pairs.items() if n}, rng)
