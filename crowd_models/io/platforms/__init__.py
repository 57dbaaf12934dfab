"""Labelling platforms' exports. A platform is one file here, and one line in `PLATFORMS`.

Each has ``recognises(table)`` and ``answers(table, question)``, which yields an `Answer` for
everything that might be a vote, with the reason when it is not.
"""

from types import ModuleType

from crowd_models.io.platforms import (
    appen,
    argilla,
    doccano,
    label_studio,
    mturk,
    prodigy,
    toloka,
    zooniverse,
)

PLATFORMS: dict[str, ModuleType] = {
    "mturk": mturk,
    "label_studio": label_studio,
    "toloka": toloka,
    "appen": appen,
    "prodigy": prodigy,
    "argilla": argilla,
    "zooniverse": zooniverse,
    "doccano": doccano,
}
