from contextlib import closing

import numpy as np
import pytest
import rasterio
import shapely
from pyproj import Transformer
from scipy.ndimage import gaussian_filter

from bathyrestore.assessment import point_checks
from bathyrestore.assessment.quantiles import spread_of
from bathyrestore.assessment.tally import SLOTS, Bins, Census, Lattice, Tally
from bathyrestore.errors import InputError, SettingsError
from bathyrestore.io.spill import Spill
from tests.assessment.scenes import (
    CRS,
    GRID,
    NORTH,
    WEST,
    bed_m,
    centres,
    plane_m,
    ridges_m,
    soundings,
    write_raster,
    write_table,
    write_vector,
)


def by_definition(errors, depth):
    size = np.abs(errors)
    measures = {
        "count": len(errors),
        "bias_m": errors.mean(),
        "mae_m": size.mean(),
        "rmse_m": np.sqrt(np.mean(errors**2)),
        "std_m": errors.std(),
        "nmad_m": 1.4826 * np.median(np.abs(errors - np.median(errors))),
        "p95_m": np.percentile(size, 95),
    }
    within = {
        "s44_exclusive": np.mean(size <= np.hypot(0.15, 0.0075 * depth)),
        "s44_special": np.mean(size <= np.hypot(0.25, 0.0075 * depth)),
        "s44_order_1": np.mean(size <= np.hypot(0.5, 0.013 * depth)),
        "s44_order_2": np.mean(size <= np.hypot(1, 0.023 * depth)),
        "catzoc_a1": np.mean(size <= 0.5 + 0.01 * depth),
        "catzoc_a2_b": np.mean(size <= 1 + 0.02 * depth),
        "catzoc_c": np.mean(size <= 2 + 0.05 * depth),
    }
    return measures, within


def test_statistics_match_their_definitions_across_tiles(tmp_path, scores):
    random = np.random.default_rng(1)
    reference = 18.2 + np.linspace(1, -9, 1100) + random.normal(0, 0.3, (600, 1100))
    surface = reference + 0.05 + 0.2 * random.standard_t(3, reference.shape).clip(-20, 20)
    surface[random.random(surface.shape) < 0.2] = np.nan
    reference[:40, :300] = np.nan
    files = [write_raster(tmp_path / f"{n}.tif", v) for n, v in enumerate((surface, reference))]
    result = scores(*files, water_level_m=18.2)

    depth, own_depth, errors = 18.2 - reference, 18.2 - surface, surface - reference
    spans = [(0, np.inf, result.overall)] + [(b.from_m, b.to_m, b) for b in result.bins[:5]]
    for top, bottom, stats in spans:
        checks = (depth >= top) & (depth < bottom)
        hit = checks & np.isfinite(surface)
        measures, within = by_definition(errors[hit], depth[hit])
        assert {name: getattr(stats, name) for name in measures} == pytest.approx(
            measures, abs=1e-6
        )
        assert stats.within == pytest.approx(within, abs=1e-6)
        assert stats.completeness == hit.sum() / checks.sum()
        assert stats.cells == ((own_depth >= top) & (own_depth < bottom)).sum()
        assert stats.area_m2 == stats.cells * 0.25
    cells = sum(b.cells for b in result.bins) + result.dry.cells + result.deeper["cells"]
    assert cells == np.isfinite(surface).sum()
    assert result.dry.bias_m == pytest.approx(np.nanmean(errors[depth < 0]), abs=1e-6)


@pytest.mark.parametrize("kind", ["equal", "few values", "periodic"])
def test_quantiles_are_exact_where_a_sample_misleads(kind):
    index = np.arange(303_000)
    errors = {
        "equal": np.full(len(index), 0.25),
        "few values": index % 3 - 0.5,
        "periodic": np.where(index % 101, np.sin(index), 9),
    }[kind].astype(np.float32)
    spread = spread_of(lambda: np.split(errors, 3), len(errors))
    expected, _ = by_definition(errors.astype(float), 0)
    assert (spread.nmad_m, spread.p95_m) == pytest.approx(
        (expected["nmad_m"], expected["p95_m"]), abs=1e-6
    )


def test_an_edge_belongs_to_the_deeper_bin_and_an_empty_bin_has_no_rmse(tmp_path, scores):
    surface = write_raster(tmp_path / "s.tif", np.full((80, 120), 16.0))
    table = write_table(
        tmp_path / "r.csv", "x,y,depth", [WEST + 5, WEST + 9], [NORTH - 5] * 2, [2, 6]
    )
    bins = scores(surface, table, water_level_m=18.2).bins
    assert [b.count for b in bins] == [0, 1, 0, 1]
    assert bins[2].rmse_m is None
    assert bins[1].bias_m == pytest.approx(-0.2)


def test_bins_are_finer_on_a_shallow_site_and_limited_in_number(tmp_path, report_of, truth):
    shallow = write_raster(tmp_path / "shallow.tif", bed_m() / 3)
    assert report_of(shallow, shallow).bin_size_m == 0.5
    assert report_of(truth, truth).bin_size_m == 2
    with pytest.raises(SettingsError, match="--bin-size"):
        report_of(truth, truth, bin_size_m=0.01)


def test_depth_reached_ends_at_the_first_poor_bin(tmp_path, scores, truth):
    bed = bed_m()
    gappy = write_raster(tmp_path / "s.tif", np.where((bed < -6.5) & (bed > -8), np.nan, bed))
    assert scores(gappy, truth).depth_reached_m == 6
    limited = scores(truth, truth, max_depth_m=5)
    assert limited.overall.count == ((bed <= 0) & (bed > -5 + 1e-9)).sum()
    assert limited.bins[-1].to_m == 5


def test_cropping_a_surface_does_not_raise_its_completeness(tmp_path, scores, truth):
    bed = bed_m()
    overall = scores(write_raster(tmp_path / "north.tif", bed[:40]), truth).overall
    assert overall.completeness == (bed[:40] <= 0).sum() / (bed <= 0).sum()
    assert overall.completeness_in_extent == 1


@pytest.mark.parametrize(("crs", "cell"), [("EPSG:32635", 0.3), ("EPSG:4326", 4e-6), (CRS, 0.07)])
def test_a_surface_on_another_grid_is_sampled_at_the_reference(
    tmp_path, report_of, truth, crs, cell
):
    x, y = Transformer.from_crs(CRS, crs, always_xy=True).transform(WEST - 8, NORTH + 8)
    grid, side = rasterio.Affine(cell, 0, x, 0, -cell, y), 1100 if crs == CRS else 280
    ground = Transformer.from_crs(crs, CRS, always_xy=True).transform(*centres(grid, side, side))
    report = report_of(write_raster(tmp_path / "s.tif", plane_m(*ground) + 0.1, grid, crs), truth)
    overall = report.surfaces[0].overall
    assert overall.completeness == 1
    assert (overall.bias_m, overall.std_m) == pytest.approx((0.1, 0), abs=1e-5)
    assert overall.area_m2 / overall.cells == pytest.approx(
        0.16 if cell < 0.01 else cell**2, rel=0.02
    )
    assert len(report.transformations) == (crs != CRS)


def test_gaps_are_never_bridged(tmp_path, scores):
    values = np.array([[-1.0, np.nan, -5.0]] * 3)
    x = WEST + np.array([0.45, 0.55, 1.05])
    table = write_table(tmp_path / "r.csv", "x,y,depth", x, [NORTH - 0.7] * 3, [1, 3, 5])
    result = scores(write_raster(tmp_path / "s.tif", values), table)
    assert result.points == {"used": 2, "no surface value here": 1}
    assert result.overall.rmse_m == 0


def test_dropping_hard_cells_does_not_win_on_the_common_ones(tmp_path, report_of, truth):
    bed = bed_m()
    noise = np.random.default_rng(0).normal(0, 1, (2, *bed.shape)) * np.where(bed < -6, 0.5, 0.05)
    surfaces = {
        "full": bed + noise[0],
        "picky": np.where(bed < -6, np.nan, bed + 2 * noise[1]),
        "twin": bed - noise[0],
    }
    files = [write_raster(tmp_path / f"{name}.tif", v) for name, v in surfaces.items()]
    report = report_of(files, truth)
    full, picky, _ = report.surfaces
    assert picky.overall.rmse_m < full.overall.rmse_m
    assert full.common.overall.count == picky.overall.count
    assert full.common.overall.rmse_m == pytest.approx(0.05, abs=0.003)
    assert report.comparisons[0].better == "full.tif"
    assert report.comparisons[1].rmse_difference_m == pytest.approx(0, abs=1e-9)
    assert report.comparisons[1].better is None


def test_intervals_cover_the_truth_when_errors_are_correlated():
    cols, rows = np.meshgrid(np.arange(64.0), np.arange(64.0))
    lattice, depth = Lattice.over(0, 0, 64, 1), np.ones((64, 64))
    covered = naive = 0
    for seed in range(100):
        errors = gaussian_filter(np.random.default_rng(seed).normal(size=(64, 64)), 1)
        with closing(Spill()) as spill:
            tally = Tally(1, Bins(2), lattice, spill)
            tally.add_errors(tally.bins.slots(depth), depth, lattice.blocks(cols, rows), [errors])
            stats = tally.scores(tally.own[0], Census(np.zeros(SLOTS), 1), 1).overall
        covered += stats.ci95["bias_m"][0] < 0 < stats.ci95["bias_m"][1]
        naive += abs(stats.bias_m) < 1.96 * stats.std_m / 64
    assert covered >= 87
    assert naive < 60


def test_a_drifting_boat_counts_as_a_few_checks(tmp_path, scores, truth, monkeypatch):
    drift = np.random.default_rng(0).uniform(0, 1.9, (2, 3000))
    boat = (WEST + 6 + drift[0], NORTH - 20 + drift[1])
    columns = np.hstack([soundings(200), [*boat, 1 - plane_m(*boat)]])
    table = write_table(tmp_path / "r.csv", "x,y,depth", *columns)
    thinned = scores(truth, table)
    assert thinned.points == {"used": 204, "thinned in a cluster": 2996}
    assert thinned.overall.bias_m == pytest.approx(4 / 204)
    assert scores(truth, table, thin_m=0).overall.bias_m == pytest.approx(3000 / 3200)
    monkeypatch.setattr(point_checks, "BAND_POINTS", 300)
    banded = scores(truth, table)
    assert banded.points == thinned.points
    assert banded.overall.rmse_m == pytest.approx(thinned.overall.rmse_m)


def test_the_area_of_interest_limits_checks_and_cells(tmp_path, scores, truth):
    corners = [[WEST + 20, WEST + 40, WEST + 40, WEST + 20], [NORTH - 10] * 2 + [NORTH - 30] * 2]
    lon_lat = Transformer.from_crs(CRS, 4326, always_xy=True).transform(*corners)
    area = write_vector(
        tmp_path / "a.geojson", [shapely.Polygon(np.transpose(lon_lat))], "EPSG:4326"
    )
    overall = scores(truth, truth, area=area).overall
    assert (overall.count, overall.area_m2, overall.completeness) == (1600, 400, 1)
    x, y, depth = soundings()
    inside = (np.abs(x - WEST - 30) < 10) & (np.abs(y - NORTH + 20) < 10)
    points = scores(
        truth, write_table(tmp_path / "r.csv", "x,y,depth", x, y, depth), area=area
    ).points
    assert points == {"used": inside.sum(), "outside the area of interest": (~inside).sum()}


def test_a_horizontal_shift_is_reported_and_removed_only_on_request(tmp_path, scores, truth):
    reference = write_raster(tmp_path / "r.tif", bed_m(ridges_m))
    noisy = bed_m(ridges_m) + np.random.default_rng(0).normal(0.1, 0.03, (80, 120))
    moved = write_raster(tmp_path / "s.tif", noisy, rasterio.Affine.translation(1.2, -0.7) @ GRID)
    found, aligned = scores(moved, reference), scores(moved, reference, align=True)
    shift = found.horizontal_shift
    assert (shift.east_m, shift.north_m) == pytest.approx((1.2, -0.7), abs=0.03)
    assert found.overall.std_m > 0.15
    assert "horizontal_shift" in [finding.kind for finding in found.findings]
    assert (aligned.overall.bias_m, aligned.overall.std_m) == pytest.approx((0.1, 0.03), abs=0.01)
    flat = write_raster(tmp_path / "flat.tif", noisy - bed_m(ridges_m) + bed_m())
    with pytest.raises(InputError, match="--align"):
        scores(flat, truth, align=True)
