"""Matching in object space: the height at which all views of a cell agree best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from bathyrestore.photogrammetry.filters import Window
from bathyrestore.photogrammetry.lattice import Lattice
from bathyrestore.photogrammetry.views import CONTRAST_STEPS, View

_STEP_PENALTY, _JUMP_PENALTY = 0.06, 0.8
_LEAST_BASE_SHARE = 0.06
_INDEPENDENT_SHARE = 0.15
"""Neighbouring pixels of a pyramid level are correlated; about this share of them count."""


@dataclass(frozen=True)
class Match:
    heights_m: np.ndarray
    correlation: np.ndarray
    """The weighted mean correlation of all pairs of views."""
    significance: np.ndarray
    """The correlation in standard deviations of what unrelated views would give. It is zero
    where the best height lies at an end of the search."""


def sweep(
    views: Sequence[View], lattice: Lattice, base_m: np.ndarray, steps: range, window: Window
) -> Match:
    """Tries heights that lie `steps` cells above the base."""
    offsets_m = lattice.cell_m * np.array(steps, np.float32)
    scores = np.empty((lattice.rows, len(offsets_m), lattice.columns), np.float32)
    pairs = np.empty_like(scores)
    for trial, offset_m in enumerate(offsets_m):
        scores[:, trial], pairs[:, trial] = _agreement(views, lattice, base_m + offset_m, window)

    # Two views agree by chance far more than ten, so each score counts by its number of pairs.
    merit = scores * np.sqrt(pairs / (pairs + 2))
    total = np.zeros_like(merit)
    _aggregate(merit, total)
    turned = np.zeros(merit.shape[::-1], np.float32)
    _aggregate(np.ascontiguousarray(merit.T), turned)
    best = (total + turned.T).argmax(axis=1)[:, None]

    inner = best.clip(1, len(offsets_m) - 2)
    below, peak, above = (np.take_along_axis(scores, inner + n, 1)[:, 0] for n in (-1, 0, 1))
    fraction = ((above - below) / np.maximum(2 * (2 * peak - above - below), 1e-3)).clip(-1, 1)
    heights_m = base_m + offsets_m[inner[:, 0]] + fraction * np.float32(lattice.cell_m)
    samples = 4 * np.pi * window.sigma_px**2 * np.take_along_axis(pairs, inner, 1)[:, 0]
    significance = np.arctanh(peak.clip(0, 0.95)) * np.sqrt(_INDEPENDENT_SHARE * samples)
    return Match(heights_m, peak, significance * (best == inner)[:, 0])


def view_count(views: Sequence[View], lattice: Lattice, heights_m: np.ndarray) -> np.ndarray:
    count = np.zeros(lattice.shape, np.uint8)
    for view in views:
        located = view.locate(lattice.part(view.cells), heights_m[view.cells])
        count[view.cells] += view.holds(*located)
    return count


def in_stereo(views: Sequence[View], lattice: Lattice, heights_m: np.ndarray) -> np.ndarray:
    """Where cameras look from far enough apart. Those at one place agree at any height."""
    low_m, high_m = (np.full((2, *lattice.shape), limit, np.float32) for limit in (np.inf, -np.inf))
    for view in views:
        seen = view.holds(*view.locate(lattice.part(view.cells), heights_m[view.cells]))
        place_m = np.array(view.packed[:2], np.float32)[:, None, None]
        for extreme, so_far_m in ((np.minimum, low_m), (np.maximum, high_m)):
            extreme(so_far_m[:, *view.cells], place_m, out=so_far_m[:, *view.cells], where=seen)
    flying_m = np.mean([view.packed[2] for view in views]) - heights_m
    return np.hypot(*(high_m - low_m).clip(0)) > _LEAST_BASE_SHARE * flying_m


def _agreement(
    views: Sequence[View], lattice: Lattice, heights_m: np.ndarray, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """The mean correlation and the weighted count of pairs, from sums over single views."""
    sums = np.zeros((5, *lattice.shape), np.float32)
    for view in views:
        seen = view.read(*view.locate(lattice.part(view.cells), heights_m[view.cells]))
        _add_view(seen, view.cells[0].start, view.cells[1].start, sums)
    weight, weight_squares, value, value_squares, energy = sums
    pairs = window(weight * weight - weight_squares).clip(0) / 2
    products = window(value * value - value_squares)
    return products / (window(weight * energy - value_squares) + 0.02 * CONTRAST_STEPS**2), pairs


@njit(cache=True, fastmath=True, nogil=True)
def _add_view(seen: np.ndarray, top: int, left: int, sums: np.ndarray) -> None:
    for row in range(seen.shape[0]):
        for column in range(seen.shape[1]):
            value = np.float32(seen[row, column, 0]) - np.float32(128)
            weight = np.float32(seen[row, column, 1]) * np.float32(1 / 255)
            weighted = weight * value
            sums[0, top + row, left + column] += weight
            sums[1, top + row, left + column] += weight * weight
            sums[2, top + row, left + column] += weighted
            sums[3, top + row, left + column] += weighted * weighted
            sums[4, top + row, left + column] += weighted * value


@njit(cache=True, fastmath=True, nogil=True)
def _aggregate(merit: np.ndarray, total: np.ndarray) -> None:
    """Semi-global matching (Hirschmüller 2008) down and up the rows of (rows, trials, columns)."""
    rows, trials, columns = merit.shape
    paths = np.empty((2, trials, columns), np.float32)
    best = np.empty(columns, np.float32)
    for direction in range(2):
        for step in range(rows):
            row = rows - 1 - step if direction else step
            before, now = paths[step % 2], paths[1 - step % 2]
            for trial in range(trials):
                lower, upper = max(trial - 1, 0), min(trial + 1, trials - 1)
                for column in range(columns):
                    gain = merit[row, trial, column]
                    if step:
                        beside = max(before[lower, column], before[upper, column]) - _STEP_PENALTY
                        came = max(before[trial, column], beside) - best[column]
                        gain += max(came, -_JUMP_PENALTY)
                    now[trial, column] = gain
                    total[row, trial, column] += gain
            for trial in range(trials):
                for column in range(columns):
                    best[column] = (
                        max(best[column], now[trial, column]) if trial else now[0, column]
                    )
