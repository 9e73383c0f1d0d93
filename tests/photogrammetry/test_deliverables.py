"""One RTK flight with default settings, and every file that it gives."""

import struct

import laspy
import numpy as np
import pycolmap
import pyogrio
import pytest
import rasterio
from rasterio.transform import rowcol

from bathyrestore.io.calibration import read_calibration
from tests.photogrammetry.flights import LEVEL_M, ORIGIN_M, described, fly, rmse_m


@pytest.fixture(scope="module")
def flight():
    return fly(tilted=4)


@pytest.fixture(scope="module")
def output(cli, flight, tmp_path_factory):
    root = tmp_path_factory.mktemp("côte")
    result = cli("reconstruct", flight.save(root / "photos", prefix="é 1"), "-o", root / "out")
    assert (result.exit_code, result.stderr) == (0, "")
    return root / "out"


def test_depths_and_level_are_true_from_the_photos_alone(flight, output):
    errors_m = flight.depth_errors_m(output)
    assert np.isfinite(errors_m).mean() > 0.95
    assert rmse_m(errors_m) < 0.1
    assert described(output)["water_level_m"] == pytest.approx(LEVEL_M, abs=0.1)


def test_the_dsm_covers_the_land_and_depth_does_not(flight, output):
    heights_m, true_m = flight.sample(output / "dsm.tif")
    land = true_m < -0.15
    assert rmse_m((heights_m - LEVEL_M + true_m)[land]) < 0.08
    assert np.isfinite(heights_m[land]).mean() > 0.9
    for name in ("depth.tif", "uncertainty.tif"):
        assert np.isnan(flight.sample(output / name)[0][land]).mean() > 0.995


def test_the_uncertainty_bounds_the_errors_without_being_idle(flight, output):
    bound_m, true_m = flight.sample(output / "uncertainty.tif")
    ratios = abs(flight.depth_errors_m(output)) / bound_m[true_m > 0]
    assert 0.35 < np.nanpercentile(ratios, 93) < 1


def test_the_orthomosaic_shows_the_bed_in_its_true_place(flight, output):
    with rasterio.open(output / "orthomosaic.tif") as raster:
        green, transform = raster.read(2).astype(float), raster.transform
        assert raster.colorinterp[3].name == "alpha"
    ground = flight.block.ground
    _, south, east, north = flight.block.surveyed_m
    x, y = np.mgrid[east - 8 : east : 0.1, south:north:0.1]  # the deepest strip
    cells = np.rint([y - ground.origin_m[1], x - ground.origin_m[0]] / np.float64(ground.cell_m))
    albedo = ground.albedo[*cells.astype(int), 1].ravel()

    def likeness(shift_m):
        cells = rowcol(transform, x.ravel() + ORIGIN_M[0] + shift_m, y.ravel() + ORIGIN_M[1])
        return np.corrcoef(albedo, green[cells])[0, 1]

    assert likeness(0) > max(likeness(-0.2), likeness(0.2), 0.7)


def test_the_cloud_puts_the_bed_in_class_40(flight, output):
    cloud = laspy.read(output / "points.laz")
    true_m, bed = flight.true_depth_m(cloud.x, cloud.y), cloud.classification == 40
    assert cloud.header.parse_crs().to_epsg() == 32634
    assert np.median(abs(LEVEL_M - np.array(cloud.z) - true_m)) < 0.08
    assert bed[true_m > 0.3].mean() > 0.99 > 0.01 > bed[true_m < -0.3].mean()
    assert cloud.red[true_m > 2].mean() < 0.8 * cloud.green[true_m > 2].mean()


def test_contours_follow_the_true_depths(flight, output):
    meta, _, lines, (depths_m,) = pyogrio.raw.read(output / "contours.gpkg")
    assert meta["crs"] == "EPSG:32634"
    assert {0, 1, 2, 3} <= set(depths_m)
    misses_m = [
        flight.true_depth_m(
            *np.frombuffer(line, "<f8", offset=struct.calcsize("<BII")).reshape(-1, 2).T
        )
        - depth_m
        for line, depth_m in zip(lines, depths_m, strict=True)
    ]
    assert np.median(abs(np.concatenate(misses_m))) < 0.08


def test_each_sounding_is_the_shoalest_of_its_square(output):
    soundings = np.loadtxt(output / "soundings.xyz", skiprows=1)
    with rasterio.open(output / "depth.tif") as raster:
        depth_m = raster.read(1, masked=True)
        rows, columns = np.nonzero(~depth_m.mask)
        places_m = np.column_stack(raster.xy(rows, columns))
    assert len(soundings) == len(np.unique(places_m // 2, axis=0))
    for *place_m, sounding_m in soundings[::20]:
        square = (places_m // 2 == np.array(place_m) // 2).all(axis=1)
        assert -1e-6 <= depth_m[rows, columns][square].min() - sounding_m < 0.0101


def test_colmap_reads_the_cameras(flight, output, tmp_path):
    for path in (output / "cameras").iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    model = pycolmap.Reconstruction(tmp_path)
    for n, exposure in enumerate(flight.block.exposures):
        centre_m = model.find_image_with_name(f"é 1_{n:02d}.JPG").projection_center()
        assert centre_m == pytest.approx(exposure.camera.centre_m + ORIGIN_M, abs=0.06)
    model.update_point_3d_errors()
    dry = [point.error for point in model.points3D.values() if point.xyz[2] > LEVEL_M + 0.1]
    assert np.median(dry) < 0.2


def test_the_solved_lens_can_calibrate_another_flight(flight, output):
    (lens,) = read_calibration(output / "reconstruction.json")
    true = flight.block.exposures[0].camera.lens
    assert lens.focal_px == pytest.approx(true.focal_px, rel=0.002)
    assert lens.k1 == pytest.approx(true.k1, abs=0.005)


def test_the_mesh_holds_the_surface(flight, output):
    open3d = pytest.importorskip("open3d")
    mesh = open3d.io.read_triangle_mesh(str(output / "mesh.ply"))
    x_m, y_m, z_m = np.asarray(mesh.vertices).T
    assert np.median(abs(LEVEL_M - z_m - flight.true_depth_m(x_m, y_m))) < 0.08
    assert mesh.has_vertex_colors()
    assert np.asarray(mesh.vertex_normals)[:, 2].mean() > 0.9


def test_the_report_describes_the_adjustment(cli, output, tmp_path):
    reference = tmp_path / "reference.tif"
    reference.write_bytes((output / "dsm.tif").read_bytes())
    options = ["--reference", reference, "--reconstruction", output / "reconstruction.json"]
    assert cli("assess", output / "dsm.tif", "-o", tmp_path / "report", *options).exit_code == 0
    page = (tmp_path / "report/report.html").read_text(encoding="utf-8")
    for words in ("19 of 19, of which 4 are tilted", "19 RTK fixed", "<b>Overlap</b>"):
        assert words in page


def test_a_rerun_reuses_the_result_and_a_refused_one_leaves_it_whole(cli, output):
    photos, written_at = output.parent / "photos", (output / "depth.tif").stat().st_mtime_ns
    assert cli("reconstruct", photos, "-o", output).exit_code == 0
    refused = cli("reconstruct", photos, "-o", output, "--water-level", 0)
    assert refused.exit_code == 1
    (line,) = refused.stderr.splitlines()
    assert all(word in line for word in ("0.00 m", "at 31.", "--vertical-shift (about -31."))
    assert (output / "depth.tif").stat().st_mtime_ns == written_at
    assert not list(output.glob(".partial*"))
