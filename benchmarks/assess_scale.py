"""Time and memory of `assess` on huge simulated inputs, and on a tenth of each.

python benchmarks/assess_scale.py FOLDER [rasters] [soundings]

FOLDER needs about 8 GB. The inputs made in it are kept, and used again.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import rasterio
from measure import bathyrestore
from rasterio.windows import Window

WEST, NORTH, CELL_M = 500_000.0, 4_000_000.0, 0.25
SIDE_PX, SOUNDINGS = 20_000, 20_000_000
CRS, GRID = "EPSG:32636", rasterio.Affine(CELL_M, 0, WEST, 0, -CELL_M, NORTH)


def bed_m(x, y, side_m):
    """From 1 m above the water to 15 m below it, with ridges."""
    east, south = x - WEST, NORTH - y
    return 1 - 16 * east / side_m + 0.5 * np.sin(east / 7) * np.cos(south / 11)


def write_bed(path, side_px, noise_m):
    """A noisy one also has gaps, in a tenth of its cells."""
    if path.exists():
        return path
    noise = np.random.default_rng(0).standard_t(4, (256, side_px)) * noise_m
    x = WEST + (np.arange(side_px) + 0.5) * CELL_M
    with rasterio.open(
        path, "w", "GTiff", side_px, side_px, 1, CRS, GRID,
        "float32", -9999, tiled=True, compress="deflate", zlevel=1, predictor=3, bigtiff="if_safer",
    ) as raster:  # fmt: skip
        for top in range(0, side_px, 256):
            y = NORTH - (np.arange(top, min(top + 256, side_px))[:, None] + 0.5) * CELL_M
            values = bed_m(x, y, side_px * CELL_M) + np.roll(noise, top, axis=1)[: len(y)]
            if noise_m:
                values[np.sin(x / 5) * np.sin(y / 3) > 0.7] = -9999
            raster.write(values.astype("float32"), 1, window=Window(0, top, side_px, len(y)))
    return path


def write_soundings(path, count, side_m):
    """In random order, which is the worst for reading the surface."""
    if path.exists():
        return path
    random = np.random.default_rng(0)
    schema = pa.schema(dict.fromkeys(("easting", "northing", "depth"), pa.float64()))
    with pyarrow.csv.CSVWriter(path, schema) as writer:
        for _ in range(count // 1_000_000):
            east, south = random.uniform(0, side_m, (2, 1_000_000))
            x, y = WEST + east, NORTH - south
            writer.write(pa.table([v.round(3) for v in (x, y, -bed_m(x, y, side_m))], schema))
    return path


def raster_pair(folder, share):
    side_px = round(SIDE_PX * share**0.5)
    return [write_bed(folder / f"bed_{side_px}_{n}.tif", side_px, n) for n in (0.1, 0)]


def soundings_pair(folder, share):
    side_px, count = round(SIDE_PX / 2 * share**0.5), round(SOUNDINGS * share)
    surface = write_bed(folder / f"bed_{side_px}_0.1.tif", side_px, 0.1)
    return surface, write_soundings(folder / f"soundings_{count}.csv", count, side_px * CELL_M)


def assess(surface, reference, output):
    shutil.rmtree(output, ignore_errors=True)
    return bathyrestore(
        "assess", surface, "--reference", reference, "-o", output, "--water-level", 0
    )


def main(folder, kinds):
    folder.mkdir(parents=True, exist_ok=True)
    pairs = {"rasters": raster_pair, "soundings": soundings_pair}
    for kind in kinds or pairs:
        tenth, full = (assess(*pairs[kind](folder, share), folder / "out") for share in (0.1, 1))
        for name, cost in (("a tenth", tenth), ("all", full)):
            times = f"{cost.wall_s:.1f} s, {cost.cpu_s:.1f} CPU-s"
            print(f"{kind}, {name}: {times}, {cost.peak_gb:.2f} GB")
        ratios = f"{full.wall_s / tenth.wall_s:.1f} times, {full.cpu_s / tenth.cpu_s:.1f} in CPU"
        print(f"{kind}, ten times the data: {ratios} (targets: 11 times, and 1.5 GB)")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
