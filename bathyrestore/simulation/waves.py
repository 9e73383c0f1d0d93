"""A wind sea, from swell down to ripples, and the caustics that it throws on the bed."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.random import Generator
from scipy import fft

from bathyrestore.optics.interface import SEAWATER_INDEX
from bathyrestore.simulation.noise import blur, fractal

SUN_WIDTH_RAD = 0.0093


@dataclass(frozen=True)
class SeaState:
    rms_slope: float = 0.09
    """Of the waves that the picture resolves."""
    peak_wavelength_m: float = 3.0
    shortest_wavelength_m: float = 0.25
    spectral_tilt: float = 0.0
    """0 gives every octave the same slope, as in an equilibrium sea; more favours ripples."""
    heading_deg: float = 30.0
    directionality: float = 1.5
    gustiness: float = 0.0
    roughness: float = 0.012
    """RMS slope of the ripples too small to resolve. It widens and dims each glint."""


def wave_slopes(rng: Generator, sea: SeaState, side: int, cell_m: float) -> np.ndarray:
    """Eastward and northward slopes, of shape (side, side, 2), on a tile that repeats."""
    north = fft.fftfreq(side, cell_m).astype(np.float32)[:, None]
    east = fft.fftfreq(side, cell_m).astype(np.float32)[None, :]
    frequency = np.maximum(np.hypot(east, north), 1e-4)
    heading = math.radians(sea.heading_deg)
    alignment = ((east * math.sin(heading) + north * math.cos(heading)) / frequency) ** 2
    shortest_m = max(sea.shortest_wavelength_m, 2.5 * cell_m)
    peak_m = min(max(sea.peak_wavelength_m, shortest_m), side * cell_m)
    log_amplitude = (
        (sea.spectral_tilt - 2) * np.log(frequency * peak_m)
        - 0.6 / (frequency * peak_m) ** 2
        - (frequency * shortest_m) ** 2
        + sea.directionality * (alignment - 1)
    )
    noise = rng.standard_normal((side, side), np.float32)
    height = fft.fft2(noise) * np.exp(np.maximum(log_amplitude, -40))
    # Both slopes are real, so one complex transform carries the two.
    packed = fft.ifft2(height * (1j * east - north)).astype(np.complex64)
    slopes = packed.view(np.float32).reshape(side, side, 2)
    if sea.gustiness:
        slopes *= np.exp(sea.gustiness * fractal(rng, (side, side), side / 4, 0.4))[..., None]
    return slopes * np.float32(sea.rms_slope / math.sqrt(2 * np.mean(slopes**2)))


def caustics(
    slopes: np.ndarray, cell_m: float, depths_m: np.ndarray, scatter_rad: float
) -> np.ndarray:
    """Sunlight at each depth under the tile, relative to flat water: (side, side, depths)."""
    layers = []
    for depth_m in depths_m:
        light = _gather_light(slopes, depth_m * (1 - 1 / SEAWATER_INDEX) / cell_m)
        spread_m = depth_m * math.hypot(SUN_WIDTH_RAD / 4, scatter_rad)
        layers.append(blur(light, min(math.hypot(0.7, spread_m / cell_m), 12)))
    return np.stack(layers, axis=-1)


@njit(cache=True, nogil=True, fastmath=True)
def _gather_light(slopes: np.ndarray, cells_per_slope: float) -> np.ndarray:
    side = len(slopes)
    light = np.zeros((side, side), np.float32)
    for row in range(side):
        for column in range(side):
            x = column + cells_per_slope * slopes[row, column, 0]
            y = row + cells_per_slope * slopes[row, column, 1]
            left, top = math.floor(x), math.floor(y)
            for i, weight_y in ((top, top + 1 - y), (top + 1, y - top)):
                for j, weight_x in ((left, left + 1 - x), (left + 1, x - left)):
                    light[i & (side - 1), j & (side - 1)] += weight_x * weight_y
    return light
