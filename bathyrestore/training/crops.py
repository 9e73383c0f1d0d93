"""Batches of augmented crops. A scene maps names to 8-bit pictures and masks of one size."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from numpy.random import Generator

Scene = Mapping[str, np.ndarray]
Batch = dict[str, np.ndarray]


def random_batch(rng: Generator, scenes: Sequence[Scene], count: int, side_px: int) -> Batch:
    crops = [_random_crop(rng, scenes[n], side_px) for n in rng.integers(len(scenes), size=count)]
    return {name: np.stack([crop[name] for crop in crops]) for name in crops[0]}


def central_batch(scene: Scene, multiple_px: int) -> Batch:
    """A batch of one: as much of the scene's middle as the network's size rule allows."""
    rows, columns = (
        slice(side % multiple_px // 2, side % multiple_px // 2 + side - side % multiple_px)
        for side in next(iter(scene.values())).shape[:2]
    )
    return {name: layer[None, rows, columns].copy() for name, layer in scene.items()}


def _random_crop(rng: Generator, scene: Scene, side_px: int) -> Scene:
    top, left = rng.integers(np.array(next(iter(scene.values())).shape[:2]) - side_px + 1)
    turn, flip = rng.random() < 0.5, int(rng.integers(-1, 3))
    tone_curve = _random_tone_curve(rng)
    crop = {}
    for name, layer in scene.items():
        part = layer[top : top + side_px, left : left + side_px]
        part = cv2.transpose(part) if turn else part
        part = cv2.flip(part, flip) if flip < 2 else part
        crop[name] = cv2.LUT(part, tone_curve) if part.ndim == 3 else part
    return crop


def _random_tone_curve(rng: Generator) -> np.ndarray:
    """Shifts brightness and hue, but leaves clipped glint white or nearly so."""
    gammas = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.06, 3))
    white = 255 - rng.uniform(0, 25) * (rng.random() < 0.15)
    return np.round(white * np.linspace(0, 1, 256)[:, None, None] ** gammas).astype(np.uint8)
