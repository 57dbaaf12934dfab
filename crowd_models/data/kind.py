"""What kind of answer some data or a fit has, and what the rest of the package can ask of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from importlib import import_module
from inspect import signature
from typing import Any, cast

from crowd_models._util.errors import InputError

KINDS = ("classes", "ratings", "comparisons", "tags")
COORDINATE = "answers"
"""The coordinate of ``constant_data`` that names a fit's kind. Fits of classes have none."""

_USES = {
    "classes": "labels, label_probabilities, prevalence",
    "ratings": "scores, contrast",
    "comparisons": "scores",
    "tags": "labels, label_probabilities, prevalence",
}


@dataclass(frozen=True)
class Kind:
    """A folder in `crowd_models.kinds`. What its ``__init__.pyi`` names is loaded on first use.

    Every kind has the names that are declared here. It also has one for each other public function
    that has a meaning for it, which `does` finds.
    """

    name: str

    @property
    def models(self) -> Mapping[str, Any]:
        """Its models by name, each with a ``factory``."""
        return self.does("MODELS")

    @property
    def methods(self) -> tuple[str, ...]:
        """Those of `sample` that suit its models. The command line uses the first."""
        return self.does("METHODS")

    @property
    def read_fit(self) -> Callable[..., Any]:
        """``(idata)``: the fit as checked arrays, with ``data``, ``info`` and ``draws``."""
        return self.does("read_fit")

    @property
    def prepare_run(self) -> Callable[..., Any]:
        """``(model)``: the `inference.run.Job` that the runner needs."""
        return self.does("prepare_run")

    @property
    def findings(self) -> Any:
        """Its subclass of `reporting.findings.Findings`, for the report and the command line."""
        return self.does("FINDINGS")

    @property
    def simulate(self) -> Callable[..., Any]:
        """``(model_name, design, rng, **given)``: the answers, the truth and the variables."""
        return self.does("simulate")

    def does(self, function: str) -> Any:
        """This kind's own version of a public function, or else the one in ``shared``."""
        for name in self.name, "shared":
            if function in (folder := import_module(f"crowd_models.kinds.{name}")).__all__:
                return getattr(folder, function)
        raise self.refusal(function)

    def refusal(self, what: str = "This function") -> InputError:
        return InputError(
            f"{what} is not defined for {self.name}. For {self.name}, use aggregate, and then "
            f"{_USES[self.name]}, workers, diagnose, evaluate and report."
        )


CLASSES = Kind("classes")


def kind_of(subject: Any) -> Kind:
    """The kind of some data, a model or a fit. Anything else, such as a table, is of classes."""
    if "vote_label" in getattr(subject, "__dict__", {}).get("named_vars", ()):
        subject = subject["vote_label"].tag.annotations
    if isinstance(kind := getattr(type(subject), "kind", None), Kind):
        return kind
    constants = getattr(type(subject), "children", None) and subject.children.get("constant_data")
    if constants is None or COORDINATE not in constants.coords:
        return CLASSES
    if (name := str(constants.coords[COORDINATE].item())) not in KINDS:
        raise InputError(
            f"This fit is of {name!r}, which this release lacks. Upgrade crowd_models."
        )
    return Kind(name)


def for_each_kind[F: Callable[..., Any]](function: F) -> F:
    """Mark a public function whose body is for classes. Other kinds have their own, or refuse."""
    first = next(iter(signature(function).parameters))

    @wraps(function)
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        args = (kwargs.pop(first),) if not args and first in kwargs else args
        if not args or (kind := kind_of(args[0])) == CLASSES:
            return function(*args, **kwargs)
        return kind.does(function.__name__)(*args, **kwargs)

    return cast(F, dispatch)


def need_classes(subject: Any) -> None:
    """The one guard of all that is defined for classes alone."""
    if (kind := kind_of(subject)) != CLASSES:
        raise kind.refusal()


def kind_with_model(name: str) -> Kind:
    for kind in map(Kind, KINDS):
        if name in kind.models:
            return kind
    known = [model for kind in KINDS for model in Kind(kind).models]
    raise InputError(f"There is no model {name!r}. Choose from {', '.join(known)}.")
