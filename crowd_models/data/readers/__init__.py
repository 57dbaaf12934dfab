"""Files to votes: their tables (`files`), layout (`layouts`, `platforms`) and `cells`."""

from crowd_models.data.readers.reading import FORMATS, read
from crowd_models.data.readers.truth import read_truth

__all__ = ["FORMATS", "read", "read_truth"]
