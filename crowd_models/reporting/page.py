"""One self-contained HTML page. Its charts are CSS and SVG, which cost nothing to draw."""

from importlib.metadata import version
from pathlib import Path

import jinja2
import xarray as xr

from crowd_models._util.names import short
from crowd_models._util.types import File
from crowd_models._util.wording import counted
from crowd_models._util.writing import writing_file
from crowd_models.data.item_tables import Groups, aligned, indexed
from crowd_models.data.kind import kind_of
from crowd_models.reporting.findings import Findings

_NAME_WIDTH, _TEXT_WIDTH = 160, 300


def report(
    idata: xr.DataTree, path: File, *, text: Groups | None = None, pairs: Groups | None = None
) -> None:
    """Write one HTML page on a fit: the verdict, the items to review, and the workers to look at.

    The page needs no network and runs no script.

    Parameters
    ----------
    idata
        A fit of any kind of answer.
    path
        The file to write. An earlier file stays whole until the new one is.
    text
        The items' text, as a Series by item id. It is shown beside the items that the page lists.
    pairs
        As in `contrast`, for a fit with groups.

    Examples
    --------
    >>> cm.report(fit, "report.html")
    """
    found = kind_of(idata).findings(idata)
    for name, values in {"text": text, "pairs": pairs}.items():
        if values is not None:
            column = aligned(name, indexed(name, values, one_column=True), found.data.items)
            found.notes[name] = column.iloc[:, 0].set_axis(found.data.items).dropna()
    write_page(found, path)


def write_page(found: Findings, path: File) -> None:
    """`report`, from findings that may already be at hand."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "flag": lambda code: code.replace("_", " ").capitalize(),
        "number": "{:,.0f}".format,
        "percent": _percent,
        "position": lambda share: f"{100 * share:.2f}%",
        "short": lambda name: short(name, _NAME_WIDTH),
    }
    environment.globals["text_of"] = lambda item: short(found.text_of(item), _TEXT_WIDTH)
    page = environment.get_template(f"kinds/{kind_of(found.idata).name}/page.html").render(
        found=found,
        data=found.data,
        version=version("crowd-models"),
        n_items=len(found.data.items),
        **found.sections(),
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
