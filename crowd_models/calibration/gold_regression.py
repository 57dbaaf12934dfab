"""What gold adds: a multinomial regression whose prior is centred on the calibration without it.

    log P(k) = power · log calibrated[k] + lift · log(prior[k] / prevalence[k]) + offset[k]
               + Σ_votes belief[worker] · log C[worker, k, label] + log record[worker, k, label]

The record is how far a worker's answers on the gold depart from their matrix, C. Gold that was
picked for being doubtful takes no part, since it says little about the items that were not.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array, hstack
from scipy.special import log_softmax

from crowd_models.calibration.calibrated import Calibrated, GoldFit
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import count_votes, repeats
from crowd_models.models.matrices import Dense

_RECORD_VOTES = 2  # per class: what a worker's matrix is worth beside their gold
# Scales of the priors. Those of the votes' terms are divided by √(votes per item).
_POWER_SD, _LIFT_SD, _OFFSET_SD = 0.5, 0.2, 0.5
_CROWD_SD, _WORKER_SD, _RECORD_SD = 0.2, 0.5, 0.2
_FREEDOM = 2  # of the heavy tails by which gold can overturn the votes altogether


def regress_on_gold(blind: Calibrated, gold: Annotations, is_random: np.ndarray) -> GoldFit:
    """``gold`` holds items with votes and a known class. Those not random were picked by class."""
    (n_items, n_classes), codes = (len(gold.items), len(gold.classes)), gold.codes
    truth, n_workers = np.eye(n_classes)[codes.gold], len(blind.weights.voice)
    logits = np.log(np.maximum(blind.without_gold(gold), 1e-300))
    heard = blind.heard(gold)[:, None]
    of_votes = heard * blind.point.matrices.log_columns(codes.worker, codes.label)
    record, left_out = _record(blind, gold, truth)

    per_vote = 1 / np.sqrt(blind.votes_per_item)
    columns = (
        _POWER_SD * logits,
        _LIFT_SD * np.broadcast_to(blind.lift(gold), truth.shape),
        _CROWD_SD * per_vote * np.add.reduceat(of_votes, codes.offsets[:-1]),
        _RECORD_SD * per_vote * np.add.reduceat(heard * left_out, codes.offsets[:-1]),
    )
    cells = codes.item[:, None] * n_classes + np.arange(n_classes)
    by_worker = csr_array(
        (of_votes.ravel(), (cells.ravel(), np.repeat(codes.worker, n_classes))),
        (truth.size, n_workers),
    )
    by_class = csr_array(
        (np.repeat(is_random, n_classes), (range(truth.size), np.tile(range(n_classes), n_items)))
    )
    shared = np.column_stack([column.ravel() for column in columns])
    design = hstack([shared, _WORKER_SD * per_vote * by_worker, _OFFSET_SD * by_class], "csr")
    centre = logits + columns[-1] + _selection(blind.prevalence, truth, is_random)

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(centre + (design @ x).reshape(truth.shape), axis=1)
        heavy, normal = np.split(x, [len(columns)])
        penalty = (_FREEDOM + 1) / 2 * np.log1p(heavy**2 / _FREEDOM).sum() + normal @ normal / 2
        pull = np.append((_FREEDOM + 1) * heavy / (_FREEDOM + heavy**2), normal)
        return penalty - np.vdot(logs, truth), pull + design.T @ (np.exp(logs) - truth).ravel()

    best = minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B", tol=1e-10).x
    (power, lift, crowd, of_record), workers, classes = np.split(best, [4, 4 + n_workers])
    return GoldFit(
        power=1 + _POWER_SD * power,
        lift=_LIFT_SD * lift,
        belief=per_vote * (_CROWD_SD * crowd + _WORKER_SD * workers),
        record=record ** (_RECORD_SD * per_vote * (1 + of_record)),
        offset=_OFFSET_SD * classes,
        most_votes=max(float(np.add.reduceat(heard, codes.offsets[:-1]).max()), 1),
    )


def _record(
    blind: Calibrated, gold: Annotations, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The record; and its log by vote and class, with the vote's own item left out."""
    matrices, (_, worker, label, _) = blind.point.matrices, gold.codes
    if not isinstance(matrices, Dense):
        return np.ones((0, 0, 0)), np.zeros((len(label), truth.shape[1]))
    counts = count_votes(gold, truth, 1 / repeats(gold.codes)).mT
    cells = counts / matrices.values + _RECORD_VOTES
    rows = counts.sum(axis=2) + _RECORD_VOTES
    own = truth[gold.codes.item]
    others = cells[worker, :, label] - own / matrices.values[worker, :, label]
    return cells / rows[..., None], np.log(np.maximum(others, _RECORD_VOTES) / (rows[worker] - own))


def _selection(prevalence: np.ndarray, truth: np.ndarray, is_random: np.ndarray) -> np.ndarray:
    """As in a case-control study, picking items by class only shifts their log-odds."""
    picked = truth[~is_random].sum(axis=0) + 0.5
    return np.outer(~is_random, np.log(picked / (prevalence + 1e-100)))
