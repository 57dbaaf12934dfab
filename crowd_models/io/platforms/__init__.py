"""Labelling platforms' exports. A platform is one file here, and one line in `PLATFORMS`.

Each has ``recognises(table)`` and ``answers(table, options)``, which yields an `Answer` for
everything that might be a vote, with the reason when it is not. It can also have:

- ``allows(table)``, if it reads more tables when it is named than it recognises;
- ``reshaped(table, options)``, which comes first, and can split or join rows and columns;
- ``LOCAL_IDS = True``, if each project numbers its items from 1;
- ``TIME``, the column that says when an answer was submitted.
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
