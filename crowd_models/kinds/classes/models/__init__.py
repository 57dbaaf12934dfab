"""The built-in models of classes: each is a class prior and a worker model, in its own file."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from crowd_models._util.errors import InputError

if TYPE_CHECKING:
    from crowd_models.kinds.classes.specification import WorkerModel

MODEL_NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__))


def model_named(name: str) -> "WorkerModel":
    if name not in MODEL_NAMES:
        raise InputError(f"There is no model {name!r}. Choose from {', '.join(MODEL_NAMES)}.")
    return import_module(f"{__name__}.{name}").WORKER_MODEL
