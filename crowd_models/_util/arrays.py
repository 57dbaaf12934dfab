"""Small functions of arrays of probabilities."""

import numpy as np
from scipy.special import entr

_TIE = 1e-9
# Votes never make a class certain, though many of them can round its probability to 1.
_LEAST = 1e-12


def mean_shares(concentration: np.ndarray) -> np.ndarray:
    """The mean of a Dirichlet along the last axis."""
    return concentration / concentration.sum(axis=-1, keepdims=True)


def never_certain(probabilities: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Keep probabilities off 0 and 1, in place, except for gold items."""
    np.maximum(probabilities, _LEAST, out=probabilities)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    probabilities[gold >= 0] = gold[gold >= 0, None] == np.arange(probabilities.shape[1])
    return probabilities


def tied_for_best(probabilities: np.ndarray) -> np.ndarray:
    return probabilities >= probabilities.max(axis=1, keepdims=True) - _TIE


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
