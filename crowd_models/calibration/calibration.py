"""Correct label probabilities for the mistakes that workers share."""

import numpy as np
import xarray as xr
from scipy.optimize import minimize

from crowd_models._util.arrays import mean_shares
from crowd_models._util.wording import counted
from crowd_models.calibration.agreement import Agreement, check_agreement, shares, smoothed
from crowd_models.calibration.correction import GROUP, Correction
from crowd_models.calibration.debiasing import debiased
from crowd_models.calibration.held_out import HeldOut, best_prediction
from crowd_models.data.tallies import by_item, reach, some_items
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.fit.info import with_info
from crowd_models.summaries.workers import mean_confusion

# Chosen on real data. benchmarks/accuracy.py chooses them again with one set left out at a time.
SHRINK = 1.0
BLUR = 0.6

_MOST_GOLD_CELLS = 200_000
# How far gold is expected to move the correlation, the blur, the bias and each class's log-odds.
_GOLD_SCALES = (0.25, 0.15, 1.0, 0.3)
# The log posterior that gold must gain before it overrules votes that look independent.
_GOLD_EVIDENCE = 3


def calibrate(idata: xr.DataTree) -> xr.DataTree:
    """A new result whose label probabilities allow for mistakes that workers share.

    Every model takes votes to be independent given the true class, and so is too sure on real data.
    This estimates from the votes how far that fails, and from gold labels where there are some. If
    workers look independent, the probabilities stay as they were. ``attrs["calibration"]`` says
    what was found. The draws are shared with ``idata``, not changed, and
    ``label_probabilities(result, calibrated=False)`` still gives their posterior.
    """
    fit = as_fit(idata)
    agreement = check_agreement(fit)
    correction, notes = from_votes(fit, agreement), agreement.notes
    needed = agreement.correlated
    if n_gold := np.count_nonzero(fit.data.codes.sizes[fit.data.codes.gold >= 0]):
        tuned, gain = _from_gold(correction, from_votes(fit, agreement, shrink=0), agreement)
        if needed or gain > _GOLD_EVIDENCE:
            if not needed:
                notes = ["The gold labels show mistakes that workers share."]
            correction, needed = tuned, True

    result = with_info(idata.drop_nodes(GROUP, errors="ignore"), calibrated=True)
    if needed:
        result[GROUP] = correction.to_dataset()
        gold = f", with {counted(int(n_gold), 'gold label')}" if n_gold else ""
        verdict = f"The probabilities were corrected for that{gold}."
    else:
        verdict = "The probabilities are the model's posterior, with no correction."
    result.attrs["calibration"] = " ".join([*notes, verdict])
    return result


def from_votes(
    fit: Fit, agreement: Agreement, shrink: float = SHRINK, blur: float = BLUR
) -> Correction:
    """The correction that the votes alone ask for."""
    if agreement.copies:
        prevalence, confusion = shares(agreement.classes), smoothed(agreement.counts)
    else:
        prevalence, confusion = fit.means["prevalence"], mean_confusion(fit)
    newcomer = fit.constants.get("newcomer", confusion.mean(axis=0))
    confusion = np.append(confusion, newcomer[None], axis=0).clip(1e-12)
    prevalence, weight = prevalence.clip(1e-12), np.append(agreement.weights, 1)

    if not agreement.correlation:
        shrink = blur = 0.0
    votes = np.bincount(fit.data.codes.worker, minlength=len(weight))
    evidence = debiased(prevalence, confusion, weight * votes, agreement.correlation, shrink)
    # Classes that the votes often leave in doubt are those that one item can look like.
    same = np.eye(len(prevalence))
    overlap = mean_shares(agreement.classes.T @ agreement.classes + 1e-9 * same)
    return Correction(
        evidence=np.ascontiguousarray(weight[:, None, None] * evidence.mT),
        reach=reach(prevalence, confusion),
        weight=weight,
        prevalence=prevalence,
        blur=(1 - blur) * same + blur * overlap,
        correlation=agreement.correlation,
        offset=np.zeros(len(prevalence)),
    )


def _from_gold(
    start: Correction, unshrunk: Correction, agreement: Agreement
) -> tuple[Correction, float]:
    """The most probable correction given the gold, and how much log posterior it gains.

    Gold can show that the crowd's bias is real, and so move the evidence back towards ``unshrunk``.
    """
    data, n_classes = agreement.data, len(start.prevalence)
    gold = data.select(items=some_items(data, data.codes.gold >= 0, _MOST_GOLD_CELLS // n_classes))
    codes, truth = gold.codes, np.eye(n_classes)[gold.codes.gold]
    logits, n = start.weigh(codes)
    bias = unshrunk.weigh(codes)[0] - logits
    # The fit has seen these items' classes, so take out what each taught it about its own workers.
    tables = best_prediction(gold, truth, agreement.counts, start.prevalence).tables
    seen = HeldOut(gold, 0 * truth, agreement.counts, tables.strength)
    taught = np.log(seen.likelihood() / tables.likelihood())
    logits -= by_item(codes, tables.vote, start.weight[codes.worker, None] * taught)

    centre = np.array([start.correlation, 0, 0, *start.offset])
    scales = np.repeat(_GOLD_SCALES, (1, 1, 1, n_classes))

    def at(x: np.ndarray) -> Correction:
        # Gold can also show that on some items the votes, however united, say nothing.
        blur = (1 - x[1]) * start.blur + x[1] * start.prevalence
        return start._replace(correlation=x[0], blur=blur, offset=x[3:])

    def loss(x: np.ndarray) -> float:
        right = (at(x).probabilities(logits + x[2] * bias, n) * truth).sum(axis=1)
        return -np.log(right + 1e-6).sum() + 0.5 * (((x - centre) / scales) ** 2).sum()

    bounds = [(0, 2), (0, 1), (0, 1), *[(None, None)] * n_classes]
    best = minimize(loss, centre, bounds=bounds, options={"maxiter": 30})
    evidence = start.evidence + best.x[2] * (unshrunk.evidence - start.evidence)
    return at(best.x)._replace(evidence=evidence), loss(centre) - best.fun
