"""Small cases, and slow but obvious ways to compute their answers."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import crowd_models as cm
from crowd_models.inference.labelling import assemble, posterior_of
from crowd_models.kinds.classes.data import Codes
from crowd_models.kinds.classes.models import MODEL_NAMES, model_named

FACTORIES = {name: model_named(name).factory for name in MODEL_NAMES}
FACTORIES["community_confusion"] = partial(cm.community, confusion=True)


def compiles(name):
    """Mark a test to run in the same process as the others that compile this model's kernels."""
    return pytest.mark.xdist_group(name.removesuffix("_confusion"))


BY_MODEL = [pytest.param(name, marks=compiles(name)) for name in FACTORIES]
FIVE_VOTES = [[1, 1, 1, 0], [0, 0, 0, 0], [1, 1, 0, 1], [0, 1, 0, 0], [1, 0, 1, 1]]
FIVE_TRUTH = [1, 0, 1, 0, 1]


def gibbs(model, **options):
    return cm.sample(model, **{"method": "gibbs", "random_seed": 1, "progressbar": False} | options)


def nuts(model, **options):
    return gibbs(model, method="nuts", **options)


def annotations(votes, n_items, n_workers, n_classes, gold=None):
    """From (item, worker, label) positions, so that items and workers can be without votes."""
    item, worker, label = np.array(sorted(votes)).T
    known = np.full(n_items, -1)
    known[list(gold or {})] = list((gold or {}).values())
    codes = Codes(np.searchsorted(item, np.arange(n_items + 1)), worker, label, known)
    return cm.Annotations(*(pd.Index(np.arange(n)) for n in (n_items, n_workers, n_classes)), codes)


def tiny():
    """Three classes, a repeat, a gold item, an item with no votes, and a worker with none."""
    votes = [(0, 0, 0), (0, 1, 0), (0, 2, 1), (1, 0, 2), (1, 0, 1), (1, 2, 2), (3, 1, 1), (3, 2, 0)]
    return annotations(votes, 4, 4, 3, gold={3: 1})


def enumerate_labels(data, prevalence, vote_probability):
    """log p(votes, gold) and P(class | votes), by summing over every labelling of all items."""
    codes, n_classes = data.codes, len(data.classes)
    total, marginals = 0.0, np.zeros((len(data.items), n_classes))
    prior = np.broadcast_to(prevalence, marginals.shape)
    for classes in itertools.product(range(n_classes), repeat=len(data.items)):
        if all(known in (-1, k) for known, k in zip(codes.gold, classes, strict=True)):
            p = np.prod(prior[np.arange(len(classes)), classes])
            for item, worker, label in zip(codes.item, codes.worker, codes.label, strict=True):
                p *= vote_probability(item, worker, classes[item], label)
            total += p
            marginals[np.arange(len(classes)), classes] += p
    return np.log(total), marginals / total


def made_up_fit(model, **draws):
    """A result with these draws, each beginning with chain and draw, and no sampling."""
    posterior = posterior_of(model, {name: np.asarray(v, float) for name, v in draws.items()})
    return assemble(model, posterior, xr.Dataset(), "gibbs", {})


def log_density(model, **values):
    """At these untransformed values, by way of each variable's transform."""
    point = {}
    for variable in model.free_RVs:
        value, transform = values[variable.name], model.rvs_to_transforms[variable]
        if transform is not None:
            value = transform.forward(variable.type.filter_variable(value), *variable.owner.inputs)
            value = value.eval(mode="FAST_COMPILE")
        point[model.rvs_to_values[variable].name] = value
    return model.compile_logp(jacobian=False, mode="FAST_COMPILE")(point)


def honest_fit(data, capacity):
    capacity = np.asarray(capacity)
    prevalence = np.full((*capacity.shape[:2], 2), 0.5)
    return made_up_fit(cm.honest_worker(data), capacity=capacity, prevalence=prevalence)


def noisy(level, n_workers, seed=0):
    """Four chains of independent draws about ``level``, which can differ by chain."""
    noise = np.random.default_rng(seed).normal(0, 0.02, (4, 1000, n_workers))
    return np.reshape(level, (-1, 1, 1)) + noise
