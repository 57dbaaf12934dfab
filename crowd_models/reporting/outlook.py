"""The report's one estimate of accuracy, and what more work would add to it."""

import numpy as np

from crowd_models._util.errors import InputError
from crowd_models.core.fit import Fit
from crowd_models.core.kind import CanPlan, kind_of
from crowd_models.core.planning import Plans, Prospects
from crowd_models.reporting.tables import CI_PROB, Row

_VOTES_PER_ITEM = (0.5, 1, 2)
_REVIEWS_PER_ITEM = (0.05, 0.1, 0.25)


def outlook_values(fit: Fit) -> Row | None:
    kind = kind_of(fit.data)
    if not isinstance(kind, CanPlan):
        return None
    verdicts = kind.verdicts(fit)
    try:
        prospects = kind.prospects(fit)
    except InputError:  # votes are too costly to simulate, but an expert's work is not
        open_items = verdicts[~verdicts["is_gold"]]
        prospects = Prospects(open_items[["probability"]].to_numpy(), 0)
    by_votes = Plans(verdicts, prospects, 1, None)
    by_expert = Plans(verdicts, prospects, None, 1)
    rows = {}
    for plans, amounts in (by_votes, _VOTES_PER_ITEM), (by_expert, _REVIEWS_PER_ITEM):
        for budget in np.ceil(np.multiply([0, *amounts], len(verdicts))):
            [row] = plans.for_budget(budget, CI_PROB).to_dict("records")
            rows[row["votes"], row["experts"]] = row
    now, *more = rows.values()
    return {"now": now, "more": more, "n_random": prospects.n_random}
