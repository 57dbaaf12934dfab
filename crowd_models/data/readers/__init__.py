"""Files to votes: their tables (`files`), layout (`layouts`, `platforms`) and `cells`."""

from .reading import FORMATS, read
from .truth import read_truth

__all__ = ["FORMATS", "read", "read_truth"]
