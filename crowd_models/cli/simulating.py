"""``simulate`` and ``demo``."""

from argparse import Namespace

import pandas as pd

import crowd_models as cm
from crowd_models._util.writing import writing
from crowd_models.cli.files import check_writable
from crowd_models.cli.parser import PROGRAM
from crowd_models.io.writing import joined_tags, write_csv
from crowd_models.kernels.compilation import announce_compilation

# Two experts, two good workers, three who are little better than a guess, and one who misleads.
_CAPACITIES = (0.95, 0.9, 0.75, 0.7, 0.45, 0.4, 0.35, 0.15)


def simulate(args: Namespace) -> None:
    check_writable(args.out, ["votes.csv", "truth.csv"])
    data, truth, _ = cm.simulate(
        args.model,
        n_items=args.items,
        n_workers=args.workers,
        n_classes=args.classes,
        votes_per_item=args.votes_per_item,
        random_seed=args.seed,
    )
    with writing(args.out) as drafts:
        write_csv(data.to_frame().apply(joined_tags), drafts / "votes.csv")
        write_csv(pd.DataFrame(truth), drafts / "truth.csv")
    print(f"Wrote votes.csv ({data.n_votes:,} votes) and truth.csv in {args.out}.")


@announce_compilation()
def demo(args: Namespace) -> None:
    data, truth, _ = cm.simulate(
        "honest_worker",
        n_items=500,
        n_workers=len(_CAPACITIES),
        n_classes=3,
        votes_per_item=5,
        capacity=_CAPACITIES,
        random_seed=args.seed,
    )
    print(f"Simulated {data.contents}.")
    print("The fit sees only the votes: not the true classes, nor who is good.", flush=True)
    idata = cm.aggregate(data, random_seed=args.seed, progressbar=False)

    workers = cm.workers(idata)[["accuracy", "accuracy_low", "accuracy_high"]]
    workers.insert(0, "true accuracy", _CAPACITIES)
    workers.columns = ["true accuracy", "estimate", "low", "high"]
    print(f"\n{workers.reset_index().to_string(index=False, float_format='{:.2f}'.format)}\n")

    results = {"majority vote": cm.majority_vote(data), "model": idata}
    scores = {name: cm.evaluate(result, truth) for name, result in results.items()}
    table = pd.DataFrame(
        [(s.accuracy, s.log_loss) for s in scores.values()], list(scores), ["accuracy", "log loss"]
    )
    print(table.to_string(float_format="{:.3f}".format))
    print(f"\n{cm.diagnose(idata)}\n\nNow on your own votes: {PROGRAM} fit votes.csv --out out")
