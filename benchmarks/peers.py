"""Biased Worker as a careful user would write it without this package, with the same priors."""

import logging
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

from benchmarks.common import timed
from crowd_models import Annotations, majority_vote


def priors(data: Annotations) -> tuple[np.ndarray, np.ndarray]:
    n_classes = len(data.classes)
    return np.ones(n_classes), 1 + 4 * np.eye(n_classes)


def majority_start(data: Annotations) -> dict[str, np.ndarray]:
    shares = majority_vote(data).to_numpy()
    counts = np.tile(priors(data)[1], (len(data.workers), 1, 1))
    np.add.at(counts, (data.codes.worker, slice(None), data.codes.label), shares[data.codes.item])
    return {"prevalence": shares.mean(axis=0), "confusion": counts / counts.sum(-1, keepdims=True)}


def plain_model(data: Annotations) -> pm.Model:
    """Logs are taken before the gather, which needs one flat index; then one scatter-add."""
    n_workers, n_classes = len(data.workers), len(data.classes)
    prevalence_prior, confusion_prior = priors(data)
    with pm.Model(check_bounds=False) as model:
        rows = pm.Data("rows", data.codes.worker * n_classes + data.codes.label)
        item = pm.Data("item", data.codes.item)
        prevalence = pm.Dirichlet("prevalence", prevalence_prior)
        shape = (n_workers, n_classes, n_classes)
        confusion = pm.Dirichlet("confusion", confusion_prior, shape=shape)
        table = pt.log(confusion).mT.reshape((n_workers * n_classes, n_classes))
        joint = pt.zeros((len(data.items), n_classes))[item].inc(table[rows])
        pm.Potential("votes", pt.logsumexp(joint + pt.log(prevalence), axis=1).sum())
    return model


def plain_nutpie(data: Annotations, cores: int) -> tuple[float, list[np.ndarray]]:
    """Seconds of sampling, without compiling, and the draws."""
    compiled = nutpie.compile_pymc_model(plain_model(data), initial_points=majority_start(data))
    seconds, trace = timed(
        lambda: nutpie.sample(compiled, tune=500, chains=4, cores=cores, seed=1, progress_bar=False)
    )
    return seconds, [trace.posterior[name].to_numpy() for name in ("prevalence", "confusion")]


def has_stan() -> bool:
    return "CMDSTAN" in os.environ


@cache
def _stan_program() -> object:
    import cmdstanpy

    logging.getLogger("cmdstanpy").disabled = True
    source = shutil.copy(Path(__file__).with_name("dawid_skene.stan"), tempfile.mkdtemp())
    return cmdstanpy.CmdStanModel(stan_file=source, stanc_options={"O1": True})


def stan(data: Annotations, cores: int) -> tuple[float, list[np.ndarray]]:
    """As `plain_nutpie`, with shorter chains that have the same share of warm-up."""
    program, codes = _stan_program(), data.codes
    inputs = {"item": codes.item + 1, "worker": codes.worker + 1, "label": codes.label + 1}
    inputs |= {"n_votes": data.n_votes, "n_items": len(data.items)}
    inputs |= {"n_workers": len(data.workers), "n_classes": len(data.classes)}
    inputs |= dict(zip(("prevalence_prior", "confusion_prior"), priors(data), strict=True))
    options = {"chains": 4, "parallel_chains": cores, "iter_warmup": 150, "iter_sampling": 300}
    seconds, fit = timed(
        lambda: program.sample(
            inputs, inits=majority_start(data), seed=1, show_progress=False, **options
        )
    )
    draws = [fit.stan_variable(name) for name in ("prevalence", "confusion")]
    return seconds, [values.reshape(4, 300, -1) for values in draws]
