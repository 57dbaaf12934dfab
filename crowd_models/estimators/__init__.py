"""Our fits behind crowd-kit's classes, so that a script moves over by changing one import.

Each takes a table with crowd-kit's columns, such as ``task``, ``worker`` and ``label``. Ids and
labels are used exactly as given, as crowd-kit does, so ``Cat`` and ``cat`` are two classes here.
"""

from typing import NoReturn

from crowd_models.estimators.latent import GLAD, MACE, DawidSkene, OneCoinDawidSkene
from crowd_models.estimators.pairwise import BradleyTerry, NoisyBradleyTerry
from crowd_models.estimators.voting import (
    KOS,
    BinaryRelevance,
    GoldMajorityVote,
    MajorityVote,
    Wawa,
)

__all__ = [
    "GLAD",
    "KOS",
    "MACE",
    "BinaryRelevance",
    "BradleyTerry",
    "DawidSkene",
    "GoldMajorityVote",
    "MajorityVote",
    "NoisyBradleyTerry",
    "OneCoinDawidSkene",
    "Wawa",
]

_LACKING = {
    ("MMSR", "ZeroBasedSkill"): "OneCoinDawidSkene also learns one skill per worker.",
    ("ROVER", "TextRASA", "TextHRRASA"): "It does not combine free text.",
    ("RASA", "HRRASA", "ClosestToAverage"): "It does not combine embeddings.",
    ("SegmentationEM", "SegmentationMajorityVote", "SegmentationRASA"): (
        "It does not combine segmentations."
    ),
}


def __getattr__(name: str) -> NoReturn:
    for names, remark in _LACKING.items():
        if name in names:  # `from ... import` would hide the message of an AttributeError
            raise ImportError(
                f"crowd_models does not have crowd-kit's {name}. {remark} Keep importing {name} "
                f"from crowdkit.aggregation. The classes here are {', '.join(__all__)}."
            )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
