"""``fit`` and ``compare``."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import crowd_models as cm
from crowd_models._util.errors import InputError
from crowd_models.cli.files import FIT, check_writable, fit_path, read_votes, writing
from crowd_models.data.annotations import Annotations
from crowd_models.fit.fit import as_fit
from crowd_models.io.writing import with_probabilities, write_csv
from crowd_models.kernels.compilation import announce_compilation
from crowd_models.models import MODEL_NAMES, model_named
from crowd_models.models.emissions import ByWorker
from crowd_models.reporting.findings import Findings
from crowd_models.reporting.page import write_page
from crowd_models.summaries.labels import SURE

OUTPUTS = ("labels.csv", "workers.csv", FIT, "report.html")
_RECOMMENDED = "pooled_worker"
_SAMPLING = ("draws", "tune", "chains")
_MOST_CLASSES_SHOWN = 20


def fit(args: Namespace) -> None:
    _check_options(args)
    check_writable(args.out, OUTPUTS, [*args.votes, args.gold])
    earlier = cm.load(fit_path(args.earlier)) if args.earlier else None
    data = read_votes(args, **({"classes": as_fit(earlier).data.classes} if earlier else {}))
    _print_votes(data)
    with announce_compilation():
        if earlier:
            idata = cm.update(earlier, data, random_seed=args.seed, progressbar=_shows_bar(args))
            print(f"\nWith {args.earlier}:")
            _print_votes(as_fit(idata).data)
        elif args.model or _given(args, ["method", *_SAMPLING]):
            idata = _fit_model(args.model or _RECOMMENDED, args.method or "gibbs", data, args)
            idata = cm.calibrate(idata) if args.calibrate or not args.model else idata
        else:
            idata = cm.aggregate(data, random_seed=args.seed, progressbar=_shows_bar(args))
        found = Findings(idata)
        with writing(args.out) as drafts:
            write_csv(with_probabilities(found.labels, found.probabilities), drafts / "labels.csv")
            write_csv(found.workers, drafts / "workers.csv")
            cm.save(idata, drafts / FIT)
            write_page(found, drafts / "report.html")
        _print_findings(found)
    print(f"\nWrote {', '.join(OUTPUTS[:-1])} and {OUTPUTS[-1]} in {args.out}.")


def _check_options(args: Namespace) -> None:
    if args.earlier:
        _refuse(args, ["model", "method", "calibrate", "classes", *_SAMPLING], "with --continue")
    if args.model is not None:
        model_named(args.model)
    if args.method == "em":
        _refuse(args, list(_SAMPLING), "with --method em")


def _given(args: Namespace, names: list[str]) -> list[str]:
    values = {f"--{name}": getattr(args, name) for name in names}
    return [flag for flag, value in values.items() if value is not None and value is not False]


def _refuse(args: Namespace, names: list[str], when: str) -> None:
    if used := _given(args, names):
        raise InputError(f"{' and '.join(used)} cannot be used {when}.")


def _shows_bar(args: Namespace) -> bool:
    return not args.quiet and sys.stderr.isatty()


def _fit_model(name: str, method: str, data: Annotations, args: Namespace) -> xr.DataTree:
    model = model_named(name).factory(data)
    if method == "em":
        return cm.fit_em(model)
    given: dict[str, Any] = {key: n for key in _SAMPLING if (n := getattr(args, key)) is not None}
    return cm.sample(
        model, method=method, random_seed=args.seed, progressbar=_shows_bar(args), **given
    )


def _print_votes(data: Annotations) -> None:
    print(data.account, repr(data).removeprefix("Annotations: ") + ".", sep="\n", flush=True)


def _print_findings(found: Findings) -> None:
    shares = found.shares
    heading = "Class shares:" if shares["low"].hasnans else "Class shares, with 90% intervals:"
    print(f"\n{found.description}\n\n{heading}")
    if len(shares) > _MOST_CLASSES_SHOWN:
        shares = shares.nlargest(_MOST_CLASSES_SHOWN, "share")
    names = [str(name) if str(name).isprintable() else repr(name) for name in shares.index]
    for name, row in zip(names, shares.itertuples(), strict=True):
        interval = "" if pd.isna(row.low) else f"  ({row.low:.1%} to {row.high:.1%})"
        print(f"  {name:<{max(map(len, names))}}  {row.share:6.1%}{interval}")
    if len(shares) < len(found.shares):
        print(f"  and {len(found.shares) - len(shares):,} rarer classes")
    sure = int((found.labels["probability"] >= SURE).sum())
    print(f"{sure:,} of {len(found.labels):,} labels have a probability of {SURE} or more.\n")
    problems = [f"Problem: {problem}" for problem in found.problems]
    print(*(problems or ["No problem was found with this fit."]), *found.notes, sep="\n")


def compare(args: Namespace) -> None:
    paths = [fit_path(Path(path)) for path in args.votes]
    with announce_compilation():
        if all(path.suffix == ".nc" for path in paths):
            _refuse(args, ["models", "gold", *_SAMPLING], "with saved fits")
            if len(set(paths)) < 2:
                raise InputError("compare needs two or more different fits, or a file of votes.")
            fits = {name: cm.load(path) for name, path in zip(args.votes, paths, strict=True)}
        else:
            # A model with a parameter for each item takes much longer to fit.
            names = args.models or [
                name for name in MODEL_NAMES if isinstance(model_named(name).emission, ByWorker)
            ]
            if len({model_named(name).name for name in names}) < 2:
                raise InputError("--models needs two or more different models.")
            _print_votes(data := read_votes(args))
            fits = {name: _fit_model(name, "gibbs", data, args) for name in names}
        table = cm.compare(fits)
    print(f"\n{table.to_string(float_format='{:.2f}'.format, na_rep='')}")
    print(f"\n{table.index[0]} best predicts the votes on an item that it has not seen.")
    rest = table.iloc[1:]
    if len(close := rest.index[rest["elpd_diff"].abs() <= 2 * rest["dse"]]):
        print(f"Its lead over {', '.join(close)} is within two standard errors, so may be luck.")
