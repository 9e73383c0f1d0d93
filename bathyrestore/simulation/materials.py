"""What the bed is made of: albedo maps in linear RGB."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from bathyrestore.simulation.noise import Shape, blur, fractal, log_uniform, ramp, tint


def sand(rng: Generator, shape: Shape, cell_m: float) -> np.ndarray:
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    heading = rng.uniform(0, math.pi)
    wavelength_px = max(log_uniform(rng, 0.15, 1.0) / cell_m, 3)
    along_px = (rows * math.sin(heading) + columns * math.cos(heading)).astype(np.float32)
    phase = 2 * math.pi * along_px / wavelength_px + 3 * fractal(rng, shape, 4 * wavelength_px, 0.4)
    mottle = fractal(rng, shape, log_uniform(rng, 0.5, 6) / cell_m, rng.uniform(0.5, 1.0))
    shade = log_uniform(rng, 0.015, 0.15) * mottle + log_uniform(rng, 0.005, 0.08) * np.sin(phase)
    colour = tint(rng, (0.5, 0.45, 0.34), 0.06) * log_uniform(rng, 0.5, 1.4)
    return np.exp(shade)[..., None] * colour


def rock(rng: Generator, shape: Shape, cell_m: float) -> np.ndarray:
    size_px = log_uniform(rng, 0.4, 3) / cell_m
    shade = rng.uniform(0.12, 0.45) * fractal(rng, shape, size_px, rng.uniform(0.55, 0.95))
    cracks = ramp(np.abs(fractal(rng, shape, size_px, 0.45)), 0.04, 0.1)
    shade += rng.uniform(0, 0.5) * (cracks - 1)
    algae = ramp(fractal(rng, shape, 2 * size_px, 0.6), 0.5, 2)[..., None]
    bare, overgrown = tint(rng, (0.2, 0.17, 0.14), 0.12), tint(rng, (0.13, 0.14, 0.07), 0.25)
    colour = (bare + algae * (overgrown - bare)) * log_uniform(rng, 0.5, 1.5)
    return np.exp(shade)[..., None] * colour


def gravel(rng: Generator, shape: Shape, cell_m: float) -> np.ndarray:
    radius_px = max(log_uniform(rng, 0.03, 0.3) / cell_m, 1.5)
    count = int(min(shape[0] * shape[1] / radius_px**2 / 2.5, 2000 + shape[0] * shape[1] / 60))
    stones = np.full(shape, 40, np.uint8)
    sizes_px = radius_px * np.exp(rng.normal(0, 0.45, (count, 1))) * [2.4, 1.6]
    centres_px = rng.uniform(0, shape[::-1], (count, 2))
    greys = np.clip(rng.lognormal(4.5, rng.uniform(0.2, 0.5), count), 0, 255)
    for centre, size, grey in zip(centres_px, sizes_px, greys, strict=True):
        turn_deg = centre[0] * 997 % 180
        cv2.ellipse(stones, (centre + 0.2 * radius_px, size * 1.1, turn_deg), 20, -1)  # shadow
        cv2.ellipse(stones, (centre, size, turn_deg), grey, -1)
    shade = blur(stones / np.float32(100), 0.5) * np.exp(0.12 * fractal(rng, shape, radius_px, 0.7))
    return shade[..., None] * tint(rng, (0.3, 0.29, 0.26), 0.1) * log_uniform(rng, 0.6, 1.6)


def seagrass(rng: Generator, shape: Shape, cell_m: float) -> np.ndarray:
    tufts = fractal(rng, shape, log_uniform(rng, 0.1, 1) / cell_m, rng.uniform(0.7, 1.1))
    blades = cv2.blur(tufts, (int(rng.integers(1, 5)), int(rng.integers(1, 5))))
    colour = tint(rng, (0.04, 0.065, 0.03), 0.25) * log_uniform(rng, 0.5, 1.8)
    return np.exp(rng.uniform(0.15, 0.6) * blades)[..., None] * colour


def photo_patch(rng: Generator, shape: Shape, photos: Sequence[np.ndarray]) -> np.ndarray:
    """A turned and scaled part of one of the 8-bit photos, mirrored at its edges."""
    photo = photos[rng.integers(len(photos))]
    if rng.random() < 0.3:
        photo = cv2.resize(photo, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    if rng.random() < 0.5:  # unresampled, to keep the camera's own grain
        photo = np.rot90(photo, rng.integers(4))
        short_px = [(0, max(0, need - has)) for need, has in zip(shape, photo.shape, strict=False)]
        photo = np.pad(photo, [*short_px, (0, 0)], "reflect")
        top, left = (rng.integers(photo.shape[i] - shape[i] + 1) for i in (0, 1))
        return photo[top : top + shape[0], left : left + shape[1]]
    centre_px = rng.uniform(0.3, 0.7, 2) * photo.shape[1::-1]
    placing = cv2.getRotationMatrix2D(centre_px, rng.uniform(0, 360), log_uniform(rng, 0.7, 1.6))
    placing[:, 2] += np.array(shape[::-1]) / 2 - centre_px
    return cv2.warpAffine(
        photo, placing, shape[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )


def photographed(rng: Generator, shape: Shape, photos: Sequence[np.ndarray]) -> np.ndarray:
    """A photo's pattern in a bed's colours: the photo has its own water's cast."""
    linear = (photo_patch(rng, shape, photos) / np.float32(255) + 0.04) ** 2
    grey = linear.mean(axis=2, keepdims=True)
    linear = grey + rng.uniform(0.2, 1) * (linear - grey)
    colour = tint(rng, (0.25, 0.22, 0.17), 0.12) * log_uniform(rng, 0.35, 1.7)
    return linear / linear.mean(axis=(0, 1)) * colour


def mixed_bed(
    rng: Generator,
    shape: Shape,
    cell_m: float,
    photos: Sequence[np.ndarray] = (),
    every_material: bool = False,
) -> np.ndarray:
    """Sand with ragged patches of other materials."""
    albedo = sand(rng, shape, cell_m)
    chances = {"photo": 0.5 if photos else 0, gravel: 0.3, rock: 0.6, seagrass: 0.6}
    for material, chance in chances.items():
        if chance == 0 or not (every_material or rng.random() < chance):
            continue
        if callable(material):
            cover = material(rng, shape, cell_m)
        else:
            cover = photographed(rng, shape, photos)
        size_m, persistence, rarity = log_uniform(rng, 1, 10), rng.uniform(0.5, 0.8), 0.7
        if not every_material:
            rarity = rng.uniform(-0.3, 1.3) if callable(material) else rng.uniform(-2, 0.7)
        patches = fractal(rng, shape, size_m / cell_m, persistence)
        albedo += ramp(patches, rarity, log_uniform(rng, 0.08, 0.8))[..., None] * (cover - albedo)
    return np.minimum(albedo, 0.9, dtype=np.float32)
