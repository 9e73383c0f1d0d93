"""Keeping as much of the relief as stands above the noise, scale by scale and place by place."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bathyrestore.photogrammetry.filters import TINY, blur, local_plane

_SCALES_CELLS = (0.7, 1.4, 2.8, 5.6, 11.0)
_NOISE_MARGIN = 1.5
_LEAST_GAIN = 0.02


@dataclass(frozen=True)
class Denoised:
    heights_m: np.ndarray
    noise_m: np.ndarray
    """What the same filter leaves of the sample of noise."""
    lost_m2: np.ndarray
    """The variance of the relief that was measured, but filtered out with the noise."""


def denoise(
    heights_m: np.ndarray, noise_m: np.ndarray, weight: np.ndarray, guides: Sequence[np.ndarray]
) -> Denoised:
    """A local Wiener filter, given a sample of noise like that in the heights.

    Rock often stands on sand, so the part of each scale that follows the guides (the ground's
    colours) is kept whole. Its amplitude is fitted to the measured heights, and is zero where
    colour and relief are unrelated.
    """
    totals = [blur(weight, sigma) + TINY for sigma in _SCALES_CELLS]

    def bands(image: np.ndarray) -> list[np.ndarray]:
        weighted = image * weight
        means = [blur(weighted, s) / total for s, total in zip(_SCALES_CELLS, totals, strict=True)]
        return [*(fine - coarse for fine, coarse in pairwise(means)), means[-1]]

    trend_m = local_plane(heights_m, weight, _SCALES_CELLS[-1])
    relief, noise = bands(heights_m - trend_m), bands(noise_m)
    colours = [bands(guide - blur(guide, _SCALES_CELLS[-1])) for guide in guides]
    kept_m, passed_m, lost_m2 = trend_m + relief[-1], noise[-1], np.zeros_like(trend_m)
    for band, sigma in enumerate(_SCALES_CELLS[:-1]):
        guided_m = _fit(relief[band], [c[band] for c in colours], weight, 24 + 3 * sigma)
        rest_m, around = relief[band] - guided_m, 6 + 3 * sigma
        total = blur(weight, around) + TINY
        rest_m2, noise_m2 = (blur(weight * m * m, around) / total for m in (rest_m, noise[band]))
        gain = (1 - _NOISE_MARGIN * noise_m2 / (rest_m2 + TINY)).clip(_LEAST_GAIN, 1)
        kept_m += guided_m + gain * rest_m
        passed_m += gain * noise[band]
        lost_m2 += (1 - gain) ** 2 * rest_m2
    return Denoised(kept_m, passed_m, lost_m2)


def _fit(
    target: np.ndarray, guides: list[np.ndarray], weight: np.ndarray, sigma_cells: float
) -> np.ndarray:
    """The local least-squares fit of the guides to the target, by Gram-Schmidt."""
    fitted = np.zeros_like(target)
    while guides:
        guide = guides.pop(0)
        weighted = weight * guide
        unit = guide / (blur(weighted * guide, sigma_cells) + TINY)
        fitted += unit * blur(weighted * (target - fitted), sigma_cells)
        guides = [other - unit * blur(weighted * other, sigma_cells) for other in guides]
    return fitted
