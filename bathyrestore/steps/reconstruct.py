"""The `reconstruct` step."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import pycolmap
from threadpoolctl import threadpool_limits

from bathyrestore.io.atomic import write_json
from bathyrestore.io.geotiff import SDS_IN_BOUND
from bathyrestore.optics.water import NO_WATER
from bathyrestore.photogrammetry.deliverables import (
    ALL_NAMES,
    Style,
    file_names,
    write_deliverables,
)
from bathyrestore.photogrammetry.intake import Intake, take_in
from bathyrestore.photogrammetry.level import LevelRequest
from bathyrestore.photogrammetry.site import Site
from bathyrestore.photogrammetry.solution import solve
from bathyrestore.photogrammetry.summary import summarise
from bathyrestore.photogrammetry.surface import surface_tiles
from bathyrestore.runtime.progress import Progress, silent
from bathyrestore.runtime.resume import OutputFolder, fingerprint
from bathyrestore.settings.reconstruct import ReconstructSettings
from bathyrestore.steps.outcome import Outcome

logger = logging.getLogger(__name__)

_SCRATCH_NAME = ".partial-reconstruct"


def check_reconstruct(settings: ReconstructSettings) -> Site:
    """Raises at once on bad settings or missing GPS. The site has `crs` and rough `bounds_m`."""
    return take_in(settings).site


def reconstruct(settings: ReconstructSettings, progress: Progress = silent) -> Outcome:
    intake = take_in(settings)
    names = file_names(wet=settings.water_level_m != "none")
    paths = {role: settings.output / name for role, name in names.items()}
    paths["reconstruction"] = settings.output / "reconstruction.json"
    key = fingerprint(intake.inputs, settings.recorded() | {"output": None}, names)
    with OutputFolder(settings.output) as folder:
        if (result := folder.finished("reconstruct", key)) is None:
            folder.claim(paths.values())
            with _scratch(settings.output / _SCRATCH_NAME) as scratch, _quiet_libraries():
                result = _work(settings, intake, folder, paths, scratch, progress)
            folder.record("reconstruct", key, paths.values(), result)
    for warning in result["warnings"]:
        logger.warning("%s", warning)
    outputs = {role: path for role, path in paths.items() if path.parent == settings.output}
    outputs["cameras"] = settings.output / "cameras"
    return Outcome(result["summary"], outputs, result["failures"])


def _work(
    settings: ReconstructSettings,
    intake: Intake,
    folder: OutputFolder,
    paths: Mapping[str, Path],
    scratch: Path,
    progress: Progress,
) -> dict[str, Any]:
    level = settings.water_level_m
    index = NO_WATER.index if level == "none" else settings.refractive_index
    request = LevelRequest(None if isinstance(level, str) else level, settings.vertical_shift_m)
    broken: dict[str, str] = {}
    solution = solve(intake.photos, index, request, settings.cell_size_m, scratch, broken, progress)

    # A refusal above leaves an earlier result whole. From here on, none of it may stay.
    folder.discard({*paths.values(), *(folder.path / name for name in ALL_NAMES.values())})
    folder.claim(paths.values())
    style = Style(settings.contour_interval_m, settings.sounding_spacing_m, settings.recorded())
    tiles = surface_tiles(solution, progress)
    overview = write_deliverables(paths, intake.site, solution, tiles, style)
    content = summarise(intake, broken, solution, overview)
    write_json(paths["reconstruction"], content | {"settings": settings.recorded()})
    return {
        "summary": _summary(content, paths),
        "warnings": content["warnings"],
        "failures": [*intake.failures, *broken.values()],
    }


def _summary(content: Mapping[str, Any], paths: Mapping[str, Path]) -> list[str]:
    coverage = content["coverage"]
    fixes = ", ".join(
        f"{n} {fix.replace('rtk_', 'RTK ')}" for fix, n in content["positions"].items()
    )
    lines = [f"Registered {content['photos_registered']} of {content['photos']} photos ({fixes})."]
    if waterline := content["waterline"]:
        bound_m = SDS_IN_BOUND * content["water_level_sd_m"]
        lines.append(f"The shore puts the water at {waterline['level_m']:.2f} ± {bound_m:.2f} m.")
    if content["frame_shift_m"]:
        lines.append(
            f"GPS heights were shifted by {content['frame_shift_m']:+.2f} m to that level."
        )
    if coverage["bed_m2"]:
        lines.append(
            f"Measured {coverage['bed_m2']:,.0f} m² of bed down to "
            f"{coverage['greatest_depth_m']:.1f} m, typically to ± "
            f"{coverage['median_uncertainty_m']:.2f} m, in {paths['depth'].name}."
        )
    else:
        lines.append(f"Measured {coverage['land_m2']:,.0f} m² of land, in {paths['dsm'].name}.")
    return lines


@contextmanager
def _scratch(path: Path) -> Iterator[Path]:
    """Beside the results, because the system's temporary folder may be small or in memory."""
    path.mkdir(exist_ok=True)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    """Our tasks fill the cores, so the libraries' own threads would only spin."""
    threads, log_level = cv2.getNumThreads(), pycolmap.logging.minloglevel
    cv2.setNumThreads(1)
    pycolmap.logging.minloglevel = pycolmap.logging.Level.FATAL.value
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(threads)
        pycolmap.logging.minloglevel = log_level
