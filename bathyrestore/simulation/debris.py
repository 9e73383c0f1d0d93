"""Small pale things that are not glint: boulders that break the surface, and bleached wood.

Each function gives linear brightness (1 is the camera's white, weighted by cover) and cover.
"""

import cv2
import numpy as np
from numpy.random import Generator

from bathyrestore.simulation.noise import fractal, log_uniform, tint

_OVERSAMPLING = 2


def boulders(rng: Generator, side_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Scattered or heaped, each with a dark, wet foot and a shadow."""
    side = side_px * _OVERSAMPLING
    canvas = np.zeros((side, side, 2), np.float32)
    radius = log_uniform(rng, 1.5, 8) * _OVERSAMPLING
    to_shadow = rng.normal(0, 0.35, 2)
    crowding = fractal(rng, (side, side), side / 3, 0.4)
    places = rng.integers(side, size=(int(log_uniform(rng, 0.01, 0.25) * (side / radius) ** 2), 2))
    for x, y in places[crowding[places[:, 1], places[:, 0]] > rng.uniform(-0.5, 1)]:
        turns = np.linspace(0, 2 * np.pi, 6, endpoint=False) + rng.uniform(0, 0.9, 6)
        size = radius * rng.lognormal(0, 0.35)
        rim = np.column_stack([np.cos(turns), np.sin(turns)]) * rng.uniform(0.6, 1.3, (6, 1))
        sunlit = rng.uniform(0.6, 1)
        faces = [(1.15, 1, 0.04), (1, 0, 0.6 * sunlit), (0.75, -0.4, sunlit)]
        for scale, shift, grey in faces:
            corners = (x, y) + size * (scale * rim + shift * to_shadow)
            cv2.fillPoly(canvas, [corners.round().astype(np.int32)], (grey, 1))
    return _finish(rng, canvas, tint(rng, (1, 0.92, 0.8), 0.06) * rng.uniform(0.4, 1))


def dead_wood(rng: Generator, side_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Bare crowns and driftwood: forking, tapering limbs."""
    side = side_px * _OVERSAMPLING
    canvas = np.zeros((side, side, 2), np.float32)
    reach, girth = rng.uniform(0.03, 0.12) * side, rng.uniform(3, 10)
    trunks = rng.uniform(0, side, (rng.integers(1, 4), 2))
    limbs = [(at, heading, girth) for at in trunks for heading in rng.uniform(0, 7, 7)]
    for _ in range(rng.integers(4, 9)):
        twigs = []
        for start, heading, width in limbs:
            end = start + reach * rng.uniform(0.3, 1) * np.array([np.cos(heading), np.sin(heading)])
            thickness = max(1, round(width))
            for shift, grey in ((width / 2 + 1, 0.03), (0, rng.uniform(0.3, 1))):
                first, last = ((point + shift).astype(int).tolist() for point in (start, end))
                cv2.line(canvas, first, last, (grey, 1), thickness)
            bends = rng.normal(0, 0.5, 1 + (rng.random() < 0.6))
            twigs += [(end, heading + bend, 0.8 * width) for bend in bends]
        limbs = twigs
    return _finish(rng, canvas, tint(rng, (1, 0.98, 0.97), 0.05) * rng.uniform(0.5, 1.6))


def _finish(
    rng: Generator, canvas: np.ndarray, colour: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    side_px = len(canvas) // _OVERSAMPLING
    layers = cv2.resize(canvas, (side_px, side_px), interpolation=cv2.INTER_AREA)
    grey = layers[..., 0] * np.exp(0.12 * fractal(rng, (side_px, side_px), 4, 0.8))
    return grey[..., None] * colour, layers[..., 1]
