"""How sure the labels would get with more votes, and how sure each batch's own votes make them."""

import numpy as np

from crowd_models._util.arrays import drawn_classes, evenly_spaced, information, mean_shares
from crowd_models._util.errors import InputError
from crowd_models.core.fit import remembered
from crowd_models.core.planning import MOST_EXTRA_VOTES, Prospects, to_simulate
from crowd_models.kinds.classes.calibration.assessment import assess_votes
from crowd_models.kinds.classes.calibration.calibrated import Calibrated, predictor_of
from crowd_models.kinds.classes.calibration.gold import random_gold
from crowd_models.kinds.classes.posterior import ClassFit
from crowd_models.kinds.classes.results.labels import label_probabilities
from crowd_models.kinds.classes.tallies import without_covariates, without_gold

_MOST_CELLS = 20_000_000  # of the workers' matrices
_MOST_ITEMS = 2000  # of a batch, in its own fit


@remembered
def prospects(fit: ClassFit) -> Prospects:
    """Each item's class is drawn from its probabilities, and then votes as the fit weighs them.

    `next_votes` asks for the best workers, who are not always free. So a vote is by the better of
    two, who are drawn as often as they have voted.
    """
    data = fit.data
    if len(data.workers) * len(data.classes) ** 2 > _MOST_CELLS:
        raise InputError(f"A plan can have at most {_MOST_CELLS:,} workers × classes².")
    predictor = predictor_of(fit)
    likelihood = predictor.vote_likelihoods()
    habit = predictor.prevalence @ likelihood
    bits = information(predictor.prevalence, likelihood)
    correlation = predictor.correlation if isinstance(predictor, Calibrated) else 0

    rng = np.random.default_rng(0)
    items = to_simulate(data.is_gold, len(data.classes))
    belief = label_probabilities(fit, True).to_numpy()[items]
    truth = drawn_classes(belief, rng.random(len(items)))
    sure = [belief.max(axis=1)]
    for extra in range(MOST_EXTRA_VOTES):
        first, second = rng.choice(data.codes.worker, (2, len(items)))
        worker = np.where(bits[first] > bits[second], first, second)
        # Kish's design effect: the more votes an item has, the more the next one repeats them.
        fresh = 1 / (1 + correlation * (data.codes.sizes[items, None] + extra - 1).clip(0))
        chances = fresh * likelihood[worker, truth] + (1 - fresh) * habit[worker]
        vote = drawn_classes(chances, rng.random(len(items)))
        evidence = fresh * likelihood[worker, :, vote] + (1 - fresh) * habit[worker, vote, None]
        belief = mean_shares(belief * evidence + 1e-300)
        sure.append(belief.max(axis=1))
    gold = random_gold(fit)
    n_random = gold.sample.random.sum() if gold else 0
    return Prospects(np.transpose(sure), int(n_random))


def errors_apart(fit: ClassFit, items: np.ndarray) -> float:
    """The whole fit takes each worker to be the same all along, which would hide a bad batch."""
    some = fit.data.select(items=items[evenly_spaced(_MOST_ITEMS, len(items))])
    votes = without_covariates(without_gold(some))
    assessment = assess_votes(votes)
    sure = assessment.calibrated(assessment.point).probabilities(votes).max(axis=1)
    return len(items) * float(np.mean((1 - sure) * ~some.is_gold))
