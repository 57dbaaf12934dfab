"""Our fits behind crowd-kit's classes, so that a script moves over by changing one import.

Each takes a table with crowd-kit's columns, such as ``task``, ``worker`` and ``label``. Ids and
labels are used exactly as given, as crowd-kit does, so ``Cat`` and ``cat`` are two classes here.
"""

from crowd_models.estimators.latent import GLAD, MACE, DawidSkene, OneCoinDawidSkene
from crowd_models.estimators.pairwise import BradleyTerry, NoisyBradleyTerry
from crowd_models.estimators.rover import ROVER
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
    "ROVER",
    "BinaryRelevance",
    "BradleyTerry",
    "DawidSkene",
    "GoldMajorityVote",
    "MajorityVote",
    "NoisyBradleyTerry",
    "OneCoinDawidSkene",
    "Wawa",
]
