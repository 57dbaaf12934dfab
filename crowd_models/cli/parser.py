"""The commands and their options. Nothing slow is imported here."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

PROGRAM = "crowd-models"
_MODELS = (
    "sturdy_worker, honest_worker, biased_worker, pooled_worker, community, mace, glad, "
    "gaussian_worker, ordinal_worker, bradley_terry, tag_worker"
)
_FIT = "a fit.nc, or the folder that holds it"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{PROGRAM}: error: {message}. See {self.prog} --help.\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *given: Any, **more: Any) -> None:
        from importlib.metadata import version

        print(PROGRAM, version(PROGRAM))
        parser.exit()


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"needs a whole number from {least} up, not {text!r}")
        return int(text)

    return whole_number


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _numbers(text: str) -> float | list[float]:
    try:
        values = [int(part) if part.isdecimal() else float(part) for part in _names(text)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"needs numbers such as 2,1, not {text!r}") from None
    return values if len(values) > 1 else values[0]


def _shares(text: str) -> str | float | list[float]:
    return text if text == "uniform" else _numbers(text)


def _prior(text: str) -> tuple[str, float | list[float]]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(
            f"needs a name and numbers, as in habit_prior=2, not {text!r}"
        )
    return name.strip().replace("-", "_"), _numbers(value)


def _condition(text: str) -> tuple[str, str]:
    column, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"needs a column and a value, as in model=a, not {text!r}")
    return column.strip(), value


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog=PROGRAM,
        description="Turn noisy labels from many workers into true labels.",
        epilog=f"Try `{PROGRAM} demo`, then `{PROGRAM} fit votes.csv`.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, module: str, summary: str, function: str = ""
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(module=module, function=function or name)
        return sub

    _fit(
        command(
            "fit", "fitting", "find each item's class, score or tags, and each worker's quality"
        )
    )
    _seed(command("demo", "simulating", "beat the majority vote on simulated votes"), default=0)
    _next(command("next", "using", "choose the votes to buy next", "next_votes"))
    _predict(command("predict", "using", "label a new batch with a fit's workers"))
    _evaluate(command("evaluate", "using", "score labels against true classes"))
    _agreement(command("agreement", "figures", "say how far the workers agree"))
    _plan(command("plan", "figures", "say how many votes per item to buy"))
    _draw(command("draw", "using", "write plausible sets of true labels, for your own analysis"))
    _compare(command("compare", "fitting", "rank models by leave-one-item-out"))
    _report(command("report", "using", "write a fit's report again"))
    _simulate(command("simulate", "simulating", "write simulated votes and their truth"))
    return parser


def _fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("votes", nargs="*", metavar="VOTES", help="tables or exports; folders or patterns too")
    _folder(parser, "labels.csv or scores.csv, workers.csv, fit.nc and report.html")
    add("--model", help=f"{_MODELS} (default: the recommended fit, calibrated)")
    add(
        "--method",
        choices=["nuts", "gibbs", "em"],
        help="(default: gibbs; without --model, by size)",
    )
    add("--calibrate", action="store_true", help="correct --model's fit for shared mistakes")
    add(
        "--continue",
        dest="earlier",
        type=Path,
        metavar="FIT",
        help=f"add votes or --gold to {_FIT}",
    )
    add(
        "--questions",
        type=_names,
        metavar="all|A,B",
        help="fit several questions of the file, each in a folder of its own, with one summary",
    )
    add(
        "--cluster",
        metavar="local|ADDRESS",
        help="fit a folder of Parquet files on Dask, and write the labels as Parquet",
    )
    add = _items(parser, "COLUMN|FILE").add_argument
    add("--pairs", metavar="COLUMN|FILE", help="the prompt that items of different groups share")
    add("--text", metavar="COLUMN|FILE", help="each item's text, for the report")
    add = parser.add_argument_group("priors").add_argument
    add("--prevalence", type=_shares, metavar="A,B|uniform", help="fix the class shares")
    add("--prevalence-prior", type=_numbers, metavar="A[,B]", help="or learn them (default: 1)")
    add(
        "--prior", type=_prior, action="append", metavar="NAME=A[,B]", help="another of the model's"
    )
    _sampling(parser)
    summary = "dates or batches, to find workers who changed (default: recognised)"
    _reading(parser).add_argument("--time", metavar="COLUMN", help=summary)


def _compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("votes", nargs="+", metavar="FILE", help="saved fits of the same votes, or votes to fit")
    add("--models", type=_names, metavar="A,B", help="the models to fit (default: all but glad)")
    _sampling(parser)
    _reading(parser)


def _next(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("fit", type=Path, metavar="FIT", help=_FIT)
    add("-n", type=_at_least(1), default=100, help="how many votes (default: 100)")
    add("--strategy", choices=["information", "entropy"], default="information")
    add("--candidates", metavar="FILE", help="a table of the allowed item and worker pairs")
    add("--max-per-worker", type=_at_least(1), metavar="N", help="the most votes for one worker")
    add("--threshold", type=float, metavar="P", help="leave out items this sure of their label")
    add("--experts", type=Path, metavar="FILE", help="also write the items for an expert to see")
    _file(parser)
    _encoding(parser)
    _items(parser, "FILE")


def _predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", type=Path, metavar="FIT", help=_FIT)
    parser.add_argument("votes", nargs="*", metavar="VOTES", help="the new batch")
    _file(parser)
    _items(parser, "COLUMN|FILE")
    _reading(parser, classes=False)


def _agreement(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("votes", nargs="+", metavar="VOTES|FIT", help=f"files of votes, or {_FIT}")
    levels = ["nominal", "ordinal", "interval"]
    add("--level", choices=levels, help="(default: nominal, except for ratings)")
    add("--cohen", type=Path, metavar="FILE", help="write Cohen's kappa for each two workers")
    _reading(parser)


def _plan(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", type=Path, metavar="FIT", help=_FIT)
    parser.add_argument("--out", type=Path, metavar="FILE", help="also write the table as CSV")


def _draw(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", type=Path, metavar="FIT", help=_FIT)
    parser.add_argument("-n", type=_at_least(1), default=20, help="how many sets (default: 20)")
    _seed(parser)
    _file(parser)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT", help=f"a labels.csv, or {_FIT}")
    parser.add_argument(
        "truth", metavar="TRUTH", help="a table of item and true class, score or tags"
    )
    _encoding(parser)


def _report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", type=Path, metavar="FIT", help=_FIT)
    parser.add_argument("--out", type=Path, metavar="FILE", help="(default: report.html by FIT)")


def _simulate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _folder(parser, "votes.csv and truth.csv")
    add("--model", default="honest_worker", help=f"{_MODELS} (default: %(default)s)")
    for name, least, default in ("items", 1, 200), ("workers", 1, 10):
        add(f"--{name}", type=_at_least(least), default=default, metavar="N", help=f"({default})")
    add("--classes", type=_at_least(2), metavar="N", help="(2; or steps of a scale, or tags: 5)")
    add("--votes-per-item", type=_at_least(1), metavar="N", help="(every worker)")
    _seed(parser)


def _folder(parser: argparse.ArgumentParser, files: str) -> None:
    summary = f"the folder for {files} (default: %(default)s)"
    parser.add_argument("--out", type=Path, default="crowd-models-out", metavar="DIR", help=summary)


def _file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help="(default: standard output)")


def _seed(parser: Any, default: int | None = None) -> None:
    summary = "makes the run repeatable"
    parser.add_argument("--seed", type=_at_least(0), default=default, metavar="N", help=summary)


def _encoding(parser: Any) -> None:
    parser.add_argument("--encoding", default="utf-8-sig", help="such as cp1252 (default: UTF-8)")


def _sampling(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sampling")
    _seed(group)
    group.add_argument("--draws", type=_at_least(1), metavar="N", help="kept, in each chain")
    group.add_argument("--tune", type=_at_least(0), metavar="N", help="warm-up steps, in each")
    group.add_argument("--chains", type=_at_least(1), metavar="N")
    group.add_argument("--quiet", action="store_true", help="show no progress bar")


def _items(parser: argparse.ArgumentParser, source: str) -> Any:
    group = parser.add_argument_group("items", "A FILE has a row per item, with its id.")
    add = group.add_argument
    add("--group", metavar=source, help="each item's group, such as the system that wrote it")
    add("--item-prior", type=Path, metavar="FILE", help="a classifier's probability of each class")
    add("--features", type=Path, metavar="FILE", help="numbers or categories, such as embeddings")
    return group


def _reading(parser: argparse.ArgumentParser, classes: bool = True) -> Any:
    group = parser.add_argument_group("reading", "A column is a name, or a position from 0.")
    add = group.add_argument
    add("--format", help="long, wide, by_worker or a platform (default: recognised)")
    add(
        "--answers",
        metavar="KIND",
        help="what kind of answer the file holds (default: classes)",
    )
    add("--item", metavar="COLUMN[,COLUMN]", help="or a field of an exported task's data")
    add("--worker", metavar="COLUMN", help="or `filename`, for one file per worker")
    add("--label", metavar="COLUMN", help="or the question, in an export")
    add("--workers", type=_names, metavar="A,B", help="the columns of votes in a wide table")
    add(
        "--where",
        type=_condition,
        action="append",
        metavar="COLUMN[!]=VALUE",
        help="read only these rows, or with != all others; it can be repeated",
    )
    add("--no-header", dest="header", action="store_false", help="the first row holds votes")
    add("--gold", metavar="FILE|COLUMN", help="known classes of some items")
    add(
        "--gold-chosen",
        metavar="random|doubtful|by_class",
        help="how the gold items were chosen; a FILE can have a column `chosen` instead",
    )
    if classes:
        add("--classes", type=_names, metavar="A,B", help="every class, in order")
    add(
        "--repeats",
        choices=["keep", "first", "last", "error"],
        help="when a worker votes again on an item (default: keep)",
    )
    add("--count", metavar="COLUMN", help="how many identical rows a row stands for")
    add("--tag", help="read answers with several tags as yes or no for this one")
    add("--scale", type=_names, metavar="A,B", help="of ratings: its two ends, or every step")
    add("--tags", type=_names, metavar="A,B", help="with --answers tags: every tag, in order")
    add("--separator", metavar="MARK", help="what joins the tags of an answer (default: |)")
    add("--missing", type=_names, metavar="A,B", help="labels for no vote (default: NA and such)")
    add("--sheet", help="of a workbook")
    _encoding(group)
    return group
