"""`survey --fill` on the rendered blocks: python benchmarks/sdb_fill.py DATA SCRATCH

Stereo leaves few holes there, so the fill is also run on the same surveys with measurements erased.
"""

import json
import shutil
import sys
import time
from pathlib import Path

import measure
import numpy as np
import rasterio

from bathyrestore.settings.assess import AssessSettings
from bathyrestore.steps.assess import assess
from bathyrestore.steps.sdb_fill import fill_holes

LEVELS_M = {"bay": 0, "glare": 18.2}
HOLE_M = 16


def holes(depth_m, cell_m):
    rows, columns = np.indices(depth_m.shape) * cell_m // HOLE_M
    return (rows % 2 == 0) & (columns % 2 == 0)


def deep(depth_m, cell_m):
    return depth_m > 7


def describe(report):
    _, colour, both = (s["overall"] for s in json.loads(report.read_text())["surfaces"])
    errors = f"RMSE {colour['rmse_m']:.2f} m" if colour["count"] else "no errors to score"
    return f"{both['completeness']:.2%} of submerged cells; {colour['count']} filled, {errors}"


def erased(survey, folder, reference, level_m, erase):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    names = ("dsm", "uncertainty", "orthomosaic")
    files = {name: Path(shutil.copy(survey / f"{name}.tif", folder)) for name in names}
    with rasterio.open(files["dsm"], "r+") as dsm, rasterio.open(files["uncertainty"], "r+") as sd:
        gone = erase(level_m - dsm.read(1), dsm.res[0])
        for raster in (dsm, sd):
            raster.write(np.where(gone, raster.nodata, raster.read(1)), 1)
    started = time.process_time()
    filled = fill_holes(files, folder).outputs
    cpu_s = time.process_time() - started
    surfaces = (files["dsm"], filled["depth_colour"], filled["depth_filled"])
    outcome = assess(AssessSettings(surfaces=surfaces, reference=reference, output=folder))
    return f"{describe(outcome.outputs['report_json'])}; {cpu_s:.0f} CPU-s"


def main(data, scratch):
    for name, level_m in LEVELS_M.items():
        block, out = data / "rendered" / name, scratch / name
        reference = block / "reference.tif"
        measure.bathyrestore(
            "survey", block / "photos", "-o", out, "--water-level", level_m, "--fill",
            "--reference", reference,
        )  # fmt: skip
        print(f"{name}: {describe(out / 'report.json')}")
        for erase in (holes, deep):
            folder = scratch / f"{name}-{erase.__name__}"
            print(f"  {erase.__name__} erased: {erased(out, folder, reference, level_m, erase)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
