"""Texts: word error rates and calibration on the public sets, and the constants."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import crowd_models as cm
from benchmarks.common import DATA, publish
from crowd_models.core.layout import read_fit
from crowd_models.kinds.texts.data import TRANSCRIPTS
from crowd_models.kinds.texts.slots import RIGHT, find_candidates, slots_of, style
from crowd_models.kinds.texts.weighing import SUPPORT, chances
from crowd_models.kinds.texts.words import words_of

SETS = ("speech", "translation", "questions")
SURE = 0.9
FEWER = (1, 2, 3, 7)


@cache
def table_of(name: str, file: str) -> pd.DataFrame:
    return pd.read_csv(DATA.parent / "texts" / name / f"{file}.csv", keep_default_na=False)


def fitted(answers: pd.DataFrame, style: str | None = None):
    return cm.aggregate(cm.Texts.from_long(answers, style=style), progressbar=False)


def accuracy(name: str) -> dict[str, object]:
    answers = table_of(name, "answers")
    truth = table_of(name, "truth")
    fit = fitted(answers)
    rover = cm.estimators.ROVER(words_of, " ".join)
    texts = rover.fit_predict(answers.rename(columns={"item": "task"}))
    # With a single answer on each item, a fit only passes that on to be scored.
    alone = fitted(texts.reset_index(name="text").assign(worker=0))
    return {
        "Taken for": style(read_fit(fit)).replace("_", " "),
        "ROVER": cm.evaluate(alone, truth).word_error_rate,
        "`aggregate`": cm.evaluate(fit, truth).word_error_rate,
    }


@cache
def with_fewer(n_answers: int, half: int):
    """A fit of half of the speech, with some of each item's answers; and which words are right."""
    answers = table_of("speech", "answers").sample(frac=1, random_state=0)
    answers = answers[answers["item"] % 2 == half].groupby("item").head(n_answers)
    truth = table_of("speech", "truth")
    known = cm.Texts.from_long(answers, gold=truth[truth["item"] % 2 == half])
    return fitted(answers, TRANSCRIPTS), find_candidates(known)["candidate_known"][1] == RIGHT


def constants() -> np.ndarray:
    """There is one study of transcripts, so they are fitted to half of its items."""
    halves = [with_fewer(n, half=0) for n in FEWER]
    cases = [(read_fit(fit), is_right) for fit, is_right in halves]

    def log_loss(logs: np.ndarray) -> float:
        total = 0.0
        for fit, is_right in cases:
            chance = chances(slots_of(fit), fit.constants[SUPPORT], *np.exp(logs))
            total -= np.log(np.where(is_right, chance, 1 - chance)).mean()
        return total

    return np.exp(minimize(log_loss, np.zeros(2)).x)


def calibration(n_answers: int) -> dict[str, float]:
    """On the other half."""
    fit, is_right = with_fewer(n_answers, half=1)
    words = cm.label_probabilities(fit).assign(right=is_right).query("kept and word != ''")
    is_sure = words["probability"] >= SURE
    errors = (words["probability"] - words["right"]).groupby(words["probability"] // 0.1).sum()
    return {
        f"Words at {SURE} or more": is_sure.mean(),
        "Of those, right": words["right"][is_sure].mean(),
        "Calibration error": errors.abs().sum() / len(words),
    }


def main() -> None:
    print("SHARPNESS and NOBODY, for kinds/texts/constants.py:", constants().round(2))
    rates = pd.DataFrame.from_dict({name: accuracy(name) for name in SETS}, "index")
    publish("texts", rates.rename_axis("Set"))
    table = pd.DataFrame({n: calibration(n) for n in FEWER}).T
    publish("texts-calibration", table.rename_axis("Answers per item"))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    main()
