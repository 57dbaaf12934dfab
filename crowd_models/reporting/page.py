"""One self-contained HTML page. Its charts are CSS and SVG, which cost nothing to draw."""

from collections import Counter
from importlib.metadata import version
from typing import Any

import jinja2
import numpy as np
import xarray as xr

from crowd_models._util.arrays import tied_for_best
from crowd_models._util.names import short
from crowd_models._util.types import File
from crowd_models._util.wording import counted
from crowd_models._util.writing import writing_file
from crowd_models.checks.suspects import Reason, suspects
from crowd_models.data.tallies import vote_shares
from crowd_models.reporting.findings import Findings
from crowd_models.summaries.labels import SURE, least_sure

# These bound the page's size, whatever the data's.
_MOST_CLASSES = 50
_MOST_ITEMS = 20
_MOST_ANSWERS = 4
_MOST_SUSPECTS = 500
_MOST_WORKERS = 1000
_NAME_WIDTH = 160

_BANDS = {"Sure": SURE, "Likely": 0.8, "Unsure": 0.6, "Open": 0}


def report(idata: xr.DataTree, path: File) -> None:
    """Write one HTML page on a fit: the verdict, the items to review, and the workers to look at.

    The page needs no network and runs no script.

    Parameters
    ----------
    idata
        A fit.
    path
        The file to write. An earlier file stays whole until the new one is.

    Examples
    --------
    >>> cm.report(fit, "report.html")
    """
    write_page(Findings(idata), path)


def write_page(found: Findings, path: File) -> None:
    """`report`, from findings that may already be at hand."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("crowd_models", "reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "number": "{:,.0f}".format,
        "percent": _percent,
        "position": lambda share: f"{100 * share:.2f}%",
        "short": lambda name: short(name, _NAME_WIDTH),
    }
    page = environment.get_template("page.html").render(
        found=found,
        data=found.data,
        version=version("crowd-models"),
        classes=_classes(found),
        labels=_labels(found),
        majority=_against_majority(found),
        review=_review(found),
        crowd=_crowd(found),
    )
    with writing_file(path) as draft:
        draft.write_text(page, "utf-8")


def _percent(share: float, digits: int = 0) -> str:
    """Rounding never makes all or nothing out of something else."""
    step = 10.0 ** (-digits - 2)
    if 0 < share < step / 2:
        return f"<{step:.{digits}%}"
    if 1 - step / 2 <= share < 1:
        return f">{1 - step:.{digits}%}"
    return f"{share:.{digits}%}"


def _classes(found: Findings) -> list[dict[str, Any]]:
    table = found.largest_classes(_MOST_CLASSES)
    labelled = found.labels["label"].value_counts().reindex(table.index, fill_value=0)
    return table.assign(name=table.index, labelled=labelled).to_dict("records")


def _labels(found: Findings) -> dict[str, Any]:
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


def _against_majority(found: Findings) -> dict[str, int]:
    leading = tied_for_best(vote_shares(found.data))
    final = found.data.classes.get_indexer(found.labels["label"])
    follows = leading[np.arange(len(final)), final]
    voted = found.labels["votes"].to_numpy() > 0
    tied = voted & (leading.sum(axis=1) > 1) & ~found.labels["tie"].to_numpy()
    return {"overruled": int((~follows).sum()), "ties": int((follows & tied).sum())}


def _review(found: Findings) -> list[dict[str, Any]]:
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


def _crowd(found: Findings) -> dict[str, Any]:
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
