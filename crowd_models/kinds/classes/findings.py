"""What the report and the command line show of a fit of classes."""

from __future__ import annotations

from collections import Counter
from math import comb

import numpy as np
import pandas as pd

from crowd_models._util.arrays import tied_for_best
from crowd_models.core.fit import remembered
from crowd_models.core.kind import ByGroup, Page
from crowd_models.core.layout import prompts_of
from crowd_models.data.ids import Column
from crowd_models.io.writing import with_probabilities
from crowd_models.kinds.classes.posterior import ClassFit
from crowd_models.kinds.classes.results.groups import (
    MOST_SHARES,
    UNCHECKED,
    GroupShares,
    group_shares,
    of_class,
)
from crowd_models.kinds.classes.results.labels import label_probabilities, labels, least_sure
from crowd_models.kinds.classes.results.prevalence import class_by_group, prevalence, table_by_group
from crowd_models.kinds.classes.results.workers import workers
from crowd_models.kinds.classes.tallies import by_row, vote_shares
from crowd_models.reporting.tables import (
    CI_PROB,
    CONTRASTS,
    GROUPS,
    MOST_LINES,
    SURE,
    Row,
    clear_differences,
    not_compared,
    ranked_below,
    share_lines,
    template_beside,
)
from crowd_models.stats.design import ENOUGH_GOLD
from crowd_models.stats.differences import MOST_GROUPS, differences

# These bound the page's size, whatever the data's.
_MOST_CLASSES = 50
_MOST_GROUPS = 60
_MOST_GROUP_TABLES = 4
_MOST_MISTAKES = 8
_MOST_ITEMS = 20
_MOST_ANSWERS = 4
_MOST_SUSPECTS = 500
_MOST_WORKERS = 1000
_MOST_CONTRASTS = 50_000
# Calibration allows for these, and its labels do not depend on how well any chains mixed.
_CALIBRATED_FOR = ("copies", "contradicted_gold", "gold_disagrees", "r_hat")
_BANDS = {"Sure": SURE, "Likely": 0.8, "Unsure": 0.6, "Open": 0}


@remembered
def _shares(fit: ClassFit) -> pd.DataFrame:
    return prevalence(fit, None, CI_PROB)


@remembered
def _own_groups(fit: ClassFit) -> tuple[Column, GroupShares] | None:
    known = fit.data.covariates
    if "groups" not in known or len(known.group_names) > MOST_SHARES:
        return None
    groups = Column(known["groups"], known.group_names)
    return groups, group_shares(fit, groups)


def largest_classes(fit: ClassFit, n: int) -> pd.DataFrame:
    """At most ``n`` rows of `prevalence`, with each class's share of the votes as ``voted``."""
    votes = np.bincount(fit.data.codes.label, minlength=len(fit.data.classes))
    table = _shares(fit).assign(voted=votes / votes.sum())
    return table if len(table) <= n else table.nlargest(n, "share")


def results(fit: ClassFit) -> pd.DataFrame:
    return with_probabilities(labels(fit), label_probabilities(fit, True))


def counts(fit: ClassFit) -> dict[str, int]:
    n_sure = int((labels(fit)["probability"] >= SURE).sum())
    return {"classes": len(fit.data.classes), "sure": n_sure}


def lines(fit: ClassFit) -> list[str]:
    shares = share_lines(_shares(fit), "Class shares", "classes")
    if not fit.info.has_votes:
        return shares
    n_sure = counts(fit)["sure"]
    sure = f"{n_sure:,} of {len(fit.data.items):,} labels have a probability of {SURE} or more."
    return [*shares, sure]


def by_group(fit: ClassFit) -> ByGroup:
    """Where the groups cannot be compared, the lines say why: the fit is still worth keeping."""
    if "groups" not in fit.data.covariates:
        return ByGroup({}, [])
    own = _own_groups(fit)
    if own is None:
        return not_compared({}, [], f"There are more than {MOST_SHARES:,}.")
    groups, shares = own
    classes = fit.data.classes
    table = table_by_group(fit, groups, shares, CI_PROB)
    tables = {GROUPS: table.reset_index()}
    lines = list[str]()
    n = len(groups.values)
    compared = [1] if len(classes) == 2 else range(len(classes))
    for k in compared if len(compared) * min(n, MOST_LINES) <= 2 * MOST_LINES else []:
        title = f"Share of {str(classes[k])!r} by group"
        lines += ["", *share_lines(table.iloc[k :: len(classes)].droplevel(1), title, "groups")]
    lines = lines or ["", f"Each group's class shares are in {GROUPS}."]
    if not 2 <= n <= MOST_GROUPS or len(compared) * comb(n, 2) > _MOST_CONTRASTS:
        limits = f"2 to {MOST_GROUPS} groups, and at most {_MOST_CONTRASTS:,} differences"
        return not_compared(tables, lines, f"That needs {limits}.")
    if table["low"].hasnans:
        return not_compared(tables, lines, "A point estimate needs --calibrate, or gold.")
    prompts = prompts_of(fit)
    each = [differences(of_class(shares, k), groups, prompts, CI_PROB) for k in compared]
    gaps = pd.concat(each, keys=classes[compared], names=["class"]).reset_index()
    lines += ["", *clear_differences(gaps, "{:.1%}".format), *[UNCHECKED] * (not shares.on_gold)]
    return ByGroup(tables | {CONTRASTS: gaps}, lines)


def page(fit: ClassFit) -> Page:
    values = {
        "classes": _classes(fit),
        "groups": _groups(fit),
        "mistakes": _mistakes(fit),
        "labels": _labels(fit),
        "majority": _against_majority(fit),
        "review": _review(fit),
        "crowd": _crowd(fit),
    }
    return Page(template_beside(__file__), values, _CALIBRATED_FOR if fit.info.calibrated else ())


def _classes(fit: ClassFit) -> list[Row]:
    table = largest_classes(fit, _MOST_CLASSES)
    labelled = labels(fit)["label"].value_counts().reindex(table.index, fill_value=0)
    return table.assign(name=table.index, labelled=labelled).to_dict("records")


def _groups(fit: ClassFit) -> Row | None:
    """A table for the second of two classes, or else for each of the largest."""
    own = _own_groups(fit)
    if own is None:
        return None
    groups, shares = own
    classes = fit.data.classes
    shown = np.sort(np.argsort(-_shares(fit)["share"].to_numpy())[:_MOST_GROUP_TABLES])
    tables = []
    for k in [1] if len(classes) == 2 else shown:
        table = class_by_group(fit, groups, shares, k)
        rows = table.assign(name=table.index)[:_MOST_GROUPS].to_dict("records")
        below = None if table["low"].hasnans else ranked_below(fit, of_class(shares, k), groups)
        tables.append((classes[k], rows, below))
    return {
        "tables": tables,
        "n": len(groups.values),
        "on_gold": shares.on_gold,
        "enough_gold": ENOUGH_GOLD,
        "unsampled": groups.values[shares.unsampled][:_MOST_GROUPS],
    }


def _mistakes(fit: ClassFit) -> list[Row]:
    """The commonest pairs of a true class and another answer."""
    codes = fit.data.codes
    classes = fit.data.classes
    counts = by_row(codes, codes.label, len(classes), label_probabilities(fit, True).to_numpy()).T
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


def _labels(fit: ClassFit) -> Row:
    """How sure the labels are. Gold items count as sure."""
    probability = labels(fit)["probability"].to_numpy()
    gold = fit.data.codes.gold >= 0
    floors = list(_BANDS.values())
    counts = np.histogram(probability, [*floors[::-1], np.inf])[0][::-1]
    # The chance of each label being wrong, added up from the least sure.
    errors = np.cumsum(1 - np.sort(probability))
    return {
        "bands": list(zip(_BANDS, floors, [None, *floors[:-1]], counts, strict=True)),
        "sure": int(counts[0]),
        "gold": int(gold.sum()),
        "unvoted": int(((labels(fit)["votes"] == 0) & ~gold).sum()),
        "errors": round(errors[-1]),
        "holding_half": int(np.searchsorted(errors, errors[-1] / 2)) + 1,
    }


def _against_majority(fit: ClassFit) -> dict[str, int]:
    leading = tied_for_best(vote_shares(fit.data))
    final = fit.data.classes.get_indexer(labels(fit)["label"])
    follows = leading[np.arange(len(final)), final]
    voted = labels(fit)["votes"].to_numpy() > 0
    tied = voted & (leading.sum(axis=1) > 1) & ~labels(fit)["tie"].to_numpy()
    return {"overruled": int((~follows).sum()), "ties": int((follows & tied).sum())}


def _review(fit: ClassFit) -> list[Row]:
    """The least sure items, with the votes that they got."""
    data = fit.data
    rows = []
    for i in least_sure(labels(fit), _MOST_ITEMS):
        probabilities = label_probabilities(fit, True).iloc[i].nlargest(2)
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


def _crowd(fit: ClassFit) -> Row:
    table = workers(fit, CI_PROB)
    votes = table["votes"].to_numpy()
    busiest = np.argsort(-votes, kind="stable")[: min(_MOST_WORKERS, np.count_nonzero(votes))]
    flagged = np.flatnonzero(table["flag"] != "")
    named = flagged[np.argsort(-votes[flagged], kind="stable")][:_MOST_SUSPECTS]
    decades = max(int(np.ceil(np.log10(votes.max()))), 1)

    def rows(positions: np.ndarray) -> list[Row]:
        some = table.iloc[positions]
        across = np.log10(some["votes"]) / decades
        return some.assign(name=some.index, across=across).to_dict("records")

    return {
        "suspects": rows(named),
        "n_suspects": len(flagged),
        "their_share": votes[flagged].sum() / votes.sum(),
        "listed": rows(busiest),
        "n_voters": int(np.count_nonzero(votes)),
        "accuracy": np.average(table["accuracy"], weights=votes),
        "decades": decades,
    }
