"""The mean water surface."""

from dataclasses import dataclass

import numpy as np

from bathyrestore.optics.interface import SEAWATER_INDEX


@dataclass(frozen=True)
class WaterSurface:
    """Level and still. All code asks this type for depths, so that it alone knows the shape."""

    level_m: float
    index: float = SEAWATER_INDEX

    @property
    def exists(self) -> bool:
        return self.index != 1

    def height_above_m(self, heights_m: np.ndarray) -> np.ndarray:
        return heights_m - self.level_m

    def depth_m(self, heights_m: np.ndarray) -> np.ndarray:
        """Positive down, and zero on land."""
        return np.maximum(-self.height_above_m(heights_m), 0) * self.exists

    def apparent_height_m(self, heights_m: np.ndarray) -> np.ndarray:
        """About where straight rays from a drone put a point. For first guesses only."""
        return heights_m + self.depth_m(heights_m) * (1 - 1 / self._stretch)

    def true_height_m(self, apparent_m: np.ndarray) -> np.ndarray:
        return apparent_m - self.depth_m(apparent_m) * (self._stretch - 1)

    @property
    def _stretch(self) -> float:
        sine = 0.45  # of a typical angle of view
        return ((self.index**2 - sine**2) / (1 - sine**2)) ** 0.5


NO_WATER = WaterSurface(level_m=0.0, index=1.0)
"""Bends no ray, and puts every point at zero depth."""
