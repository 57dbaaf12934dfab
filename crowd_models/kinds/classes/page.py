"""What the report on classes shows. Its layout is in ``page.html``."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from crowd_models._util.arrays import tied_for_best
from crowd_models.checks.suspects import Reason, suspects
from crowd_models.data.tallies import vote_shares
from crowd_models.summaries.labels import SURE, least_sure

if TYPE_CHECKING:
    from crowd_models.kinds.classes.findings import ClassFindings

# These bound the page's size, whatever the data's.
_MOST_CLASSES = 50
_MOST_ITEMS = 20
_MOST_ANSWERS = 4
_MOST_SUSPECTS = 500
_MOST_WORKERS = 1000

_BANDS = {"Sure": SURE, "Likely": 0.8, "Unsure": 0.6, "Open": 0}


def sections(found: ClassFindings) -> dict[str, Any]:
    return {
        "classes": _classes(found),
        "labels": _labels(found),
        "majority": _against_majority(found),
        "review": _review(found),
        "crowd": _crowd(found),
    }


def _classes(found: ClassFindings) -> list[dict[str, Any]]:
    table = found.largest_classes(_MOST_CLASSES)
    labelled = found.labels["label"].value_counts().reindex(table.index, fill_value=0)
    return table.assign(name=table.index, labelled=labelled).to_dict("records")


def _labels(found: ClassFindings) -> dict[str, Any]:
    """How sure the labels are. Gold items count as sure, but not towards the expected accuracy."""
    probability, gold = found.labels["probability"].to_numpy(), found.data.codes.gold >= 0
    floors = list(_BANDS.values())
    counts = np.histogram(probability, [*floors[::-1], np.inf])[0][::-1]
    # The chance of each label being wrong, added up from the least sure.
    errors = np.cumsum(1 - np.sort(probability))
    return {
        "bands": list(zip(_BANDS, floors, [None, *floors[:-1]], counts, strict=True)),
        "sure": int(counts[0]),
        "gold": int(gold.sum()),
        "unvoted": int(((found.labels["votes"] == 0) & ~gold).sum()),
        "accuracy": None if gold.all() else probability[~gold].mean(),
        "errors": round(errors[-1]),
        "holding_half": int(np.searchsorted(errors, errors[-1] / 2)) + 1,
    }


def _against_majority(found: ClassFindings) -> dict[str, int]:
    leading = tied_for_best(vote_shares(found.data))
    final = found.data.classes.get_indexer(found.labels["label"])
    follows = leading[np.arange(len(final)), final]
    voted = found.labels["votes"].to_numpy() > 0
    tied = voted & (leading.sum(axis=1) > 1) & ~found.labels["tie"].to_numpy()
    return {"overruled": int((~follows).sum()), "ties": int((follows & tied).sum())}


def _review(found: ClassFindings) -> list[dict[str, Any]]:
    """The least sure items, with the votes that they got."""
    data, rows = found.data, []
    for i in least_sure(found.labels, _MOST_ITEMS):
        probabilities = found.probabilities.iloc[i].nlargest(2)
        if probabilities.iloc[0] >= SURE:
            break
        given = data.codes.label[data.codes.offsets[i] : data.codes.offsets[i + 1]]
        answers = Counter(data.classes[np.sort(given)]).most_common(_MOST_ANSWERS)
        rows.append(
            {
                "item": data.items[i],
                "best": list(probabilities.items()),
                "answers": answers,
                "more": len(given) - sum(count for _, count in answers),
            }
        )
    return rows


def _crowd(found: ClassFindings) -> dict[str, Any]:
    table, reasons = found.workers, suspects(found.fit)
    votes = table["votes"].to_numpy()
    busiest = np.argsort(-votes, kind="stable")[: min(_MOST_WORKERS, np.count_nonzero(votes))]
    named = list(reasons)[:_MOST_SUSPECTS]
    decades = max(int(np.ceil(np.log10(votes.max()))), 1)

    def rows(positions: Any) -> list[dict[str, Any]]:
        some = table.iloc[positions]
        some = some.assign(name=some.index, across=np.log10(some["votes"]) / decades)
        why: list[Reason | None] = [reasons.get(j) for j in positions]
        return [row | {"why": w} for row, w in zip(some.to_dict("records"), why, strict=True)]

    return {
        "suspects": rows(named),
        "n_suspects": len(reasons),
        "their_share": votes[list(reasons)].sum() / votes.sum(),
        "listed": rows(busiest),
        "n_voters": int(np.count_nonzero(votes)),
        "accuracy": np.average(table["accuracy"], weights=votes),
        "decades": decades,
    }
