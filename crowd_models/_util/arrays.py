"""Small functions of arrays of probabilities."""

import numpy as np
from scipy.special import entr

_TIE = 1e-9
# Votes never make a class certain, though many of them can round its probability to 1.
_LEAST = 1e-12


def mean_shares(concentration: np.ndarray) -> np.ndarray:
    """The mean of a Dirichlet along the last axis."""
    return concentration / row_sums(concentration)


def row_sums(values: np.ndarray) -> np.ndarray:
    """Along the last axis, which is kept. On short rows, `numpy.sum` is several times slower."""
    return np.einsum("...k->...", values, dtype=np.result_type(values, 1.0))[..., None]


def row_maxima(values: np.ndarray) -> np.ndarray:
    """Of a matrix, as a column. This too is quicker than the plain way."""
    return np.take_along_axis(values, values.argmax(axis=1)[:, None], axis=1)


def softmax_rows(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores - row_maxima(scores))
    odds /= row_sums(odds)
    return odds


def never_certain(probabilities: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Keep probabilities off 0 and 1, in place, except for gold items."""
    np.maximum(probabilities, _LEAST, out=probabilities)
    probabilities /= row_sums(probabilities)
    probabilities[gold >= 0] = gold[gold >= 0, None] == np.arange(probabilities.shape[1])
    return probabilities


def tied_for_best(probabilities: np.ndarray) -> np.ndarray:
    return probabilities >= row_maxima(probabilities) - _TIE


def drawn_classes(probabilities: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    return (probabilities.cumsum(axis=1)[:, :-1] <= uniform[:, None]).sum(axis=1)


def entropy(probabilities: np.ndarray) -> np.ndarray:
    """In bits, along the last axis."""
    return entr(probabilities).sum(axis=-1) / np.log(2)


def information(prevalence: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """I(true class; vote) = H(vote) - H(vote | true class), in bits, for each matrix."""
    return np.maximum(entropy(prevalence @ matrices) - entropy(matrices) @ prevalence, 0)


def evenly_spaced(n: int, total: int) -> np.ndarray:
    """``n`` positions spread over ``range(total)``, or all of them if there are fewer."""
    n = min(n, total)
    return np.arange(n) * total // n
