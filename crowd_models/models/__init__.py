"""The built-in models. Each is a class prior and a worker model, in its own file in `classes`.

Nothing slow is imported here, since the command line lists the models in its help.
"""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from crowd_models._util.errors import InputError
from crowd_models.models import classes

if TYPE_CHECKING:
    from crowd_models.models.worker_model import WorkerModel

MODEL_NAMES = tuple(module.name for module in pkgutil.iter_modules(classes.__path__))


def model_named(name: str) -> "WorkerModel":
    if name not in MODEL_NAMES:
        raise InputError(f"There is no model {name!r}. Choose from {', '.join(MODEL_NAMES)}.")
    return import_module(f"{classes.__name__}.{name}").WORKER_MODEL
