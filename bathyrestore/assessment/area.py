"""The area of interest."""

import threading
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS
from rasterio.features import geometry_mask
from rasterio.windows import Window

from bathyrestore.assessment.tiling import window_around
from bathyrestore.io.heights.crs import Reprojection
from bathyrestore.io.heights.raster import HeightRaster
from bathyrestore.io.heights.vector import read_polygons


class Area:
    """Polygons in one raster's columns and rows."""

    def __init__(self, path: Path, raster: HeightRaster, default_crs: CRS | None) -> None:
        shape, crs = read_polygons(path)
        to_raster = Reprojection(crs or default_crs, raster.source.crs)
        shape = shapely.segmentize(shape, shape.length / 200)
        self._shape = shapely.transform(
            shape, lambda x, y: raster.pixels(*to_raster(x, y)), interleaved=False
        )
        self._lock = threading.Lock()  # GEOS builds a prepared shape's index on first use
        shapely.prepare(self._shape)
        cols, rows = shapely.get_coordinates(self._shape).T
        self.window = window_around(cols, rows, raster)

    def holds(self, cols: np.ndarray, rows: np.ndarray) -> np.ndarray:
        with self._lock:
            return shapely.contains_xy(self._shape, cols, rows)

    def blank_outside(self, tile: Window, values: np.ndarray) -> None:
        (top, bottom), (left, right) = tile.toranges()
        box = shapely.box(left, top, right, bottom)
        with self._lock:
            if self._shape.contains(box):
                return
            part = shapely.clip_by_rect(self._shape, left, top, right, bottom)
        corner = Affine.translation(left, top)
        values[... if part.is_empty else geometry_mask([part], values.shape, corner)] = np.nan
