"""A panel whose workers hardly ever differ, as one judge under several names does.

Each kind finds copies by comparing them with other workers. Here there are no others, and every
model would take the agreement for accuracy.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.errors import Problem
from crowd_models.stats.design import ENOUGH_GOLD, meetings

_FLAWLESS = 0.96, 0.99  # guessed: kappas that people's slips would prevent
_FEWEST_CHANCES = 50  # guessed: differences that luck would have given
_TOGETHER = 0.7  # guessed: the share of the other workers who answer a worker's question
_NOTABLE = 0.3


class Twins(NamedTuple):
    belief: float
    """From 0 to 1: how far the workers are taken for one source."""
    echoes: np.ndarray | float
    """By answer: how many others then merely repeat it."""

    def problems(self) -> list[Problem]:
        text = (
            "The workers hardly ever differ. They may be flawless, or one source under several "
            "names, and the answers cannot tell which, so their agreement counts for little. If "
            f"they are one source, keep one name. If not, add {ENOUGH_GOLD} or more gold answers, "
            "on items drawn at random."
        )
        return [Problem("twins", text)] if self.belief > _NOTABLE else []


def find_twins(question: np.ndarray, worker: np.ndarray, answer: np.ndarray) -> Twins:
    """The answers are sorted by question and worker. One source would answer the same questions
    under all its names, and alike."""
    meeting = meetings(question, worker)
    n_answers = np.bincount(worker).astype(float)
    n_workers = n_answers.sum() ** 2 / max(n_answers @ n_answers, 1)  # Kish's effective number
    n_questions = np.count_nonzero(np.diff(question, prepend=-1))
    if len(meeting) <= _TOGETHER * (n_workers - 1) * n_questions:
        return Twins(0, 0)
    shares = pd.Series(answer[meeting]).value_counts(normalize=True)
    by_luck = len(meeting) * (1 - shares @ shares)
    if by_luck < _FEWEST_CHANCES:
        return Twins(0, 0)
    kappa = 1 - np.count_nonzero(answer[meeting] != answer[meeting + 1]) / by_luck
    belief = float(np.interp(kappa, _FLAWLESS, (0, 1)))
    n_others = np.bincount(question[meeting], minlength=question[-1] + 1)
    return Twins(belief, belief * n_others[question])
