"""The commands that start from a saved fit, such as ``next`` and ``predict``."""

import sys
from argparse import Namespace

import crowd_models as cm
from crowd_models._util.errors import InputError, counted
from crowd_models._util.writing import writing
from crowd_models.cli.files import check_out, fit_path, put_table
from crowd_models.cli.items import item_files
from crowd_models.cli.reading import first_item_flag, input_files, read_batch, read_new_items
from crowd_models.core.kind import DEFAULT_KIND, kind_named, kind_of
from crowd_models.core.layout import read_fit
from crowd_models.data.gold import need_gold
from crowd_models.data.item_tables import ItemTables
from crowd_models.io.item_files import read_known, read_pairs, read_probabilities
from crowd_models.io.options import Options, usual_missing
from crowd_models.io.writing import with_probabilities
from crowd_models.kernels.compilation import announce_compilation
from crowd_models.kinds.classes.posterior import as_fit
from crowd_models.kinds.classes.results.labels import label_table, predict_batch


@announce_compilation()
def next_votes(args: Namespace) -> None:
    path = fit_path(args.fit)
    check_out(args.out, path, args.candidates, args.experts, *item_files(args))
    check_out(args.experts, path, args.candidates, *item_files(args))
    candidates = None
    if args.candidates is not None:
        candidates = read_pairs(args.candidates, Options(encoding=args.encoding))
    idata = cm.load(path)
    votes = cm.next_votes(
        idata,
        args.n,
        strategy=args.strategy,
        candidates=candidates,
        max_per_worker=args.max_per_worker,
        threshold=args.threshold,
        **read_new_items(args, idata),
    )
    progress = cm.progress(
        idata, **({} if args.threshold is None else {"threshold": args.threshold})
    )
    put_table(votes, args.out)
    if args.experts is not None:
        put_table(progress.for_expert, args.experts)
    chosen = f"Chose {counted(len(votes), 'vote')} on {counted(votes['item'].nunique(), 'item')}"
    short = "; no more are allowed or would help" if len(votes) < args.n else ""
    print(f"{chosen} from {counted(votes['worker'].nunique(), 'worker')}{short}.", file=sys.stderr)
    print(progress, file=sys.stderr)


@announce_compilation()
def predict(args: Namespace) -> None:
    path = fit_path(args.fit)
    if not (args.votes or item_files(args)):
        raise InputError(
            "predict needs a file of VOTES, or one of --features, --item-prior or --group."
        )
    check_out(args.out, path, args.gold, *input_files(args), *item_files(args))
    idata = cm.load(path)
    fitted = as_fit(idata, needs_votes=False).data
    if args.votes:
        batch, known = read_batch(args, idata, classes=fitted.classes)
        print(batch.account, file=sys.stderr)
    elif args.gold is not None:
        raise InputError("predict can use --gold only with VOTES.")
    else:
        need_gold(args.gold_chosen, has_gold=False)
        batch, known = None, read_new_items(args, idata)
    probabilities, data = predict_batch(
        as_fit(idata, needs_votes=False), batch, ItemTables(**known).frames()
    )
    if batch and (again := fitted.n_votes + batch.n_votes - data.account.votes_kept):
        print(f"The fit already had {again:,} of these votes; each counts once.", file=sys.stderr)
    put_table(with_probabilities(label_table(probabilities, data), probabilities), args.out)


@announce_compilation()
def draw(args: Namespace) -> None:
    check_out(args.out, path := fit_path(args.fit))
    drawn = cm.draw_labels(cm.load(path), args.n, random_seed=args.seed)
    put_table(drawn.add_prefix("draw_"), args.out)


@announce_compilation()
def evaluate(args: Namespace) -> None:
    path = fit_path(args.result)
    if path.suffix == ".nc":
        kind = kind_of(result := cm.load(path))
        names = getattr(read_fit(result).data, "classes", ())
        item = first_item_flag(result)
    else:
        kind, names = (
            kind_named(DEFAULT_KIND),
            (result := read_probabilities(path, Options())).columns,
        )
        item = None
    options = Options(
        item=item, missing=usual_missing(names), encoding=args.encoding, form=kind.form
    )
    print(cm.evaluate(result, read_known(args.truth, options, names)))


@announce_compilation()
def report(args: Namespace) -> None:
    path = fit_path(args.fit)
    idata, out = cm.load(path), args.out or path.with_name("report.html")
    check_out(out, path)
    with writing(out.parent) as drafts:
        cm.report(idata, drafts / out.name)
    print(f"Wrote {out}.")
