"""A lagoon whose colours follow the two-flow model exactly, and files made from it."""

import json

import numpy as np
import rasterio
from scipy.ndimage import gaussian_filter

CRS, WEST, NORTH = "EPSG:32636", 500_000, 3_870_000
ATTENUATION = np.array([0.09, 0.15, 0.5, 3.0])
DEEP_WATER = np.array([420, 260, 130, 90])
SAND = np.array([1900, 2200, 2100, 2300])


def bed(side=96, seed=0):
    """Depths of 0.4 to 8 m, and the bed's brightness."""
    rng = np.random.default_rng(seed)
    relief, patches = (gaussian_filter(rng.normal(size=(side, side)), n) for n in (7, 2))
    depth_m = np.linspace(0, 6, side) + 0.4 * relief / relief.std()
    depth_m = 0.4 + 7.6 * (depth_m - depth_m.min()) / np.ptp(depth_m)
    return depth_m, 0.75 + 0.2 * np.tanh(patches / patches.std())


def colours(depth_m, albedo):
    """Blue, green, red and near infrared, bands first."""
    signal = SAND * albedo[..., None] * np.exp(-ATTENUATION * depth_m[..., None])
    noise = np.random.default_rng(1).normal(0, 3, signal.shape)
    return (DEEP_WATER + signal + noise).round().astype(np.uint16).transpose(2, 0, 1)


def write(path, bands, pixel_m=10, west=WEST, **profile):
    bands = bands.reshape(-1, *bands.shape[-2:])
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", width=bands.shape[2], height=bands.shape[1], count=len(bands), dtype=bands.dtype,
        crs=CRS, transform=rasterio.Affine(pixel_m, 0, west, 0, -pixel_m, NORTH), **profile,
    ) as raster:  # fmt: skip
        raster.write(bands)
    return path


def read(path):
    with rasterio.open(path) as raster:
        return raster.read(1, masked=True).astype(float).filled(np.nan)


def soundings(path, depth_m, count=500, pixel_m=10, test_error_m=0.0):
    """Those in the southern quarter are marked as the test."""
    chosen = np.random.default_rng(2).choice(np.flatnonzero(depth_m > 0), count, replace=False)
    lines = ["x,y,depth,part"]
    for row, column in zip(*np.unravel_index(chosen, depth_m.shape), strict=True):
        test = row >= 0.75 * len(depth_m)
        x, y = WEST + (column + 0.5) * pixel_m, NORTH - (row + 0.5) * pixel_m
        depth = depth_m[row, column] + test * test_error_m
        lines.append(f"{x},{y},{depth:.3f},{'Test' if test else 'train'}")
    path.write_text("\n".join(lines))
    return path


def scores(model):
    report = json.loads((model.parent / f"{model.name}_report/report.json").read_text())
    return report["surfaces"][0]["overall"]


def rmse(errors_m):
    return np.sqrt(np.nanmean(errors_m**2))


def done(result):
    assert result.exit_code == 0, result.stderr
    return result


def refusal(result):
    assert result.exit_code != 0
    (line,) = result.stderr.splitlines()
    return line
