"""An item's most doubtful spans, each in its text, beside what the workers marked there."""

import numpy as np

from crowd_models.core.fit import Fit
from crowd_models.kinds._marks.regions.data import Regions
from crowd_models.kinds._marks.regions.results import candidates_of, chances, is_kept, item_texts

_PASSAGES = 3
_READINGS = 6
_NAMES = 4
_CONTEXT = 45
_LONGEST = 240


def drawn(fit: Fit[Regions], item: int) -> dict[str, object]:
    candidates = candidates_of(fit)
    own = np.flatnonzero(candidates.item == item)
    start, end = candidates.place[own].T
    best = chances(fit)[own].max(axis=1)
    is_shown = np.zeros(len(own), bool)
    passages: list[tuple[float, list[dict[str, object]]]] = []
    for at in np.argsort(np.abs(best - 0.5), kind="stable"):
        if not is_shown[at] and len(passages) < _PASSAGES:
            is_near = (start < end[at]) & (start[at] < end)
            is_shown |= is_near
            passages.append((start[at], _readings(fit, item, own[is_near])))
    return {
        "passages": [readings for _, readings in sorted(passages, key=lambda each: each[0])],
        "n_workers": np.sum(fit.data.answers[0] == item),
    }


def _readings(fit: Fit[Regions], item: int, near: np.ndarray) -> list[dict[str, object]]:
    """The likeliest labels of some candidates that overlap."""
    data = fit.data
    _, place, said = candidates_of(fit)
    text = item_texts(fit)[item]
    chance = chances(fit)[near]
    likeliest = np.argsort(-chance, axis=None, kind="stable")[: min(_READINGS, np.sum(chance > 0))]
    rows, labels = np.unravel_index(likeliest, chance.shape)
    first = max(int(place[near[rows], 0].min()) - _CONTEXT, 0)
    last = int(place[near[rows], 1].max()) + _CONTEXT
    readings = []
    for row, label in zip(rows, labels, strict=True):
        start, end = map(int, place[near[row]])
        who = data.workers[data.marks.worker[(said.candidate == near[row]) & (said.label == label)]]
        before = max(first, start - _LONGEST)
        after = min(last, end + _LONGEST)
        quote = text[start:end]
        if len(quote) > _LONGEST:
            quote = f"{quote[: _LONGEST // 2]} … {quote[-_LONGEST // 2 :]}"
        readings.append(
            {
                "before": "…" * (before > 0) + text[before:start],
                "quote": quote,
                "after": text[end:after] + "…" * (after < len(text)),
                "start": start,
                "end": end,
                "label": data.labels[label],
                "probability": chance[row, label],
                "is_kept": is_kept(fit)[near[row]] and label == chance[row].argmax(),
                "workers": who[:_NAMES].tolist(),
                "n_marks": len(who),
            }
        )
    return readings
