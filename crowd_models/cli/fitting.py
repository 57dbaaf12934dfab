"""``fit`` and ``compare``."""

import warnings
from argparse import Namespace
from contextlib import nullcontext
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import crowd_models as cm
from crowd_models._util.errors import InputError, ProblemWarning, listed, named
from crowd_models.cli.files import (
    FIT,
    LABELS_FOLDER,
    SUMMARY,
    check_writable,
    fit_path,
    taking_turns,
)
from crowd_models.cli.groups import GROUP_FILES, writing_fits
from crowd_models.cli.items import FLAGS, item_files, take_notes
from crowd_models.cli.questions import fit_questions, has_questions
from crowd_models.cli.reading import (
    RECORD,
    continued_record,
    first_item_flag,
    input_files,
    read_batch,
    read_new_items,
    read_votes,
    record_of,
)
from crowd_models.core.diagnosis import Diagnosis
from crowd_models.core.fit import Fit
from crowd_models.core.kind import (
    DEFAULT_KIND,
    ByGroup,
    HasGroups,
    kind_named,
    kind_of,
    kind_with_model,
)
from crowd_models.core.layout import item_notes, read_fit, with_item_notes
from crowd_models.data.ids import match
from crowd_models.data.item_tables import ItemTables, grouping
from crowd_models.io.item_files import read_truth
from crowd_models.io.options import Options, usual_missing
from crowd_models.io.writing import write_csv
from crowd_models.kernels.compilation import announce_compilation
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.emissions import ByWorker
from crowd_models.kinds.classes.models import MODEL_NAMES, model_named
from crowd_models.kinds.classes.posterior import as_fit
from crowd_models.reporting.page import agreement_of, write_page
from crowd_models.reporting.tables import CI_PROB, share_lines

_RESULTS = ("labels.csv", "scores.csv")
_PRIORS = ("prevalence", "prevalence_prior", "prior")
_SAMPLING = ("draws", "tune", "chains")
_UNUSED_BY = {
    "ratings": ["item_prior", "features"],
    "tags": ["group", "pairs", "item_prior", "features"],
    "comparisons": list(FLAGS),
}


def fit(args: Namespace) -> None:
    _check_options(args)
    if args.cluster is not None:
        return _fit_on_cluster(args)
    _refuse_to_mix(args.out, [LABELS_FOLDER], "with --cluster")
    kind = kind_named(args.answers or DEFAULT_KIND)
    outputs = (kind.results_file, "workers.csv", FIT, "report.html")
    _refuse_to_mix(args.out, [x for x in _RESULTS if x not in outputs], "on another kind of answer")
    inputs = [*input_files(args), args.gold, *item_files(args)]
    may_replace_earlier = args.earlier is not None and args.out.is_dir()
    turn = taking_turns(args.out) if may_replace_earlier else nullcontext()
    with announce_compilation():
        if args.questions or has_questions(args.earlier):
            _refuse_to_mix(args.out, ["labels.csv", FIT], "of one question")
            check_writable(args.out, [SUMMARY], inputs)
            with turn:
                return fit_questions(args, _fit, _write_question)
        check_writable(args.out, [*outputs, *GROUP_FILES * _has_groups(args)], inputs)
        with turn:
            found = read_fit(_fit(args))
            with writing_fits(args.out) as drafts:
                groups = _write(found, drafts)
        _print_findings(found, groups)
    *names, last = *outputs[:2], *groups.tables, *outputs[2:]
    print(f"\nWrote {', '.join(names)} and {last} in {args.out}.")


def _has_groups(args: Namespace) -> bool:
    """Whether the fit may have groups, as far as the flags tell."""
    return args.group is not None or args.earlier is not None


def _fit(args: Namespace) -> xr.DataTree:
    if args.earlier:
        return _continued(args)
    data, known = read_votes(args)
    _print_votes(data)
    if "pairs" in (notes := take_notes(known)):
        grouping("--pairs", notes["pairs"], data.items)  # to find a fault before the fit
    if "text" in notes and (match(notes["text"].index, data.items) < 0).all():
        raise InputError(f"--text has nothing for any item, such as {listed(data.items[:1])}.")
    idata = with_item_notes(_fitted(data, known, args), **notes)
    idata.attrs[RECORD] = record_of(args, data)
    return idata


def _write(found: Fit, folder: Path) -> ByGroup:
    kind = kind_of(found.data)
    write_csv(kind.results(found), folder / kind.results_file)
    write_csv(kind.workers(found, CI_PROB), folder / "workers.csv")
    cm.save(found.idata, folder / FIT)
    write_page(found, folder / "report.html")
    groups = kind.by_group(found) if isinstance(kind, HasGroups) else ByGroup({}, [])
    for name, table in groups.tables.items():
        write_csv(table, folder / name)
    return groups


def _write_question(idata: xr.DataTree, folder: Path) -> dict[str, Any]:
    """Write and print one question's results, and return its row of the summary."""
    found = read_fit(idata)
    _print_findings(found, _write(found, folder))
    data = found.data
    sizes = {"votes": data.n_votes, "items": len(data.items), "workers": len(data.workers)}
    return (
        sizes
        | kind_of(data).counts(found)
        | {
            "problems": len(kind_of(found.data).diagnose(found).problems),
            "notes": " ".join(kind_of(found.data).diagnose(found).problems),
        }
    )


def _fit_on_cluster(args: Namespace) -> None:
    # These are refused only if they are not at their defaults, which `_given` cannot tell.
    changed = {
        "method": args.method not in (None, "em"),
        "format": args.format not in (None, "long"),
        "repeats": args.repeats not in (None, "keep"),
        "encoding": args.encoding != "utf-8-sig",
        "no_header": not args.header,
        "continue": args.earlier,
    }
    names = ["model", "calibrate", *_SAMPLING, "gold", "gold_chosen"]
    names += ["workers", "count", "tag", "sheet"]
    names += ["where", "questions", "answers", "scale", "tags", "separator", "time", *FLAGS]
    names += changed
    _refuse(Namespace(**vars(args) | changed), names, "with --cluster, which fits by EM")
    _refuse_to_mix(args.out, ["labels.csv", "report.html"], "without --cluster")
    if not (find_spec("dask") and find_spec("distributed")):
        raise InputError("--cluster needs Dask. Install it with: pip install 'crowd-models[dask]'")
    from crowd_models.cli.cluster import fit_on_cluster

    idata = fit_on_cluster(args, _priors(args))
    fit = as_fit(idata, needs_votes=False)
    print(fit.data.account)
    _print_results(fit.description, share_lines(cm.prevalence(idata), "Class shares", "classes"))
    _print_diagnosis(cm.diagnose(idata))
    print(f"\nWrote {LABELS_FOLDER}, workers.csv and {FIT} in {args.out}.")


def _refuse_to_mix(out: Path, names: list[str], how: str) -> None:
    """This run would not replace these files, so they would pass for its results."""
    if left := [name for name in names if (out / name).exists()]:
        raise InputError(
            f"{out} holds {' and '.join(left)}, as a run {how} writes, and this run "
            "would leave that beside its own files. Remove it, or choose another --out."
        )


def _fitted(data: Annotations, known: dict[str, Any], args: Namespace) -> xr.DataTree:
    if args.model:
        method = args.method or next(iter(kind_of(data).samplers))
        idata = _fit_model(
            args.model, method, data.described(ItemTables(**known)), args, **_priors(args)
        )
        return cm.calibrate(idata) if args.calibrate else idata
    with warnings.catch_warnings(action="ignore", category=ProblemWarning):  # printed at the end
        return cm.aggregate(data, method=args.method, **_sampling(args), **_priors(args) | known)


def _continued(args: Namespace) -> xr.DataTree:
    earlier = cm.load(fit_path(args.earlier))
    classes, data, gold = as_fit(earlier).data.classes, None, None
    # A file of gold can name the fit's items as well as the new ones; a column cannot.
    if args.gold is not None and (not args.votes or Path(args.gold).is_file()):
        item = args.item or first_item_flag(earlier)
        options = Options(item=item, missing=usual_missing(classes), encoding=args.encoding)
        gold = read_truth(args.gold, options, classes)
    gold_chosen = args.gold_chosen
    if args.votes and gold is None:  # any gold is among the votes, and is declared with them
        data, known = read_batch(args, earlier, classes=classes)
        gold_chosen = None
    elif args.votes:
        data, known = read_batch(args, earlier, classes=classes, gold=None, gold_chosen=None)
    else:
        known = read_new_items(args, earlier)
    if data is not None:
        _print_votes(data)
    _check_pairs(earlier, data, (notes := take_notes(known)).get("pairs"))
    with warnings.catch_warnings(action="ignore", category=ProblemWarning):
        idata = cm.update(
            earlier, data, gold=gold, gold_chosen=gold_chosen, **known | _sampling(args)
        )
    idata = with_item_notes(idata, **notes)
    idata.attrs[RECORD] = continued_record(args, earlier)
    print(f"{'\n' if args.votes else ''}With {args.earlier}:")
    _print_votes(as_fit(idata).data)
    return idata


def _check_pairs(earlier: xr.DataTree, batch: Annotations | None, pairs: pd.Series | None) -> None:
    """Once any item has a prompt, all need one."""
    data = as_fit(earlier).data
    given = [
        each for each in (item_notes(read_fit(earlier)).get("pairs"), pairs) if each is not None
    ]
    if given and "groups" not in data.covariates:
        raise InputError("--pairs is for comparing groups, and this fit was made without --group.")
    for items in [data.items, *([batch.items] if batch else [])] if given else []:
        for each in given:
            items = items[match(items, each.index) < 0]
        if len(items):
            raise InputError(f"This fit has pairs, so give --pairs for {named('item', items)}.")


def _check_options(args: Namespace) -> None:
    is_news = _given(args, ["gold", "group", "item_prior", "features"])
    if not args.votes and not (args.earlier and is_news):
        raise InputError("fit needs a file of VOTES, or --continue with --gold.")
    if args.earlier:
        fixed = ["model", "method", "calibrate", "classes", "questions", *_SAMPLING, *_PRIORS]
        _refuse(args, fixed, "with --continue")
    if args.method == "em":
        _refuse(args, list(_SAMPLING), "with --method em")
    name = args.model or "sturdy_worker"
    kind = kind_with_model(name)
    if kind.name != DEFAULT_KIND:  # such a model says what the answers are
        args.answers = args.answers or kind.name
    if args.model and args.answers not in (None, kind.name):
        raise InputError(f"{name} is a model of {kind.name}, not of {args.answers}.")
    _refuse(args, _UNUSED_BY.get(args.answers, []), f"with {args.answers}")
    if not (args.group or args.earlier or args.cluster):
        _refuse(args, ["pairs"], "without --group")
    known = list(signature(kind.factory(name)).parameters)[1:]
    if unknown := [key for key in _priors(args) if key not in known]:
        raise InputError(
            f"{name} has no prior {listed(unknown)}. It takes {', '.join(known) or 'none'}."
        )


def _priors(args: Namespace) -> dict[str, Any]:
    shares = {"prevalence": args.prevalence, "prevalence_prior": args.prevalence_prior}
    return {name: value for name, value in shares.items() if value is not None} | dict(
        args.prior or ()
    )


def _given(args: Namespace, names: list[str]) -> list[str]:
    values = {f"--{name.replace('_', '-')}": getattr(args, name) for name in names}
    return [flag for flag, value in values.items() if value is not None and value is not False]


def _refuse(args: Namespace, names: list[str], when: str) -> None:
    if used := _given(args, names):
        raise InputError(f"{' and '.join(used)} cannot be used {when}.")


def _sampling(args: Namespace) -> dict[str, Any]:
    given = {name: n for name in _SAMPLING if (n := getattr(args, name)) is not None}
    return given | {"random_seed": args.seed, "progressbar": not args.quiet}


def _fit_model(
    name: str, method: str, data: Annotations, args: Namespace, **priors: Any
) -> xr.DataTree:
    model = kind_with_model(name).factory(name)(data, **priors)
    return (
        cm.fit_em(model, progressbar=not args.quiet)
        if method == "em"
        else cm.sample(model, method=method, **_sampling(args))
    )


def _print_votes(data: Annotations) -> None:
    print(data.account, f"{data.contents}.", sep="\n", flush=True)


def _print_findings(found: Fit, groups: ByGroup) -> None:
    _print_results(found.description, [*kind_of(found.data).lines(found), *groups.lines])
    if agreed := agreement_of(found):
        print(
            f"The workers' agreement, as Krippendorff's alpha, is {agreed.alpha:.2f} "
            f"({agreed.alpha_low:.2f} to {agreed.alpha_high:.2f})."
        )
    _print_diagnosis(kind_of(found.data).diagnose(found))


def _print_results(description: str, lines: list[str]) -> None:
    print("", description, "", *lines, "", sep="\n")


def _print_diagnosis(diagnosis: Diagnosis) -> None:
    problems = [f"Problem: {problem}" for problem in diagnosis.problems]
    print(*(problems or ["No problem was found with this fit."]), *diagnosis.notes, sep="\n")


def compare(args: Namespace) -> None:
    paths = [path / FIT if (path / FIT).exists() else path for path in map(Path, args.votes)]
    with announce_compilation():
        if all(path.suffix == ".nc" for path in paths):
            _refuse(args, ["models", "gold", "gold_chosen", *_SAMPLING], "with saved fits")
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
            _print_votes(data := read_votes(args).data)
            fits = {name: _fit_model(name, "gibbs", data, args) for name in names}
        table = cm.compare(fits)
    print(f"\n{table.to_string(float_format='{:.2f}'.format, na_rep='')}")
    print(f"\n{table.index[0]} best predicts the votes on an item that it has not seen.")
    rest = table.iloc[1:]
    if len(close := rest.index[rest["elpd_diff"].abs() <= 2 * rest["dse"]]):
        print(f"Its lead over {', '.join(close)} is within two standard errors, so may be luck.")
