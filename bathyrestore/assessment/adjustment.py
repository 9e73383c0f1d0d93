"""The report's account of the photogrammetric adjustment."""

import json
from pathlib import Path
from typing import Any

from bathyrestore.errors import InputError

_SHOWN = ("photos", "photos_registered", "water_level_m", "water_level_sd_m")


def read_adjustment(path: Path) -> dict[str, Any]:
    """What `templates/adjustment.html` shows, as its `adjustment`, from a reconstruction.json."""
    try:
        reconstruction = json.loads(path.read_bytes())
        return {key: reconstruction[key] for key in _SHOWN}
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path.name} is not a reconstruction.json; give --reconstruction the one that "
            "`reconstruct` wrote."
        ) from None
