"""What the two kinds of reference, a raster and points, have in common."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from rasterio.io import DatasetWriter
from rasterio.windows import Window

from bathyrestore.assessment.site import Site
from bathyrestore.assessment.tally import Lattice, Tally
from bathyrestore.assessment.tiling import Preview
from bathyrestore.io.geotiff import Grid, HeightTags, create_heights
from bathyrestore.io.heights.raster import HeightRaster
from bathyrestore.io.heights.source import Source
from bathyrestore.runtime.progress import Progress


@dataclass(frozen=True)
class Probe:
    """Some checks near the surfaces, for a look before the long work."""

    x: np.ndarray
    y: np.ndarray
    elevation_m: np.ndarray


@dataclass(frozen=True)
class Sample:
    """An even sample of the checks within the extent, for the diagnosis and the charts."""

    elevation_m: np.ndarray
    errors_m: np.ndarray
    """One row for each surface."""
    previews: list[Preview] = field(default_factory=list)
    """Of a raster: its elevations, then each surface's errors."""
    positions: np.ndarray | None = None
    """Of points: x and y in the first surface's CRS."""
    accounts: list[dict[str, int]] | None = None
    """Of points: for each surface, how many had each fate."""


@dataclass(frozen=True)
class Outputs:
    """Where the comparison writes. The files appear only when `pending` closes without an error."""

    error_rasters: Sequence[Path]
    checks: Path
    pending: ExitStack


class Checks(Protocol):
    noun: str
    source: Source
    cell_m: float | None
    cell_area_m2: float | None
    lattice: Lattice
    sampling_rule: str
    probe: Probe
    warnings: list[str]

    def elevations_m(self) -> Iterator[np.ndarray]:
        """All the checks around the surfaces, in parts; NaN where there is none."""

    def located(self) -> Iterator[Probe]:
        """The same checks with their positions in the source's CRS, and without the gaps."""

    def compare(self, tally: Tally, outputs: Outputs | None, progress: Progress) -> Sample:
        """Add every check to the tally."""


INTERPOLATION_RULE = (
    "There the surface is interpolated bilinearly between its four nearest cells. Beside a gap it "
    "takes the value of the cell that holds the check, and if that is empty the check is missed."
)


def create_error_raster(
    path: Path, site: Site, like: HeightRaster, window: Window
) -> AbstractContextManager[DatasetWriter]:
    transform = like.transform @ like.transform.translation(window.col_off, window.row_off)
    grid = Grid(
        like.source.crs and like.source.crs.to_wkt(), transform, window.width, window.height
    )
    return create_heights(path, grid, HeightTags("error", site.level_m), site.settings.recorded())
