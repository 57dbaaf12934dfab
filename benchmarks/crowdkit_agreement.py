"""How often `crowd_models.estimators` and crowd-kit give the same label, on the public sets."""

import argparse
import warnings

import numpy as np
import pandas as pd
from crowdkit import aggregation as crowdkit

from benchmarks.common import FIRST_SETS, load_votes, publish
from crowd_models import estimators

# Equal iteration counts: the two libraries' objectives, and so their stopping points, differ.
ARGUMENTS = {
    "MajorityVote": {},
    "DawidSkene": {"n_iter": 100, "tol": -np.inf},
    "OneCoinDawidSkene": {"n_iter": 100, "tol": -np.inf},
    "MACE": {"n_restarts": 1},
    "GLAD": {},
}
MOST_GLAD_VOTES = 10_000  # crowd-kit's takes minutes past this
ATTRIBUTES = [
    "labels_",
    "probas_",
    "priors_",
    "skills_",
    "errors_",
    "alphas_",
    "betas_",
    "spamming_",
    "thetas_",
]


def renumbered(votes: pd.DataFrame) -> pd.DataFrame:
    """Ids in order of appearance, without which crowd-kit's MACE mixes workers up."""
    return votes.rename(columns={"item": "task"}).apply(lambda column: pd.factorize(column)[0])


def check_layout(ours: object, theirs: object) -> None:
    """Stop unless each attribute that crowd-kit sets has the same shape, ids and names here."""
    for name in ATTRIBUTES:
        if (expected := getattr(theirs, name, None)) is None:
            continue
        found = getattr(ours, name)
        same = type(found) is type(expected) and found.shape == expected.shape
        if same and not isinstance(expected, np.ndarray):
            same = set(found.index) == set(expected.index)
            same &= found.index.names == expected.index.names
            same &= getattr(found, "name", None) == getattr(expected, "name", None)
        if not same:
            raise SystemExit(f"{type(ours).__name__}.{name} differs:\n{found}\n{expected}")


def agreement(name: str, votes: pd.DataFrame) -> float:
    """The share of tasks with the same label, among those where crowd-kit has no tie."""
    with warnings.catch_warnings(action="ignore"):
        theirs = getattr(crowdkit, name)(**ARGUMENTS[name]).fit(votes)
    ours = getattr(estimators, name)(**ARGUMENTS[name]).fit(votes)
    check_layout(ours, theirs)
    second, first = np.sort(theirs.probas_.to_numpy())[:, -2:].T
    clear = theirs.probas_.index[first - second > 1e-9]
    return float((ours.labels_[clear] == theirs.labels_[clear]).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=FIRST_SETS, default=FIRST_SETS)
    parser.add_argument("--classes", nargs="+", choices=ARGUMENTS, default=list(ARGUMENTS))
    args = parser.parse_args()
    table = pd.DataFrame(np.nan, pd.Index(args.sets, name="Set"), args.classes)
    for data_set in args.sets:
        votes = renumbered(load_votes(data_set))
        for name in args.classes:
            if name != "GLAD" or len(votes) <= MOST_GLAD_VOTES:
                table.loc[data_set, name] = agreement(name, votes)
    publish("crowdkit-agreement", table)


if __name__ == "__main__":
    main()
