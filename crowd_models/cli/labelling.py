"""What the commands of a labelling job say: review, export, plan and history."""

from pathlib import Path

import pandas as pd

import crowd_models as cm
from crowd_models._util.errors import counted
from crowd_models.api.reviewing import acceptance
from crowd_models.cli.files import Result
from crowd_models.cli.reading import load
from crowd_models.core.choosing import Progress
from crowd_models.core.fit import Fit
from crowd_models.core.kind import CanReview, kind_of
from crowd_models.io.writing import NO_TAGS
from crowd_models.reporting.tables import MOST_LINES, aligned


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
