"""The horizontal shift between a surface and its checks, from how errors follow the slope."""

import math
from itertools import product

import numpy as np
from rasterio.windows import Window

from bathyrestore.assessment.quantiles import median_and_nmad
from bathyrestore.assessment.report import Shift
from bathyrestore.assessment.site import Surface
from bathyrestore.io.heights.raster import interpolate

REACH_M = 5.0
_TILE_PX = 128
_MOST_CELLS = 3_000_000
_MOST_CHECKS = 8000
_FEWEST_CHECKS = 30
_FEWEST_GROUPS = 8
_ITERATIONS = 30
_TRIAL_STEPS = 4


class Patches:
    """Some of a surface's tiles in memory, with the checks that lie on them."""

    def __init__(
        self, surface: Surface, cols: np.ndarray, rows: np.ndarray, reference_m: np.ndarray
    ) -> None:
        self.raster = raster = surface.raster
        self.reach_px = int(np.clip(REACH_M / min(raster.cell_m), 8, _TILE_PX))
        self.step_px = int(np.clip(0.5 / min(raster.cell_m), 1, 16))
        margin = self.reach_px + _TRIAL_STEPS * self.step_px + 2
        side = _TILE_PX + 2 * margin
        chosen = np.flatnonzero(raster.covers(cols, rows))
        chosen = chosen[:: math.ceil(len(chosen) / _MOST_CHECKS) or 1]
        keys = (rows[chosen] // _TILE_PX * raster.width + cols[chosen] // _TILE_PX).astype(int)
        tiles = np.unique(keys)
        tiles = tiles[:: math.ceil(len(tiles) * side**2 / _MOST_CELLS) or 1]
        chosen, keys = chosen[np.isin(keys, tiles)], keys[np.isin(keys, tiles)]
        self._values = np.empty((len(tiles) * side, side))  # the tiles, one under another
        for index, key in enumerate(tiles.tolist()):
            row, col = (n * _TILE_PX - margin for n in divmod(key, raster.width))
            self._values[index * side :][:side] = surface.read(Window(col, row, side, side))
        self.cols, self.rows, self.reference_m = cols[chosen], rows[chosen], reference_m[chosen]
        self._cols = self.cols % _TILE_PX + margin - 0.5
        self._rows = self.rows % _TILE_PX + margin - 0.5 + np.searchsorted(tiles, keys) * side

    def at(self, right_px: float = 0, down_px: float = 0) -> np.ndarray:
        """The surface's elevations, this far from the checks."""
        return interpolate(self._values, self._cols + right_px, self._rows + down_px)

    def slopes(self, shift_px: np.ndarray, step_px: int) -> list[np.ndarray]:
        steps = step_px * np.eye(2)
        return [(self.at(*shift_px + s) - self.at(*shift_px - s)) / (2 * step_px) for s in steps]


def estimate_shift(patches: Patches) -> Shift | None:
    """Nuth and Kääb's relation, fitted beside a vertical offset and scale.

    None where the relief does not determine it. On a plane, a shift is an offset.
    """
    if len(patches.cols) < _FEWEST_CHECKS:
        return None
    reference_m, shift_px = patches.reference_m, np.zeros(2)
    common = [np.ones(len(reference_m)), reference_m - reference_m.mean()]
    vertical = np.zeros(2)
    for _ in range(_ITERATIONS):
        errors_m = patches.at(*shift_px) - reference_m - vertical @ common
        # Slopes over two spans share the relief but not the noise, which would pass for relief.
        near, far = (
            np.array(patches.slopes(shift_px, span * patches.step_px) + common) for span in (1, 3)
        )
        good = np.isfinite(errors_m + near[0] + near[1] + far[0] + far[1])
        if good.sum() < _FEWEST_CHECKS:
            return None
        errors_m, near, far = errors_m[good], near[:, good], far[:, good]
        median_m, nmad_m = median_and_nmad(errors_m)
        weighted = far / (1 + ((errors_m - median_m) / (3 * nmad_m + 0.01)) ** 2)
        normal = np.einsum("in,jn->ij", weighted, near)
        if np.linalg.cond(normal) > 1e10:
            return None
        update = np.linalg.solve(normal, (weighted * errors_m).sum(axis=1))
        largest_px = np.abs(update[:2]).max()
        update /= max(1, largest_px / (2 * patches.step_px))
        shift_px, vertical = shift_px - update[:2], vertical + update[2:]
        if np.abs(shift_px).max() > patches.reach_px:
            return None
        if largest_px < 0.01:
            if not _is_a_minimum(patches, shift_px):
                return None
            return _with_uncertainty(patches, shift_px, normal, weighted * errors_m, good)
    return None


def _is_a_minimum(patches: Patches, shift_px: np.ndarray) -> bool:
    """Whether the fit is clearly worse a little way off, in every direction."""
    moves_px = np.array(list(product((0, -1, 1), repeat=2))) * _TRIAL_STEPS * patches.step_px
    trials_m = np.array([patches.at(*shift_px + move) for move in moves_px])
    good = np.isfinite(trials_m).all(axis=0)
    reference_m = patches.reference_m[good]
    if len(reference_m) < _FEWEST_CHECKS or not np.ptp(reference_m):
        return False
    line = np.polynomial.Polynomial.fit(reference_m, trials_m[0, good], 1)
    residuals_m = trials_m[:, good] - line(reference_m)
    misfits_m = [median_and_nmad(residuals)[1] for residuals in residuals_m]
    return min(misfits_m[1:]) > (1.05 + 1 / math.sqrt(len(reference_m))) * misfits_m[0] + 1e-3


def _with_uncertainty(
    patches: Patches, shift_px: np.ndarray, normal: np.ndarray, terms: np.ndarray, good: np.ndarray
) -> Shift | None:
    """A sandwich estimate over groups of neighbours, whose errors are not independent."""
    cols, rows = patches.cols[good], patches.rows[good]
    side_px = max(np.ptp(cols), np.ptp(rows), 1) / 8
    _, groups = np.unique(rows // side_px * 1e6 + cols // side_px, return_inverse=True)
    influence_px = np.linalg.solve(normal, [np.bincount(groups, term) for term in terms])[:2]
    raster = patches.raster
    uncertainty_m = 2 * math.sqrt((influence_px**2).sum()) * max(raster.cell_m)
    if groups.max() < _FEWEST_GROUPS or uncertainty_m > max(0.5, *raster.cell_m):
        return None
    (east_m, north_m), t = raster.unit_m, raster.transform
    right, down = shift_px.tolist()
    east, north = t.a * right + t.b * down, t.d * right + t.e * down
    return Shift(east * east_m, north * north_m, uncertainty_m)
