"""Each photo's displacement against the consensus of the others, and the heights that follow.

A wrong height displaces every view along its own line of sight. Waves displace each view at
random. So the displacement of each view is tracked, the part that one height explains goes to the
height, and the rest is taken out of the view before it is matched again.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from bathyrestore.photogrammetry.denoise import Denoised, denoise
from bathyrestore.photogrammetry.filters import TINY, blur, enlarge, shrink
from bathyrestore.photogrammetry.lattice import Lattice, scaled
from bathyrestore.photogrammetry.views import CONTRAST_STEPS, View, magnified

SAMPLES_PER_CELL = 2
_TRACKING_CELLS = 1.5
_STIFFNESS = 0.1
"""Draws a displacement towards zero where the texture cannot tell it."""
_NOISE_FLOOR = 0.15
_WAVE_VARIANCE = 0.005
"""For a square metre of depth, in the units of the tracking variance."""


class Track:
    """One view's displacement over its cells: (east, north) on the bed, in metres."""

    def __init__(self, view: View, lattice: Lattice, heights_m: np.ndarray) -> None:
        self.view, self.cells = view, view.cells
        self.samples = scaled(view.cells, SAMPLES_PER_CELL)
        self._lattice = part = lattice.part(view.cells)
        heights_m, step_m = heights_m[view.cells], np.float32(lattice.cell_m)
        here = np.array(view.locate(part, heights_m))
        east, north, up = (
            (np.array(view.locate(part.moved(east_m, north_m), heights_m + up_m)) - here) / step_m
            for east_m, north_m, up_m in step_m * np.eye(3, dtype=np.float32)
        )
        self._east, self._north = east, north
        along = np.array([up[0] * north[1] - up[1] * north[0], up[1] * east[0] - up[0] * east[1]])
        self.parallax = (along / (east[0] * north[1] - east[1] * north[0] + TINY)).clip(-2, 2)
        """The displacement that a metre of height causes."""
        self.shift_m = np.zeros_like(here)
        self.trust = np.ones(part.shape, np.float32)
        """High where the view agrees with the consensus."""
        self.weight = np.ones(part.shape, np.float32)
        """The inverse variance of the displacement, up to a factor."""

    @property
    def shift_px(self) -> np.ndarray:
        return self._east * self.shift_m[0] + self._north * self.shift_m[1]

    def look(self, heights_m: np.ndarray) -> None:
        """Sample the view where its displacement says that each piece of bed appears."""
        located = self.view.locate(self._lattice, heights_m[self.cells]) + self.shift_px
        contrast, clear, *_ = cv2.split(self.view.read(*magnified(located, SAMPLES_PER_CELL)))
        self.contrast = (contrast - np.float32(128)) * np.float32(1 / CONTRAST_STEPS)
        self.clear = clear * np.float32(1 / 255)

    def follow(self, consensus: Sequence[np.ndarray], wave_variance: np.ndarray) -> None:
        """One Lucas-Kanade step towards the consensus, given with its slopes for a cell."""
        cell_m = np.float32(self._lattice.cell_m)
        target, east, north = (layer[self.samples] for layer in consensus)
        error = target - self.contrast
        weighted_east, weighted_north = self.clear * east, self.clear * north
        ee, en, nn, e, n, squares, clear = (
            shrink(product, SAMPLES_PER_CELL)
            for product in (
                weighted_east * east, weighted_east * north, weighted_north * north,
                weighted_east * error, weighted_north * error, self.clear * error * error,
                self.clear,
            )
        )  # fmt: skip
        x, y = self.shift_m / cell_m
        e, n = e + ee * x + en * y, n + en * x + nn * y
        ee, en, nn, e, n = (blur(layer, _TRACKING_CELLS) for layer in (ee, en, nn, e, n))
        self.trust = 1 / (blur(squares, 2) / (blur(clear, 2) + TINY) + _NOISE_FLOOR)
        information = (ee + nn) * self.trust**2
        self.weight = information / (1 + wave_variance[self.cells] * information)
        ee += _STIFFNESS
        nn += _STIFFNESS
        self.shift_m = np.array([nn * e - en * n, ee * n - en * e]) * (cell_m / (ee * nn - en * en))


def refine(
    views: Sequence[View],
    lattice: Lattice,
    heights_m: np.ndarray,
    depth_m: np.ndarray,
    guides: Sequence[np.ndarray],
    rounds: int,
) -> tuple[Denoised, list[Track]]:
    tracks = [Track(view, lattice, heights_m) for view in views]
    wave_variance = _WAVE_VARIANCE * depth_m**2
    for _ in range(rounds):
        consensus = _consensus(tracks, heights_m)
        for track in tracks:
            track.follow(consensus, wave_variance)
        rise_m, phantom_m, strength, mean_shift_m, mean_parallax = _intersect(tracks, lattice)
        denoised = denoise(heights_m + rise_m, phantom_m, strength, guides)
        rise_m, heights_m = denoised.heights_m - heights_m, denoised.heights_m
        common_m = mean_shift_m - mean_parallax * rise_m
        for track in tracks:
            track.shift_m -= track.parallax * rise_m[track.cells] + common_m[:, *track.cells]
    return denoised, tracks


def _consensus(tracks: Sequence[Track], heights_m: np.ndarray) -> list[np.ndarray]:
    """The mean of the views, and its slopes to the east and north."""
    total, weight = np.zeros((2, *np.multiply(heights_m.shape, SAMPLES_PER_CELL)), np.float32)
    for track in tracks:
        track.look(heights_m)
        share = track.clear * enlarge(track.trust, SAMPLES_PER_CELL)
        cv2.accumulateProduct(share, track.contrast, total[track.samples])
        weight[track.samples] += share
    mean, scale = total / (weight + np.float32(0.02)), SAMPLES_PER_CELL / 8
    return [mean, cv2.Sobel(mean, -1, 1, 0, scale=scale), cv2.Sobel(mean, -1, 0, 1, scale=-scale)]


def _intersect(tracks: Sequence[Track], lattice: Lattice) -> tuple[np.ndarray, ...]:
    """Least squares in each cell for a rise and a displacement common to all views.

    The phantom is the rise that the displacements across the lines of sight would give. No relief
    causes those, so it is a sample of the noise.
    """
    sums = np.zeros((8, *lattice.shape), np.float32)
    for track in tracks:
        part, pull = sums[:, *track.cells], track.weight * track.parallax
        part[0] += track.weight
        part[1:3] += pull
        part[3:5] += track.weight * track.shift_m
        part[5] += _dot(pull, track.parallax)
        part[6] += _dot(pull, track.shift_m)
        part[7] += _cross(pull, track.shift_m)
    pull = sums[1:3]
    mean_parallax, mean_shift_m = pull / (sums[0] + TINY), sums[3:5] / (sums[0] + TINY)
    strength = (sums[5] - _dot(pull, mean_parallax)).clip(0) + np.float32(1e-3)
    rise_m = (sums[6] - _dot(pull, mean_shift_m)) / strength
    phantom_m = (sums[7] - _cross(pull, mean_shift_m)) / strength
    return rise_m, phantom_m, strength, mean_shift_m, mean_parallax


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1]


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[1] - a[1] * b[0]
