"""What ratings, comparisons and tags share. Their models are all built from pooled effects."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
