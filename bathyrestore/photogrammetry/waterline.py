"""The waterline: a contour of the relief along which the ground turns darker, with dry colours
above it, and red fading with depth below it."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from bathyrestore.photogrammetry.dense import Relief
from bathyrestore.photogrammetry.filters import blur

_PATCH_CELLS = 32
_BINS, _BINS_PER_CELL = 320, 10
_LEAST_LENGTH_CELLS = 14
_LEAST_STEP = 0.025
_TOLERANCE_CELLS = 0.35
_STEEPEST_WATER = 0.03
_LEAST_MARKS, _LEAST_SUPPORT = 4, 0.45
_DRY_REDNESS = -0.2
"""The logarithm of red over green. Sand, rock and dry grass exceed it; a bed 1 m down does not."""
_LEAST_FADING_PER_M = 0.04


@dataclass(frozen=True)
class Waterline:
    marks_m: np.ndarray
    """Points on it, one a patch of shore."""
    tilt_m: np.ndarray
    """How far above their mean the plane through them lies, at each."""
    scatter_m: float
    """Their standard deviation about that plane."""

    @property
    def level_m(self) -> float:
        return float(np.median(self.marks_m[:, 2]))


def find_waterline(relief: Relief, colours: np.ndarray) -> Waterline | None:
    """None if no contour is clearly a shore."""
    cell_m = relief.lattice.cell_m
    logs = np.log(colours[..., :2] + np.float32(8))
    usable = cv2.erode((relief.valid & (colours[..., 3] > 0)).view(np.uint8), np.ones((3, 3))) > 0
    if not usable.any():
        return None
    patches = _Patches(relief, logs.mean(axis=2), usable)
    marks_m, steps = patches.strongest_steps()
    tolerance_m = _TOLERANCE_CELLS * cell_m
    # A terrace or a tide mark can outvote the shore, so the next best planes are tried too.
    for _ in range(4):
        if len(marks_m) < _LEAST_MARKS:
            break
        plane, on = _best_plane(marks_m, steps, tolerance_m)
        above_m = relief.heights_m - _plane_at(
            plane, relief.lattice.xs_m, relief.lattice.ys_m[:, None]
        )
        support = on.sum() / max(patches.crossed_by(plane), 1)
        if (
            on.sum() >= _LEAST_MARKS
            and support >= _LEAST_SUPPORT
            and _parts_land_from_water(
                above_m[usable], (logs[..., 0] - logs[..., 1])[usable], cell_m
            )
        ):
            fitted_m = _plane_at(plane, marks_m[on, 0], marks_m[on, 1])
            scatter_m = np.sqrt(((marks_m[on, 2] - fitted_m) ** 2).sum() / (on.sum() - 2))
            return Waterline(marks_m[on], fitted_m - fitted_m.mean(), float(scatter_m))
        marks_m, steps = marks_m[~on], steps[~on]
    return None


class _Patches:
    """For square patches of ground, the step in brightness across each contour."""

    def __init__(self, relief: Relief, brightness: np.ndarray, usable: np.ndarray) -> None:
        lattice, cells = relief.lattice, np.nonzero(usable)
        uphill = np.array(np.gradient(blur(relief.heights_m, 2)))[:, usable]
        slope_m = np.hypot(*uphill) + 1e-6
        # Clipping keeps the strong edges of rocks and weed from outvoting a faint, long one.
        edge = ((np.array(np.gradient(brightness))[:, usable] * uphill).sum(0) / slope_m).clip(
            -0.08, 0.08
        )
        key = cells[0] // _PATCH_CELLS * lattice.columns + cells[1] // _PATCH_CELLS
        _, patch = np.unique(key, return_inverse=True)
        points_m = lattice.points_m(relief.heights_m, cells)
        self._bin_m = lattice.cell_m / _BINS_PER_CELL
        self._floor_m = np.full(patch.max() + 1, np.inf)
        np.minimum.at(self._floor_m, patch, points_m[:, 2] - 8 * self._bin_m)
        level = ((points_m[:, 2] - self._floor_m[patch]) / self._bin_m).astype(int)
        slot = patch * _BINS + level.clip(None, _BINS - 1)

        def profile(values: np.ndarray, sigma_bins: float) -> np.ndarray:
            sums = np.bincount(slot, values * (level < _BINS), len(self._floor_m) * _BINS)
            return gaussian_filter1d(sums.reshape(-1, _BINS), sigma_bins, mode="constant")

        # The area between two contours, times the slope, over their spacing, is their length.
        length = slope_m / self._bin_m
        self._length_cells = profile(length, 2) + 1e-9
        self._xy_m = [profile(length * points_m[:, n], 2) / self._length_cells for n in (0, 1)]
        self._centres_m = [np.bincount(patch, points_m[:, n]) / np.bincount(patch) for n in (0, 1)]
        gradual = profile(edge, 12) / (profile(length, 12) + _LEAST_LENGTH_CELLS)
        sharp = profile(edge, 2) / (self._length_cells + _LEAST_LENGTH_CELLS)
        self._steps = 5 * (sharp - gradual) * (self._length_cells > _LEAST_LENGTH_CELLS)

    def strongest_steps(self) -> tuple[np.ndarray, np.ndarray]:
        patch = np.flatnonzero(self._steps.max(axis=1) > _LEAST_STEP)
        best = self._steps[patch].argmax(axis=1).clip(1, _BINS - 2)
        below, peak, above = (self._steps[patch, best + n] for n in (-1, 0, 1))
        fraction = (above - below) / (2 * (2 * peak - above - below) + 1e-9)
        heights_m = self._floor_m[patch] + (best + 0.5 + fraction.clip(-1, 1)) * self._bin_m
        return np.column_stack([*(xy[patch, best] for xy in self._xy_m), heights_m]), peak

    def crossed_by(self, plane: np.ndarray) -> int:
        """How many patches the plane cuts for long enough to leave a mark."""
        level = ((_plane_at(plane, *self._centres_m) - self._floor_m) / self._bin_m).astype(int)
        patch = np.flatnonzero((level >= 0) & (level < _BINS))
        return int((self._length_cells[patch, level[patch]] > 1.5 * _LEAST_LENGTH_CELLS).sum())


def _plane_at(plane: np.ndarray, x_m: np.ndarray, y_m: np.ndarray) -> np.ndarray:
    return plane[0] * x_m + plane[1] * y_m + plane[2]


def _fit_plane(marks_m: np.ndarray) -> np.ndarray:
    """A straight shore says nothing about the slope across it, which then stays near zero."""
    centre_m = marks_m.mean(axis=0)
    offsets_m = marks_m - centre_m
    spread = offsets_m[:, :2].T @ offsets_m[:, :2]
    ridge = (0.01 * np.trace(spread) + 1) * np.eye(2)
    slope = np.linalg.solve(spread + ridge, offsets_m[:, :2].T @ offsets_m[:, 2])
    return np.append(slope, centre_m[2] - slope @ centre_m[:2])


def _best_plane(
    marks_m: np.ndarray, steps: np.ndarray, tolerance_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """The nearly level plane that most strong marks lie on, and those marks."""

    def closeness(plane: np.ndarray) -> np.ndarray:
        misfits_m = marks_m[:, 2] - _plane_at(plane, marks_m[:, 0], marks_m[:, 1])
        return 1 - (misfits_m / tolerance_m) ** 2

    strong = np.argsort(-steps)[:200]
    trios = np.random.default_rng(0).choice(strong, (600, 3), p=steps[strong] / steps[strong].sum())
    planes = [np.array([0, 0, marks_m[mark, 2]]) for mark in strong]
    planes += [
        p for trio in trios if np.hypot(*(p := _fit_plane(marks_m[trio]))[:2]) < _STEEPEST_WATER
    ]
    plane = max(planes, key=lambda plane: closeness(plane).clip(0) @ steps)
    for _ in range(2):
        plane = _fit_plane(marks_m[closeness(plane) > 0])
    return plane, closeness(plane) > -1


def _parts_land_from_water(above_m: np.ndarray, redness: np.ndarray, cell_m: float) -> bool:
    """A kerb or a reef's edge can follow a contour too, but has the same medium on both sides."""
    near_m = 0.4 * cell_m
    land = redness[(above_m > near_m) & (above_m < near_m + 0.5)]
    wet = np.flatnonzero((above_m < -near_m) & (above_m > -near_m - 1.5))
    if min(len(land), len(wet)) < _PATCH_CELLS**2 / 2:
        return False
    bands = np.array_split(wet[np.argsort(above_m[wet])], 4)
    heights_m, reds = (np.array([np.median(v[b]) for b in bands]) for v in (above_m, redness))
    fades = np.median(np.diff(reds) / (np.diff(heights_m) + 1e-6)) > _LEAST_FADING_PER_M
    return bool(fades and np.percentile(land, 75) > _DRY_REDNESS and np.median(land) > reds[0])
