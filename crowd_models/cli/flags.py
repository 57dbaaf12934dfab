"""The groups of flags that commands share. Nothing slow is imported here."""
# ruff: noqa: RUF009, as `_flag` returns a `field`

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import wraps
from inspect import Parameter, Signature, isclass, signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from crowd_models._util.errors import InputError

MODELS = (
    "sturdy_worker, honest_worker, biased_worker, pooled_worker, community, mace, glad, "
    "correlated_worker, gaussian_worker, ordinal_worker, bradley_terry, tag_worker, spans, "
    "boxes, texts"
)
OUT = Path("crowd-models-out")
ENCODING = "utf-8-sig"
_SPELLINGS = {"header": "--no-header", "earlier": "--continue", "n": "-n"}

type Values = dict[str, Any]
"""By the name of a flag, or of the library's argument."""


def _flag(metavar: str, summary: str, *names: str, default: object = None, **more: Any) -> Any:
    option = typer.Option(*names, metavar=metavar or None, help=summary, show_default=False, **more)
    return field(default=default, metadata={"option": option})


def names_in(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _list(summary: str, metavar: str = "A,B") -> Any:
    return _flag(metavar, summary, parser=names_in)


@dataclass(frozen=True)
class Flags:
    """A command's parameter of such a type stands for a flag per field."""

    def given(self) -> Values:
        changed = [each.name for each in fields(self) if getattr(self, each.name) != each.default]
        return {name: getattr(self, name) for name in changed}


@dataclass(frozen=True)
class Reading(Flags):
    """The arguments of `read`."""

    format: str | None = _flag("NAME", "long, wide, by_worker or a platform (default: recognised)")
    answers: str | None = _flag("KIND", "what kind of answer the file holds (default: classes)")
    item: str | None = _flag("COLUMN[,COLUMN]", "a name, a position from 0, or an export's field")
    worker: str | None = _flag("COLUMN", "or `filename`, for one file per worker")
    label: str | None = _flag("COLUMN", "or the question, in an export")
    time: str | None = _flag("COLUMN", "dates or batches, to find workers who changed")
    prompt: str | None = _flag("COLUMN", "of comparisons: what the two answers share")
    workers: Sequence[str] | None = _list("the columns of votes in a wide table")
    where: list[str] | None = _flag("COLUMN[!]=VALUE", "the rows to read; it can be repeated")
    no_header: bool = _flag("", "the first row holds votes", "--no-header", default=False)
    gold: str | None = _flag("FILE|COLUMN", "known answers for some items")
    gold_chosen: str | None = _flag("random|doubtful|by_class", "how those items were chosen")
    classes: Sequence[str] | None = _list("every class, in order")
    repeats: Literal["keep", "first", "last", "error"] | None = _flag("", "of a worker on an item")
    count: str | None = _flag("COLUMN", "how many identical rows a row stands for")
    tag: str | None = _flag("NAME", "read answers with several tags as yes or no for this one")
    scale: Sequence[str] | None = _list("of ratings: its two ends, or every step")
    tags: Sequence[str] | None = _list("with --answers tags: every tag, in order")
    separator: str | None = _flag("MARK", "what joins the tags of an answer (default: |)")
    winners: Sequence[str] | None = _list("of comparisons: the codes for left, right and a tie")
    style: str | None = _flag("NAME", "of texts: transcripts, translations or short_answers")
    missing: Sequence[str] | None = _list("labels for no vote (default: NA and such)")
    sheet: str | None = _flag("NAME", "of a workbook")
    encoding: str | None = _flag("NAME", "such as cp1252 (default: UTF-8)")

    def given(self) -> Values:
        """A column that --where names twice allows both values."""
        given = super().given()
        if given.pop("no_header", False):
            given["header"] = False
        where: dict[str, str] = {}
        for column, value in _assignments("where", self.where, "model=a"):
            where[column] = f"{where[column]},{value}" if column in where else value
        return given | ({"where": where} if where else {})


@dataclass(frozen=True)
class Items(Flags):
    """What a model can use of the items. A file has a row per item, with its id."""

    group: str | None = _flag("COLUMN|FILE", "each item's group, such as the system that wrote it")
    item_prior: Path | None = _flag("FILE", "a classifier's probability of each class, by item")
    features: Path | None = _flag("FILE", "numbers or categories by item, such as embeddings")


@dataclass(frozen=True)
class NotedItems(Items):
    """Also what only `fit` takes."""

    reference: str | None = _flag("A,B|FILE", "the workers who define the truth, such as people")
    controls: Path | None = _flag("FILE", "of comparisons: numbers to hold equal, such as length")
    pairs: str | None = _flag("COLUMN|FILE", "the prompt that items of different groups share")
    text: str | None = _flag("COLUMN|FILE", "each item's text, for the report")


@dataclass(frozen=True)
class Sampling(Flags):
    seed: int | None = _flag("N", "makes the run repeatable", min=0)
    draws: int | None = _flag("N", "kept, in each chain", min=1)
    tune: int | None = _flag("N", "warm-up steps, in each chain", min=0)
    chains: int | None = _flag("N", "how many chains", min=1)
    quiet: bool = _flag("", "show no progress bar", "--quiet", default=False)

    def lengths(self) -> Values:
        return {name: n for name, n in self.given().items() if name not in ("seed", "quiet")}

    def arguments(self) -> Values:
        return self.lengths() | {"random_seed": self.seed, "progressbar": not self.quiet}


@dataclass(frozen=True)
class Money(Flags):
    budget: float | None = _flag("AMOUNT", "the most to spend from now on")
    target: float | None = _flag("SHARE", "or the accuracy to reach, such as 0.95")
    vote_cost: float | None = _flag("PRICE", "of one vote")
    expert_cost: float | None = _flag("PRICE", "of an expert's answer on one item")


@dataclass(frozen=True)
class Fitting(Flags):
    out: Path = _flag("DIR", f"the folder for the results (default: {OUT})", default=OUT)
    model: str | None = _flag("NAME", f"{MODELS} (default: the recommended fit, calibrated)")
    method: Literal["nuts", "gibbs", "em"] | None = _flag("", "(default: by model and size)")
    calibrate: bool = _flag("", "correct --model for shared mistakes", "--calibrate", default=False)
    earlier: Path | None = _flag("FIT", "add votes or --gold to this fit", "--continue")
    batch: str | None = _flag("NAME", "of these votes (default: the file's, if that has a digit)")
    without: Sequence[str] | None = _list("workers to leave out, now and in later batches")
    title: str | None = _flag("TEXT", "of the report; it is remembered")
    questions: Sequence[str] | None = _list("fit several questions, in a folder each", "all|A,B")
    cluster: str | None = _flag("local|ADDRESS", "fit a folder of Parquet files on Dask")
    prevalence: str | None = _flag("A,B|uniform", "fix the class shares")
    prevalence_prior: str | None = _flag("A[,B]", "or learn them under this prior (default: 1)")
    prior: list[str] | None = _flag("NAME=A[,B]", "another of the model's; it can be repeated")

    def priors(self) -> Values:
        texts = {"prevalence": self.prevalence, "prevalence_prior": self.prevalence_prior}
        for name, text in _assignments("prior", self.prior, "habit_prior=2"):
            texts[name.replace("-", "_")] = text
        return {name: _prior(name, text) for name, text in texts.items() if text is not None}


def _prior(name: str, text: str) -> str | float | Sequence[float | str]:
    if (name, text) == ("prevalence", "uniform") or name == "loading_by":
        return text
    if name == "independent":
        return names_in(text)
    try:
        values = [int(part) if part.isdecimal() else float(part) for part in names_in(text)]
    except ValueError:
        raise InputError(f"The prior {name} needs numbers such as 2,1, not {text!r}.") from None
    return values if len(values) > 1 else values[0]


def _assignments(name: str, texts: list[str] | None, example: str) -> Iterable[tuple[str, str]]:
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--{name} needs a name and a value, as in {example}, not {text!r}.")
        yield key.strip(), value


def spelt(name: str) -> str:
    return _SPELLINGS.get(name, f"--{name.replace('_', '-')}")


def refuse_flags(names: Iterable[str], when: str) -> None:
    if flags := [spelt(name) for name in names]:
        raise InputError(f"{' and '.join(flags)} cannot be used {when}.")


def with_flags_spread[T](command: Callable[..., T], **switches: object) -> Callable[..., T]:
    """Typer reads a flat signature, so each parameter that is `Flags` gives way to its fields.

    ``switches`` are the annotations of further flags, which are off by default.
    """
    groups: dict[str, type[Flags]] = {}
    flat = []
    for name, parameter in signature(command).parameters.items():
        if not (isclass(parameter.annotation) and issubclass(parameter.annotation, Flags)):
            flat.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))
            continue
        groups[name] = parameter.annotation
        for each in fields(parameter.annotation):
            flag = Parameter(each.name, Parameter.KEYWORD_ONLY, default=each.default)
            flat.append(flag.replace(annotation=Annotated[each.type, each.metadata["option"]]))
    for name, annotation in switches.items():
        flat.append(Parameter(name, Parameter.KEYWORD_ONLY, default=False, annotation=annotation))

    @wraps(command)
    def gathered(**values: object) -> T:
        for name, group in groups.items():
            values[name] = group(**{each.name: values.pop(each.name) for each in fields(group)})
        return command(**values)

    gathered.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    gathered.__annotations__ = {each.name: each.annotation for each in flat}
    return gathered
