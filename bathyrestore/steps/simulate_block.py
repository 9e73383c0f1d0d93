"""The `simulate block` command."""

import math
from dataclasses import asdict
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from affine import Affine
from numpy.random import Generator
from pyproj import Transformer
from rasterio.crs import CRS
from scipy.ndimage import map_coordinates

from bathyrestore.io.atomic import atomic_path, write_bytes, write_json
from bathyrestore.io.geotiff import Grid, HeightTags, write_heights
from bathyrestore.runtime.progress import Progress, silent
from bathyrestore.runtime.resume import OutputFolder
from bathyrestore.runtime.tasks import map_tasks
from bathyrestore.settings.simulate import SimulateBlockSettings
from bathyrestore.simulation.block import Block, build_block
from bathyrestore.simulation.flight import SECONDS_PER_PHOTO
from bathyrestore.simulation.geotagging import tagged_jpeg
from bathyrestore.steps.outcome import Outcome

TRUTH_FORMAT = 1
SITE_CRS = "EPSG:32634"
SITE_ORIGIN_M = np.array([320_000.0, 4_100_000.0])  # open sea, where the grid's scale is 1
TAKE_OFF = datetime(2026, 6, 1, 10)
REFERENCE_CELL_M = 0.25
SOUNDINGS = 1000
SOUNDING_SD_M = 0.03


def simulate_block(settings: SimulateBlockSettings, progress: Progress = silent) -> Outcome:
    output = settings.output
    rng = np.random.default_rng(settings.seed)
    block = build_block(rng, settings)
    origin_m = np.append(SITE_ORIGIN_M, settings.water_level_m)
    photos = [output / "photos" / f"IMG_{n + 1:04d}.JPG" for n in range(len(block.exposures))]
    outputs = {
        "reference": output / "reference.tif",
        "soundings": output / "soundings.csv",
        "truth": output / "truth.json",
    }
    to_degrees = Transformer.from_crs(SITE_CRS, "EPSG:4326", always_xy=True)

    def write_photo(index: int) -> None:
        exposure = block.exposures[index]
        pixels = block.photograph(np.random.default_rng([settings.seed, index]), exposure.camera)
        geodetic = to_degrees.transform(*(exposure.logged_position_m + origin_m))
        taken = TAKE_OFF + timedelta(seconds=SECONDS_PER_PHOTO * index)
        rtk = settings.gps == "rtk"
        write_bytes(photos[index], tagged_jpeg(pixels, exposure, geodetic, taken, rtk))

    with OutputFolder(output) as folder:
        folder.discard(list(output.glob("photos/*")))
        folder.claim([*photos, *outputs.values()])
        list(map_tasks(write_photo, range(len(photos)), "simulate", progress))
        _write_reference(outputs["reference"], block, settings)
        _write_soundings(outputs["soundings"], block, rng)
        cameras = {
            photo.name: {
                "centre_m": (exposure.camera.centre_m + origin_m).tolist(),
                "world_to_camera": exposure.camera.world_to_camera.tolist(),
            }
            for photo, exposure in zip(photos, block.exposures, strict=True)
        }
        lens = asdict(block.exposures[0].camera.lens)
        truth = {"format": TRUTH_FORMAT, "crs": SITE_CRS, "settings": settings.recorded()}
        write_json(outputs["truth"], truth | {"lens": lens, "cameras": cameras})
    summary = f"{len(photos)} photos and their truth are in {output}"
    return Outcome([summary], {"photos": output / "photos"} | outputs)


def _elevation_m(block: Block, east_m: np.ndarray, north_m: np.ndarray) -> np.ndarray:
    ground = block.ground
    cells = np.array([north_m - ground.origin_m[1], east_m - ground.origin_m[0]]) / ground.cell_m
    return map_coordinates(ground.elevation_m, cells, order=1)


def _write_reference(path: Path, block: Block, settings: SimulateBlockSettings) -> None:
    cell_m = REFERENCE_CELL_M
    west, south, east, north = (math.floor(edge_m / cell_m) for edge_m in block.surveyed_m)
    centres = np.meshgrid(np.arange(west, east) + 0.5, np.arange(north, south, -1) - 0.5)
    elevation_m = _elevation_m(block, centres[0] * cell_m, centres[1] * cell_m)
    west_m, north_m = SITE_ORIGIN_M + np.array([west, north]) * cell_m
    transform = Affine(cell_m, 0, west_m, 0, -cell_m, north_m)
    grid = Grid(CRS.from_string(SITE_CRS), transform, east - west, north - south)
    holds = HeightTags("elevation", settings.water_level_m)
    write_heights(path, grid, elevation_m + settings.water_level_m, holds, settings.recorded())


def _write_soundings(path: Path, block: Block, rng: Generator) -> None:
    places_m = rng.uniform(block.surveyed_m[:2], block.surveyed_m[2:], (SOUNDINGS, 2))
    depths_m = rng.normal(-_elevation_m(block, *places_m.T), SOUNDING_SD_M)
    rows = np.column_stack([places_m + SITE_ORIGIN_M, depths_m])[depths_m > 0.2]
    with atomic_path(path) as partial:
        np.savetxt(partial, rows, "%.3f", ",", header="easting,northing,depth", comments="")
