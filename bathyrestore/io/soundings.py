"""Writing soundings as text."""

from pathlib import Path

import numpy as np

from bathyrestore.io.atomic import atomic_path


def write_soundings(path: Path, soundings: np.ndarray) -> None:
    """Takes rows of easting, northing and depth. Depths round towards the shoal."""
    table = soundings.astype(float)
    table[:, 2] = np.floor(table[:, 2] * 100) / 100
    with atomic_path(path) as partial:
        np.savetxt(partial, table, "%.3f %.3f %.2f", header="easting northing depth", comments="")
