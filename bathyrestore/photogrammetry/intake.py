"""A folder of photos, checked and made ready for the block."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bathyrestore.errors import InputError
from bathyrestore.io.calibration import read_calibration
from bathyrestore.io.discovery import find_images
from bathyrestore.io.geotags import Geotag, read_geotag
from bathyrestore.io.masks import find_mask, read_mask
from bathyrestore.io.photos import read_pixels, to_8_bit
from bathyrestore.optics.camera import Lens
from bathyrestore.photogrammetry.block import MIN_PHOTOS, Photo
from bathyrestore.photogrammetry.lattice import check_cell_count
from bathyrestore.photogrammetry.site import Site, locate
from bathyrestore.restoration.glint import find_glint
from bathyrestore.settings.reconstruct import ReconstructSettings

MAX_PHOTOS = 2500
"""The adjustment's memory grows with the square of the count, to about 6 GB here."""


class PhotoFile:
    """Reads a photo afresh each time. Its glint is found once, and kept compressed."""

    def __init__(self, path: Path, mask: Path | None) -> None:
        self.path, self.mask = path, mask
        self.glint_share = 0.0
        self._glint = b""

    def __call__(self) -> tuple[np.ndarray, np.ndarray]:
        pixels = read_pixels(self.path)
        shape = pixels.shape[:2]
        if self._glint:
            bits = np.frombuffer(zlib.decompress(self._glint), np.uint8)
            glint = np.unpackbits(bits, count=shape[0] * shape[1]).reshape(shape).view(bool)
        else:
            glint = read_mask(self.mask) if self.mask else find_glint(pixels)
            if glint.shape != shape:
                raise InputError(
                    f"{self.mask} is not the size of its photo; write it with `bathyrestore mask`."
                )
            self.glint_share = float(np.count_nonzero(glint) / glint.size)
            self._glint = zlib.compress(np.packbits(glint).tobytes(), 1)
        return to_8_bit(pixels), glint


@dataclass(frozen=True)
class Intake:
    site: Site
    photos: list[Photo]
    files: dict[str, PhotoFile]
    inputs: list[Path]
    """Every file that the result depends on."""
    failures: list[str]
    unused: list[str]
    """Single-band files, and second files of an exposure."""


def take_in(settings: ReconstructSettings) -> Intake:
    """Reads tags only, so it is quick. Raises if the block cannot be processed."""
    paths = find_images([settings.photos], settings.output)
    if len(paths) > MAX_PHOTOS:
        raise InputError(
            f"{settings.photos} holds {len(paths)} photos, and one block takes {MAX_PHOTOS}; "
            "process it in overlapping parts."
        )
    tags, failures, untagged = {}, [], 0
    for name, path in paths.items():
        try:
            tag = read_geotag(path)
        except InputError as error:
            failures.append(str(error))
            continue
        if tag.position:
            tags[name] = tag
        else:
            untagged += 1
            failures.append(f"{path} has no GPS position; geotag it from the flight's log.")
    tagged = list(tags)
    if bands := [name for name, tag in tags.items() if tag.band]:
        tags = {name: tag for name, tag in tags.items() if not tag.band}
        if not tags:
            raise InputError(
                f"{settings.photos} holds only single-band files, such as {bands[0]}; depths "
                "need colour photos."
            )
    tags = _without_copies(tags, paths)
    if len(tags) < MIN_PHOTOS:
        raise InputError(
            f"{untagged} of the {len(paths)} photos in {settings.photos} have no GPS position; "
            "use the camera's own files, or geotag them from the flight's log."
            if untagged
            else f"{settings.photos} holds fewer than {MIN_PHOTOS} readable photos; give the "
            "folder of a whole flight."
        )
    if settings.calibration:
        tags = _calibrated(tags, settings.calibration)

    names = [name.as_posix() for name in tags]
    site = locate(names, [tag.position for tag in tags.values() if tag.position], settings.crs)
    if settings.cell_size_m:
        check_cell_count(
            np.prod(np.ptp(site.positions_m[:, :2], axis=0) + 20), settings.cell_size_m
        )
    masks = {name: settings.masks and find_mask(settings.masks, name) for name in tags}
    files = {name.as_posix(): PhotoFile(paths[name], masks[name]) for name in tags}
    positions_m = site.positions_m + np.array([0, 0, settings.vertical_shift_m or 0])
    photos = list(map(Photo, names, tags.values(), positions_m, files.values()))
    inputs = [*paths.values(), *filter(None, [*masks.values(), settings.calibration])]
    return Intake(
        site, photos, files, inputs, failures, [n.as_posix() for n in tagged if n not in tags]
    )


def _without_copies(tags: Mapping[Path, Geotag], paths: Mapping[Path, Path]) -> dict[Path, Geotag]:
    """Two files of one exposure show the same waves, which would pass for a bed."""
    first: dict[object, Path] = {}
    for name, tag in tags.items():
        first.setdefault((tag.position, tag.time_s or paths[name].stat().st_size), name)
    return {name: tags[name] for name in first.values()}


def _calibrated(tags: Mapping[Path, Geotag], path: Path) -> dict[Path, Geotag]:
    """Each camera takes the calibration of its own shape whose focal length is nearest."""
    lenses = read_calibration(path)

    def calibrate(tag: Geotag) -> Geotag:
        own = tag.lens

        def mismatch(lens: Lens) -> float:
            return abs(lens.focal_px / own.focal_px - 1)

        fitting = [
            lens.resized(own.width_px, own.height_px)
            for lens in lenses
            if abs(lens.width_px * own.height_px / (lens.height_px * own.width_px) - 1) < 0.003
        ]
        best = min(fitting, key=mismatch, default=None)
        if best is None or (mismatch(best) > 0.2 and tag.lens_source != "guess"):
            raise InputError(
                f"{path.name} has no calibration that fits {tag.camera}; give that camera's, or "
                "leave --calibration out."
            )
        return replace(tag, lens=best, lens_source="calibration")

    return {name: calibrate(tag) for name, tag in tags.items()}
