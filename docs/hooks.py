"""MkDocs hook: list the public names on the reference page, for mkdocstrings to fill in."""

import inspect
from collections.abc import Iterator

import griffe

import crowd_models as cm

MARKER = "<!-- public names -->"
METHODS = ("from_long", "from_wide", "from_rankings", "select", "to_frame")
RESULTS = (  # what public functions return, under no public name
    "crowd_models.stats.agreement.Agreement",
    "crowd_models.core.diagnosis.Diagnosis",
    "crowd_models.api.gating.Gate",
    "crowd_models.kinds.classes.results.goodness.GoodnessOfFit",
    "crowd_models.core.choosing.Progress",
)


class SharedParameters(griffe.Extension):
    """The factories' docstrings are filled in on import, so their source lacks some text."""

    def on_function_instance(self, *, func: griffe.Function, **_: object) -> None:
        if func.docstring and any("with_shared_docs" in str(d.value) for d in func.decorators):
            func.docstring.value = inspect.getdoc(getattr(cm, func.name))


def entries() -> Iterator[str]:
    for prefix, module in ("cm", cm), ("cm.plots", cm.plots), ("cm.estimators", cm.estimators):
        for name in sorted(module.__all__, key=str.lower):
            value = getattr(module, name)
            if inspect.ismodule(value):
                continue
            methods = [method for method in METHODS if hasattr(value, method)]
            heading = f"{prefix}.{name}"
            options = {"heading": heading, "members": methods, "inherited_members": methods}
            yield f"::: {value.__module__}.{value.__name__}\n    options: {options}\n"
    for path in RESULTS:
        options = {"heading": path.split(".")[-1], "members": []}
        yield f"::: {path}\n    options: {options}\n"


def on_page_markdown(markdown: str, **_: object) -> str:
    return markdown.replace(MARKER, "\n".join(entries())) if MARKER in markdown else markdown
