"""Figures of a fit. Each returns its matplotlib axes, or its figure if it has several panels.

They load on first use, so that writing a report does not import matplotlib.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
