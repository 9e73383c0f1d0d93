"""A known seabed, and the files in which users would bring it."""

import numpy as np
import pyogrio.raw
import rasterio
import shapely

WEST, NORTH, CELL_M = 500_000.0, 4_000_000.0, 0.5
WIDTH, HEIGHT = 120, 80
CRS = "EPSG:32636"
GRID = rasterio.Affine(CELL_M, 0, WEST, 0, -CELL_M, NORTH)


def plane_m(x, y):
    """From 1 m above the water in the west to 11 m below it. Interpolation is exact on it."""
    return 1 - 0.2 * (x - WEST) + 0.01 * (y - NORTH + 20)


def ridges_m(x, y):
    return plane_m(x, y) + 0.6 * np.sin((x - WEST) / 2) * np.cos((y - NORTH) / 3)


def centres(grid=GRID, width=WIDTH, height=HEIGHT):
    return grid @ np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)


def bed_m(shape=plane_m):
    return shape(*centres())


def soundings(count=60, seed=0):
    """x, y and depth of wet points on the plane, at least a metre apart."""
    random = np.random.default_rng(seed)
    rows, cols = divmod(random.choice(50 * 36, count, replace=False), 50)
    x = WEST + 8 + cols + random.uniform(0.1, 0.9, count).round(3)
    y = NORTH - 2 - rows - random.uniform(0.1, 0.9, count).round(3)
    return x, y, -plane_m(x, y)


def write_raster(path, values, grid=GRID, crs=CRS, nodata=-9999, dtype="float64", driver="GTiff"):
    stored = values if nodata is None else np.nan_to_num(values, nan=nodata)
    height, width = values.shape
    with rasterio.open(path, "w", driver, width, height, 1, crs, grid, dtype, nodata) as raster:
        raster.write(stored.astype(dtype), 1)
    return path


def write_table(path, header, *columns):
    rows = [",".join(map(str, row)) for row in zip(*columns, strict=True)]
    path.write_text("\n".join([header, *rows]) + "\n", encoding="utf-8")
    return path


def write_vector(path, shapes, crs=CRS, layer=None, **fields):
    kind = shapes[0].geom_type + " Z" * shapes[0].has_z
    values = [np.asarray(column) for column in fields.values()]
    options = {"geometry_type": kind, "crs": crs, "layer": layer}
    pyogrio.raw.write(path, shapely.to_wkb(shapes), values, list(fields), **options)
    return path
