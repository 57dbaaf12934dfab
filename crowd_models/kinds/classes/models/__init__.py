"""The built-in models of classes: each is a class prior and a worker model, in its own file."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from crowd_models._util.errors import InputError

if TYPE_CHECKING:
    from crowd_models.kinds.classes.specification import WorkerModel

EVERY_MODEL = tuple(module.name for module in pkgutil.iter_modules(__path__))
MODEL_NAMES = tuple(name for name in EVERY_MODEL if name != "correlated_worker")
"""Those that have updates for Gibbs and EM."""


def model_named(name: str) -> "WorkerModel":
    if name not in EVERY_MODEL:
        raise InputError(f"There is no model {name!r}. Choose from {', '.join(EVERY_MODEL)}.")
    return import_module(f"{__name__}.{name}").WORKER_MODEL
