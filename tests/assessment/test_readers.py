import laspy
import numpy as np
import pyogrio.raw
import pyproj
import pytest
import rasterio.shutil
import shapely

from bathyrestore.errors import InputError
from bathyrestore.io.heights import rows
from bathyrestore.io.heights.numbers import parse_number
from tests.assessment.scenes import (
    CRS,
    bed_m,
    centres,
    soundings,
    write_raster,
    write_table,
    write_vector,
)

X, Y, DEPTH = soundings()
LON, LAT = pyproj.Transformer.from_crs(CRS, 4326, always_xy=True).transform(X, Y)


def lines(pattern):
    values = zip(X, Y, DEPTH, LON, LAT, strict=True)
    return "".join(
        pattern.format(
            n=n, x=x, y=y, d=d, z=-d, ft=d / 0.3048, cm=d * 100, mm=d * 1000, lon=lon, lat=lat
        )
        + "\n"
        for n, (x, y, d, lon, lat) in enumerate(values)
    )


def dms(degrees, side):
    minutes, seconds = divmod(degrees * 3600, 60)
    return f"{minutes // 60:.0f}°{minutes % 60:.0f}'{seconds:.7f}\"{side}"


TABLES = {
    "semicolons": "Rechtswert;Hochwert;Tiefe\n" + lines("{x};{y};{d}").replace(".", ","),
    "tabs": "DEPTH\tNORTHING\tEASTING\tNAME\n-\t-\t-\n" + lines("{d}\t{y}\t{x}\tpt {n}"),
    "spaces": "# X  Y  Depth (m)\n" + lines("  {x}   {y}\t{d} "),
    "spaces and decimal commas": "x y depth\n" + lines("{x} {y} {d}").replace(".", ","),
    "title": "Café Bay, 2024, 5, 12\n\nE,N,Depth,,\n,,\n" + lines("{x},{y},{d},,\n"),
    "row of units": "x,y,depth\nm,m,ft\n" + lines("{x},{y},{ft}"),
    "feet": "Easting (m),Northing (m),Depth_ft\n" + lines("{x},{y},{ft}"),
    "centimetres": "x|y|depthCm\n" + lines("{x}|{y}|{cm}"),
    "unit in cells": "x,y,depth\n" + lines("{x},{y},{ft} ft"),
    "unit in a column": "x,y,depth,unit\n" + lines("{x},{y},{ft},feet"),
    "thousands": "x,y,depth,note\n" + lines('"{x:,.3f}","{y:,.3f}",{d},"one, and\ntwo"'),
    "degrees": "Lat (°),Lon (°),Depth\n" + lines("{lat},{lon},{d}"),
    "minutes and seconds": "latitude;longitude;depth\n"
    + "".join(
        f"{dms(a, 'N')};{dms(o, 'E')};{d}\n" for a, o, d in zip(LAT, LON, DEPTH, strict=True)
    ),
    "UTM under Latitude": "Pt ID,Latitude,Longitude,Z,Depth (m)\n" + lines("{n},{y},{x},31,{d}"),
    "x is north": "X,Y,Elevation\n" + lines("{y},{x},{z}"),
    "no header": lines("{x} {y} {z}"),
    "other quantities": "x,y,depth error,water level,depth\n" + lines("{x},{y},0.1,0.2,{d}"),
    "mean below": "id,x,y,depth\n" + lines("P{n},{x},{y},{d}") + f"Mean,{X.mean()},{Y.mean()},1\n",
}


def assert_true_depths(result, count=60, tolerance_m=1e-5):
    assert (result.overall.count, result.overall.completeness) == (count, 1)
    assert result.overall.rmse_m < tolerance_m


@pytest.mark.parametrize("form", TABLES)
def test_a_table_as_people_save_it(tmp_path, scores, truth, form):
    (table := tmp_path / "r.txt").write_text(TABLES[form], encoding="utf-8")
    assert_true_depths(scores(truth, table))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-8-sig", "cp1252"])
def test_windows_text(tmp_path, scores, truth, encoding, monkeypatch):
    text = "X;Y;Höhe;Name\r\n" + lines('{x};{y};{z};"Bü\n{n}"\r')
    (table := tmp_path / "r.csv").write_bytes(text.encode(encoding))
    monkeypatch.setattr(rows, "_CHUNK_CHARACTERS", 500)
    assert_true_depths(scores(truth, table))


def test_a_spreadsheet(tmp_path, scores, truth):
    pyogrio.raw.write(tmp_path / "r.xlsx", None, [Y, X, DEPTH], ["Northing", "Easting", "Depth"])
    assert_true_depths(scores(truth, tmp_path / "r.xlsx"))


def test_every_unused_row_is_counted_and_explained(tmp_path, report_of, truth):
    x, y = X[0], Y[0]
    bad = f"{x},{y},n/a\n,{y},2\n{x},{y},-9999\n{x},{y},2,5\n{x + 900},{y},2\n{x - 0.1},{y}\n"
    (table := tmp_path / "r.csv").write_text("x,y,depth\n" + lines("{x},{y},{d}") + bad)
    report = report_of(truth, table)
    assert report.surfaces[0].points == {
        "used": 60,
        "outside the surface": 1,
        "fill value": 1,
        "value missing or not a number": 2,
        "position missing or not a number": 1,
        "wrong number of fields": 1,
    }
    assert "4 of 66 rows" in report.warnings[0]
    assert "62" in report.warnings[0]


@pytest.mark.parametrize(
    ("text", "remedy", "options"),
    [
        (
            "x,y,depth_raw,depth_final\n" + lines("{x},{y},1,{d}"),
            "columns",
            {"columns": "depth_final"},
        ),
        (lines("{n},{y},{x},{z}"), "columns", {"columns": "3,2,4,1"}),
        ("a,b,c\n" + lines("{x},{y},{z}"), "columns", {"columns": "A,B,C"}),
        ("Depths in feet\nx,y,depth\n" + lines("{x},{y},{ft}"), "unit", {"unit": "ft"}),
        ("x,y,depth\n" + lines("{x},{y},{ft}"), "unit", {"unit": "ft"}),
        ("x,y,depth\n" + lines("{x},{y},{z}"), "holds", {"holds": "negative-depth"}),
        ("x,y,z\n" + lines("{x},{y},{d}"), "holds", {"holds": "depth"}),
    ],
    ids=range(7),
)
def test_an_ambiguous_table_names_the_option_that_settles_it(
    tmp_path, scores, truth, text, remedy, options
):
    (table := tmp_path / "r.csv").write_text(text)
    with pytest.raises(InputError, match=f"r.csv.*--reference-{remedy}"):
        scores(truth, table)
    assert_true_depths(scores(truth, table, **{f"reference_{k}": v for k, v in options.items()}))


def test_a_mark_that_may_be_thousands_or_decimals_is_refused(tmp_path, scores, truth):
    text = "x,y,depth (mm)\n" + lines('{x},{y},"{mm:,.0f}"')
    (table := tmp_path / "r.csv").write_text(text)
    with pytest.raises(InputError, match="thousands or decimals"):
        scores(truth, table)


def test_a_stray_quotation_mark_does_not_swallow_rows(tmp_path, scores, truth):
    text = "x,y,depth,note\n" + lines("{x},{y},{d},ok").replace("ok", '"sand', 1)
    (table := tmp_path / "r.csv").write_text(text)
    with pytest.raises(InputError, match="line 2"):
        scores(truth, table)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("−1,5", -1.5),
        ("1.234,5", 1234.5),
        ("591 076,8", 591076.8),
        ("(0.3)", -0.3),
        ("S 12 30", -12.5),
    ],
)
def test_numbers_as_people_write_them(text, number):
    assert parse_number(text) == number


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson"])
def test_vector_files(tmp_path, scores, truth, suffix):
    points = shapely.points(LON, LAT)
    path = write_vector(tmp_path / f"r.{suffix}", points, "EPSG:4326", Depth_ft=DEPTH / 0.3048)
    assert_true_depths(scores(truth, path), tolerance_m=1e-3)


def test_heights_in_the_geometry_of_a_chosen_layer(tmp_path, scores, truth):
    path = write_vector(tmp_path / "r.gpkg", shapely.points(X, Y, DEPTH), layer="old")
    write_vector(path, [shapely.LineString(np.transpose([X, Y, -DEPTH]))], layer="track")
    with pytest.raises(InputError, match=r"old, track.*--reference-layer"):
        scores(truth, path)
    assert_true_depths(scores(truth, path, reference_layer="track"))


def write_cloud(path, x, y, z, classes, crs=CRS, version="1.4"):
    header = laspy.LasHeader(version=version, point_format=6 if version == "1.4" else 3)
    header.offsets, header.scales = [x.min(), y.min(), 0], [1e-4] * 3
    header.add_crs(pyproj.CRS(crs))
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z, cloud.classification = x, y, z, classes
    cloud.write(path)
    return path


def test_a_cloud_gives_its_bed_in_its_own_vertical_unit(tmp_path, scores, truth):
    z_ft, classes = np.r_[-DEPTH, 0 * DEPTH] * 3937 / 1200, np.repeat([40, 41], 60)
    cloud = write_cloud(tmp_path / "r.laz", *np.tile([X, Y], 2), z_ft, classes, f"{CRS}+6360")
    result = scores(truth, cloud)
    assert_true_depths(result, tolerance_m=1e-3)
    assert result.points["class not chosen"] == 60
    water = scores(truth, cloud, reference_classes="41")
    assert water.overall.bias_m == pytest.approx(-DEPTH.mean(), abs=1e-3)


def test_a_cloud_cut_short_is_refused(tmp_path, scores, truth):
    cloud = write_cloud(tmp_path / "r.las", X, Y, -DEPTH, np.ones(60, int), version="1.2")
    assert_true_depths(scores(truth, cloud), tolerance_m=1e-3)
    cloud.write_bytes(cloud.read_bytes()[: -34 * 10])
    with pytest.raises(InputError, match="cut short"):
        scores(truth, cloud)


def test_a_surface_given_as_points_is_gridded_without_filling_gaps(tmp_path, scores, truth):
    (x, y), bed = centres(), bed_m()
    kept = bed > -9
    table = write_table(tmp_path / "s.xyz", "x,y,z", x[kept], y[kept], bed[kept] + 0.1)
    overall = scores(table, truth).overall
    assert overall.count == (kept & (bed <= 0)).sum()
    assert (overall.bias_m, overall.std_m) == pytest.approx((0.1, 0), abs=1e-5)


@pytest.mark.parametrize(
    ("driver", "suffix"), [("AAIGrid", "txt"), ("BAG", "bag"), ("GPKG", "gpkg")]
)
def test_raster_formats(tmp_path, scores, truth, driver, suffix):
    single = write_raster(tmp_path / "single.tif", bed_m(), dtype="float32")
    rasterio.shutil.copy(single, tmp_path / f"r.{suffix}", driver=driver)
    assert_true_depths(scores(truth, tmp_path / f"r.{suffix}"), (bed_m() <= 0).sum())


def test_undeclared_fill_and_scaled_integers(tmp_path, report_of):
    bed = bed_m()
    filled = write_raster(
        tmp_path / "s.tif", np.where(bed < -8, -10000, bed), nodata=None, crs=None
    )
    packed = write_raster(tmp_path / "r.tif", (bed * 1000).round(), dtype="int16", nodata=-32768)
    with rasterio.open(packed, "r+") as raster:
        raster.scales = [0.001]
    report = report_of(filled, packed)
    assert report.surfaces[0].overall.count == ((bed <= 0) & (bed >= -8)).sum()
    assert report.surfaces[0].overall.rmse_m < 1e-3
    assert "Its value -10000 means no data." in report.inputs[0].assumptions


@pytest.mark.parametrize("suffix", ["tif", "csv", "xlsx", "gpkg", "shp", "laz"])
def test_a_damaged_file_gets_one_line(tmp_path, scores, truth, suffix):
    (path := tmp_path / f"r.{suffix}").write_bytes(np.random.default_rng(0).bytes(3000))
    with pytest.raises(InputError, match=rf"^r\.{suffix} [^\n]*$"):
        scores(truth, path)
