"""Folders of paired pictures, in Sea-Undistort's layout."""

from pathlib import Path

VIEW_SUFFIXES = {
    "distorted": "",
    "no_sunglint": "_no_sunglint",
    "no_waves": "_no_waves",
    "ground": "_ground",
}


def view_paths(folder: Path, scene: str) -> dict[str, Path]:
    return {view: folder / f"render_{scene}{suffix}.png" for view, suffix in VIEW_SUFFIXES.items()}
