"""The commands. Each imports what is slow only when it runs, so that --help answers at once."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import wraps
from importlib.metadata import version
from inspect import signature
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

import crowd_models as cm
from crowd_models._util.errors import InputError, counted
from crowd_models._util.writing import writing
from crowd_models.cli import flags
from crowd_models.cli.files import Result, check_out, check_writable, fit_path, saved_fits
from crowd_models.cli.flags import (
    Fitting,
    Items,
    Money,
    NotedItems,
    Reading,
    Sampling,
    refuse_flags,
)
from crowd_models.cli.wording import for_the_terminal

PROGRAM = "crowd-models"
# Two experts, two good workers, three who are little better than a guess, and one who misleads.
_DEMO_WORKERS = (0.95, 0.9, 0.75, 0.7, 0.45, 0.4, 0.35, 0.15)
_GATE_STATUS = {"pass": 0, "fail": 1, "undecided": 3}  # 2 is for bad input

Votes = Annotated[list[str] | None, Argument(metavar="VOTES...", help="files, folders or patterns")]
SavedFit = Annotated[Path, Argument(metavar="FIT", help="a fit.nc, or the folder that holds it")]
VotesOrFits = Annotated[list[str], Argument(metavar="FILE...", help="votes, or saved fits")]
Out = Annotated[Path | None, Option(metavar="FILE", help="(default: standard output)")]
Also = Annotated[Path | None, Option(metavar="FILE", help="also write this table, as CSV")]
Seed = Annotated[int | None, Option(min=0, metavar="N", help="makes the run repeatable")]
Count = Annotated[int, Option(min=1, metavar="N")]
Encoding = Annotated[str, Option(metavar="NAME", help="such as cp1252")]
Json = Annotated[bool, Option("--json", help="print the result as one JSON object")]

app = Typer(
    epilog=f"Try `{PROGRAM} demo`, then `{PROGRAM} fit votes.csv`.",
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    rich_markup_mode=None,
)


def command(function: Callable[..., Result]) -> None:
    """Add a command, which is named after its function, and show what it returns."""

    @wraps(function)
    def run(json: bool, **values: object) -> None:
        from crowd_models.kernels.compilation import announce_compilation

        with announce_compilation(), redirect_stdout(sys.stderr if json else sys.stdout):
            try:
                result = function(**values)
            except InputError as error:
                raise InputError(for_the_terminal(str(error), options)) from None
        if json:
            result.show_json()
        else:
            result.show()
        sys.stdout.flush()
        raise Exit(result.status)

    name = function.__name__.removesuffix("_").replace("_", "-")
    spread = flags.with_flags_spread(run, json=Json)
    options = list(signature(spread).parameters)
    app.command(name)(spread)


def _show_version(asked: bool) -> None:
    if asked:
        print(PROGRAM, version(PROGRAM))
        raise Exit


_VERSION = Option("--version", callback=_show_version, help="Show the version and exit.")


@app.callback()
def _program(_: Annotated[bool, _VERSION] = False) -> None:
    """Turn noisy labels from many workers into true labels."""


@command
def fit(
    votes: Votes = None, *, run: Fitting, items: NotedItems, sampling: Sampling, reading: Reading
) -> Result:
    """Find the items' true answers, and each worker's quality."""
    from crowd_models.cli.fitting import fit
    from crowd_models.cli.reading import Source

    return fit(Source(votes or [], reading.given(), items.given()), run, sampling)


@command
def demo(seed: Seed = 0) -> Result:
    """Beat the majority vote on simulated votes."""
    import pandas as pd

    data, truth, _ = cm.simulate(
        "honest_worker",
        n_items=500,
        n_workers=len(_DEMO_WORKERS),
        n_classes=3,
        votes_per_item=5,
        capacity=_DEMO_WORKERS,
        random_seed=seed,
    )
    print(f"Simulated {data.contents}.")
    print("The fit sees only the votes: not the true classes, nor who is good.\n", flush=True)
    idata = cm.aggregate(data, random_seed=seed, progressbar=False)
    workers = cm.workers(idata)[["accuracy", "accuracy_low", "accuracy_high"]]
    workers.columns = ["estimate", "low", "high"]
    workers.insert(0, "true accuracy", _DEMO_WORKERS)
    scores = pd.DataFrame(columns=["accuracy", "log loss"], dtype=float)
    for name, result in {"majority vote": cm.majority_vote(data), "model": idata}.items():
        found = cm.evaluate(result, truth)
        scores.loc[name] = found.accuracy, found.log_loss
    by_worker = workers.reset_index().to_string(index=False, float_format="{:.2f}".format)
    by_method = scores.to_string(float_format="{:.3f}".format)
    advice = f"Now on your own votes: {PROGRAM} fit votes.csv --out out"
    figures = {"workers": workers, "scores": scores.rename_axis("method")}
    return Result([by_worker, "", by_method, "", cm.diagnose(idata), "", advice], figures=figures)


@command
def next_(
    fit: SavedFit,
    items: Items,
    n: Annotated[int, Option("-n", min=1, metavar="N", help="how many votes")] = 100,
    strategy: Literal["information", "entropy"] = "information",
    candidates: Annotated[Path | None, Option(help="a table of the allowed votes")] = None,
    max_per_worker: Annotated[int | None, Option(min=1, metavar="N")] = None,
    without: Annotated[str | None, Option(metavar="A,B", help="workers not to ask")] = None,
    threshold: Annotated[float | None, Option(help="leave out items that are this sure")] = None,
    experts: Annotated[Path | None, Option(help="also write a sheet for an expert")] = None,
    out: Out = None,
    encoding: Encoding = flags.ENCODING,
) -> Result:
    """Choose the votes to buy next."""
    from crowd_models.cli.labelling import sheet_of
    from crowd_models.cli.reading import Source, item_names, load

    source = Source([], {"encoding": encoding}, items.given())
    check_out(out, fit_path(fit), candidates, experts, *source.inputs())
    check_out(experts, fit_path(fit), candidates, *source.inputs())
    found = load(fit)
    sure = {} if threshold is None else {"threshold": threshold}
    votes = cm.next_votes(
        found.idata,
        n,
        strategy=strategy,
        candidates=candidates and source.read_questions(candidates, found),
        max_per_worker=max_per_worker,
        without=flags.names_in(without) if without else None,
        **sure | source.new_items(found),
    )
    progress = cm.progress(found.idata, **sure)
    tables = {out: votes} | ({experts: sheet_of(found, progress)} if experts else {})
    on = counted(votes[item_names(found)].stack().nunique(), "item")
    by = counted(votes["worker"].nunique(), "worker")
    short = "; no more are allowed or would help" if len(votes) < n else ""
    chosen = f"Chose {counted(len(votes), 'vote')} on {on} from {by}{short}."
    return Result(tables=tables, remarks=[chosen, progress])


@command
def review(
    fit: SavedFit,
    n: Annotated[int, Option("-n", min=0, metavar="N", help="how many doubtful items")] = 50,
    random: Annotated[int, Option(min=0, metavar="N", help="how many more, at random")] = 0,
    out: Annotated[Path | None, Option(metavar="FILE", help=".csv or .xlsx")] = None,
    seed: Seed = None,
) -> Result:
    """Write a sheet for an expert to fill in."""
    from crowd_models.cli.labelling import review

    check_out(out, fit_path(fit))
    return review(fit, n, random, out, seed)


@command
def export(
    fit: SavedFit,
    threshold: Annotated[float, Option(help="accept labels that are this sure")] = 0.95,
    accepted: Annotated[bool, Option("--accepted", help="leave out the rows to review")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help=".csv, .jsonl or .parquet")] = None,
) -> Result:
    """Write the file to train on."""
    from crowd_models.cli.labelling import export

    check_out(out, fit_path(fit))
    return export(fit, threshold, accepted, out)


@command
def predict(
    fit: SavedFit, votes: Votes = None, out: Out = None, *, items: Items, reading: Reading
) -> Result:
    """Label a new batch with a fit's workers."""
    from crowd_models.cli.fitting import predictions
    from crowd_models.cli.reading import Source, load

    source = Source(votes or [], reading.given(), items.given())
    if not (source.votes or source.items):
        raise InputError("predict needs a file of VOTES, or --features, --item-prior or --group.")
    refuse_flags(source.flags.keys() & {"classes"}, "with predict, as the fit has its own")
    check_out(out, fit_path(fit), *source.inputs())
    return predictions(load(fit, needs_votes=False), source, out)


@command
def evaluate(
    result: Annotated[Path, Argument(help="a labels.csv, a fit.nc, or the folder of a fit")],
    truth: Annotated[str, Argument(help="a table of item and true class, score or tags")],
    encoding: Encoding = flags.ENCODING,
) -> Result:
    """Score labels against true classes."""
    from crowd_models.cli.reading import Source, load
    from crowd_models.io.item_files import read_probabilities

    source = Source([], {"encoding": encoding})
    if fit_path(result).suffix == ".nc":
        found = load(result)
        return Result([cm.evaluate(found.idata, source.read_truth(truth, found))])
    table = read_probabilities(result, Source([], {}).options)
    return Result([cm.evaluate(table, source.read_truth(truth, table))])


@command
def agreement(
    votes: VotesOrFits,
    level: Literal["nominal", "ordinal", "interval"] | None = None,
    cohen: Annotated[Path | None, Option(help="write Cohen's kappa for each two workers")] = None,
    *,
    reading: Reading,
) -> Result:
    """Say how far the workers agree."""
    from crowd_models.cli.reading import Source, load
    from crowd_models.reporting.tables import MOST_LINES, aligned

    fits = saved_fits(votes) if len(votes) == 1 else []
    source = Source(votes, reading.given())
    check_out(cohen, *(fits or source.inputs()))
    if fits:
        refuse_flags(sorted(source.flags.keys() - {"answers"}), "with a saved fit")
    data = load(fits[0]).data if fits else source.read().data
    found = cm.agreement(data, level=level)
    every = found.by_class
    table = every if len(every) <= MOST_LINES else every.nlargest(MOST_LINES, "share")
    figures = [f"{r.share:6.1%}  {r.agreement:9.1%}  {r.alpha:6.3f}" for r in table.itertuples()]
    lines = [found, "", *aligned(["", *table.index], [" share  agreement   alpha", *figures])]
    if len(table) < len(every):
        lines.append(f"  and {len(every) - len(table):,} rarer answers")
    account = [] if fits else [data.account, ""]
    return Result([*account, *lines], {cohen: found.cohen} if cohen else {})


@command
def plan(fit: SavedFit, money: Money, out: Also = None) -> Result:
    """Split a budget between votes and an expert, or say how many votes per item to buy."""
    from crowd_models.cli import labelling

    check_out(out, fit_path(fit))
    return labelling.plan(fit, money.given(), out) if money.given() else labelling.curve(fit, out)


@command
def history(fit: SavedFit, out: Also = None) -> Result:
    """Show the crowd's quality, and each worker's, batch by batch."""
    from crowd_models.cli.labelling import history

    check_out(out, fit_path(fit))
    return history(fit, out)


@command
def gate(
    fit: SavedFit,
    candidate: Annotated[str, Argument(help="a group of the fit, or an item of comparisons")],
    baseline: str,
    label: Annotated[str | None, Option(metavar="CLASS", help="whose rate is compared")] = None,
    margin: Annotated[float, Option(help="how far behind the candidate may be")] = 0,
    ci_prob: Annotated[float, Option(help="of the interval")] = 0.9,
) -> Result:
    """Exit with 0 if a candidate is no worse than a baseline, 1 if it is, and 3 if undecided."""
    idata = cm.load(fit_path(fit))
    found = cm.gate(idata, candidate, baseline, label=label, margin=margin, ci_prob=ci_prob)
    return Result([found], status=_GATE_STATUS[found.verdict])


@command
def choose_workers(
    fit: SavedFit,
    n: Annotated[int, Option("-n", min=1, metavar="N", help="how many workers")] = 5,
    costs: Annotated[Path | None, Option(metavar="FILE", help="of worker and cost")] = None,
    out: Out = None,
    encoding: Encoding = flags.ENCODING,
) -> Result:
    """Choose the few judges worth keeping."""
    from crowd_models.io.item_files import read_costs
    from crowd_models.io.options import Options

    check_out(out, fit_path(fit), costs)
    prices = costs and read_costs(costs, Options(encoding=encoding))
    return Result(tables={out: cm.choose_workers(cm.load(fit_path(fit)), n, prices)})


@command
def draw(
    fit: SavedFit,
    n: Annotated[int, Option("-n", min=1, metavar="N", help="how many sets")] = 20,
    given: Annotated[Path | None, Option(help="the analysis's other variables, by item")] = None,
    seed: Seed = None,
    out: Out = None,
    encoding: Encoding = flags.ENCODING,
) -> Result:
    """Write plausible sets of true labels, for your own analysis."""
    from crowd_models.cli.reading import Source, load

    check_out(out, fit_path(fit), given)
    found = load(fit)
    source = Source([], {"encoding": encoding}, {"features": given} if given else {})
    variables = source.new_items(found).get("features")
    drawn = cm.draw_labels(found.idata, n, given=variables, random_seed=seed)
    return Result(tables={out: drawn.add_prefix("draw_")})


@command
def goodness(fit: SavedFit, out: Also = None) -> Result:
    """Check a fit against the patterns of votes."""
    from crowd_models.reporting.tables import MOST_LINES

    check_out(out, fit_path(fit))
    found = cm.goodness_of_fit(cm.load(fit_path(fit)))
    worst = found.patterns.sort_values("residual", key=abs, ascending=False)[:MOST_LINES]
    table = worst.to_string(float_format="{:.1f}".format, sparsify=False)
    lines = [found, "", "The patterns that fit worst:", table]
    return Result(lines, {out: found.patterns} if out else {})


@command
def compare(
    votes: VotesOrFits,
    models: Annotated[str | None, Option(metavar="A,B", help="(default: all quick ones)")] = None,
    *,
    sampling: Sampling,
    reading: Reading,
) -> Result:
    """Rank models, or saved fits, by cross-validation."""
    from crowd_models.cli.fitting import fit_models
    from crowd_models.cli.reading import Source

    if paths := saved_fits(votes):
        unusable = [*(["models"] if models else []), *sampling.lengths(), *reading.given()]
        refuse_flags([name for name in unusable if name != "answers"], "with saved fits")
        if len(set(paths)) < 2:
            raise InputError("compare needs two or more different fits, or a file of votes.")
        fits = dict(zip(votes, map(cm.load, paths), strict=True))
    else:
        names = flags.names_in(models) if models else []
        fits = fit_models(Source(votes, reading.given()), names, sampling)
    table = cm.compare(fits)
    lines = ["", table.to_string(float_format="{:.2f}".format, na_rep=""), ""]
    lines.append(f"{table.index[0]} best predicts the votes that it has not seen.")
    rest = table.iloc[1:]
    if close := ", ".join(rest.index[rest["elpd_diff"].abs() <= 2 * rest["dse"]]):
        lines.append(f"Its lead over {close} is within two standard errors, so may be luck.")
    return Result(lines, figures={"rows": table.rename_axis("model")})


@command
def report(
    fit: SavedFit,
    out: Annotated[Path | None, Option(metavar="FILE", help="(default: beside FIT)")] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="(default: the fit's)")] = None,
) -> Result:
    """Write a fit's report again."""
    path = fit_path(fit)
    idata = cm.load(path)
    out = out or path.with_name("report.html")
    check_out(out, path)
    with writing(out.parent) as drafts:
        cm.report(idata, drafts / out.name, title=title)
    return Result([f"Wrote {out}."], figures={"files": [out]})


@command
def write(
    fit: SavedFit, out: Annotated[Path, Argument(metavar="FILE", help=".jsonl, .conll or .json")]
) -> Result:
    """Write a fit's spans, boxes or texts as a file to train on."""
    check_out(out, fit_path(fit))
    with writing(out.parent) as drafts:
        cm.write(cm.load(fit_path(fit)), drafts / out.name)
    return Result([f"Wrote {out}."])


@command
def simulate(
    out: Annotated[Path, Option(metavar="DIR", help="for votes.csv and truth.csv")] = flags.OUT,
    model: Annotated[str, Option(metavar="NAME", help=flags.MODELS)] = "honest_worker",
    items: Count = 200,
    workers: Count = 10,
    classes: Annotated[int | None, Option(min=2, help="(2; or steps, or tags: 5)")] = None,
    votes_per_item: Annotated[int | None, Option(min=1, help="(every worker)")] = None,
    seed: Seed = None,
) -> Result:
    """Write simulated votes and their truth."""
    import pandas as pd

    from crowd_models.io.writing import joined_tags, write_csv

    check_writable(out, ["votes.csv", "truth.csv"])
    data, truth, _ = cm.simulate(
        model,
        n_items=items,
        n_workers=workers,
        n_classes=classes,
        votes_per_item=votes_per_item,
        random_seed=seed,
    )
    with writing(out) as drafts:
        write_csv(data.to_frame().apply(joined_tags), drafts / "votes.csv")
        write_csv(pd.DataFrame(truth), drafts / "truth.csv")
    wrote = f"Wrote votes.csv ({data.n_votes:,} votes) and truth.csv in {out}."
    return Result([wrote], figures={"files": [out / "votes.csv", out / "truth.csv"]})
