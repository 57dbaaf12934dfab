"""Reading fits that earlier releases saved."""

import json
from typing import Any

import xarray as xr

# Format 1 did not name the model of a fit made by `pm.sample`; these variables give it away.
_MARKERS = {
    "pooling": "pooled_worker",
    "community_gaps": "community",
    "confusion": "biased_worker",
    "capacity": "honest_worker",
    "competence": "mace",
    "easiness": "glad",
}


def info_of_format_1(idata: xr.DataTree) -> dict[str, Any]:
    """The fields of a `FitInfo`, from the separate attributes that format 1 had."""
    attrs = idata.attrs
    variables = {name for group in idata.children.values() for name in group.data_vars}
    guess = next((model for marker, model in _MARKERS.items() if marker in variables), "custom")
    options = ("tune", "sweeps", "thin", "prior", "converged")
    # `aggregate` left a summary, but a user may have written one on any other fit.
    aggregated = attrs.get("model") == "pooled_worker" and {"summary", "calibration"} <= set(attrs)
    return {
        "model": attrs.get("model", guess),
        "settings": json.loads(attrs.get("settings", "null")),
        "method": attrs.get("method"),
        "options": {name: int(attrs[name]) for name in options if name in attrs},
        "aggregate": {} if aggregated else None,
        "calibrated": "calibration" in attrs,
    }
