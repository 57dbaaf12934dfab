"""``agreement`` and ``plan``: the figures that a team asks for after a fit."""

from argparse import Namespace
from pathlib import Path

import crowd_models as cm
from crowd_models._util.errors import counted
from crowd_models.cli.files import FIT, check_out, fit_path, put_table
from crowd_models.cli.reading import input_files, read_votes
from crowd_models.data.gold import need_gold
from crowd_models.kernels.compilation import announce_compilation
from crowd_models.kinds.classes.results.planning import WORTHWHILE
from crowd_models.reporting.tables import MOST_LINES, aligned


def agreement(args: Namespace) -> None:
    first = Path(args.votes[0])
    path = first / FIT if (first / FIT).exists() else first
    is_fit = path.suffix == ".nc" and len(args.votes) == 1
    check_out(args.cohen, args.gold, *([path] if is_fit else input_files(args)))
    if is_fit:
        need_gold(args.gold_chosen, has_gold=args.gold is not None)
        found = cm.agreement(cm.load(path), level=args.level)
    else:
        print((data := read_votes(args).data).account, end="\n\n")
        found = cm.agreement(data, level=args.level)
    every = found.by_class
    table = every if len(every) <= MOST_LINES else every.nlargest(MOST_LINES, "share")
    figures = [
        f"{row.share:6.1%}  {row.agreement:9.1%}  {row.alpha:6.3f}" for row in table.itertuples()
    ]
    print(
        found, "", *aligned(["", *table.index], [" share  agreement   alpha", *figures]), sep="\n"
    )
    if len(table) < len(every):
        print(f"  and {len(every) - len(table):,} rarer answers")
    if args.cohen is not None:
        put_table(found.cohen, args.cohen)


@announce_compilation()
def plan(args: Namespace) -> None:
    check_out(args.out, path := fit_path(args.fit))
    curve = cm.plan(cm.load(path))
    figures = [f"{r.accuracy:6.1%}  ({r.low:.1%} to {r.high:.1%})" for r in curve.itertuples()]
    heading = "Expected accuracy by votes per item, with 90% intervals:"
    print(heading, *aligned(curve.index, figures), sep="\n")
    if curve["enough"].any():
        enough = counted(curve["enough"].idxmax(), "vote")
        print(f"Past {enough} per item, twice as many would gain less than {WORTHWHILE:.0%}.")
    else:
        print(f"More votes still help at {curve.index[-1]} per item.")
    if args.out is not None:
        put_table(curve, args.out)
