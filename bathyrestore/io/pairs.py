"""Folders of paired pictures: Sea-Undistort's layout, or an input and a target folder."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bathyrestore.errors import InputError
from bathyrestore.io.discovery import IMAGE_SUFFIXES
from bathyrestore.io.photos import read_pixels, to_8_bit

VIEW_SUFFIXES = {
    "distorted": "",
    "no_sunglint": "_no_sunglint",
    "no_waves": "_no_waves",
    "ground": "_ground",
}
FOLDER_NAMES = [("input", "target"), ("distorted", "flat_water")]


class PairedFiles(NamedTuple):
    distorted: Path
    no_waves: Path
    no_sunglint: Path
    """The target again, where the folder has no such view."""


class PairedViews(NamedTuple):
    distorted: np.ndarray
    no_waves: np.ndarray
    no_sunglint: np.ndarray


def view_paths(folder: Path, scene: str) -> dict[str, Path]:
    return {view: folder / f"render_{scene}{suffix}.png" for view, suffix in VIEW_SUFFIXES.items()}


def find_pairs(folder: Path) -> list[PairedFiles]:
    pairs = []
    for path in sorted(folder.glob("render_*.png")):
        if scene := re.fullmatch(r"render_(\d+)", path.stem):
            views = view_paths(folder, scene[1])
            glint_free = views["no_sunglint" if views["no_sunglint"].exists() else "no_waves"]
            pairs.append(PairedFiles(path, views["no_waves"], glint_free))
    for inputs, targets in FOLDER_NAMES:
        for path in sorted(folder.glob(f"{inputs}/[!.]*")):
            if path.suffix.lower() in IMAGE_SUFFIXES:
                target = folder / targets / path.name
                pairs.append(PairedFiles(path, target, target))
    for pair in pairs:
        if not pair.no_waves.exists():
            raise InputError(f"{pair.distorted} has no partner; add {pair.no_waves} or remove it.")
    if len(pairs) < 2:
        raise InputError(
            f"{folder} holds fewer than two pairs; it needs input/ and target/ folders with the "
            "same file names, or the files that `simulate pairs` writes."
        )
    return pairs


def read_pair(files: PairedFiles) -> PairedViews:
    views = PairedViews(*(to_8_bit(read_pixels(path)) for path in files))
    if len({view.shape for view in views}) > 1:
        raise InputError(f"{files.distorted} and its partner differ in size; align them first.")
    return views
