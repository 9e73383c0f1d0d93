"""Does restoration help the map? Each method through `survey` and through stock COLMAP.

    python benchmarks/restoration_for_maps.py DATA [survey] [colmap] [sea] [METHOD...]

COLMAP's dense stereo needs a GPU, so its surface is the sparse cloud: aligned to the GPS, depths
times 1.34, in 1 m cells.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pycolmap
import rasterio
from measure import bathyrestore
from pyproj import Transformer

from bathyrestore.io.geotags import read_geotag

METHODS = ["none", "inpaint", "stillwater"]
BLOCKS = ["bay", "glare"]
COLMAP_CELL_M = 1.0


def water_level_m(block):
    return json.loads((block / "truth/cameras.json").read_text())["water_level"]


def through_survey(block, method, out):
    options = ["--method", method, "--water-level", water_level_m(block), "--cell-size", 0.25]
    reference = ["--reference", block / "reference.tif"]
    bathyrestore("survey", block / "photos", "-o", out, *options, *reference)
    ties = json.loads((out / "reconstruction.json").read_text())["tie_points"]
    overall = json.loads((out / "report.json").read_text())["surfaces"][0]["overall"]
    return (
        f"{ties} tie points, {overall['completeness']:.2%} filled, RMSE {overall['rmse_m']:.3f} m"
    )


def stock_matches(photos, method, out, **sift):
    """The restored photos alone, without masks, as most users would hand them over."""
    bathyrestore("restore", photos, "-o", out / "images", "--method", method)
    names = [photo.name for photo in sorted(photos.iterdir()) if photo.suffix.lower() == ".jpg"]
    pycolmap.extract_features(
        out / "colmap.db", out / "images", image_names=names, extraction_options={"sift": sift}
    )
    pycolmap.match_exhaustive(out / "colmap.db")
    return out / "colmap.db"


def through_colmap(block, method, out):
    database = stock_matches(block / "photos", method, out)
    models = pycolmap.incremental_mapping(database, out / "images", out / "sparse")
    model = max(models.values(), key=lambda model: model.num_reg_images())
    with rasterio.open(block / "reference.tif") as reference:
        to_map = Transformer.from_crs("EPSG:4326", reference.crs, always_xy=True)
        images = [model.image(number) for number in model.reg_image_ids()]
        tags = [read_geotag(block / "photos" / image.name).position for image in images]
        gps_m = [to_map.transform(t.longitude_deg, t.latitude_deg, t.altitude_m) for t in tags]
        placing = pycolmap.estimate_sim3d([image.projection_center() for image in images], gps_m)
        points_m = placing * np.array([point.xyz for point in model.points3D.values()])
        true_m = np.ma.concatenate(list(reference.sample(points_m[:, :2], masked=True)))
        level_m = water_level_m(block)
        bed_m2 = (reference.read(1, masked=True) < level_m).sum() * reference.res[0] ** 2
    wet = (true_m < level_m).filled(False)
    errors_m = (level_m - 1.34 * (level_m - points_m[:, 2]) - true_m.data)[wet]
    cells = np.unique(points_m[wet, :2] // COLMAP_CELL_M, axis=0, return_inverse=True)[1]
    cell_errors_m = [np.median(errors_m[cells == cell]) for cell in range(cells.max() + 1)]
    return (
        f"{len(images)} photos, {wet.sum()} tie points on the bed, "
        f"{len(cell_errors_m) * COLMAP_CELL_M**2 / bed_m2:.1%} filled, "
        f"RMSE {np.sqrt(np.mean(np.square(cell_errors_m))):.2f} m"
    )


def sea_inliers(block, method, out):
    """The bed is faint, so COLMAP's default SIFT is also run with a lower peak threshold."""
    results = []
    for name, sift in (("default", {}), ("peak threshold 0.0012", {"peak_threshold": 0.0012})):
        with pycolmap.Database.open(stock_matches(block, method, out / name, **sift)) as database:
            results.append(f"{name}: {sum(database.read_two_view_geometry_num_inliers()[1])}")
    return f"inlier matches, {'; '.join(results)}"


def main(data, *choices):
    pycolmap.logging.minloglevel = pycolmap.logging.Level.FATAL.value
    rendered = [Path(data, "rendered", name) for name in BLOCKS]
    trials = {
        "survey": (through_survey, rendered),
        "colmap": (through_colmap, rendered),
        "sea": (sea_inliers, [Path(data, "real/sea_block")]),
    }
    for part in [part for part in trials if part in choices] or trials:
        trial, blocks = trials[part]
        for block in blocks:
            for method in [method for method in METHODS if method in choices] or METHODS:
                with tempfile.TemporaryDirectory() as out:
                    print(
                        f"{part}, {block.name}, {method}: {trial(block, method, Path(out))}",
                        flush=True,
                    )


if __name__ == "__main__":
    main(*sys.argv[1:])
