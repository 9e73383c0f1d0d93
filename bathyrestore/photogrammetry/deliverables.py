"""The files that a client receives, written a tile at a time."""

import math
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS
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
)
from bathyrestore.io.mesh import can_write_mesh, write_mesh
from bathyrestore.io.soundings import write_soundings
from bathyrestore.photogrammetry.adjustment import residuals_px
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
    block, water = solution.block, solution.block.water
    lattice, fine = (solution.lattice(m) for m in (solution.cells.output_m, solution.cells.ortho_m))
    factor = fine.rows // lattice.rows
    overview, reduction = _blank_overview(solution)
    shoals = []
    with ExitStack() as stack:
        quantities = {"dsm": "elevation", "depth": "depth", "uncertainty": "uncertainty"}
        level_m = water.level_m if water.exists else None
        rasters = {
            role: stack.enter_context(create_heights(
                paths[role], _grid(site, lattice), HeightTags(quantity, level_m, water.exists),
                style.settings,
            ))
            for role, quantity in quantities.items() if role in paths
        }  # fmt: skip
        ortho = stack.enter_context(create_geotiff(
            paths["orthomosaic"], _grid(site, fine), provenance_tags(style.settings), "uint8", 4,
            None, photometric="rgb", alpha="yes",
        ))  # fmt: skip
        add_points = stack.enter_context(create_cloud(paths["points"], site.crs, site.origin_m))
        for tile in tiles:
            depth_m = water.depth_m(tile.heights_m)
            wet = depth_m > 0
            for role, raster in rasters.items():
                values = {"dsm": tile.heights_m, "depth": depth_m, "uncertainty": tile.bound_m}[
                    role
                ]
                known = np.isfinite(values) if role == "dsm" else wet
                raster.write(
                    np.where(known, values, NODATA_M), 1, window=Window.from_slices(*tile.cells)
                )
            ortho.write(
                tile.colours.transpose(2, 0, 1),
                window=Window.from_slices(*scaled(tile.cells, factor)),
            )
            cells, colours = np.nonzero(np.isfinite(tile.heights_m)), shrink(tile.colours, factor)
            points_m = tile.lattice.points_m(tile.heights_m, cells) + site.origin_m
            add_points(points_m, colours[cells][:, :3], wet[cells], tile.bound_m[cells])
            soundings = np.column_stack([points_m[:, :2], depth_m[cells]])
            shoals.append(shoalest(soundings[wet[cells]], style.sounding_spacing_m))
            place = scaled(tile.cells, 1 / reduction)
            overview.heights_m[place] = shrink(tile.heights_m, reduction)
            overview.bound_m[place] = shrink(tile.bound_m, reduction)
            overview.colours[place] = shrink(colours, reduction)
            overview.views[place] = tile.views[::reduction, ::reduction]
        if not np.isfinite(overview.heights_m).any():
            raise InputError(
                "No cell could be measured well enough; fly at least three overlapping lines, "
                "over a visible bed."
            )

    xs_m, ys_m = overview.lattice.xs_m + site.origin_m[0], overview.lattice.ys_m + site.origin_m[1]
    if water.exists:
        write_soundings(
            paths["soundings"], shoalest(np.concatenate(shoals), style.sounding_spacing_m)
        )
        depth_m = water.level_m - overview.heights_m
        write_contours(paths["contours"], site.crs, xs_m, ys_m, depth_m, style.contour_interval_m)
    if "mesh" in paths:
        write_mesh(paths["mesh"], xs_m, ys_m, overview.heights_m, overview.colours[..., :3])
    ties = block.ties
    write_colmap(
        paths[MODEL_FILES[0]].parent, [photo.name for photo in block.photos], block.cameras,
        block.points_m, site.origin_m,
        overview.colours[overview.lattice.cells_of(block.points_m)][:, :3],
        (ties.point, ties.photo, ties.pixels_px, np.hypot(*residuals_px(block).T)),
    )  # fmt: skip
    return overview


def shoalest(soundings: np.ndarray, spacing_m: float) -> np.ndarray:
    """Of rows of x, y and depth, the shallowest in each square, at its own place."""
    soundings = soundings[np.argsort(soundings[:, 2], kind="stable")]
    east, north = np.floor(soundings[:, :2] / spacing_m).astype(np.int64).T
    return soundings[np.unique(north * 2**32 + east, return_index=True)[1]]


def _grid(site: Site, lattice: Lattice) -> Grid:
    west_m, north_m = site.origin_m[0] + lattice.west_m, site.origin_m[1] + lattice.north_m
    transform = Affine(lattice.cell_m, 0, round(west_m, 6), 0, -lattice.cell_m, round(north_m, 6))
    return Grid(CRS.from_user_input(site.crs), transform, lattice.columns, lattice.rows)


def _blank_overview(solution: Solution) -> tuple[Overview, int]:
    cells = solution.cells
    full = solution.lattice(cells.output_m)
    halvings = max(math.ceil(math.log(full.rows * full.columns / _OVERVIEW_CELLS, 4)), 0)
    reduction = min(2**halvings, round(TILE_MULTIPLE * cells.matching_m / cells.output_m))
    lattice = full.finer(1 / reduction)
    heights_m, bound_m = np.full((2, *lattice.shape), np.nan, np.float32)
    colours, views = np.zeros((*lattice.shape, 4), np.uint8), np.zeros(lattice.shape, np.uint8)
    return Overview(lattice, heights_m, bound_m, colours, views), reduction
