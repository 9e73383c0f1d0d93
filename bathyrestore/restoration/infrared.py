"""Glint and land, seen in near-infrared. Water absorbs it, so what returns is from the surface."""

import cv2
import numpy as np

from bathyrestore.io.canvas import Bands

GLINT_WIDTH_PX = 41
"""Anything bright that is wider than this both ways is taken for a thing, not for glint."""
LAND_RATIO = (0.85, 1.05)
"""Near-infrared over green reflectance: water is below the first, and land above the second."""
GLINT_EXCESS = (0.25, 0.75)
"""Extra near-infrared, as a share of the water's green, over which the soft mask rises."""


def signal(pixels: np.ndarray, bands: Bands, index: int) -> np.ndarray:
    band = bands[index]
    return (pixels[..., index].astype(np.float32) - np.float32(band.black)) * np.float32(band.gain)


def nir_and_visible(bands: Bands) -> tuple[int, int] | None:
    nir, visible = bands.find("nir"), bands.find("green", "blue", "red", "gray")
    return None if nir is None or visible is None else (nir, visible)


def clipped(pixels: np.ndarray, bands: Bands, index: int) -> np.ndarray:
    white = bands[index].white
    return pixels[..., index] >= (np.inf if pixels.dtype.kind == "f" else white)


class InfraredView:
    def __init__(self, pixels: np.ndarray, bands: Bands) -> None:
        self.nir_index, visible_index = nir_and_visible(bands) or (0, 0)
        self.nir = signal(pixels, bands, self.nir_index)
        self._nir_floor = _floor(self.nir)
        self._visible_floor = np.maximum(_floor(signal(pixels, bands, visible_index)), 1e-12)
        # In the thick of the glitter even the floor is white, but no land sparkles so.
        mean = cv2.blur(self.nir, (GLINT_WIDTH_PX, GLINT_WIDTH_PX))
        leeway = 1 + 0.5 * _ramp(mean / np.maximum(self._nir_floor, 1e-12), (1.7, 2.5))
        self.wet = 1 - _ramp(self._nir_floor / self._visible_floor / leeway, LAND_RATIO)
        """From 0 on land to 1 on water."""

    def glint(self) -> np.ndarray:
        excess = (self.nir - self._nir_floor) / self._visible_floor
        return (255 * self.wet * _ramp(excess, GLINT_EXCESS)).astype(np.uint8)


def _floor(values: np.ndarray) -> np.ndarray:
    """The band between the glints. An opening keeps the shoreline where it is."""
    square = np.ones((GLINT_WIDTH_PX, GLINT_WIDTH_PX), np.uint8)
    return cv2.morphologyEx(cv2.blur(values, (3, 3)), cv2.MORPH_OPEN, square)


def _ramp(values: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    return np.clip((values - ends[0]) / (ends[1] - ends[0]), 0, 1)
