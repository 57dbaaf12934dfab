"""An item's boxes, to be drawn: the workers', and the candidates that they make."""

import numpy as np

from crowd_models.core.fit import Fit
from crowd_models.kinds._marks.regions.data import Regions
from crowd_models.kinds._marks.regions.results import candidates_of, chances, is_kept
from crowd_models.kinds._marks.voting import ballot_of

_MOST_DRAWN = 600
_MOST_LISTED = 6
_MARGIN = 1.03


def drawn(fit: Fit[Regions], item: int) -> dict[str, object]:
    data = fit.data
    candidates = candidates_of(fit)
    marks = data.marks.place[data.marks.item == item]
    size = np.where(np.isnan(data.size[item]), _MARGIN * marks[:, 2:].max(axis=0), data.size[item])

    def on_canvas(place: np.ndarray) -> list[float]:
        """The left, top, width and height, as shares of the image."""
        return [*place[:2] / size, *(place[2:] - place[:2]) / size]

    own = np.flatnonzero(candidates.item == item)
    chance = chances(fit)[own]
    counts = ballot_of(fit).counts()
    by_doubt = np.argsort(np.abs(chance.max(axis=1) - 0.5), kind="stable")
    boxes = [
        {
            "edges": on_canvas(candidates.place[own[at]]),
            "is_kept": is_kept(fit)[own[at]],
            "readings": [
                (data.labels[label], chance[at, label], counts[own[at], label])
                for label in np.argsort(-chance[at])[:_MOST_LISTED]
                if chance[at, label]
            ],
        }
        for at in by_doubt[:_MOST_DRAWN]
    ]
    return {
        "aspect": np.clip(size[0] / size[1], 0.2, 5),
        "marks": [on_canvas(place) for place in marks[:_MOST_DRAWN]],
        "boxes": boxes,
        "listed": boxes[:_MOST_LISTED],
        "n_workers": np.sum(data.answers[0] == item),
    }
