"""The files that a client receives, written a tile at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.io import DatasetWriter
from rasterio.windows import Window

from bathyrestore.errors import InputError
from bathyrestore.io.clouds import create_cloud
from bathyrestore.io.colmap import MODEL_FILES, write_colmap
from bathyrestore.io.contours import write_contours
from bathyrestore.io.geotiff import (
    NODATA_M,
    Grid,
    HeightTags,
    create_geotiff,
    create_heights,
    provenance_tags,
    with_nodata,
)
from bathyrestore.io.mesh import can_write_mesh, write_mesh
from bathyrestore.io.soundings import write_soundings
from bathyrestore.photogrammetry.adjustment import residuals_px
from bathyrestore.photogrammetry.block import Block
from bathyrestore.photogrammetry.filters import shrink
from bathyrestore.photogrammetry.lattice import TILE_MULTIPLE, Lattice, scaled
from bathyrestore.photogrammetry.site import Site
from bathyrestore.photogrammetry.solution import Solution
from bathyrestore.photogrammetry.surface import SurfaceTile

_OVERVIEW_CELLS = 4_000_000
_ALWAYS = {"dsm": "dsm.tif", "orthomosaic": "orthomosaic.tif", "points": "points.laz"}
_WITH_WATER = {
    "depth": "depth.tif",
    "uncertainty": "uncertainty.tif",
    "contours": "contours.gpkg",
    "soundings": "soundings.xyz",
}
_MESH = {"mesh": "mesh.ply"}
_CAMERAS = {name: f"cameras/{name}" for name in MODEL_FILES}
ALL_NAMES = _ALWAYS | _WITH_WATER | _MESH | _CAMERAS


def file_names(wet: bool) -> dict[str, str]:
    return _ALWAYS | (_WITH_WATER if wet else {}) | (_MESH if can_write_mesh() else {}) | _CAMERAS


@dataclass(frozen=True)
class Overview:
    """The whole surface, reduced to fit in memory."""

    lattice: Lattice
    heights_m: np.ndarray
    bound_m: np.ndarray
    colours: np.ndarray
    views: np.ndarray

    def add(self, tile: SurfaceTile, colours: np.ndarray) -> None:
        reduction = round(self.lattice.cell_m / tile.lattice.cell_m)
        place = scaled(tile.cells, 1 / reduction)
        self.heights_m[place] = shrink(tile.heights_m, reduction)
        self.bound_m[place] = shrink(tile.bound_m, reduction)
        self.colours[place] = shrink(colours, reduction)
        self.views[place] = tile.views[::reduction, ::reduction]


@dataclass(frozen=True)
class Style:
    contour_interval_m: float
    sounding_spacing_m: float
    settings: Mapping[str, Any]


def write_deliverables(
    paths: Mapping[str, Path],
    site: Site,
    solution: Solution,
    tiles: Iterable[SurfaceTile],
    style: Style,
) -> Overview:
    water = solution.block.water
    overview, shoals = _blank_overview(solution), []
    with (
        _create_rasters(paths, site, solution, style.settings) as add_tile,
        create_cloud(paths["points"], site.crs, site.origin_m) as add_points,
    ):
        for tile in tiles:
            add_tile(tile)
            colours = shrink(tile.colours, len(tile.colours) // tile.lattice.rows)
            overview.add(tile, colours)
            cells = np.nonzero(np.isfinite(tile.heights_m))
            points_m = tile.lattice.points_m(tile.heights_m, cells) + site.origin_m
            depth_m = water.depth_m(tile.heights_m[cells])
            add_points(points_m, colours[cells][:, :3], depth_m > 0, tile.bound_m[cells])
            soundings = np.column_stack([points_m[:, :2], depth_m])[depth_m > 0]
            shoals.append(shoalest(soundings, style.sounding_spacing_m))
        if not np.isfinite(overview.heights_m).any():
            raise InputError(
                "No cell could be measured well enough; fly at least three overlapping lines, "
                "over a visible bed."
            )

    xs_m, ys_m = overview.lattice.xs_m + site.origin_m[0], overview.lattice.ys_m + site.origin_m[1]
    if water.exists:
        soundings = shoalest(np.concatenate(shoals), style.sounding_spacing_m)
        write_soundings(paths["soundings"], soundings)
        depth_m = -water.height_above_m(overview.heights_m)
        write_contours(paths["contours"], site.crs, xs_m, ys_m, depth_m, style.contour_interval_m)
    if "mesh" in paths:
        write_mesh(paths["mesh"], xs_m, ys_m, overview.heights_m, overview.colours[..., :3])
    _write_cameras(paths[MODEL_FILES[0]].parent, site, solution.block, overview)
    return overview


@contextmanager
def _create_rasters(
    paths: Mapping[str, Path], site: Site, solution: Solution, settings: Mapping[str, Any]
) -> Iterator[Callable[[SurfaceTile], None]]:
    water, sizes = solution.block.water, solution.cells
    grid, fine = (_grid(site, solution.lattice(m)) for m in (sizes.output_m, sizes.ortho_m))
    with ExitStack() as stack:

        def heights(role: str, quantity: str) -> DatasetWriter:
            holds = HeightTags(quantity, water.level_m if water.exists else None, water.exists)
            return stack.enter_context(create_heights(paths[role], grid, holds, settings))

        dsm = heights("dsm", "elevation")
        bed = [heights(role, role) for role in ("depth", "uncertainty") if water.exists]
        ortho = stack.enter_context(create_geotiff(
            paths["orthomosaic"], fine, provenance_tags(settings), "uint8", 4, None,
            photometric="rgb", alpha="yes",
        ))  # fmt: skip

        def add(tile: SurfaceTile) -> None:
            window, depth_m = Window.from_slices(*tile.cells), water.depth_m(tile.heights_m)
            dsm.write(with_nodata(tile.heights_m), 1, window=window)
            for raster, values_m in zip(bed, (depth_m, tile.bound_m), strict=False):
                raster.write(np.where(depth_m > 0, values_m, NODATA_M), 1, window=window)
            pixels = Window.from_slices(*scaled(tile.cells, fine.width // grid.width))
            ortho.write(tile.colours.transpose(2, 0, 1), window=pixels)

        yield add


def _write_cameras(folder: Path, site: Site, block: Block, overview: Overview) -> None:
    ties, names = block.ties, [photo.name for photo in block.photos]
    rgb = overview.colours[overview.lattice.cells_of(block.points_m)][:, :3]
    observations = (ties.point, ties.photo, ties.pixels_px, np.hypot(*residuals_px(block).T))
    write_colmap(folder, names, block.cameras, block.points_m, site.origin_m, rgb, observations)


def shoalest(soundings: np.ndarray, spacing_m: float) -> np.ndarray:
    """Of rows of x, y and depth, the shallowest in each square, at its own place."""
    soundings = soundings[np.argsort(soundings[:, 2], kind="stable")]
    east, north = np.floor(soundings[:, :2] / spacing_m).astype(np.int64).T
    return soundings[np.unique(north * 2**32 + east, return_index=True)[1]]


def _grid(site: Site, lattice: Lattice) -> Grid:
    west_m, north_m = site.origin_m[0] + lattice.west_m, site.origin_m[1] + lattice.north_m
    transform = Affine(lattice.cell_m, 0, round(west_m, 6), 0, -lattice.cell_m, round(north_m, 6))
    return Grid(CRS.from_user_input(site.crs), transform, lattice.columns, lattice.rows)


def _blank_overview(solution: Solution) -> Overview:
    cells = solution.cells
    full = solution.lattice(cells.output_m)
    halvings = max(math.ceil(math.log(full.rows * full.columns / _OVERVIEW_CELLS, 4)), 0)
    reduction = min(2**halvings, round(TILE_MULTIPLE * cells.matching_m / cells.output_m))
    lattice = full.finer(1 / reduction)
    heights_m, bound_m = np.full((2, *lattice.shape), np.nan, np.float32)
    colours, views = np.zeros((*lattice.shape, 4), np.uint8), np.zeros(lattice.shape, np.uint8)
    return Overview(lattice, heights_m, bound_m, colours, views)
