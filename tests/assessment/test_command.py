import csv
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pyogrio.raw
import pytest
import rasterio

from bathyrestore.errors import InputError
from bathyrestore.settings.assess import AssessOptions
from bathyrestore.steps.assess import check_reference
from tests.assessment.scenes import (
    CRS,
    GRID,
    NORTH,
    WEST,
    bed_m,
    soundings,
    write_raster,
    write_table,
)

X, Y, DEPTH = soundings()
BOUNDS = (WEST, NORTH - 40, WEST + 60, NORTH)


@pytest.fixture
def assess(cli, tmp_path):
    def run(surface, reference, *options, level=0):
        files = ("--reference", reference, "-o", tmp_path / "out")
        return cli("assess", surface, *options, *files, "--water-level", level)

    return run


@pytest.fixture
def surface(tmp_path):
    return write_raster(tmp_path / "dsm.tif", np.where(bed_m() < -9, np.nan, bed_m() + 0.1))


def test_the_outputs_agree_with_the_truth(assess, surface, truth, tmp_path):
    result, out = assess(surface, truth), tmp_path / "out"
    assert result.exit_code == 0
    assert str(out / "report.html") in result.stdout
    report = json.loads((out / "report.json").read_text(encoding="utf-8"))
    (scores,) = report["surfaces"]
    assert (report["format"], scores["name"]) == (1, "dsm.tif")
    assert scores["overall"]["bias_m"] == pytest.approx(0.1)
    rows = list(csv.DictReader((out / "bins.csv").read_text().splitlines()))
    assert [int(row["count"]) for row in rows] == [each["count"] for each in scores["bins"]]
    assert (rows[0]["rmse_m"], rows[-1]["rmse_m"]) == ("0.1", "")
    with rasterio.open(out / "dsm_error.tif") as raster:
        errors = raster.read(1, masked=True)
        assert (raster.transform, raster.crs.to_string()) == (GRID, CRS)
    assert np.array_equal(errors.mask, bed_m() < -9)
    assert np.allclose(errors.compressed(), 0.1)
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "RMSE of 0.10 m and is on average 0.10 m too shallow" in page
    assert "may have been interpolated" in page
    assert not re.search(r"https?:|<script", page)
    assert all(tmp_path.name.encode() not in file.read_bytes() for file in out.glob("[!.]*"))


def test_every_point_is_in_the_geopackage(assess, surface, tmp_path):
    names, depths = [f"{n:03}" for n in range(60)], ["lost", *DEPTH[1:]]
    table = write_table(tmp_path / "r.csv", "Point ID,x,y,depth", names, X, Y, depths)
    assert "1 of 60 rows" in assess(surface, table).stderr
    meta, _, _, columns = pyogrio.raw.read(tmp_path / "out/checks.gpkg")
    fields = dict(zip(meta["fields"], columns, strict=True))
    assert (list(fields["id"]), meta["crs"]) == (names, CRS)
    assert fields["status"][0] == "value missing or not a number"
    assert set(fields["status"][1:][DEPTH[1:] > 9.1]) == {"no surface value here"}
    assert fields["residual_m"][1:][DEPTH[1:] < 8.8] == pytest.approx(0.1)
    with rasterio.open(tmp_path / "out/dsm_error.tif") as raster:
        assert raster.read(1, masked=True).count() == (fields["status"] == "used").sum()


def test_a_rerun_reuses_or_replaces_only_its_own_files(assess, surface, truth, tmp_path):
    page = tmp_path / "out/report.html"
    table = write_table(tmp_path / "r.csv", "x,y,depth", X, Y, DEPTH)
    first, written = assess(surface, table), page.stat().st_mtime_ns
    assert assess(surface, table).stdout == first.stdout
    assert page.stat().st_mtime_ns == written
    assert "RMSE of 0.00 m" in assess(truth, truth).stdout
    names = {path.name for path in page.parent.glob("[!.]*")}
    assert names == {"report.html", "report.json", "bins.csv", "truth_error.tif"}
    (page.parent / "dsm_error.tif").write_text("someone else's")
    assert assess(surface, truth).exit_code == 2
    assert (page.parent / "dsm_error.tif").read_text() == "someone else's"


@pytest.mark.parametrize("east_m", [5000, 51.5], ids=["elsewhere", "only over a gap"])
def test_no_overlap_gets_one_line_and_no_output(assess, surface, tmp_path, east_m):
    grid = rasterio.Affine.translation(east_m, 0) @ GRID
    result = assess(surface, write_raster(tmp_path / "far.tif", bed_m() - 11, grid))
    assert result.exit_code == 1
    assert re.fullmatch(r"Error: far\.tif.* does not overlap .*\n", result.stderr)
    assert not [path for path in tmp_path.glob("out/*") if path.suffix != ".db"]


def test_a_dry_site_gets_a_report(assess, surface, truth, tmp_path):
    assert "0.10 m too high" in assess(surface, truth, level="none").stdout
    assert "Elevation map" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_check_reference_speaks_before_the_survey(tmp_path, truth):
    options = AssessOptions()
    table = write_table(tmp_path / "r.csv", "x,y,depth", X, Y, DEPTH)
    for reference in (truth, table):
        check_reference(reference, options, CRS, BOUNDS)
        with pytest.raises(InputError, match="does not overlap the photos' area"):
            check_reference(reference, options, CRS, tuple(n + 900 for n in BOUNDS))
    for header, values in (("x,y,depth", -DEPTH), ("x,y,z", DEPTH)):
        with pytest.raises(InputError, match="--reference-holds"):
            check_reference(write_table(table, header, X, Y, values), options, CRS, BOUNDS, 0)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_names_stay_text_and_the_page_prints_on_a4(assess, surface, truth, tmp_path):
    formula = shutil.copy(surface, tmp_path / "=1+1 & ü.tif")
    assert (
        assess(formula, truth, surface, "--title", "<i>Bay</i>", "--client", "{{ 7*7 }}").exit_code
        == 0
    )
    assert "\n'=1+1 & ü.tif," in (tmp_path / "out/bins.csv").read_text(encoding="utf-8-sig")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    files = [f"--user-data-dir={tmp_path / 'profile'}", f"--print-to-pdf={tmp_path / 'r.pdf'}"]
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), *files]
    page = (tmp_path / "out/report.html").as_uri()
    dom = subprocess.run(
        [*command, page], capture_output=True, check=True, timeout=120
    ).stdout.decode()
    assert "<h1>&lt;i&gt;Bay&lt;/i&gt;</h1>" in dom
    assert "Prepared for {{ 7*7 }}" in dom
    assert dom.count('class="scale-bar"') == 6
    boxes = re.findall(rb"/MediaBox \[0 0 ([\d.]+) ([\d.]+)\]", (tmp_path / "r.pdf").read_bytes())
    assert 3 <= len(boxes) <= 10
    assert np.array(boxes, float) == pytest.approx(np.tile([595, 842], (len(boxes), 1)), abs=1)
