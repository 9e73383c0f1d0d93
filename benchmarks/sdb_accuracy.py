"""Depth from colour on a real reef: python benchmarks/sdb_accuracy.py DATA SCRATCH [MODEL...]

`DATA/real/sdb_reef` is the sample of rifqiharrys/sdb_gui, with its author's split.
"""

import json
import sys
from pathlib import Path

import measure
import numpy as np
import pyogrio
import rasterio

READING = ["--reference-columns", "Z_Koreksi", "--reference-holds", "depth"]
SCORING = [*READING, "--max-depth", 10, "--thin", 0]


def bound_coverage(reef, scratch, model):
    """The test soundings within the 95% bound of a model that never saw them, even for that."""
    _, _, _, (x, y, depth_m, part) = pyogrio.raw.read(reef / "depth_sample.shp")
    table, path, depths = scratch / "train.csv", scratch / f"{model}-alone.sdb", scratch / "d.tif"
    np.savetxt(table, np.c_[x, y, depth_m][part == "train"], "%.3f", ",", header="x,y,depth")
    image = reef / "image.tif"
    cost = measure.bathyrestore("sdb", "train", image, "--reference", table, "-o", path)
    measure.bathyrestore("sdb", "predict", path, image, "-o", depths)
    test = (part == "test") & (depth_m <= 10)
    with rasterio.open(depths) as one, rasterio.open(scratch / "d_uncertainty.tif") as other:
        predicted_m, bound_m = (
            np.ma.concatenate(list(raster.sample(np.c_[x, y][test], masked=True)))
            for raster in (one, other)
        )
    return (np.abs(predicted_m - depth_m[test]) <= bound_m).mean(), cost


def main(data, scratch, models):
    reef = data / "real/sdb_reef"
    for model in models or ["trees", "unet", "lyzenga", "stumpf"]:
        path = scratch / f"{model}.sdb"
        path.unlink(missing_ok=True)
        cost = measure.bathyrestore(
            "sdb", "train", reef / "image.tif", "--reference", reef / "depth_sample.shp", *SCORING,
            "--split-column", "note", "--model", model, "-o", path,
        )  # fmt: skip
        report = json.loads((scratch / f"{model}.sdb_report/report.json").read_text())
        print(
            "{model}: RMSE {rmse_m:.3f} m, MAE {mae_m:.3f} m, at {count} of {reference_count} "
            "soundings; {cpu_s:.0f} CPU-s".format(
                model=model, cpu_s=cost.cpu_s, **report["surfaces"][0]["overall"]
            )
        )
        if model == "trees":
            share, cost = bound_coverage(reef, scratch, model)
            print(f"  with five folds: {cost.cpu_s:.0f} CPU-s; {share:.1%} within the 95% bound")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
