"""What the commands of a labelling job say: review, export, plan and history."""

import warnings
from pathlib import Path

import pandas as pd

import crowd_models as cm
from crowd_models._util.errors import counted
from crowd_models.api.reviewing import acceptance
from crowd_models.cli.files import Result
from crowd_models.cli.flags import Values
from crowd_models.cli.reading import load
from crowd_models.core.choosing import Progress
from crowd_models.core.fit import Fit
from crowd_models.core.kind import CanReview, kind_of
from crowd_models.data.periods import MOST_BATCHES
from crowd_models.io.writing import NO_TAGS
from crowd_models.reporting.tables import MOST_LINES, aligned
from crowd_models.reporting.trend import decline

_ALONE = {"votes only": "expert_cost", "expert only": "vote_cost"}
"""The price that each of these plans goes without."""


def review(path: Path, n: int, random: int, out: Path | None, seed: int | None) -> Result:
    fit = load(path)
    sheet = cm.review(fit.idata, n, random, random_seed=seed)
    n_random = int((sheet["chosen"] == "random").sum())
    remarks = [
        f"Chose {counted(len(sheet) - n_random, 'doubtful item')}, and {n_random:,} at random.",
        "Have the column truth filled in from the top, and give the file to fit with --continue "
        "and --gold. Blank rows do not count.",
    ]
    if kind_of(fit.data).form.cell == "set":
        remarks.append(f"Tags are joined as the workers' are. For no tags, write {NO_TAGS}.")
    return Result(tables={out: sheet}, remarks=remarks)


def sheet_of(fit: Fit, progress: Progress) -> pd.DataFrame:
    """The items that are not done. Where an expert cannot answer in a cell, only their scores."""
    if not isinstance(kind_of(fit.data), CanReview):
        return progress.for_expert
    return cm.review(fit.idata, len(progress.for_expert))


def export(path: Path, threshold: float, only_accepted: bool, out: Path | None) -> Result:
    fit = load(path)
    table = cm.export(fit.idata, threshold)
    n = {
        status: int((table["status"] == status).sum()) for status in ("gold", "accepted", "review")
    }
    remarks = [
        f"Of {counted(len(table), 'item')}, {n['gold']:,} are gold, {n['accepted']:,} are accepted "
        f"at a probability of {threshold:g} or more, and {n['review']:,} are left to review."
    ]
    classes = acceptance(fit, table)
    if classes is not None and n["review"] < len(table):
        shown = classes.nlargest(MOST_LINES, "of_items")
        figures = [
            f"{row.labelled:8,}  {row.accepted:16,}  {row.of_items:8.1%}  {row.of_accepted:11.1%}"
            for row in shown.itertuples()
        ]
        heading = "labelled  gold or accepted  of items  of accepted"
        remarks += aligned(["", *shown.index], [heading, *figures])
    rows = table[table["status"] != "review"] if only_accepted else table
    return Result(tables={out: rows}, remarks=remarks, figures=n | {"classes": classes})


def curve(path: Path, out: Path | None) -> Result:
    table = cm.plan(load(path).idata)
    figures = [f"{r.accuracy:6.1%}  ({r.low:.1%} to {r.high:.1%})" for r in table.itertuples()]
    advice = f"More votes still help at {table.index[-1]} per item."
    if table["enough"].any():
        enough = counted(table["enough"].idxmax(), "vote")
        advice = f"Past {enough} per item, twice as many would gain little."
    heading = "Expected accuracy on new items, with no expert, by votes per item (90% intervals):"
    more = "For the items at hand, give --budget or --target."
    lines = [heading, *aligned(table.index, figures), advice, more]
    return Result(lines, {out: table} if out else {}, figures={"rows": table})


def plan(path: Path, money: Values, out: Path | None) -> Result:
    """The best plan, beside those that buy only votes or only an expert's time."""
    fit = load(path)
    table = cm.plan(fit.idata, **money)
    [best] = table.to_dict("records")
    rows = {"best": best}
    if money.keys() >= set(_ALONE.values()):
        for title, unused in _ALONE.items():
            with warnings.catch_warnings(action="ignore"):  # its row shows if it misses a target
                alone: Values = money | {unused: None}
                [rows[title]] = cm.plan(fit.idata, **alone).to_dict("records")
    figures = [
        f"{row['votes']:9,}  {row['experts']:9,}  {row['cost']:11,.2f}  {row['accuracy']:8.1%}  "
        f"({row['low']:.1%} to {row['high']:.1%})"
        for row in rows.values()
    ]
    heading = "    votes  to expert         cost  accuracy  (90% interval)"
    steps = [f"next -n {best['votes']}"] * bool(best["votes"])
    steps += [f"review -n {best['experts']}"] * bool(best["experts"])
    advice = f"Run {', add the votes to the fit, and then run '.join(steps)}."
    lines = [
        f"About {best['now']:.1%} of the labels are right now.",
        *aligned(["", *rows], [heading, *figures]),
        advice if steps else "There is nothing to buy.",
    ]
    return Result(lines, {out: table} if out else {}, figures=best)


def history(path: Path, out: Path | None) -> Result:
    fit = load(path)
    batches = cm.history(fit.idata, by_worker=False)
    workers = cm.history(fit.idata)
    formats = {"quality": "{:.1%}".format, "accuracy": "{:.1%}".format, "alpha": "{:.2f}".format}
    shown = batches.drop(columns=["alpha_low", "alpha_high"]).reset_index()
    lines = [shown.to_string(index=False, formatters=formats, na_rep="-"), ""]

    busiest = workers["answers"].groupby("worker").sum().nlargest(MOST_LINES).index
    quality = workers["quality"].unstack("batch").loc[busiest, batches.index[-MOST_BATCHES:]]
    lines += [
        "The quality of the busiest workers. With --out, all are written, with intervals.",
        quality.rename_axis(columns=None).to_string(float_format="{:.0%}".format, na_rep="-"),
    ]
    if worse := decline(fit):
        lines += ["", worse]
    figures = {"batches": batches, "workers": workers, "has_declined": bool(worse)}
    return Result(lines, {out: workers.reset_index()} if out else {}, figures=figures)
