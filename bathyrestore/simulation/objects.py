"""White things that are not glint, and must survive: boats, docks, buoys and control targets."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from bathyrestore.simulation.materials import photo_patch
from bathyrestore.simulation.noise import fractal, log_uniform, tint

_OVERSAMPLING = 2
_BOX = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
_HULL = np.array(
    [(-5, -4), (0, -5), (2.5, -4.2), (4, -2.4), (5, 0), (4, 2.4), (2.5, 4.2), (0, 5), (-5, 4)]
) / 10  # fmt: skip
_DISC = np.array([(math.cos(a), math.sin(a)) for a in np.arange(16) * math.pi / 8]) / 2


class _Brush:
    """Paints polygons in one object's frame: x along it, y across, both from -0.5 to 0.5."""

    def __init__(self, canvas: np.ndarray, rng: Generator, size_px: tuple[float, float]) -> None:
        turn = rng.uniform(0, 2 * math.pi)
        rotation = np.array([[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]])
        self._canvas = canvas
        self._axes_px = np.diag(size_px) @ rotation * _OVERSAMPLING
        self._centre_px = rng.uniform(0, len(canvas), 2)

    def fill(self, outline: np.ndarray, albedo: np.ndarray | float) -> None:
        corners = np.round((outline @ self._axes_px + self._centre_px) * 16).astype(np.int32)
        cv2.fillPoly(self._canvas, [corners], [*np.broadcast_to(albedo, 3).tolist(), 1], shift=4)


def floating_objects(
    rng: Generator, side_px: int, pixel_m: float, photos: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Albedo (already weighted by cover) and cover, of a few objects seen from above."""
    side = side_px * _OVERSAMPLING
    canvas = np.zeros((side, side, 4), np.float32)
    for _ in range(rng.integers(1, 7)):
        draw = (_boat, _boat, _canopy, _canopy, _dock, _dock, _buoy, _target)[rng.integers(8)]
        draw(canvas, rng, pixel_m)
    wear = log_uniform(rng, 0.01, 0.15) * fractal(rng, (side, side), 32, 0.7)
    canvas[..., :3] *= np.exp(wear)[..., None]
    layer = cv2.resize(canvas, (side_px, side_px), interpolation=cv2.INTER_AREA)
    albedo, cover = layer[..., :3], layer[..., 3]
    if photos and rng.random() < 0.35:  # real clutter and grain
        clutter = (photo_patch(rng, (side_px, side_px), photos) / np.float32(255)) ** 2
        albedo = albedo * (clutter / (clutter.mean() + 0.01)) ** rng.uniform(0.3, 1)
    return albedo, cover


def _paint(rng: Generator) -> np.ndarray:
    if rng.random() < 0.8:
        return tint(rng, (0.8, 0.8, 0.83), 0.04) * rng.uniform(0.5, 1.2)
    return tint(rng, (0.2, 0.2, 0.2), 0.9)


def _size_px(rng: Generator, low_m: float, high_m: float, pixel_m: float) -> float:
    return float(np.clip(log_uniform(rng, low_m, high_m) / pixel_m, 24, 260))


def _boat(canvas: np.ndarray, rng: Generator, pixel_m: float) -> None:
    length_px = _size_px(rng, 3, 12, pixel_m)
    brush = _Brush(canvas, rng, (length_px, length_px * rng.uniform(0.25, 0.45)))
    paint = _paint(rng)
    brush.fill(_HULL, paint)
    brush.fill(_HULL * rng.uniform(0.6, 0.9), paint * rng.uniform(0.2, 1))
    for _ in range(rng.integers(1, 14)):
        fitting = _BOX * rng.uniform(0.03, (0.25, 0.6)) + rng.uniform((-0.45, -0.2), (0.2, 0.2))
        brush.fill(fitting, _paint(rng) * rng.choice([0.05, 0.3, 1]))


def _canopy(canvas: np.ndarray, rng: Generator, pixel_m: float) -> None:
    length_px = _size_px(rng, 3, 12, pixel_m)
    brush = _Brush(canvas, rng, (length_px, length_px * rng.uniform(0.3, 0.7)))
    paint = _paint(rng)
    rounded = np.sign(_DISC) * np.abs(2 * _DISC) ** rng.uniform(0.02, 0.4) / 2
    brush.fill(rounded, paint)
    brush.fill(np.minimum(rounded, (1, rng.uniform(-0.4, 0))), paint * rng.uniform(0.55, 1))
    for along in np.linspace(-0.4, 0.4, rng.integers(0, 10)):
        brush.fill(_BOX * (0.008, 0.9) + (along, 0), paint * rng.uniform(0.7, 1))


def _dock(canvas: np.ndarray, rng: Generator, pixel_m: float) -> None:
    length_px = _size_px(rng, 4, 25, pixel_m)
    width_px = float(np.clip(rng.uniform(0.8, 2.5) / pixel_m, 6, 50))
    brush = _Brush(canvas, rng, (length_px, width_px))
    paint = _paint(rng) if rng.random() < 0.6 else tint(rng, (0.45, 0.38, 0.32), 0.1)
    brush.fill(_BOX, paint)
    for along in np.linspace(-0.5, 0.5, rng.integers(0, 30)):
        brush.fill(_BOX * (0.004, 1) + (along, 0), paint * rng.uniform(0.5, 1))
    for along in rng.uniform(-0.5, 0.5, rng.integers(0, 3)):
        brush.fill(_BOX * (width_px / length_px, 3) + (along, 1.5), paint)
    if rng.random() < 0.5:  # the bare frame of a boat lift
        bar_px = rng.uniform(1, 3)
        for along in np.linspace(-0.2, 0.2, rng.integers(2, 7)):
            brush.fill(_BOX * (bar_px / length_px, 2) + (along, -1.5), paint)
        for across in (-2.5, -1.5):
            brush.fill(_BOX * (0.4, bar_px / width_px) + (0, across), paint)


def _buoy(canvas: np.ndarray, rng: Generator, pixel_m: float) -> None:
    size_px = max(rng.uniform(0.4, 1) / pixel_m, 6)
    brush = _Brush(canvas, rng, (size_px, size_px))
    paint = tint(rng, (0.8, rng.uniform(0.05, 0.6), 0.04), 0.2) if rng.random() < 0.7 else 0.7
    brush.fill(_DISC, paint * 0.4)
    brush.fill(_DISC * 0.8 + 0.08, paint)
    brush.fill(_DISC * 0.2, 0.05)


def _target(canvas: np.ndarray, rng: Generator, pixel_m: float) -> None:
    size_px = max(rng.uniform(0.4, 1.2) / pixel_m, 8)
    brush = _Brush(canvas, rng, (size_px, size_px))
    brush.fill(_BOX, 0.85)
    for corner in (-0.25, 0.25):
        brush.fill(_BOX / 2 + corner, 0.03)
