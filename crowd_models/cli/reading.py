"""Reading votes as the flags say, or as a fit's first votes were read."""

import json
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import crowd_models as cm
from crowd_models._util.errors import InputError
from crowd_models.api.reading import read_with_columns
from crowd_models.cli.files import PARQUET, fit_path
from crowd_models.cli.flags import ENCODING, Values, names_in, spelt
from crowd_models.core.fit import Fit
from crowd_models.core.kind import ReadsFiles, kind_of
from crowd_models.core.layout import read_fit
from crowd_models.data.answers import Answers
from crowd_models.data.frames import bare, candidates
from crowd_models.data.labels import typed
from crowd_models.io import item_files
from crowd_models.io.files import find_files
from crowd_models.io.options import FILE_NAME, Options, QuestionError

RECORD = "reading"
"""The attribute of a saved fit that holds the flags with which its first votes were read."""

_FORGOTTEN = ("gold", "gold_chosen", "classes")
_MEANING = (
    "classes",
    "scale",
    "tags",
    "separator",
    "answers",
    "repeats",
    "tag",
    "missing",
    "winners",
    "style",
    "encoding",
)
"""The flags that say what answers mean. The others are about a file's layout."""
_BESIDE = ("time", "group", "pairs", "text")
"""The flags that can name a column which a later file need not have."""
_FILE_PER_WORKER = "file_per_worker"


class Batch(NamedTuple):
    data: Answers
    known: Values
    """What is known of the items, under the names of the library's arguments."""


@dataclass(frozen=True)
class Source:
    """The files of votes, and the flags that were given of `Reading` and of `Items`."""

    votes: list[str]
    flags: Values
    items: Values = field(default_factory=dict)

    def with_flags(self, flags: Values) -> "Source":
        return replace(self, flags=self.flags | flags)

    @property
    def options(self) -> Options:
        """For the other files, which can name their items as the votes do."""
        return Options(item=self.flags.get("item"), encoding=self.flags.get("encoding", ENCODING))

    def inputs(self) -> list[Path]:
        """Every file that may be read."""
        return [*self.vote_files(), *self._other_files()]

    def vote_files(self) -> list[Path]:
        for path in map(Path, self.votes):
            if path.is_dir() and any(file.suffix in PARQUET for file in path.rglob("*")):
                raise InputError(
                    f"{path} is a folder. To fit all its Parquet files on Dask, use fit with "
                    "--cluster local, or --cluster and a scheduler's address. To read them into "
                    f"memory, name the files, as in {path / '*.parquet'}."
                )
        return find_files(self.votes, *self._other_files()).paths if self.votes else []

    def _other_files(self) -> list[Path]:
        gold = [Path(self.flags["gold"])] if self.flags.get("gold") else []
        return gold + [path for path, _ in self._item_files().values()]

    def _item_files(self) -> dict[str, tuple[Path, str | None]]:
        found = {
            name: (value, None) if isinstance(value, Path) else item_files.file_and_column(value)
            for name, value in self.items.items()
        }
        return {name: place for name, place in found.items() if place}

    def _item_columns(self) -> dict[str, str]:
        others = {"reference", *self._item_files()}
        return {name: value for name, value in self.items.items() if name not in others}

    def read(self) -> Batch:
        data, columns = self._answers({})
        return Batch(data, self._known_of_items(data, columns))

    def _answers(self, if_present: dict[str, str]) -> tuple[Answers, dict[str, pd.Series]]:
        """``if_present`` has further columns of `_BESIDE`."""
        self.vote_files()  # to refuse a folder that is for a cluster
        flags = dict(self.flags)
        if isinstance(flags.get("classes"), list):
            flags["classes"] = typed(pd.Index(flags["classes"], dtype="str"))
        about = if_present | self._item_columns()
        if "time" in about:
            flags["time"] = about.pop("time")
        return read_with_columns(
            self.votes, apart=self._other_files(), about=about, if_present=if_present, **flags
        )

    def _known_of_items(self, data: Answers, columns: dict[str, pd.Series]) -> Values:
        """The ``columns`` that were read with the votes, and what the files hold."""
        for name, column in self._item_columns().items():
            if name not in columns:
                raise InputError(f"--{name} needs a file here, and none is called {column!r}.")
        known: Values = dict(columns)
        if "reference" in self.items:
            known["reference"] = names_in(self.items["reference"])
        for name, (path, chosen) in self._item_files().items():
            if name == "features":
                known[name] = item_files.read_features(path, self.options)
            elif name == "reference":
                known[name] = item_files.read_workers(path, self.options)
            elif name == "controls":
                known[name] = item_files.read_controls(path, self.options)
            elif name == "item_prior":
                classes = getattr(data, "classes", pd.Index([]))
                known[name] = item_files.read_item_prior(path, self.options, classes)
            else:
                known[name] = item_files.read_item_column(path, chosen, name, self.options)
        return {"groups" if name == "group" else name: table for name, table in known.items()}

    def new_items(self, fit: Fit) -> Values:
        """`_known_of_items`, when there are no new votes."""
        return self._beside(fit)._known_of_items(fit.data, {})

    def read_truth(self, path: str, result: Fit | pd.DataFrame) -> pd.Series | pd.DataFrame:
        """Known answers for a fit, or for a table of probabilities."""
        if isinstance(result, pd.DataFrame):
            classes = result.columns
            options = self.options
        elif isinstance(kind := kind_of(result.data), ReadsFiles):
            return kind.read_truth(path, self._beside(result).options)
        else:
            classes = getattr(result.data, "classes", ())
            options = replace(self._beside(result).options, form=kind_of(result.data).form)
        return item_files.read_known(path, replace(options, declared=list(classes)), classes)

    def read_questions(self, path: Path, fit: Fit) -> pd.DataFrame:
        """Items and workers without answers. The library finds the columns of two items."""
        if not kind_of(fit.data).form.is_pair:
            return item_files.read_pairs(path, self.options)
        named = str(self._beside(fit).options.item or "").split(",")
        sides = zip(named, item_names(fit), strict=False)
        return item_files.read_table(path, self.options).frame.rename(columns=dict(sides))

    def record(self, data: Answers, earlier: Fit | None = None) -> str:
        """How a fit's first votes were read. A later batch can add only the columns beside them."""
        flags = self.flags | self._item_columns()
        if earlier is not None:
            beside = {name: flags[name] for name in _BESIDE if name in flags}
            return json.dumps(beside | _record(earlier))
        names = {name for path in self.vote_files() for name in (path.stem, path.parent.name)}
        if len(data.workers) <= len(names) and names.issuperset(map(str, data.workers)):
            flags[_FILE_PER_WORKER] = True
        return json.dumps({name: flags[name] for name in flags if name not in _FORGOTTEN})

    def _beside(self, fit: Fit) -> "Source":
        """For files of gold or features, with the ``--item`` of the fit's first votes."""
        return replace(self, flags={"item": _record(fit).get("item")} | self.flags)

    def read_later(self, fit: Fit) -> Batch:
        """Votes to add to a fit's. A flag that is given now replaces the one that it remembers.

        The flags about the answers always apply. Those about the layout apply if they suit.
        """
        if self.flags.get("answers") not in (None, fit.data.kind):
            raise InputError(f"This fit is of {fit.data.kind}, not of {self.flags['answers']}.")
        given = self.flags | self.items
        first = {name: value for name, value in _record(fit).items() if name not in given}
        beside = {name: first.pop(name) for name in _BESIDE if name in first}
        path = self.vote_files()[0]
        if _is_utf8(path):  # which another encoding would garble without an error
            first.pop("encoding", None)
        columns = _columns(path, (first | given).get("encoding", ENCODING))
        if first.pop(_FILE_PER_WORKER, False) and not candidates(columns, "worker"):
            first.setdefault("worker", FILE_NAME)
        plain = _without_layout(first, columns)

        def read_with(flags: Values) -> Batch:
            declared = {"answers": fit.data.kind} | fit.data.declaration()
            later = replace(self, flags=declared | flags | self.flags)
            data, found = later._answers(beside)
            if flags:
                print(f"Read as the fit's first votes were: {_as_flags(flags)}.", file=sys.stderr)
            return Batch(data, self._beside(fit)._known_of_items(data, found))

        # --label score, or positions, would misread the table from `next` without an error.
        asked = [*item_names(fit), "worker", "score"]
        if columns[: len(asked)] == asked and "label" in columns:
            return read_with(plain)
        try:
            return read_with(first)
        except InputError as error:
            # An export that lacks the question would give the answers to another.
            if plain != first and not isinstance(error, QuestionError):
                with suppress(InputError):
                    batch = read_with(plain)
                    print("The flags for their layout do not suit this file.", file=sys.stderr)
                    return batch
            how = f"\nThe fit's first votes were read with {_as_flags(first)}, and so these."
            raise InputError(f"{error}{how if first else ''}") from None


def load(path: Path, needs_votes: bool = True) -> Fit:
    return read_fit(cm.load(fit_path(path)), needs_votes=needs_votes)


def item_names(fit: Fit) -> list[str]:
    """The columns that name the items in a table of the library's."""
    return ["left", "right"] if kind_of(fit.data).form.is_pair else ["item"]


def _record(fit: Fit) -> Values:
    return json.loads(fit.idata.attrs.get(RECORD, "{}"))


def _without_layout(flags: Values, columns: list[str]) -> Values:
    """A condition stays if the file has its column, so that rows that were left out stay out."""
    kept = {name: value for name, value in flags.items() if name in _MEANING}
    names = set(map(bare, columns))
    where = {key: value for key, value in flags.get("where", {}).items() if bare(key) in names}
    return kept | ({"where": where} if where else {})


def _is_utf8(path: Path) -> bool:
    with suppress(UnicodeError, OSError):
        path.read_bytes().decode()
        return True
    return False


def _columns(path: Path, encoding: str) -> list[str]:
    """Empty unless the file is one table. Reading its votes will tell of any fault."""
    with suppress(InputError, UnicodeError):
        return list(map(str, item_files.read_table(path, Options(encoding=encoding)).frame))
    return []


def _as_flags(flags: Values) -> str:
    def written(name: str, value: object) -> str:
        if isinstance(value, dict):
            return " ".join(f"--{name} {column}={cell}" for column, cell in value.items())
        value = ",".join(value) if isinstance(value, list) else value
        return spelt(name) if isinstance(value, bool) else f"{spelt(name)} {value}"

    return " ".join(written(name, value) for name, value in flags.items())
