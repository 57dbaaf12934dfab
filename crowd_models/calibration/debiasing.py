"""Trust less of the bias that a fit finds in the crowd.

Suppose that some items of one class look like another to most workers. A fit puts them in the other
class, and takes the workers who were right about them for biased. The votes fit either story, so
the correction moves towards a crowd that has no such bias.
"""

import numpy as np

from crowd_models._util.arrays import mean_shares
from crowd_models.data.tallies import reach


def debiased(
    prevalence: np.ndarray,
    confusion: np.ndarray,
    votes: np.ndarray,
    correlation: float,
    shrink: float,
) -> np.ndarray:
    """What each vote adds to each class's log-odds, shaped like ``confusion``.

    ``votes`` is how many each worker cast. With ``shrink`` at 0, this is the log of ``confusion``.
    """
    evidence, others = np.log(confusion), len(prevalence) - 1
    if others > 1:
        # More classes give the votes more ways to tell the two stories apart.
        return evidence + shrink / others * (np.log(_mutual(confusion)) - evidence)

    # Items stray mostly out of the common class, so only a lean towards it is suspect, and only as
    # far as the classes are uneven and the workers correlated.
    moves = reach(prevalence, confusion)
    uneven = np.log(prevalence[0] / prevalence[1])
    most = shrink * np.clip(2 * uneven, -3 * correlation, 3 * correlation)
    lean = np.clip(_lean(evidence, moves, votes), min(most, 0), max(most, 0))
    return evidence + lean * moves[:, None, None] * np.array([[0.5], [-0.5]])


def _lean(evidence: np.ndarray, moves: np.ndarray, votes: np.ndarray) -> float:
    """How far the whole crowd leans to the first of two classes, for each unit of reach.

    An unbiased worker's two answers cancel. This is the slope of what is left over against reach,
    ``moves``. The root of ``votes`` keeps a few busy workers from deciding it alone.
    """
    weights, left_over = np.sqrt(votes) * moves, (evidence[:, 1] - evidence[:, 0]).mean(axis=1)
    return weights @ left_over / (weights @ moves)


def _mutual(confusion: np.ndarray) -> np.ndarray:
    """The same workers, but mistaking k for l as readily as l for k, their habits aside."""
    habit = confusion.min(axis=1, keepdims=True)
    rest = confusion - habit + 1e-12
    return habit + (1 - habit.sum(axis=2, keepdims=True)) * mean_shares(rest + rest.mT)
