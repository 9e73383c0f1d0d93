"""Depths on an image's working pixels, from any reference that `assess` reads."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from affine import Affine

from bathyrestore.assessment.comparison import Assessment
from bathyrestore.assessment.gridding import CellMeans
from bathyrestore.io.geotiff import SDS_IN_BOUND, Grid, HeightTags, write_heights
from bathyrestore.io.heights.raster import HeightRaster
from bathyrestore.io.heights.source import Reading, Source
from bathyrestore.io.spill import Spill
from bathyrestore.io.tags import open_image
from bathyrestore.sdb.imagery import Imagery
from bathyrestore.settings.assess import AssessSettings

MOST_LABELS = 3_000_000
_COLOUR_SD_M = 0.15
"""No model of colour does much better, so a label more precise than this gains little weight."""


@dataclass(frozen=True)
class Labels:
    """At most one a pixel. Depth is negative on land."""

    rows: np.ndarray
    columns: np.ndarray
    depth_m: np.ndarray
    weight: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(*(values[which] for values in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))

    @property
    def places(self) -> np.ndarray:
        return self.rows.astype(np.int64) << 32 | self.columns


def uncertainty_beside(depths: Path) -> Path:
    """Where `sdb predict` writes the uncertainty of its depths."""
    return depths.with_name(f"{depths.stem}_uncertainty.tif")


def own_tags(reference: Path) -> HeightTags | None:
    if reference.suffix.lower() not in (".tif", ".tiff") or not reference.is_file():
        return None
    with open_image(reference) as raster:
        return HeightTags.from_tags(raster.tags())


def own_uncertainty(reference: Path) -> Path | None:
    """The raster that bathyrestore wrote with one of its surfaces."""
    if own_tags(reference) is None:
        return None
    candidates = [uncertainty_beside(reference)]
    if reference.name in ("depth.tif", "dsm.tif"):
        candidates.append(reference.with_name("uncertainty.tif"))
    return next((path for path in candidates if own_tags(path)), None)


def read_labels(image: Imagery, scratch: Path, **reading: Any) -> tuple[Labels, Source]:
    """`reading` holds the settings of `assess` that name the reference and say how to read it.
    The points in one pixel are averaged."""
    height, width = image.shape
    with ExitStack() as stack:
        # The reference is tied to an empty surface over the image, exactly as its report will be.
        blank = Path(stack.enter_context(TemporaryDirectory()), "image.tif")
        grid = Grid(image.grid.crs, image.grid.transform @ Affine.scale(width, height), 1, 1)
        write_heights(blank, grid, np.full((1, 1), np.nan), HeightTags("depth"), {})
        settings = AssessSettings(surfaces=(blank,), output=scratch, **reading)
        assessment = Assessment(settings, stack, scratch, [image.path.name])
        assessment.choose_bins()
        site, source = assessment.site, assessment.checks.source
        bounds = None
        if path := own_uncertainty(settings.reference):
            bounds = stack.enter_context(HeightRaster(path, Reading("uncertainty")))
        spill = stack.enter_context(closing(Spill(scratch)))
        depths, weights = CellMeans(width, spill), CellMeans(width, spill)
        for part in assessment.checks.located():
            across, down = site.locate(site.surfaces[0], source.crs, part.x, part.y)
            inside = site.frame.covers(across, down)
            columns, rows = across[inside] * width, down[inside] * height
            depths.add(columns, rows, site.depth_m(part.elevation_m[inside]))
            sd_m = np.zeros(len(rows))
            if bounds:
                sd_m = bounds.sample(*bounds.pixels(part.x[inside], part.y[inside])) / SDS_IN_BOUND
            weights.add(columns, rows, 1 / (1 + (np.nan_to_num(sd_m) / _COLOUR_SD_M) ** 2))
        return _gather(depths, weights, height), source


def _gather(depths: CellMeans, weights: CellMeans, height: int) -> Labels:
    """All the labelled pixels, or an even sample of them."""
    rng, share = np.random.default_rng(0), 1.0
    parts = [np.empty((4, 0), np.float32)]
    for (tile, depth_m), (_, weight) in zip(
        depths.tiles(height), weights.tiles(height), strict=True
    ):
        known = np.nonzero(np.isfinite(depth_m) & (rng.random(depth_m.shape) < share))
        places = known[0] + tile.row_off, known[1] + tile.col_off
        parts.append(np.array([*places, depth_m[known], weight[known]], np.float32))
        if sum(part.shape[1] for part in parts) > MOST_LABELS:
            parts, share = [part[:, rng.random(part.shape[1]) < 0.5] for part in parts], share / 2
    rows, columns, depth_m, weight = np.concatenate(parts, axis=1)
    return Labels(rows.astype(np.int32), columns.astype(np.int32), depth_m, weight)
