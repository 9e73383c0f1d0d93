"""`assess` beside xdem on simulated 5,000 x 5,000 pairs: the same statistics, and their time.

    python benchmarks/assess_xdem.py FOLDER XDEM_PYTHON

XDEM_PYTHON is the interpreter of another environment, with `pip install xdem`. Each side is timed
from opening the files to having the statistics, without imports.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import rasterio
from assess_scale import CELL_M, CRS, NORTH, WEST, assess, bed_m, write_bed
from pyproj import Transformer

SIDE_PX, REPEATS = 5000, 3
OTHER_CRS = "+proj=tmerc +lon_0=36 +k=0.9996 +x_0=500000 +datum=WGS84"
# The water is above the whole bed, so that both sides score the same cells.
OURS = """
import contextlib, json, sys, time
from bathyrestore.assessment.comparison import Assessment
from bathyrestore.settings.assess import AssessSettings

started = time.perf_counter(), time.process_time()
settings = AssessSettings(surfaces=sys.argv[1], reference=sys.argv[2], output=".", water_level_m=2)
with contextlib.ExitStack() as stack:
    stats = vars(Assessment(settings, stack).run().report.surfaces[0].overall)
"""
XDEM = """
import json, sys, time
import numpy as np, xdem

started = time.perf_counter(), time.process_time()
surface, reference = xdem.DEM(sys.argv[1]), xdem.DEM(sys.argv[2])
if surface.crs != reference.crs:
    surface = surface.reproject(reference, resampling="bilinear")
errors = surface - reference
if sys.argv[3] == "float64":
    errors = errors.astype("float64")
names = {"bias_m": "mean", "median_m": "median", "rmse_m": "rmse", "std_m": "std", "nmad_m": "nmad"}
found = errors.get_stats(list(names.values()))
stats = {ours: float(found[theirs]) for ours, theirs in names.items()}
sizes = np.abs(errors.data.compressed())
stats |= {"count": sizes.size, "mae_m": float(sizes.mean())}
stats |= {"p95_m": float(np.percentile(sizes, 95))}
"""
REPORT = """
print(json.dumps([time.perf_counter() - started[0], time.process_time() - started[1], stats]))
"""


def write_turned(path):
    """The noisy bed on another meridian's grid, which is turned by 1.8 degrees."""
    if path.exists():
        return path
    side_m = SIDE_PX * CELL_M
    x, y = Transformer.from_crs(CRS, OTHER_CRS).transform(WEST + side_m / 2, NORTH - side_m / 2)
    transform = rasterio.Affine(CELL_M, 0, x - side_m / 2, 0, -CELL_M, y + side_m / 2)
    back = Transformer.from_crs(OTHER_CRS, CRS)
    noise = np.random.default_rng(0).standard_t(4, (SIDE_PX, SIDE_PX)) * 0.1
    cols, rows = np.meshgrid(*[np.arange(SIDE_PX) + 0.5] * 2)
    x, y = back.transform(*transform @ (cols, rows))
    values = np.where(np.sin(x / 5) * np.sin(y / 3) > 0.7, -9999, bed_m(x, y, side_m) + noise)
    with rasterio.open(
        path, "w", "GTiff", SIDE_PX, SIDE_PX, 1, OTHER_CRS, transform, "float32", -9999,
        tiled=True, compress="deflate", zlevel=1, predictor=3,
    ) as raster:  # fmt: skip
        raster.write(values.astype("float32"), 1)
    return path


def ours(surface, reference):
    return timed(sys.executable, OURS, surface, reference)


def theirs(python, surface, reference, precision="float32"):
    return timed(python, XDEM, surface, reference, precision)


def timed(python, script, *arguments):
    """Wall seconds, CPU seconds and the statistics, from a fresh process."""
    command = [python, "-W", "ignore", "-c", script + REPORT, *arguments]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main(folder, python):
    folder.mkdir(parents=True, exist_ok=True)
    pair = [write_bed(folder / f"bed_{SIDE_PX}_{n}.tif", SIDE_PX, n) for n in (0.1, 0)]
    mine, other = ours(*pair)[2], theirs(python, *pair, "float64")[2]
    largest = max(abs(mine[name] - value) for name, value in other.items())
    print(f"one grid: {', '.join(other)} differ by at most {largest:.1e} (target: 1e-6)")
    pair[0] = write_turned(folder / "turned.tif")
    runs = [(ours(*pair), theirs(python, *pair)) for _ in range(REPEATS)]
    for index, clock in enumerate(("wall", "CPU")):
        mine_s, other_s = (np.median([run[side][index] for run in runs]) for side in (0, 1))
        times = f"{mine_s:.2f} s, xdem {other_s:.2f} s"
        print(f"reprojected, {clock}: {times}, ratio {mine_s / other_s:.2f} (target: 0.5)")
    print("reprojected, RMSE: {:.4f} m, xdem {:.4f} m".format(*(r[2]["rmse_m"] for r in runs[0])))
    whole = assess(*pair, folder / "out")
    print(f"the whole command, with its outputs: {whole.wall_s:.2f} s, {whole.cpu_s:.2f} CPU-s")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
