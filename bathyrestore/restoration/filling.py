"""Filling holes with the colour around them, and never with texture."""

import cv2
import numpy as np

LEVELS = 5
"""The fill draws on pixels up to about 64 px away."""


def fill(pixels: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """A copy in which holes take a smooth blend of the nearest other pixels."""
    if not hole.any() or hole.all():
        return pixels
    known = np.where(hole[..., None], 0, pixels).astype(np.float32)
    estimate = _spread(known, (~hole).astype(np.float32), LEVELS)[hole]
    filled = pixels.copy()
    filled[hole] = estimate if pixels.dtype.kind == "f" else estimate.round()
    return filled


def _spread(sums: np.ndarray, weights: np.ndarray, levels: int) -> np.ndarray:
    if levels == 0:
        wide = sums.sum(axis=(0, 1)) / weights.sum()
    else:
        halved = np.atleast_3d(cv2.pyrDown(sums)), cv2.pyrDown(weights)
        wide = np.atleast_3d(cv2.pyrUp(_spread(*halved, levels - 1), dstsize=weights.shape[::-1]))
    if levels == LEVELS:
        return wide
    trust = 0.1 if levels else 1e-4
    return (sums + trust * wide) / (weights[..., None] + trust)
