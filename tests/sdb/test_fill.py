import json
from pathlib import Path

import numpy as np
import pytest
from rasterio import Affine

from bathyrestore.io.geotiff import Grid, HeightTags, write_heights
from bathyrestore.steps import sdb_fill
from tests.sdb.lagoons import CRS, NORTH, WEST, bed, colours, done, read, refusal, rmse, write

COVE = Path(__file__).parents[2] / "sample_blocks/cove"
LEVEL_M = 18.2


def filled(folder, depth_m, albedo, holes):
    """Depths, sources and bounds for a survey in which stereo missed the holes."""
    grid = Grid(CRS, Affine(0.25, 0, WEST, 0, -0.25, NORTH), *depth_m.shape[::-1])
    files = {name: folder / f"{name}.tif" for name in ("dsm", "uncertainty", "orthomosaic")}
    measured_m = np.where(holes, np.nan, LEVEL_M - depth_m)
    write_heights(files["dsm"], grid, measured_m, HeightTags("elevation", LEVEL_M), {})
    bound_m = np.where(holes | (depth_m <= 0), np.nan, 0.1)
    write_heights(files["uncertainty"], grid, bound_m, HeightTags("uncertainty", LEVEL_M), {})
    bands = colours(depth_m.clip(0), albedo * np.where(depth_m > 0, 1, 1.5))[2::-1]
    write(files["orthomosaic"], bands.repeat(2, 1).repeat(2, 2), 0.125)
    outcome = sdb_fill.fill_holes(files, folder)
    roles = ("depth_filled", "depth_source", "uncertainty_filled")
    return *(read(outcome.outputs[role]) for role in roles), outcome


def test_holes_are_filled_but_not_land_nor_a_deep_channel(tmp_path, monkeypatch):
    monkeypatch.setattr(sdb_fill, "_TILE_CELLS", 64)
    depth_m, albedo = bed(160)
    depth_m = np.minimum(depth_m - 1.8, 4)  # a beach, a slope and a level floor
    depth_m[:, -20:] = 30
    sand = np.zeros(depth_m.shape, bool)
    sand[40:90, 50:125], albedo[40:90, 50:125] = True, 0.93
    holes = sand | (depth_m == 30)
    holes[100:130, :12] = True
    result_m, source, bound_m, _ = filled(tmp_path, depth_m, albedo, holes)
    assert np.isfinite(result_m[sand]).mean() > 0.99
    assert rmse((result_m - depth_m)[sand]) < 0.1
    assert np.isnan(result_m[(depth_m < -0.05) | (depth_m == 30)]).all()
    measured = ~holes & (depth_m > 1e-3)
    np.testing.assert_allclose(result_m[measured], depth_m[measured], atol=1e-5)
    assert (source[measured] == sdb_fill.STEREO).all()
    np.testing.assert_array_equal(source == sdb_fill.COLOUR, holes & np.isfinite(result_m))
    np.testing.assert_array_equal(np.isfinite(bound_m), np.isfinite(result_m))


def test_too_little_stereo_fills_nothing_and_says_so(tmp_path):
    depth_m, albedo = bed(40)
    holes = np.ones(depth_m.shape, bool)
    holes[:3, :3] = False
    result_m, _, _, outcome = filled(tmp_path, depth_m, albedo, holes)
    assert np.isfinite(result_m).sum() == 9
    assert "too little" in outcome.failures[0]


def test_a_survey_scores_the_two_kinds_apart_and_leaves_no_stale_fill(cli, tmp_path):
    survey = ["survey", COVE / "photos", "-o", tmp_path, "--method", "none", "--detector", "hsv"]
    assert "dry block" in refusal(cli(*survey, "--water-level", "none", "--fill"))
    survey += ["--water-level", 0]
    done(cli(*survey, "--fill", "--reference", COVE / "reference.tif"))
    report = json.loads((tmp_path / "report.json").read_text())
    stereo, colour, both = report["surfaces"]
    assert [stereo["name"], colour["name"]] == ["dsm.tif", "depth_colour.tif"]
    assert both["overall"]["completeness"] >= stereo["overall"]["completeness"]
    assert both["overall"]["rmse_m"] == pytest.approx(stereo["overall"]["rmse_m"], abs=0.05)
    measured = np.isfinite(read(tmp_path / "depth.tif"))
    np.testing.assert_array_equal(read(tmp_path / "depth_source.tif") == sdb_fill.STEREO, measured)
    done(cli(*survey))
    assert [path.name for path in tmp_path.glob("depth*")] == ["depth.tif"]
    assert not (tmp_path / "report.html").exists()
