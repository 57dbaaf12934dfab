"""How far a classifier may be trusted where items have about one vote.

Disagreements can then be the workers' mistakes or the classifier's. Only their pattern tells which:
a classifier that is wrong even where it is surest points to the workers. Where the pattern leaves a
choice, EM would settle wherever its priors lean. So the trust is capped at its value under the
workers' median skill, by the profile likelihood and a flat prior. A classifier that gives only 0
and 1 has no pattern, and is not allowed to overrule a vote: the workers are taken to be nearly
perfect.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import some_items, tally
from crowd_models.models.item_priors import TRUSTS

MOST_VOTES_PER_ITEM = 1.5
_SKILLS = (0.99, 0.97, 0.94, 0.9, 0.85, 0.8, 0.75, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
_BASE_SD = 0.3  # of the log class shares, around the votes'. Freer ones would fit noise.
_MOST_VOTES = 3000  # more would only magnify small faults in the classifier's shape


def are_lone(data: Annotations) -> bool:
    return bool(data.n_votes <= MOST_VOTES_PER_ITEM * np.count_nonzero(data.codes.sizes))


def has_no_pattern(data: Annotations, lift: np.ndarray) -> bool:
    """Whether the votes are lone, and the classifier equally sure of every item."""
    return are_lone(data) and len(np.unique(lift, axis=0)) <= len(data.classes)


def most_trust(data: Annotations) -> dict[str, float]:
    """By the name of each trust. All workers know the answer equally often here, or else guess."""
    names = [name for name, table in TRUSTS.items() if table in data.covariates]
    voted, n_classes = data.codes.sizes > 0, len(data.classes)
    if not names or not are_lone(data):
        return {}
    some = data.select(items=some_items(data, voted, _MOST_VOTES))
    opinions = np.stack([some.covariates[TRUSTS[name]] for name in names])
    scales, votes = opinions.std(axis=(1, 2)), tally(some)
    opinions, base = opinions / scales[:, None, None], np.log(votes.sum(axis=0) + 1)

    def loss(x: np.ndarray, evidence: np.ndarray) -> tuple[float, np.ndarray]:
        trust, shift = x[: len(names)], x[len(names) :]
        logits = np.tensordot(trust, opinions, 1) + base + _BASE_SD * shift
        pull = softmax(logits, axis=1) - softmax(logits + evidence, axis=1)
        value = np.sum(logsumexp(logits, axis=1) - logsumexp(logits + evidence, axis=1))
        slopes = np.tensordot(opinions, pull, 2), _BASE_SD * pull.sum(axis=0) + shift
        return value + shift @ shift / 2, np.concatenate(slopes)

    x, losses, trusts = np.zeros(len(names) + n_classes), [], []
    for skill in _SKILLS:
        guess = (1 - skill) / n_classes
        evidence = votes * np.log1p(skill / guess) + some.codes.sizes[:, None] * np.log(guess)
        best = minimize(loss, x, (evidence,), jac=True, method="L-BFGS-B", tol=1e-6)
        x = best.x
        losses.append(best.fun)
        trusts.append(x[: len(names)] / scales)
    weights = softmax(np.log(-np.gradient(_SKILLS)) - losses)
    below = weights.cumsum() - weights / 2
    chosen = [np.interp(0.5, below, each) for each in np.transpose(trusts)]
    return dict(zip(names, np.maximum(chosen, 1e-6).tolist(), strict=True))
