"""Depths from colour in the holes of a measured surface, tied to the measurements around them."""

import math
from functools import cached_property

import cv2
import numpy as np

from bathyrestore.io.canvas import Window
from bathyrestore.sdb.imagery import blurred

_SIGMAS = (1, 3, 9, 24)
_RIM_CELLS = 10
MARGIN_CELLS = 3 * max(_SIGMAS) + _RIM_CELLS
_FADING = 0.02
_NEAR_CELLS = 8
_FRINGE_CELLS = 32
_SHARP_M, _SHARP_SHARE = 0.2, 0.04
_MOST_SQUARES = 16_000_000


def distance_to(cells: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~cells).view(np.uint8), cv2.DIST_L2, 3)


def holes_and_rims(measured_m: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The cells for which `fill` needs a prediction."""
    return distance_to(np.isnan(measured_m) & seen) <= _RIM_CELLS


def fill(
    measured_m: np.ndarray, colour_m: np.ndarray, seen: np.ndarray, reach_m: float
) -> np.ndarray:
    """Depths for the holes, and NaN elsewhere. `measured_m` is negative on land.

    The errors that colour makes on a hole's rim are carried into it, so there is no step at its
    edge. Deeper than `reach_m`, and on the fringe of what was `seen`, whose slanting views mirror
    more sky, colour is trusted only close to a measurement.
    """
    known = np.isfinite(measured_m)
    depth_m = colour_m + _carried(np.where(measured_m > 0, measured_m - colour_m, np.nan))
    from_water = distance_to(measured_m > 0)
    ashore = distance_to(measured_m <= 0) < np.minimum(from_water, _NEAR_CELLS)
    central = distance_to(cv2.medianBlur((~seen).view(np.uint8), 5) > 0) > _FRINGE_CELLS
    trusted = (central & (np.fmax(depth_m, colour_m) <= reach_m)) | (from_water <= _NEAR_CELLS)
    return np.where(~known & ~ashore & trusted & (depth_m > 0), depth_m, np.nan)


def _carried(errors_m: np.ndarray) -> np.ndarray:
    """A mean in which the nearest errors count the most, and which fades to zero far from any."""
    known, planes = np.isfinite(errors_m), np.nan_to_num(errors_m, nan=0)[None].astype(np.float32)
    total, weight = np.zeros_like(planes[0]), np.full_like(planes[0], _FADING / max(_SIGMAS) ** 2)
    for sigma in _SIGMAS:
        sums, share = blurred(planes, known, sigma)
        total += sums[0] / sigma**2
        weight += share / sigma**2
    return total / weight


def colour_reach_m(depth_m: np.ndarray, predicted_m: np.ndarray) -> float:
    """From held-out labels: the depth beyond which all water may look the same.

    There is none if colour is still sharp at the deepest labels, as on the floor of a lagoon.
    Otherwise it is the deepest step that colour tells cleanly from the step above.
    """
    known = np.isfinite(predicted_m)
    depth_m, predicted_m = depth_m[known], predicted_m[known]
    deepest_m = float(np.percentile(depth_m, 99))
    errors_m = (predicted_m - depth_m)[depth_m > 0.9 * deepest_m]
    if np.sqrt(np.mean(errors_m**2)) < max(_SHARP_M, _SHARP_SHARE * deepest_m):
        return np.inf
    for foot_m in deepest_m * np.arange(1, 0.25, -0.1):
        upper, lower = (
            predicted_m[np.abs(depth_m - foot_m + offset * deepest_m) < 0.05 * deepest_m]
            for offset in (0.2, 0)
        )
        if len(upper) and len(lower) and np.percentile(upper, 95) < np.percentile(lower, 5):
            return float(np.percentile(lower, 1))
    return 0.0


class Connections:
    """Which predicted cells join measured water. Look-alikes beyond it are rocks or deep sea."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._step = step = math.ceil(math.sqrt(math.prod(shape) / _MOST_SQUARES))
        self._wet, self._measured = np.zeros((2, *(-(-side // step) for side in shape)), bool)

    def add(self, window: Window, measured: np.ndarray, predicted: np.ndarray) -> None:
        for squares, cells in ((self._measured, measured), (self._wet, measured | predicted)):
            rows, columns = np.nonzero(cells)
            rows, columns = rows + window[0].start, columns + window[1].start
            squares[rows // self._step, columns // self._step] = True

    @cached_property
    def _joined(self) -> np.ndarray:
        count, regions = cv2.connectedComponents(self._wet.view(np.uint8), connectivity=4)
        return (np.bincount(regions[self._measured], minlength=count) > 0)[regions]

    def joined(self, window: Window) -> np.ndarray:
        """Call it once every window has been added."""
        return self._joined[np.ix_(*(np.arange(s.start, s.stop) // self._step for s in window))]
