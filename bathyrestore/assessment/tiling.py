"""Walking a raster in tiles, with a small copy for the maps, and locating cells in another."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from affine import Affine
from rasterio.windows import Window

from bathyrestore.io.heights.raster import HeightRaster

TILE_PX = 512
PREVIEW_PX = 800
_KNOT_STEP_PX = 32
_KNOT_STEP_M = 200.0


def whole(raster: HeightRaster) -> Window:
    return Window(0, 0, raster.width, raster.height)


def window_around(cols: np.ndarray, rows: np.ndarray, raster: HeightRaster) -> Window | None:
    """The raster's cells whose centres lie in the box around some positions."""
    known = np.isfinite(cols) & np.isfinite(rows)
    if not known.any():
        return None
    (left, right), (top, bottom) = (
        [int(np.clip(np.ceil(end - 0.5), 0, size)) for end in (values.min(), values.max())]
        for values, size in ((cols[known], raster.width), (rows[known], raster.height))
    )
    return Window(left, top, right - left, bottom - top) if left < right and top < bottom else None


def tiles_of(region: Window, core: Window | None = None, side_px: int = TILE_PX) -> list[Window]:
    """Tiles that cover a region. They start at the core's corner, and none crosses its edge."""

    def cuts(span: tuple[int, int], inner: tuple[int, int]) -> list[tuple[int, int]]:
        first = span[0] + (inner[0] - span[0]) % side_px
        return list(pairwise(sorted({*span, *inner, *range(first, span[1], side_px)})))

    rows, cols = map(cuts, region.toranges(), (core or region).toranges())
    return [Window(x0, y0, x1 - x0, y1 - y0) for y0, y1 in rows for x0, x1 in cols]


def cell_centres(tile: Window) -> tuple[np.ndarray, np.ndarray]:
    """Columns as a row vector and rows as a column vector."""
    rows, cols = (np.arange(*span) + 0.5 for span in tile.toranges())
    return cols[None, :], rows[:, None]


def evaluate_smooth(
    function: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]],
    tile: Window,
    cell_m: float,
) -> list[np.ndarray]:
    """A costly function of (column, row) at a tile's cells, exact at knots and linear between.

    A map projection bends by under a millimetre between knots.
    """
    step = int(np.clip(_KNOT_STEP_M / cell_m, 1, _KNOT_STEP_PX))
    cols, rows = (
        start + 0.5 + step * np.arange(math.ceil(size / step) + 1)
        for start, size in ((tile.col_off, tile.width), (tile.row_off, tile.height))
    )
    shares = np.arange(step) / step
    results = []
    with np.errstate(invalid="ignore"):
        for knots in function(*np.meshgrid(cols, rows)):
            lines = knots[:, :-1, None] + np.diff(knots)[:, :, None] * shares
            lines = lines.reshape(len(rows), -1)[:, : tile.width]
            cells = np.diff(lines, axis=0)[:, None] * shares[:, None]
            cells += lines[:-1, None]
            results.append(cells.reshape(-1, tile.width)[: tile.height])
    return results


class Preview:
    """Every n-th cell of a window of a raster."""

    def __init__(self, raster: HeightRaster, window: Window) -> None:
        self._window = window
        self._step = step = math.ceil(max(window.width, window.height) / PREVIEW_PX)
        shape = (math.ceil(window.height / step), math.ceil(window.width / step))
        self.values = np.full(shape, np.nan, np.float32)
        self.crs = raster.source.crs
        corner = (window.col_off - (step - 1) / 2, window.row_off - (step - 1) / 2)
        self.transform = raster.transform @ Affine.translation(*corner) @ Affine.scale(step)

    def put(self, tile: Window, values: np.ndarray) -> None:
        step = self._step
        top, left = tile.row_off - self._window.row_off, tile.col_off - self._window.col_off
        part = values[-top % step :: step, -left % step :: step]
        row, col = math.ceil(top / step), math.ceil(left / step)
        self.values[row : row + part.shape[0], col : col + part.shape[1]] = part
