"""Attach ratings to a user's model, with Gaussian Worker's likelihood."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from crowd_models._util.arguments import TableLike
from crowd_models._util.errors import InputError
from crowd_models.data.answers import LABEL
from crowd_models.inference.effects import of_type
from crowd_models.inference.labelling import add_answers, add_ids, label_model, model_ids
from crowd_models.inference.observing import draw_answers, observe
from crowd_models.inference.optimising import values_at
from crowd_models.kinds.ratings import gaussian_worker
from crowd_models.kinds.ratings.data import Ratings

type Tensor = TensorVariable | ArrayLike


def observe_ratings(
    data: Ratings | TableLike,
    *,
    level: Tensor,
    spread: Tensor,
    noise: Tensor,
    offset: Tensor = 0.0,
    slope: Tensor = 1.0,
) -> TensorVariable:
    """Attach ratings to the model in context, with each item's score integrated out.

        score[i] ~ Normal(level, spread)
        rating of i by j ~ Normal(level + offset[j] + slope[j] (score[i] - level), noise[j])

    This is the likelihood of `gaussian_worker`, without its allowances for repeats, shared errors
    and items that did not go to workers at random. The five tensors are recorded in the posterior
    under these names. `scores` reads them as it does that model's, and does make the allowances.

    Parameters
    ----------
    data
        `Ratings`, or a table with one row per rating.
    level, spread
        The mean and the standard deviation of the scores, in the ratings' units.
    noise, offset, slope
        One value for all, or one for each of ``data.workers``. Hold the offsets near 0 on average,
        and the slopes near 1, since the ratings cannot tell them from ``level`` and ``spread``.

    Returns
    -------
    TensorVariable
        The observed variable ``votes``, which has one log-likelihood per item.

    Examples
    --------
    >>> import pymc as pm
    >>> ratings = cm.simulate("gaussian_worker", random_seed=0).data
    >>> with pm.Model(coords={"worker": ratings.workers}) as model:
    ...     noise = pm.HalfNormal("noise", 1, dims="worker")
    ...     observed = cm.observe_ratings(ratings, level=3, spread=1, noise=noise)
    >>> model.observed_RVs
    [votes]
    """
    data = of_type(Ratings, data, Ratings.from_long)
    model = pm.modelcontext(None)
    add_ids(model, data, model_ids(data))
    given = {"level": level, "spread": spread, "offset": offset, "slope": slope, "noise": noise}
    variables = {name: _recorded(model, data, name, value) for name, value in given.items()}
    first = values_at(model, model.initial_point(random_seed=0))
    for name in ("spread", "noise"):
        if not np.all(first.get(name, 1) > 0):
            raise InputError(f"{name} must be positive, and is not at the model's initial point.")

    arrays = add_answers(data)
    constants = gaussian_worker.constants(data, plain=True) | {gaussian_worker.PLAIN: 1}
    arrays |= {name: pm.Data(name, values) for name, values in constants.items()}
    label = arrays.pop(LABEL)
    draw = partial(draw_answers, gaussian_worker.MODEL.draw, data)
    votes = observe(label, variables | arrays, gaussian_worker.log_density, draw)
    label_model(model, gaussian_worker.MODEL.name, None)
    return votes


def _recorded(model: pm.Model, data: Ratings, name: str, value: Tensor) -> TensorVariable:
    dims = gaussian_worker.MODEL.dims[name]
    needed = (len(data.workers),) * len(dims)
    tensor = pt.as_tensor(value).astype("float64")
    shape = tuple(tensor.shape.eval(mode="FAST_COMPILE").tolist())
    if shape not in ((), needed):
        each = f", or {needed} for the workers" * len(dims)
        raise InputError(f"{name} has shape {shape}, but needs to be one number{each}.")
    if name not in model.named_vars:
        return pm.Deterministic(name, pt.broadcast_to(tensor, needed), dims=dims)
    if model[name] is not tensor or shape != needed:
        raise InputError(f"The results need {name} to have shape {needed}. Rename your {name}.")
    model.named_vars_to_dims.setdefault(name, dims)
    return tensor
