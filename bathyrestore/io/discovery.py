"""Finding the images in the files and folders that a user names."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from bathyrestore.errors import SettingsError

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff"}


def find_images(inputs: Sequence[Path], output: Path) -> dict[Path, Path]:
    """Each image's path, keyed by the relative name under which its results go."""
    images: dict[Path, Path] = {}
    for source in inputs:
        folder = source if source.is_dir() else source.parent
        if output.exists() and output.samefile(folder):
            raise SettingsError(
                f"{output} holds the input, which is never changed; choose another --output."
            )
        for path in _walk(source, output) if source.is_dir() else [source]:
            name = path.relative_to(folder)
            if not images.setdefault(name, path).samefile(path):
                raise SettingsError(
                    f"{images[name]} and {path} would share one output name; "
                    "give the folder above both instead."
                )
    if not images:
        names = ", ".join(map(str, inputs))
        raise SettingsError(f"{names} holds no JPEG, PNG or TIFF image; check the path.")
    return images


def _walk(folder: Path, output: Path) -> Iterator[Path]:
    """Skips hidden files, SfM masks, and the output if it lies inside the input."""
    output = output.resolve()
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith(".") and Path(parent, name).resolve() != output
        )
        for path in sorted(Path(parent, name) for name in names if not name.startswith(".")):
            if path.suffix.lower() in IMAGE_SUFFIXES and not _is_mask(path):
                yield path


def _is_mask(path: Path) -> bool:
    doubled = Path(path.stem).suffix.lower() in IMAGE_SUFFIXES
    return path.name.endswith(("_mask.png", ".mask.png", ".mask.tif")) or (
        doubled and path.suffix == ".png"
    )
