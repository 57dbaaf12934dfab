"""One file a model: its prior, its start, and its Gibbs and EM updates."""

from crowd_models._util.errors import InputError
from crowd_models.models import biased_worker, community, glad, honest_worker, mace, pooled_worker
from crowd_models.models.family import Family

# Draws from `pm.sample` are matched to the first family whose marker they hold.
FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        pooled_worker.FAMILY,
        community.FAMILY,
        biased_worker.FAMILY,
        honest_worker.FAMILY,
        mace.FAMILY,
        glad.FAMILY,
    )
}


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise InputError(f"There is no model {name!r}. Choose from {', '.join(sorted(FAMILIES))}.")
    return FAMILIES[name]
