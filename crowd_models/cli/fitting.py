"""Fitting one question or several, continuing a fit, and predicting from one."""

import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from inspect import signature
from pathlib import Path

import pandas as pd
import xarray as xr

import crowd_models as cm
from crowd_models._util.arrays import entropy, tied_for_best
from crowd_models._util.errors import InputError, ProblemWarning, listed, named
from crowd_models._util.writing import writing
from crowd_models.cli import files
from crowd_models.cli.files import FIT, LABELS_FOLDER, SUMMARY, Result, refuse_to_mix
from crowd_models.cli.flags import Fitting, Sampling, Values, refuse_flags
from crowd_models.cli.reading import RECORD, Source, load
from crowd_models.cli.wording import for_the_terminal
from crowd_models.core.fit import Fit
from crowd_models.core.kind import (
    DEFAULT_KIND,
    ByGroup,
    HasGroups,
    Kind,
    kind_named,
    kind_names,
    kind_of,
    kind_with_model,
)
from crowd_models.core.layout import item_notes, read_fit, with_item_notes
from crowd_models.core.leaving_out import left_out, remember_left_out, without_workers
from crowd_models.data.answers import Answers
from crowd_models.data.gold import need_gold
from crowd_models.data.ids import match
from crowd_models.data.item_tables import ItemTables, grouping
from crowd_models.data.periods import one_batch
from crowd_models.io.item_files import file_and_column, read_table
from crowd_models.io.options import EVERY, Options, QuestionError
from crowd_models.io.writing import unguarded, with_probabilities, write_csv
from crowd_models.reporting.page import agreement_of, with_title, write_page
from crowd_models.reporting.tables import CI_PROB, CONTRASTS, GROUPS, JUDGES
from crowd_models.reporting.trend import decline

_ALL = ["all"]
_COUNTS = ["votes", "items", "workers", "classes", "sure", "problems"]
_NUTS_ONLY = ("correlated_worker",)
_SLOW_MODELS = ("glad", *_NUTS_ONLY)  # glad has a parameter for each item
_WITH_EVERY_BATCH = ("earlier", "out", "batch", "without", "title")
_NOTES = ("pairs", "text")
_FURTHER_TABLES = [GROUPS, CONTRASTS, JUDGES]
_GROUP_HEADERS = (
    b"group,class,share,",
    b"group,score,low,",
    b"class,group,oth",
    b"group,other,d",
    b"category,item,score,",
    b"worker,item,score,favour,",
)
_ON_CLUSTER = ("item", "worker", "label", "classes", "missing", "gold", "gold_chosen", "group")
_AS_ON_CLUSTER = {"method": "em", "format": "long", "repeats": "keep"}
_PRIORS = ("prevalence", "prevalence_prior", "prior")


def fit(source: Source, run: Fitting, sampling: Sampling) -> Result:
    has_news = "gold" in source.flags or source.items or run.without
    if not source.votes and not (run.earlier and has_news):
        raise InputError("fit needs a file of VOTES, or --continue with --gold or --without.")
    if not source.votes:
        refuse_flags(run.given().keys() & {"batch"}, "without VOTES")
    if run.cluster is not None:
        return _fit_on_cluster(source, run, sampling)
    if run.earlier:
        fixed = [name for name in run.given() if name not in _WITH_EVERY_BATCH]
        fixed += [*sampling.lengths(), *source.flags.keys() & {"classes"}]
        refuse_flags(fixed, "with --continue")
    else:
        source = _checked(source, run, sampling)
    refuse_to_mix(run.out, [LABELS_FOLDER], "with --cluster")
    with files.taking_turns(run.out, continues=bool(run.earlier)):
        if run.questions or (run.earlier and files.has_questions(run.earlier)):
            return _fit_questions(source, run, sampling)
        earlier = run.earlier and load(run.earlier)
        kind = kind_of(earlier.data) if earlier else _kind_for(source, run.model)
        outputs = [kind.results_file, "workers.csv", FIT, "report.html"]
        others = {kind_named(name).results_file for name in kind_names()} - {kind.results_file}
        refuse_to_mix(run.out, others, "on another kind of answer")
        has_more = earlier or "group" in source.items or kind.form.is_pair
        of_groups = _FURTHER_TABLES if has_more else []
        files.check_writable(run.out, outputs + of_groups, source.inputs())
        found = (
            _continued(source, earlier, run, sampling) if earlier else _first(source, run, sampling)
        )
        with _writing_fits(run.out) as drafts:
            groups = _write(found, drafts)
    names = ", ".join([*outputs[:2], *groups.tables, FIT])
    lines = [*_findings(found, groups), f"\nWrote {names} and report.html in {run.out}."]
    written = [run.out / name for name in (*outputs, *groups.tables)]
    return Result(lines, figures=_figures(found, groups) | {"files": written})


def _kind_for(source: Source, model: str | None) -> Kind:
    """A model says what kind the answers are."""
    asked = source.flags.get("answers")
    if asked not in (None, *kind_names()):
        raise InputError(f"--answers must be one of {listed(kind_names())}, not {asked!r}.")
    kind = kind_with_model(model) if model else kind_named(asked or DEFAULT_KIND)
    if asked not in (None, kind.name):
        raise InputError(f"{model} is a model of {kind.name}, not of {asked}.")
    return kind


def _checked(source: Source, run: Fitting, sampling: Sampling) -> Source:
    """Refuse what the model cannot use, before anything is read."""
    if run.method == "em":
        refuse_flags(sampling.lengths(), "with --method em")
    kind = _kind_for(source, run.model)
    _check_items(source, kind)
    if "group" not in source.items:
        refuse_flags(source.items.keys() & {"pairs"}, "without --group")
    model = run.model or kind.models[0]
    unknown = list(run.priors())
    takes = list(signature(kind.factory(model)).parameters)[1:] if unknown else []
    if unknown := [name for name in unknown if name not in takes]:
        choices = ", ".join(takes) or "none"
        raise InputError(f"{model} has no prior {listed(unknown)}. It takes {choices}.")
    return source if kind.name == DEFAULT_KIND else source.with_flags({"answers": kind.name})


def _check_items(source: Source, kind: Kind) -> None:
    usable = set(kind.data_type.item_tables)
    if "groups" in usable:
        usable |= {"group", "pairs"}
    if kind.form.is_pair:  # a row has its own prompt, and its text would be of two items
        usable.discard("pairs")
        if "group" in source.items and not file_and_column(source.items["group"]):
            raise InputError(
                "For comparisons, --group needs a file of each prompt's category. It can be the "
                f"file of votes, as in --group VOTES.csv:{source.items['group']}."
            )
    else:
        usable.add("text")
    refuse_flags([name for name in source.items if name not in usable], f"with {kind.name}")


def _announce(data: Answers) -> None:
    print(for_the_terminal(str(data.account)), f"{data.contents}.", sep="\n", flush=True)


def _first(source: Source, run: Fitting, sampling: Sampling) -> Fit:
    data, known = source.read()
    barred = left_out(None, run.without, data.workers)
    data = without_workers(_in_its_batch(data, source, run), barred)
    _announce(data)
    notes = {name: known.pop(name) for name in _NOTES if name in known}
    if "pairs" in notes:
        grouping("--pairs", notes["pairs"], data.items)  # to find a fault before the fit
    if "text" in notes and (match(notes["text"].index, data.items) < 0).all():
        raise InputError(f"--text has nothing for any item, such as {listed(data.items[:1])}.")
    if run.model:
        idata = _fit_model(data.described(ItemTables(**known)), run.model, run, sampling)
    else:
        with warnings.catch_warnings(action="ignore", category=ProblemWarning):  # printed last
            arguments = sampling.arguments() | run.priors() | known
            idata = cm.aggregate(data, method=run.method, **arguments)
    idata = with_item_notes(idata, **notes)
    idata.attrs[RECORD] = source.record(data)
    remember_left_out(idata, barred)
    return read_fit(with_title(idata, run.title))


def _in_its_batch(
    data: Answers, source: Source, run: Fitting, earlier: Fit | None = None
) -> Answers:
    """Votes without times take the name of their file, if it is one such as week3.csv."""
    if run.batch:
        return replace(data, periods=one_batch(run.batch, data.n_votes))
    first, *more = source.vote_files()
    name = first.name.removesuffix(".gz").rpartition(".")[0]
    if more or data.periods is not None or not re.search("[0-9]", name):
        return data
    if earlier is not None:
        periods = earlier.data.periods
        is_top_up = (match(data.items, earlier.data.items) >= 0).all()
        if is_top_up or (periods is not None and name in periods.values):
            return data
    return replace(data, periods=one_batch(name, data.n_votes))


def _fit_model(data: Answers, name: str, run: Fitting, sampling: Sampling) -> xr.DataTree:
    kind = kind_of(data)
    model = kind.factory(name)(data, **run.priors())
    usual, *_ = kind.samplers
    method = run.method or ("nuts" if name in _NUTS_ONLY else usual)
    if method == "em":
        idata = cm.fit_em(model, progressbar=not sampling.quiet)
    else:
        idata = cm.sample(model, method=method, **sampling.arguments())
    return cm.calibrate(idata) if run.calibrate else idata


def fit_models(source: Source, names: list[str], sampling: Sampling) -> dict[str, xr.DataTree]:
    """These models, or else those of the answers' kind, fitted to the same votes."""
    kind = _kind_for(source, names[0] if names else None)
    names = names or [name for name in kind.models if name not in _SLOW_MODELS]
    source = source.with_flags({"answers": kind.name})
    for name in names:
        _kind_for(source, name)  # to refuse a model of another kind
    if len(set(names)) < 2:
        choices = ", ".join(kind.models)
        raise InputError(
            f"--models needs two or more different models, and {kind.name} have {choices}."
        )
    data = source.read().data
    _announce(data)
    return {name: _fit_model(data, name, Fitting(), sampling) for name in names}


def _continued(source: Source, earlier: Fit, run: Fitting, sampling: Sampling) -> Fit:
    _check_items(source, kind_of(earlier.data))
    news: Values = {}
    gold = source.flags.get("gold")
    # A file of gold can name the fit's items as well as the new ones; a column cannot.
    if not source.votes or (gold and Path(gold).is_file()):
        news["gold"] = gold and source.read_truth(gold, earlier)
        news["gold_chosen"] = source.flags.get("gold_chosen")
    if source.votes:
        batch, known = source.with_flags(dict.fromkeys(news)).read_later(earlier)
        batch = _in_its_batch(batch, source, run, earlier)
        _announce(batch)
    else:
        batch = None
        known = source.new_items(earlier)
    notes = {name: known.pop(name) for name in _NOTES if name in known}
    _check_pairs(earlier, batch, notes.get("pairs"))
    with warnings.catch_warnings(action="ignore", category=ProblemWarning):
        arguments = news | known | sampling.arguments()
        idata = cm.update(earlier.idata, batch, without=run.without, **arguments)
    idata = with_title(with_item_notes(idata, **notes), run.title)
    idata.attrs[RECORD] = source.record(earlier.data, earlier)
    found = read_fit(idata)
    print("\nWith the earlier fit:" if batch else "With the earlier fit:")
    _announce(found.data)
    return found


def _check_pairs(earlier: Fit, batch: Answers | None, pairs: pd.Series | None) -> None:
    """Once any item has a prompt, all need one."""
    held = item_notes(earlier).get("pairs")
    if held is None and pairs is not None and not _by_group(earlier).tables:
        raise InputError("--pairs is for comparing groups, and this fit was made without --group.")
    given = [each.index for each in (held, pairs) if each is not None]
    for data in filter(None, (earlier.data, batch) if given else ()):
        items = data.items
        for prompted in given:
            items = items[match(items, prompted) < 0]
        if len(items):
            raise InputError(f"This fit has pairs, so give --pairs for {named('item', items)}.")


def _by_group(found: Fit) -> ByGroup:
    kind = kind_of(found.data)
    return kind.by_group(found) if isinstance(kind, HasGroups) else ByGroup({}, [])


def _write(found: Fit, folder: Path) -> ByGroup:
    kind = kind_of(found.data)
    write_csv(kind.results(found), folder / kind.results_file)
    write_csv(kind.workers(found, CI_PROB), folder / "workers.csv")
    cm.save(found.idata, folder / FIT)
    write_page(found, folder / "report.html")
    groups = _by_group(found)
    for name, table in groups.tables.items():
        write_csv(table, folder / name)
    return groups


@contextmanager
def _writing_fits(out: Path) -> Iterator[Path]:
    """`writing`, which also removes an earlier run's tables of groups from beside each new fit."""
    with writing(out) as drafts:
        yield drafts
        tables = [fit.with_name(name) for fit in drafts.rglob(FIT) for name in _FURTHER_TABLES]
        stale = [out / path.relative_to(drafts) for path in tables if not path.exists()]
    for path in stale:
        if path.is_file() and path.read_bytes().startswith(_GROUP_HEADERS):  # not the user's own
            path.unlink()


def _findings(found: Fit, groups: ByGroup) -> list[str]:
    kind = kind_of(found.data)
    lines = ["", found.description, "", *kind.lines(found), *groups.lines, ""]
    if found.info.has_votes and (agreed := agreement_of(found)):
        interval = f"{agreed.alpha:.2f} ({agreed.alpha_low:.2f} to {agreed.alpha_high:.2f})"
        lines.append(f"The workers' agreement, as Krippendorff's alpha, is {interval}.")
    diagnosis = kind.diagnose(found)
    problems = [f"Problem: {each}" for each in (*diagnosis.problems, decline(found)) if each]
    said = [*(problems or ["No problem was found with this fit."]), *diagnosis.notes]
    return [*lines, *map(for_the_terminal, said)]


def _figures(found: Fit, groups: ByGroup) -> Values:
    """For ``--json``. A table is under the name of its file."""
    kind = kind_of(found.data)
    tables = {"workers.csv": kind.workers(found, CI_PROB)} | groups.tables
    if found.info.has_votes:
        tables[kind.results_file] = kind.results(found)
    about = {"answers": kind.name, "model": found.info.model, "diagnosis": kind.diagnose(found)}
    return about | {Path(name).stem: table for name, table in tables.items()}


def _fit_on_cluster(source: Source, run: Fitting, sampling: Sampling) -> Result:
    given = run.given() | sampling.lengths() | source.flags | source.items
    usable = ("out", "cluster", *_PRIORS, *_ON_CLUSTER)
    changed = [name for name, value in given.items() if value != _AS_ON_CLUSTER.get(name)]
    unusable = [name for name in changed if name not in usable]
    refuse_flags(unusable, "with --cluster, which fits by EM")
    _checked(source, run, sampling)
    refuse_to_mix(run.out, ["labels.csv", "report.html"], "without --cluster")
    if not (find_spec("dask") and find_spec("distributed")):
        raise InputError("--cluster needs Dask. Install it with: pip install 'dask[complete]'")
    from crowd_models.cli.cluster import fit_on_cluster

    found = fit_on_cluster(source, run, not sampling.quiet)
    wrote = f"\nWrote {LABELS_FOLDER}, workers.csv and {FIT} in {run.out}."
    groups = ByGroup({}, [])
    return Result([*_findings(found, groups), wrote], figures=_figures(found, groups))


def _fit_questions(source: Source, run: Fitting, sampling: Sampling) -> Result:
    """A fit for each question, in a folder each, and one summary."""
    refuse_to_mix(run.out, ["labels.csv", "scores.csv", FIT], "of one question")
    files.check_writable(run.out, [SUMMARY], source.inputs())
    folders = _earlier_folders(source, run.earlier) if run.earlier else {}
    choices = {} if run.earlier else _choices(source, list(run.questions or ()))
    for question in choices:
        folders[question] = _folder_name(question, folders.values())
    rows: list[Values] = []
    with _writing_fits(run.out) as drafts:
        for question, folder in folders.items():
            print(f"\n== {question}", flush=True)
            try:
                if run.earlier:
                    found = _continued(source, load(run.earlier / folder), run, sampling)
                else:
                    found = _first(source.with_flags(choices[question]), run, sampling)
            except InputError as error:
                if run.questions != _ALL:
                    raise InputError(f"Question {question!r}: {error}") from None
                print(f"Not fitted. {error}")  # a box for comments must not stop the rest
                rows.append({"question": question, "notes": f"Not fitted. {error}"})
                continue
            (drafts / folder).mkdir()
            print(*_findings(found, _write(found, drafts / folder)), sep="\n")
            rows.append({"question": question, "folder": folder} | _summary_row(found))
        if not any("folder" in row for row in rows):
            raise InputError("\n".join(f"{row['question']}: {row['notes']}" for row in rows))
        summary = pd.DataFrame(rows, columns=["question", "folder", *_COUNTS, "notes"])
        write_csv(summary.astype(dict.fromkeys(_COUNTS, "Int64")), drafts / SUMMARY)
    counts = summary.set_index("question")[_COUNTS].rename_axis(None).astype(float)
    table = counts.to_string(float_format="{:,.0f}".format, na_rep="-")
    wrote = f"Wrote {SUMMARY}, and a folder for each fitted question, in {run.out}."
    return Result(["", table, "", wrote], figures={"rows": summary})


def _summary_row(found: Fit) -> Values:
    data = found.data
    problems = kind_of(data).diagnose(found).problems
    row: Values = {"votes": data.n_votes, "items": len(data.items), "workers": len(data.workers)}
    row |= kind_of(data).counts(found)
    return row | {"problems": len(problems), "notes": " ".join(problems)}


def _choices(source: Source, questions: list[str]) -> dict[str, Values]:
    """The flags that read each question."""
    label = source.flags.get("label")
    choices: dict[str, Values] = {label or "answers": {}}
    try:
        source.with_flags({"gold": None, "gold_chosen": None, "label": label or EVERY}).read()
    except QuestionError as error:
        choices = error.choices
    except InputError:
        if questions == _ALL:
            raise
    if questions != _ALL:
        choices = {name: choices.get(name) or {"label": name} for name in questions}
    if len(choices) > 1 and "gold" in source.flags:
        raise InputError("--gold is for one question. Add it later, with --continue on its folder.")
    return choices


def _earlier_folders(source: Source, earlier: Path) -> dict[str, str]:
    if source.flags.keys() & {"gold", "label"}:
        raise InputError(
            f"{earlier} holds several questions, and --gold and --label are for one. Give "
            "that question's folder to --continue and to --out."
        )
    summary = read_table(earlier / SUMMARY, Options()).frame
    if not {"question", "folder"} <= set(summary.columns):
        raise InputError(f"{earlier} holds no {FIT}, and its {SUMMARY} is not one of ours.")
    fitted = summary.dropna(subset="folder").astype("str")
    folders = [_folder_name(folder, []) for folder in fitted["folder"]]
    return dict(zip(unguarded(pd.Index(fitted["question"])), folders, strict=True))


def _folder_name(question: str, taken: Collection[str]) -> str:
    """A name that every system allows, and that differs from the others in more than its case."""
    plain = re.sub(r"^(Answer\.|OUTPUT:)", "", question)
    stem = re.sub(r"\W+", "-", plain).strip("-")[:60] or "question"
    names = (stem, *(f"{stem}-{n + 2}" for n in range(len(taken))))
    return next(name for name in names if name.casefold() not in map(str.casefold, taken))


def predictions(found: Fit, source: Source, out: Path | None) -> Result:
    """`predict`, in the layout of labels.csv if an item has one class."""
    form = kind_of(found.data).form
    _check_items(source, kind_of(found.data))
    if form.is_pair:  # the file need not have answers
        refuse_flags(source.flags.keys() - {"item", "encoding"}, f"to predict {found.data.kind}")
        asked = [source.read_questions(path, found) for path in source.vote_files()]
        pairs = pd.concat(asked, ignore_index=True)
        return Result(tables={out: with_probabilities(pairs, cm.predict(found.idata, pairs))})
    if not source.votes and "gold" in source.flags:
        raise InputError("predict can use --gold only with VOTES.")
    need_gold(None if source.votes else source.flags.get("gold_chosen"), has_gold=False)
    batch, known = source.read_later(found) if source.votes else (None, source.new_items(found))
    tables = {name: table for name, table in known.items() if name not in _NOTES}
    table = cm.predict(found.idata, batch, **tables)
    remarks: list[object] = [batch.account] if batch else []
    if form.cell != "choice":
        return Result(tables={out: table}, remarks=remarks)
    # As in `update`, a vote that is in both the fit and the batch counts once.
    copies = pd.concat([_copies(data, table.index) for data in (found.data, batch) if data], axis=1)
    votes = copies.max(axis=1).groupby("item").sum().reindex(range(len(table)), fill_value=0)
    if again := int(copies.sum().sum() - votes.sum()):
        remarks.append(f"The fit already had {again:,} of these votes; each counts once.")
    best = tied_for_best(table.to_numpy())
    labels = pd.DataFrame({"label": table.columns[best.argmax(axis=1)]}, table.index)
    labels = labels.assign(probability=table.max(axis=1), entropy=entropy(table.to_numpy()))
    labels = labels.assign(votes=votes.to_numpy(int), tie=best.sum(axis=1) > 1)
    return Result(tables={out: with_probabilities(labels, table)}, remarks=remarks)


def _copies(data: Answers, items: pd.Index) -> pd.Series:
    """How often each vote on these items was cast. An item goes by its position among them."""
    frame = data.to_frame()
    frame["item"] = match(frame["item"], items)
    frame = frame[frame["item"] >= 0].astype({"worker": "str", "label": "str"})
    return frame.value_counts(["item", "worker", "label"])
