"""Spans and boxes: F1 and calibration on the public sets, and the calibration's constants.

The constants are fitted here. Each set is scored with those fitted to the other studies.
"""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import crowd_models as cm
from benchmarks.common import DATA, publish
from crowd_models.core.fit import Fit
from crowd_models.core.layout import read_fit
from crowd_models.kinds._marks.regions.building import true_marks, truth_sheet, with_gold
from crowd_models.kinds._marks.regions.candidates import ballot, kept
from crowd_models.kinds._marks.regions.data import Marks
from crowd_models.kinds._marks.regions.results import are_right, candidates_of
from crowd_models.kinds._marks.voting import ballot_of, weighed
from crowd_models.kinds._marks.weighing import calibrated

STUDIES = {
    "spans/conll": "conll",
    "spans/pico": "pico",
    "spans/wikigold": "wikigold",
    "boxes/canary": "canary",
    "boxes/asthma": "cells",
    "boxes/eiph": "cells",
}
SURE = 0.9
GOLD_SHARE = 0.1


def data_type(name: str) -> type[cm.Spans | cm.Boxes]:
    return cm.Spans if name.startswith("spans") else cm.Boxes


def table_of(name: str, file: str) -> pd.DataFrame:
    return pd.read_csv(DATA.parent / name / f"{file}.csv")


@cache
def fitted(name: str) -> Fit:
    data = data_type(name).from_long(table_of(name, "answers"))
    return read_fit(cm.aggregate(data, progressbar=False))


@cache
def examples(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each proposal's terms, and whether it is right."""
    fit = fitted(name)
    known = with_gold(fit.data, truth_sheet(table_of(name, "truth"), fit.data), None)
    candidate, label, terms = weighed(fit)
    return terms, ballot(known, fit.constants).known[candidate] == label


def coefficients(names: list[str]) -> np.ndarray:
    """Every study weighs the same."""
    terms, right = zip(*map(examples, names), strict=True)
    n_sets = pd.Series(STUDIES).value_counts()
    weights = [
        np.full(len(each), 1 / len(each) / n_sets[STUDIES[name]])
        for name, each in zip(names, right, strict=True)
    ]
    regression = LogisticRegression(C=np.inf, fit_intercept=False, tol=1e-8)
    return regression.fit(*map(np.concatenate, (terms, right, weights))).coef_[0]


def scored(name: str, chance: np.ndarray, is_kept: np.ndarray) -> tuple[float, np.ndarray]:
    """The F1, and whether each kept candidate is right."""
    fit = fitted(name)
    item, place, _ = candidates_of(fit)
    true, labels = true_marks(truth_sheet(table_of(name, "truth"), fit.data), fit.data)
    marks = Marks(item, item, chance.argmax(axis=1), place).only(is_kept)
    right = are_right(fit.data, marks, true.filled(), len(labels))
    return 2 * right.sum() / (len(right) + len(true.filled().item)), right


def accuracy(name: str) -> dict[str, float]:
    fit = fitted(name)
    votes = ballot_of(fit)
    counts = votes.counts()
    majority, _ = scored(name, counts, 2 * counts.sum(axis=1) > np.bincount(votes.candidate))
    others = coefficients([other for other in STUDIES if STUDIES[other] != STUDIES[name]])
    chance = calibrated(votes, weighed(fit), fit.data.is_gold, others)
    is_kept = kept(chance, candidates_of(fit).rivals(fit.data))
    f1, right = scored(name, chance, is_kept)
    is_sure = chance.max(axis=1)[is_kept] >= SURE

    truth = table_of(name, "truth")
    items = truth["item"].drop_duplicates().sample(frac=GOLD_SHARE, random_state=0)
    is_gold = truth["item"].isin(items)
    taught = cm.update(fit.idata, gold=truth[is_gold], gold_chosen="random", progressbar=False)
    gain = cm.evaluate(taught, truth[~is_gold]).f1 - cm.evaluate(fit.idata, truth[~is_gold]).f1
    return {
        "Majority's F1": majority,
        "F1": f1,
        f"Kept at {SURE} or more": is_sure.mean(),
        "Of those, right": right[is_sure].mean(),
        "F1 gained by 10% gold": gain,
    }


def main() -> None:
    print("COEFFICIENTS, for kinds/_marks/weighing.py:", coefficients(list(STUDIES)).round(2))
    table = pd.DataFrame({name: accuracy(name) for name in STUDIES}).T
    publish("marks", table.rename_axis("Set"))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    main()
