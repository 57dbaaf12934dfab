"""What a kind of answer provides, and how the kind of some data, a model or a fit is found.

Each folder in `crowd_models.kinds` exports ``KIND``. That is a `Kind`, and also any of the
protocols below it. A public function asks for the protocol that it needs, with `able_to`.
"""

from __future__ import annotations

import pkgutil
from abc import abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arguments import File, Seed, Settings, TableLike, Truth
from crowd_models._util.errors import InputError
from crowd_models.data.answers import LABEL, Answers
from crowd_models.data.item_tables import Groups, ItemTables

if TYPE_CHECKING:
    import pymc as pm
    from sklearn.base import BaseEstimator

    from crowd_models.core.choosing import Progress, Wanted
    from crowd_models.core.diagnosis import Diagnosis, Mixing
    from crowd_models.core.fit import Draws, Fit
    from crowd_models.core.planning import Prospects
    from crowd_models.data.ids import Column
    from crowd_models.data.values import Form
    from crowd_models.io.files import Files
    from crowd_models.io.options import Options
    from crowd_models.io.rows import Rows
    from crowd_models.stats.agreement import Units
    from crowd_models.stats.gap import Opinions
    from crowd_models.stats.scores import Scores

DEFAULT_KIND = "classes"
"""The kind of a plain table, and of a fit that names none."""
COORDINATE = "answers"
"""The coordinate of ``constant_data`` that names a fit's kind."""
_RESULTS = ("labels", "label_probabilities", "prevalence", "scores", "contrast", "predict")

_kinds: dict[str, Kind] = {}


class RunOptions(NamedTuple):
    """The arguments of `aggregate` that say how to fit."""

    method: str | None
    sampling: dict[str, int]
    """Those of ``draws``, ``tune`` and ``chains`` that were given."""
    priors: Settings
    classifier: BaseEstimator | None
    random_seed: Seed
    progressbar: bool


class Plan(NamedTuple):
    """The arguments of `sample`, checked."""

    draws: int
    tune: int | None
    chains: int
    cores: int
    seed: int
    progressbar: bool
    max_bytes: float


class Run(NamedTuple):
    """What a sampler returns."""

    posterior: xr.Dataset
    sample_stats: xr.Dataset
    mixing: Mixing
    options: dict[str, int]


class StudyDesign(NamedTuple):
    """Who answers what in a simulated study. The arrays have an entry per answer, by item."""

    items: pd.Index
    workers: pd.Index
    item: np.ndarray
    worker: np.ndarray
    n_classes: int | None


class Simulation(NamedTuple):
    """The answers, each item's truth, and the values of the model's variables."""

    data: Answers
    truth: pd.Series | pd.DataFrame
    parameters: Draws


class News(NamedTuple):
    """The arguments of `update` that add to a fit's data."""

    answers: Answers | TableLike | None
    gold: Truth | None
    gold_chosen: str | None
    tables: ItemTables
    classifier: BaseEstimator | None


class Page(NamedTuple):
    """A kind's part of the report."""

    template: str
    """Jinja source that extends ``reporting/page.html``."""
    values: Mapping[str, object]
    excused: Collection[str] = ()
    """The codes of the problems with which the results still stand."""


class ByGroup(NamedTuple):
    """What the command line writes and prints about a fit's groups."""

    tables: dict[str, pd.DataFrame]
    """By the name of their file."""
    lines: list[str]


class Checked(NamedTuple):
    """By answer: the positions of its item and its worker, and how well it agrees with the rest."""

    item: np.ndarray
    worker: np.ndarray
    quality: np.ndarray
    """Its mean runs from 0 to 1. It is NaN where there is nothing to check the answer against."""


class Kind[D: Answers](Protocol):
    """What every kind of answer provides. ``D`` is its data type, which stores itself."""

    data_type: type[D]
    form: Form
    results_file: str

    @property
    def name(self) -> str:
        return self.data_type.kind

    @property
    @abstractmethod
    def models(self) -> Sequence[str]:
        """The names of its models. `aggregate` fits the first."""

    @property
    def samplers(self) -> Mapping[str, Callable[..., Run]]:
        """``(model, plan, **options)``, by method. The command line uses the first."""
        return {}

    def factory(self, model: str, /) -> Callable[..., pm.Model]:
        raise refusal(self.name, "A PyMC model")

    def parse(self, rows: Rows, options: Options, /) -> D:
        """The answers in what the readers found. A kind that `ReadsFiles` needs none of this."""
        raise refusal(self.name, "Reading a file")

    @abstractmethod
    def simulate(
        self, model: str, design: StudyDesign, given: Settings, rng: np.random.Generator, /
    ) -> Simulation: ...

    @abstractmethod
    def aggregate(self, data: D, run: RunOptions, /) -> xr.DataTree:
        """The recommended fit."""

    @abstractmethod
    def checked(self, fit: Fit[D], /) -> Fit[D]:
        """A fit that has just been read, refused unless its draws suit its model and answers."""

    def completed(self, idata: xr.DataTree, /) -> xr.DataTree:
        """A result of `sample`, with draws of anything that its model had summed out."""
        return idata

    def upgraded(self, fit: Fit[D], /) -> xr.DataTree:
        """A fit in an earlier format, with whatever today's methods need."""
        return fit.idata

    @abstractmethod
    def results(self, fit: Fit[D], /) -> pd.DataFrame:
        """By item, for `results_file`."""

    @abstractmethod
    def workers(self, fit: Fit[D], ci_prob: float, /) -> pd.DataFrame: ...

    @abstractmethod
    def diagnose(self, fit: Fit[D], /) -> Diagnosis: ...

    @abstractmethod
    def evaluate(self, fit: Fit[D], truth: Truth, /) -> Scores: ...

    @abstractmethod
    def units(self, data: D, /) -> Units:
        """The answers as `agreement` sees them."""

    @abstractmethod
    def page(self, fit: Fit[D], /) -> Page: ...

    @abstractmethod
    def lines(self, fit: Fit[D], /) -> list[str]:
        """The main results, for the terminal."""

    def counts(self, fit: Fit[D], /) -> dict[str, int]:
        """Its own columns in a summary of several fits."""
        return {}


@runtime_checkable
class ReadsFiles[D: Answers](Protocol):
    """A kind whose answers do not fit in one cell of a table."""

    def read(
        self, files: Files, gold: Truth | File | int | None, options: Options, /
    ) -> tuple[D, dict[str, pd.Series]]:
        """The answers, and what the columns in ``options.about`` hold, by item."""

    def read_truth(self, path: File, options: Options, /) -> pd.DataFrame: ...


@runtime_checkable
class CanWrite[D: Answers](Protocol):
    def training_files(self, fit: Fit[D], /) -> Mapping[str, Callable[[], str]]:
        """By the suffix of a file's name, what makes its content."""


@runtime_checkable
class HasCandidates[D: Answers](Protocol):
    def candidates(self, data: D, /) -> Answers: ...


@runtime_checkable
class HasLabels[D: Answers](Protocol):
    def labels(self, fit: Fit[D], /) -> pd.DataFrame: ...

    def label_probabilities(self, fit: Fit[D], calibrated: bool, /) -> pd.DataFrame: ...


@runtime_checkable
class HasShares[D: Answers](Protocol):
    def prevalence(self, fit: Fit[D], by: Groups | None, ci_prob: float, /) -> pd.DataFrame: ...


@runtime_checkable
class HasPositiveClass[D: Answers](Protocol):
    def workers_for(self, fit: Fit[D], ci_prob: float, positive: Hashable, /) -> pd.DataFrame: ...


@runtime_checkable
class HasScores[D: Answers](Protocol):
    def scores(self, fit: Fit[D], by: Groups | None, ci_prob: float, /) -> pd.DataFrame: ...


@runtime_checkable
class HasGroups[D: Answers](Protocol):
    def contrast(
        self,
        fit: Fit[D],
        by: Groups | None,
        label: Hashable,
        pairs: Groups | None,
        ci_prob: float,
        /,
    ) -> pd.DataFrame: ...

    def by_group(self, fit: Fit[D], /) -> ByGroup:
        """For the groups that the fit was given. It is empty if there are none."""


@runtime_checkable
class HasOpinions[D: Answers](Protocol):
    def own_groups(self, fit: Fit[D], /) -> Column | None: ...

    def opinions(self, fit: Fit[D], groups: Column, label: Hashable, /) -> Opinions:
        """Of the value whose mean `gate` compares between groups."""

    def beliefs(self, fit: Fit[D], /) -> np.ndarray:
        """The fit's results as numbers, with a row for each item."""


@runtime_checkable
class CanPredict[D: Answers](Protocol):
    def predict(self, fit: Fit[D], news: News, /) -> pd.DataFrame: ...


@runtime_checkable
class CanUpdate[D: Answers](Protocol):
    def updated(self, fit: Fit[D], news: News, /) -> D:
        """The fit's answers, with all that is new."""


@runtime_checkable
class CanChoose[D: Answers](Protocol):
    def next_votes(self, fit: Fit[D], wanted: Wanted, /) -> pd.DataFrame: ...

    def progress(self, fit: Fit[D], threshold: float, /) -> Progress: ...


@runtime_checkable
class CanReview[D: Answers](Protocol):
    """A kind in which an item has one answer, which an expert can write in a cell."""

    def verdicts(self, fit: Fit[D], /) -> pd.DataFrame:
        """By item: its ``label``, the ``probability`` that it is right, and ``is_gold``."""


@runtime_checkable
class CanPlan[D: Answers](CanReview[D], Protocol):
    """A kind in which a label is right or wrong."""

    def prospects(self, fit: Fit[D], /) -> Prospects: ...

    def errors_apart(self, fit: Fit[D], items: np.ndarray, /) -> float:
        """The number of wrong labels to expect among one batch's items."""


@runtime_checkable
class HasCurve[D: Answers](Protocol):
    def curve(self, fit: Fit[D], ci_prob: float, /) -> pd.DataFrame:
        """The accuracy on new items, by their number of votes."""


@runtime_checkable
class HasHistory[D: Answers](Protocol):
    def checks(self, fit: Fit[D], /) -> Checked: ...


@runtime_checkable
class HasLikelihood[D: Answers](Protocol):
    def log_likelihoods(
        self, fit: Fit[D], draws: Callable[[int], np.ndarray], /
    ) -> tuple[pd.Index, np.ndarray]:
        """The units that cross-validation leaves out, and their log-likelihoods by draw and unit.

        ``draws`` gives the positions of the draws to use, for a number of units.
        """


@runtime_checkable
class HasReplicates[D: Answers](Protocol):
    def replicates(
        self, fit: Fit[D], items: pd.Index, positions: np.ndarray, /
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """A number that sums up each item's answers: as seen, and as simulated by draw and item.

        None if this fit cannot simulate them.
        """


def register(kind: Kind) -> None:
    """Add a kind that has no folder here."""
    _kinds[kind.name] = kind


def kind_names() -> list[str]:
    folders = pkgutil.iter_modules([str(Path(__file__).parents[1] / "kinds")])
    names = {folder.name for folder in folders if not folder.name.startswith("_")}
    return sorted(names | set(_kinds))


def kind_named(name: str) -> Kind:
    """A folder is imported on first use."""
    if name not in _kinds:
        if name not in kind_names():
            raise InputError(
                f"This fit is of {name!r}, which this release lacks. Upgrade crowd_models."
            )
        register(import_module(f"crowd_models.kinds.{name}").KIND)
    return _kinds[name]


def kind_with_model(model: str) -> Kind:
    for kind in map(kind_named, kind_names()):
        if model in kind.models:
            return kind
    known = [model for name in kind_names() for model in kind_named(name).models]
    raise InputError(f"There is no model {model!r}. Choose from {', '.join(known)}.")


def kind_of(subject: object) -> Kind:
    """The kind of some answers, a model or a fit."""
    return kind_named(_name_of_kind(subject))


def _name_of_kind(subject: object) -> str:
    if isinstance(subject, Answers):
        return subject.kind
    if isinstance(subject, xr.DataTree):
        constants = subject.children.get("constant_data")
        if constants is not None and COORDINATE in constants.coords:
            return str(constants.coords[COORDINATE].item())
    variables = getattr(subject, "__dict__", {}).get("named_vars", ())  # spares importing PyMC
    return variables[LABEL].tag.answers.kind if LABEL in variables else DEFAULT_KIND


def able_to[P](what: str, protocol: type[P], subject: object) -> P:
    """The kind of ``subject``, which must have this protocol if it is to do ``what``."""
    kind = kind_of(subject)
    if not isinstance(kind, protocol):
        raise refusal(kind.name, what)
    return kind


def need_kind(subject: object, name: str, what: str = "This function") -> None:
    """The guard of whatever is defined for one kind alone."""
    found = _name_of_kind(subject)
    if found != name:
        raise refusal(found, what)


def refusal(name: str, what: str) -> InputError:
    uses = [function for function in _RESULTS if hasattr(kind_named(name), function)]
    return InputError(
        f"{what} is not defined for {name}. For {name}, use aggregate, and then "
        f"{', '.join([*uses, 'workers'])}, diagnose, evaluate and report."
    )
