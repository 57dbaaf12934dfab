"""What the runner needs to sample a model of ratings, comparisons or tags."""

from functools import partial

import numpy as np
import pymc as pm
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models.data.answers import Answers
from crowd_models.data.coordinates import TYPED_IDS
from crowd_models.fit.info import FitInfo
from crowd_models.inference.run import Job, Run
from crowd_models.kinds.shared.arrays import LABEL, arrays_of
from crowd_models.kinds.shared.fit import lay_out

METHODS = ("nuts",)
_WORK_PER_ANSWER = 12


def prepare_run(model: pm.Model) -> Job:
    """Chains start at the middle of the priors, where workers are better than chance."""
    data = model[LABEL].tag.annotations
    for name, (_, values) in arrays_of(data).items():
        if not np.array_equal(model[name].get_value(borrow=True), values):
            raise InputError(f"The model's {name} was changed. Build a new model for new answers.")
    return Job(dict, _WORK_PER_ANSWER * data.n_votes, partial(_assembled, model, data))


def _assembled(model: pm.Model, data: Answers, run: Run, method: str) -> xr.DataTree:
    constants = {}
    for variable in model.data_vars:  # such as one that `pm.do` has fixed
        if not variable.name.startswith("vote_") and variable.name not in ("gold", TYPED_IDS):
            values = variable.get_value()
            unnamed = [f"{variable.name}_dim_{axis}" for axis in range(values.ndim)]
            constants[variable.name] = model.named_vars_to_dims.get(variable.name, unnamed), values
    info = FitInfo(model.coords["worker_model"][0], {}, method, run.attrs)
    coords = {dim: ids for dim, ids in model.coords.items() if ids is not None and dim != "vote"}
    return lay_out(data, info, run.posterior, run.sample_stats, constants, coords)
