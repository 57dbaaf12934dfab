"""``fit --questions``: a fit for each question of a file, in a folder each, and one summary."""

import re
from argparse import Namespace
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models.cli.files import FIT, SUMMARY
from crowd_models.cli.groups import writing_fits
from crowd_models.cli.reading import read_votes
from crowd_models.io.item_files import read_table
from crowd_models.io.options import EVERY, Options, QuestionError
from crowd_models.io.writing import unguarded, write_csv

ALL = ["all"]
_COUNTS = ("votes", "items", "workers", "classes", "sure", "problems")


def has_questions(folder: Path | None) -> bool:
    """Whether this is what a run with ``--questions`` wrote."""
    return folder is not None and (folder / SUMMARY).is_file() and not (folder / FIT).exists()


def fit_questions(
    args: Namespace,
    fit: Callable[[Namespace], xr.DataTree],
    write: Callable[[xr.DataTree, Path], dict[str, Any]],
) -> None:
    """``write`` puts a fit's files in a folder, and returns its row of the summary."""
    runs = _earlier_runs(args) if args.earlier else _runs(args)
    rows = []
    with writing_fits(args.out) as drafts:
        for question, (folder, flags) in runs.items():
            print(f"\n== {question}", flush=True)
            try:
                idata = fit(Namespace(**vars(args) | flags))
            except InputError as error:
                if args.earlier or args.questions != ALL:
                    raise InputError(f"Question {question!r}: {error}") from None
                print(f"Not fitted. {error}")  # a box for comments must not stop the rest
                rows.append({"question": question, "notes": f"Not fitted. {error}"})
                continue
            (drafts / folder).mkdir()
            rows.append({"question": question, "folder": folder} | write(idata, drafts / folder))
        if not any("folder" in row for row in rows):
            raise InputError("\n".join(f"{row['question']}: {row['notes']}" for row in rows))
        summary = pd.DataFrame(rows, columns=["question", "folder", *_COUNTS, "notes"])
        write_csv(summary.astype(dict.fromkeys(_COUNTS, "Int64")), drafts / SUMMARY)
    shown = summary.set_index("question")[list(_COUNTS)].rename_axis(None).astype(float)
    print(f"\n{shown.to_string(float_format='{:,.0f}'.format, na_rep='-')}")
    print(f"\nWrote {SUMMARY}, and a folder for each fitted question, in {args.out}.")


def _runs(args: Namespace) -> dict[str, tuple[str, dict[str, Any]]]:
    """Each question's folder, and the flags that read it."""
    choices: dict[str, dict[str, Any]] = {}
    try:
        read_votes(args, gold=None, gold_chosen=None, label=args.label or EVERY)
        choices = {str(args.label or "answers"): {}}
    except QuestionError as error:
        choices = error.choices
    except InputError:
        if args.questions == ALL:
            raise
    if args.questions != ALL:
        choices = {name: choices.get(name) or {"label": name} for name in args.questions}
    if len(choices) > 1 and args.gold is not None:
        raise InputError("--gold is for one question. Add it later, with --continue on its folder.")
    runs: dict[str, tuple[str, dict[str, Any]]] = {}
    for question, flags in choices.items():
        if "where" in flags:  # the parser gives pairs
            flags = flags | {"where": list(flags["where"].items())}
        runs[question] = _folder_name(question, [folder for folder, _ in runs.values()]), flags
    return runs


def _earlier_runs(args: Namespace) -> dict[str, tuple[str, dict[str, Any]]]:
    if args.gold is not None or args.label is not None:
        raise InputError(
            f"{args.earlier} holds several questions, and --gold and --label are for one. Give "
            "that question's folder to --continue and to --out."
        )
    summary = read_table(args.earlier / SUMMARY, Options()).frame
    if not {"question", "folder"} <= set(summary.columns):
        raise InputError(f"{args.earlier} holds no {FIT}, and its {SUMMARY} is not one of ours.")
    fitted = summary.dropna(subset="folder").astype("str")
    questions = unguarded(pd.Index(fitted["question"]))
    return {
        question: (_folder_name(folder, []), {"earlier": args.earlier / folder})
        for question, folder in zip(questions, fitted["folder"], strict=True)
    }


def _folder_name(question: str, taken: Collection[str]) -> str:
    """A name that every system allows, and that differs from the others in more than its case."""
    plain = re.sub(r"^(Answer\.|OUTPUT:)", "", question)
    name = stem = re.sub(r"\W+", "-", plain).strip("-")[:60] or "question"
    n = 1
    while name.casefold() in (other.casefold() for other in taken):
        name = f"{stem}-{(n := n + 1)}"
    return name
