"""Bayesian models that turn noisy labels from many workers into true labels.

The public names are those in ``__init__.pyi``. They load on first use, so that the command line
can answer without importing PyMC.
"""

import lazy_loader

from crowd_models._util import caches

caches.give_pytensor_a_folder()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
