"""What the report on classes shows. Its layout is in ``page.html``."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from crowd_models._util.arrays import tied_for_best
from crowd_models.active.planning import plan
from crowd_models.data.tallies import vote_shares
from crowd_models.summaries.contrast import of_class
from crowd_models.summaries.labels import SURE, least_sure
from crowd_models.summaries.prevalence import class_by_group

if TYPE_CHECKING:
    from crowd_models.kinds.classes.findings import ClassFindings

# These bound the page's size, whatever the data's.
_MOST_CLASSES = 50
_MOST_GROUPS = 60
_MOST_GROUP_TABLES = 4
_MOST_MISTAKES = 8
_MOST_ITEMS = 20
_MOST_ANSWERS = 4
_MOST_SUSPECTS = 500
_MOST_WORKERS = 1000

_BANDS = {"Sure": SURE, "Likely": 0.8, "Unsure": 0.6, "Open": 0}


def sections(found: ClassFindings) -> dict[str, Any]:
    return {
        "classes": _classes(found),
        "groups": _groups(found),
        "plan": _plan(found),
        "mistakes": _mistakes(found),
        "labels": _labels(found),
        "majority": _against_majority(found),
        "review": _review(found),
        "crowd": _crowd(found),
    }


def _classes(found: ClassFindings) -> list[dict[str, Any]]:
    table = found.largest_classes(_MOST_CLASSES)
    labelled = found.labels["label"].value_counts().reindex(table.index, fill_value=0)
    return table.assign(name=table.index, labelled=labelled).to_dict("records")


def _groups(found: ClassFindings) -> dict[str, Any] | None:
    """A table for the second of two classes, or else for each of the largest."""
    if found.groups is None:
        return None
    (groups, shares), classes = found.groups, found.data.classes
    shown = np.sort(np.argsort(-found.shares["share"].to_numpy())[:_MOST_GROUP_TABLES])
    tables = []
    for k in [1] if len(classes) == 2 else shown:
        table = class_by_group(found.fit, groups, shares, k)
        rows = table.assign(name=table.index)[:_MOST_GROUPS].to_dict("records")
        below = None if table["low"].hasnans else found.ranked_below(of_class(shares, k), groups)
        tables.append((classes[k], rows, below))
    return {
        "tables": tables,
        "n": len(groups.values),
        "on_gold": shares.on_gold,
        "unsampled": groups.values[shares.unsampled][:_MOST_GROUPS],
    }


def _plan(found: ClassFindings) -> dict[str, Any]:
    curve, votes = plan(found.idata), found.labels["votes"]
    now, enough = votes[votes > 0].mean(), curve.index[curve["enough"]]
    floor, most = min(np.floor(10 * curve["low"].min()) / 10, 0.9), max(curve.index[-1], now)
    heights = (1 - curve[["accuracy", "low", "high"]]) / (1 - floor)
    return {
        "points": list(
            zip(
                curve.index,
                curve["accuracy"],
                np.log(curve.index) / np.log(most),
                heights.to_numpy(),
                strict=True,
            )
        ),
        "ticks": [
            (level, (1 - level) / (1 - floor)) for level in np.arange(floor, 1.01, 0.1).round(1)
        ],
        "now": now,
        "now_across": np.log(now) / np.log(most),
        "enough": enough[0] if len(enough) else None,
        "at_enough": curve["accuracy"][enough[0] if len(enough) else curve.index[-1]],
    }


def _mistakes(found: ClassFindings) -> list[dict[str, Any]]:
    """The commonest pairs of a true class and another answer."""
    codes, classes = found.data.codes, found.data.classes
    votes = csr_array(
        (np.ones(len(codes.label)), codes.label, codes.offsets), found.probabilities.shape
    )
    counts = (votes.T @ found.probabilities.to_numpy()).T
    wrong = counts * (1 - np.eye(len(classes)))
    cells = np.argsort(-wrong, axis=None, kind="stable")[:_MOST_MISTAKES]
    return [
        {
            "true": classes[k],
            "given": classes[given],
            "votes": wrong[k, given],
            "rate": wrong[k, given] / counts[k].sum(),
        }
        for k, given in zip(*np.unravel_index(cells, wrong.shape), strict=True)
        if wrong[k, given] >= 1
    ]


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
    table = found.workers
    votes = table["votes"].to_numpy()
    busiest = np.argsort(-votes, kind="stable")[: min(_MOST_WORKERS, np.count_nonzero(votes))]
    flagged = np.flatnonzero(table["flag"] != "")
    named = flagged[np.argsort(-votes[flagged], kind="stable")][:_MOST_SUSPECTS]
    decades = max(int(np.ceil(np.log10(votes.max()))), 1)

    def rows(positions: Any) -> list[dict[str, Any]]:
        some = table.iloc[positions]
        return some.assign(name=some.index, across=np.log10(some["votes"]) / decades).to_dict(
            "records"
        )

    return {
        "suspects": rows(named),
        "n_suspects": len(flagged),
        "their_share": votes[flagged].sum() / votes.sum(),
        "listed": rows(busiest),
        "n_voters": int(np.count_nonzero(votes)),
        "accuracy": np.average(table["accuracy"], weights=votes),
        "decades": decades,
    }
