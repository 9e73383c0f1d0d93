"""Depth accuracy of `survey` on the rendered blocks, on submerged cells of the 0.25 m reference.

    python benchmarks/depth.py DATA [OPTION...]

Options go to `survey`, such as --method none. The scoring is independent of `assess`.
"""

import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from measure import bathyrestore
from PIL import ExifTags, Image
from rasterio.warp import Resampling, reproject


@dataclass(frozen=True)
class Score:
    """One value for each submerged cell of the reference."""

    true_m: np.ndarray
    error_m: np.ndarray
    """Measured less true depth; NaN where there is no depth."""
    bound_m: np.ndarray
    level_error_m: float

    @property
    def filled(self):
        return np.isfinite(self.error_m).mean()

    @property
    def rmse_m(self):
        return np.sqrt(np.nanmean(self.error_m**2))

    @property
    def covered(self):
        return (abs(self.error_m) <= self.bound_m).mean() / self.filled

    def __str__(self):
        bins = [self.error_m[self.true_m // 2 == n] for n in range(5)]
        bias_m = max((np.nanmean(errors) for errors in bins if np.isfinite(errors).any()), key=abs)
        return (
            f"filled {self.filled:6.1%}  RMSE {self.rmse_m:.3f} m  "
            f"level {self.level_error_m:+.2f} m  worst bias {bias_m:+.2f} m  "
            f"inside uncertainty {self.covered:.1%}"
        )


def score(output, reference, level_m, shift_m=(0, 0)):
    """`shift_m` moves the result east and north first."""
    with rasterio.open(reference) as truth:
        true_m = level_m - truth.read(1, masked=True).filled(np.nan)
        grid = {"dst_transform": truth.transform, "dst_crs": truth.crs, "dst_nodata": np.nan}

    def resampled(name):
        values = np.empty_like(true_m)
        with rasterio.open(output / name) as raster:
            moved = Affine(*np.add(raster.transform[:6], (0, 0, shift_m[0], 0, 0, shift_m[1])))
            reproject(
                raster.read(1), values, moved,
                src_crs=raster.crs, src_nodata=raster.nodata, resampling=Resampling.bilinear,
                **grid,
            )  # fmt: skip
        return values[true_m > 0]

    solved_m = json.loads((output / "reconstruction.json").read_bytes())["water_level_m"]
    wet_m = true_m[true_m > 0]
    error_m = resampled("depth.tif") - wet_m
    return Score(wet_m, error_m, resampled("uncertainty.tif"), solved_m - level_m)


def with_wrong_focal_length(photos, folder, factor):
    """Copies whose EXIF segment alone differs."""
    folder.mkdir()
    for path in sorted(photos.iterdir()):
        with Image.open(path) as photo:
            old, exif = photo.info["exif"], photo.getexif()
            lens = exif.get_ifd(ExifTags.IFD.Exif)
            lens[ExifTags.Base.FocalLength] = float(lens[ExifTags.Base.FocalLength]) * factor
            segments = [(len(data) + 2).to_bytes(2) + data for data in (old, exif.tobytes())]
        (folder / path.name).write_bytes(path.read_bytes().replace(*segments, 1))
    return folder


def main(data, options):
    for name in ("bay", "glare"):
        block = data / "rendered" / name
        level_m = json.loads((block / "truth/cameras.json").read_bytes())["water_level"]
        with tempfile.TemporaryDirectory() as work:
            wrong = with_wrong_focal_length(block / "photos", Path(work, "wrong"), 1.02)
            cases = {
                "level solved": [block / "photos"],
                "level given": [block / "photos", "--water-level", level_m],
                "focal +2%": [wrong],
            }
            for case, arguments in cases.items():
                output = Path(work, "out", case)
                bathyrestore("survey", *arguments, "-o", output, "--cell-size", 0.25, *options)
                print(f"{name:6}{case:13}", score(output, block / "reference.tif", level_m))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
