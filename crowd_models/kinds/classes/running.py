"""What the runner needs to sample a model of classes."""

from functools import partial

import numpy as np
import pymc as pm
import xarray as xr

from crowd_models._util.arrays import mean_shares
from crowd_models.data.annotations import Annotations
from crowd_models.data.coordinates import CONFUSION_DIMS
from crowd_models.data.tallies import count_votes, first_guess
from crowd_models.fit.layout import assemble, shape_of
from crowd_models.inference.run import Job, Run
from crowd_models.inference.start import starting_state, warn_if_workers_never_meet
from crowd_models.likelihood.votes import votes_of
from crowd_models.models.labelling import specification_of

METHODS = ("gibbs", "nuts")


def prepare_run(model: pm.Model) -> Job:
    warn_if_workers_never_meet(data := votes_of(model))

    def lay_out(run: Run, method: str) -> xr.DataTree:
        return assemble(model, data, run.posterior, run.sample_stats, method=method, **run.attrs)

    return Job(partial(_majority_start, model, data), data.n_votes * len(data.classes), lay_out)


def _majority_start(model: pm.Model, data: Annotations) -> dict[str, np.ndarray]:
    """Values for the free variables that we know. nutpie jitters them for each chain."""
    if specification := specification_of(model):
        terms, state = starting_state(data, specification, first_guess(data))
        values = {**terms, **state.parameters._asdict()}
    else:
        counts = count_votes(data, first_guess(data))
        named = model.named_vars_to_dims.get("confusion") == CONFUSION_DIMS
        values = {"confusion": mean_shares(counts.mT + 1)} if named else {}
    free = [variable.name for variable in model.free_RVs if variable.name in values]
    return {name: values[name].reshape(shape_of(model, name)) for name in free}
