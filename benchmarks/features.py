"""Labels from votes and features or a classifier, beside cleanlab's CROWDLAB."""

import warnings

import numpy as np
import pandas as pd
from cleanlab.multiannotator import get_label_quality_multiannotator, get_majority_vote_label
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import crowd_models as cm
from benchmarks.common import DATA, publish

SETS = ("music", "leaves6", "income", "cifar10n")
THINNINGS = 3
RIDGES = {"alpha": [1, 10, 100]}


def load(name: str) -> tuple[pd.DataFrame, pd.Series, str, pd.DataFrame]:
    """The votes, the truth, and the name and value of the argument that describes the items."""
    folder = DATA.parent / "features" / name
    has_features = (folder / "features.csv").exists()
    table = pd.read_csv(folder / f"{'features' if has_features else 'probabilities'}.csv")
    truth = pd.read_csv(folder / "truth.csv", index_col="item")["truth"]
    votes = pd.read_csv(folder / "label.csv").drop_duplicates()
    return votes, truth, "features" if has_features else "item_prior", table.set_index("item")


def crowdlab(votes: pd.DataFrame, argument: str, table: pd.DataFrame) -> pd.DataFrame:
    """With five-fold probabilities of a tuned ridge logistic regression, trained on the majority
    vote."""
    codes, classes = pd.factorize(votes["label"], sort=True)
    wide = votes.assign(label=codes).groupby(["item", "worker"])["label"].first().unstack()
    probabilities = table.loc[wide.index]
    if argument == "features":
        model = make_pipeline(
            StandardScaler(),
            GridSearchCV(LogisticRegression(), RIDGES, scoring="neg_log_loss", cv=3),
        )
        x, majority = pd.get_dummies(probabilities), get_majority_vote_label(wide)
        probabilities = cross_val_predict(model, x, majority, method="predict_proba")
    result = get_label_quality_multiannotator(
        wide, np.asarray(probabilities), return_annotator_stats=False, verbose=False
    )
    chosen = result["label_quality"]["consensus_label"].to_numpy(int)
    return pd.DataFrame(np.eye(len(classes))[chosen], wide.index, classes)


def scores(name: str, per_item: int | None, seed: int) -> dict[str, float]:
    (votes, truth, argument, table), rng = load(name), np.random.default_rng(seed)
    if per_item:
        votes = votes.sample(frac=1, random_state=seed).groupby("item").head(per_item)
    shuffled = table.set_axis(rng.permutation(table.index))
    results = {
        "Majority vote": cm.majority_vote(votes),
        "Votes alone": cm.aggregate(votes, method="em"),
        "With the items' table": cm.aggregate(votes, method="em", **{argument: table}),
        "With it shuffled": cm.aggregate(votes, method="em", **{argument: shuffled}),
    }
    if per_item != 1:  # where it gives no result
        results["CROWDLAB"] = crowdlab(votes, argument, table)
    return {method: cm.evaluate(result, truth).accuracy for method, result in results.items()}


def main() -> None:
    warnings.simplefilter("ignore")
    rows = {}
    for per_item in None, 2, 1:
        seeds = range(THINNINGS if per_item else 1)
        each = {
            name: pd.DataFrame(scores(name, per_item, s) for s in seeds).mean() for name in SETS
        }
        each["mean"] = pd.DataFrame(each).mean(axis=1)
        rows |= {(per_item or "All", name): row for name, row in each.items()}
    table = pd.DataFrame(rows).T.rename_axis(["Votes per item", "Set"])
    publish("features-by-set", table)
    publish("features", table.xs("mean", level="Set"))


if __name__ == "__main__":
    main()
