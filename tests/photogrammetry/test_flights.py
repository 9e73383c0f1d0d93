"""Flights with a hardship: each gives true depths, or a refusal."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image

from bathyrestore.optics.projection import project
from bathyrestore.optics.water import NO_WATER
from bathyrestore.simulation.flight import log_flight
from tests.photogrammetry.flights import LEVEL_M, ORIGIN_M, described, fly, rmse_m


def moved(exposure, offset_m):
    return replace(exposure, logged_position_m=exposure.logged_position_m + offset_m)


def with_lens(exposure, lens):
    return replace(exposure, camera=replace(exposure.camera, lens=lens))


def test_a_vertical_shift_brings_rtk_heights_to_the_levels_datum(cli, tmp_path):
    flight, output = fly(tilted=4), tmp_path / "out"
    options = ["--water-level", 1.5, "--vertical-shift", -30, "--cell-size", 1]
    assert cli("reconstruct", flight.save(tmp_path / "in"), "-o", output, *options).exit_code == 0
    heights_m, true_m = flight.sample(output / "dsm.tif")
    assert described(output)["water_level_m"] == 1.5
    assert np.nanmean(heights_m + true_m) == pytest.approx(1.5, abs=0.06)
    with rasterio.open(output / "depth.tif") as raster:
        assert (raster.res, raster.tags()["WATER_LEVEL_M"]) == ((1, 1), "1.5")


def test_with_consumer_gps_the_given_level_sets_the_frame(cli, tmp_path):
    flight, output = fly(tilted=4), tmp_path / "out"
    cameras = [exposure.camera for exposure in flight.block.exposures]
    exposures = log_flight(np.random.default_rng(1), cameras, rtk=False)
    photos = flight.save(tmp_path / "in", exposures, rtk=False)
    assert cli("reconstruct", photos, "-o", output, "--water-level", 0).exit_code == 0
    content = described(output)
    solved_m = [camera["position_m"] for camera in content["cameras"]]
    shift_m = np.mean(solved_m - ORIGIN_M - [camera.centre_m for camera in cameras], axis=0)
    assert rmse_m(flight.depth_errors_m(output, shift_m)) < 0.2
    assert content["frame_shift_m"] == pytest.approx(-LEVEL_M - 20, abs=5)
    assert (content["vertical_frame"], content["positions"]) == ("water_level", {"standalone": 19})


def test_a_sloping_waterline_is_refused(cli, tmp_path):
    """Tilting the positions by 1.5% is the same as tilting the water."""
    flight = fly(tilted=4)
    exposures = [moved(e, (0, 0, 0.015 * e.camera.centre_m[1])) for e in flight.block.exposures]
    result = cli("reconstruct", flight.save(tmp_path / "in", exposures), "-o", tmp_path / "out")
    assert result.exit_code == 1
    assert "river" in result.stderr
    assert not list(tmp_path.glob("out/*.tif"))


def test_wrong_tags_two_cameras_and_bad_photos_leave_the_depths_true(cli, tmp_path):
    flight, output = fly(tilted=4), tmp_path / "out"
    lens = flight.block.exposures[0].camera.lens
    lens = replace(lens, focal_px=1.03 * lens.focal_px)
    exposures, pictures = [with_lens(e, lens) for e in flight.block.exposures], [*flight.pictures]
    for n in range(5, 10):
        exposures[n] = with_lens(exposures[n], lens.resized(780, 585))
        pictures[n] = cv2.resize(pictures[n], (780, 585), interpolation=cv2.INTER_CUBIC)
    exposures[2] = moved(exposures[2], (1.0, 0, 1.5))
    pictures[14] = np.full_like(pictures[14], 90)
    photos = flight.save(tmp_path / "in", exposures, pictures)
    (photos / "cut.JPG").write_bytes((photos / "IMG_18.JPG").read_bytes()[:20_000])
    (photos / "IMG_18.JPG").unlink()
    (photos / "empty.JPG").touch()
    (photos / "copy.JPG").write_bytes((photos / "IMG_03.JPG").read_bytes())
    Image.fromarray(pictures[0]).save(photos / "untagged.JPG")

    result = cli("reconstruct", photos, "-o", output)
    failed = sorted(line for line in result.stderr.splitlines() if line.startswith("Failed"))
    assert result.exit_code == 1
    assert [line.split(".JPG")[0].rsplit("/")[-1] for line in failed] == [
        "cut",
        "empty",
        "untagged",
    ]
    content = described(output)
    assert (content["photos"], content["photos_unregistered"]) == (18, ["IMG_14.JPG"])
    assert content["files_unused"] == ["copy.JPG"]
    assert "trusted less: IMG_02.JPG." in result.stderr
    focal_shares = [lens["focal_px"] / lens["width_px"] for lens in content["lenses"]]
    assert focal_shares == pytest.approx([0.8, 0.8], abs=0.003)
    assert rmse_m(flight.depth_errors_m(output)) < 0.1


def test_positions_from_the_wrong_log_are_refused(cli, tmp_path):
    flight = fly(tilted=4)
    exposures = [flight.block.exposures[n] for n in np.random.default_rng(0).permutation(15)]
    photos = flight.save(tmp_path / "in", exposures, flight.pictures[:15])
    result = cli("reconstruct", photos, "-o", tmp_path / "out", "--water-level", "none")
    assert result.exit_code == 1
    assert "do not fit their GPS positions" in result.stderr


def test_a_split_dry_block_is_listed_and_gives_no_depths(cli, tmp_path):
    flight, output = fly(tilted=4), tmp_path / "out"
    beach = [0, 1, 8, 9, 10, 11]
    pictures = [flight.pictures[n] for n in beach]
    flight.save(tmp_path / "in/a", [flight.block.exposures[n] for n in beach], pictures)
    # A mirror image is other ground, seen from the mirrored positions.
    mirrored = [
        replace(e, logged_position_m=e.logged_position_m * (1, -1, 1) - (0, 150, 0))
        for e in (flight.block.exposures[n] for n in beach)
    ]
    flight.save(tmp_path / "in/b", mirrored, [np.ascontiguousarray(p[:, ::-1]) for p in pictures])
    result = cli("reconstruct", tmp_path / "in", "-o", output, "--water-level", "none")
    assert result.exit_code == 0
    assert "6 photos from a/IMG_00.JPG, 6 photos from b/IMG_00.JPG" in result.stderr
    assert sorted(path.name for path in output.glob("*.tif")) == ["dsm.tif", "orthomosaic.tif"]
    heights_m, true_m = flight.sample(output / "dsm.tif")
    assert np.nanstd((heights_m + true_m)[true_m < -0.1]) < 0.05


def test_without_a_shore_the_level_is_asked_for_and_checked_roughly(cli, tmp_path):
    flight, output = fly(shore=False, per_line=4, seed=1), tmp_path / "out"
    command = ["reconstruct", flight.save(tmp_path / "in"), "-o", output]
    refused = cli(*command)
    assert refused.exit_code == 1
    assert "give it with --water-level" in refused.stderr
    assert "--vertical-shift" in cli(*command, "--water-level", 0).stderr
    assert not list(output.glob("*.tif"))
    assert "taken on trust" in cli(*command, "--water-level", LEVEL_M).stderr
    bound_m, _ = flight.sample(output / "uncertainty.tif")
    assert np.nanpercentile(abs(flight.depth_errors_m(output)) / bound_m, 90) < 1
    assert rmse_m(flight.depth_errors_m(output)) < 0.3


def test_turbid_water_and_a_raft_of_foam_get_no_depth(cli, tmp_path):
    flight, output = fly(max_depth_m=20, turbidity=0.3, per_line=8, seed=2), tmp_path / "out"
    # The raft stays in place from photo to photo, so it matches as well as any bed.
    rng = np.random.default_rng(0)
    raft_m = rng.normal((19, 12, 0), (1.3, 2.5, 0), (5000, 3))
    shades = rng.integers(190, 256, len(raft_m)).tolist()
    pictures = [picture.copy() for picture in flight.pictures]
    for picture, exposure in zip(pictures, flight.block.exposures, strict=True):
        places_px = project(exposure.camera, NO_WATER, raft_m).astype(int).tolist()
        for place_px, shade in zip(places_px, shades, strict=True):
            cv2.circle(picture, place_px, 2, (shade,) * 3, -1)
    result = cli("reconstruct", flight.save(tmp_path / "in", pictures=pictures), "-o", output)
    assert result.exit_code == 0
    depth_m, true_m = flight.sample(output / "depth.tif")
    assert np.isfinite(depth_m[(true_m > 0.3) & (true_m < 2)]).mean() > 0.9
    assert np.isfinite(depth_m[true_m > 9]).mean() < 0.002
    assert np.nanmax(abs(depth_m - true_m)) < 2
