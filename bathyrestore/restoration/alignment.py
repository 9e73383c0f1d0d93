"""Bringing one band of a multi-lens capture into the frame of another."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from bathyrestore.io.canvas import ArrayCanvas, Band, Bands

WINDOW_PX = 128
FEWEST_WINDOWS = 4
LEAST_RESPONSE = 0.15
AGREEMENT_PX = 1.5
_POWERS = [(i, j) for i in range(4) for j in range(4 - i)]
_DAMPING = np.diag([0.1 if i + j > 1 else 1e-3 for i, j in _POWERS])


def align(moving: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """`moving` as `fixed`'s lens would see it, and where it covers that frame. None if unrelated.

    Lenses differ in aim, scale and distortion, so local shifts are fitted with a cubic.
    """
    rows, columns = fixed.shape
    moving = cv2.resize(moving.astype(np.float32), (columns, rows))
    fixed_detail, moving_detail = _detail(fixed), _detail(moving)
    frame = np.dstack(np.meshgrid(np.arange(columns), np.arange(rows))).astype(np.float32)
    sources = frame + np.array(_shift_px(fixed_detail, moving_detail)[:2], np.float32)
    places = np.array(
        [
            (x, y)
            for y in np.linspace(0, rows - WINDOW_PX, 8).astype(int)
            for x in np.linspace(0, columns - WINDOW_PX, 10).astype(int)
        ]
    )
    windows = [np.s_[y : y + WINDOW_PX, x : x + WINDOW_PX] for x, y in places.clip(0)]
    terms = _cubic_terms((places + WINDOW_PX / 2) / (columns, rows))
    coarse = _cubic_terms(np.dstack(np.meshgrid(*[(np.arange(64) + 0.5) / 64] * 2)))
    for _ in range(2):  # the second pass sees windows that are no longer turned or stretched
        warped = cv2.remap(moving_detail, sources, None, cv2.INTER_LINEAR)
        found = np.array([_shift_px(fixed_detail[w], warped[w]) for w in windows])
        shifts_px, clear = found[:, :2], found[:, 2] > LEAST_RESPONSE
        agree = clear
        for tolerance_px in (24, 12, 6, 3, AGREEMENT_PX):
            # Damped, so that it stays tame where glint-free water gives no shift.
            known = terms[agree]
            cubic = np.linalg.solve(known.T @ known + _DAMPING, known.T @ shifts_px[agree])
            agree = clear & (np.linalg.norm(terms @ cubic - shifts_px, axis=1) < tolerance_px)
        if agree.sum() < FEWEST_WINDOWS:
            return None
        sources += cv2.resize((coarse @ cubic).astype(np.float32), (columns, rows))
    covered = ((sources >= 0) & (sources <= (columns - 1, rows - 1))).all(axis=2)
    return cv2.remap(moving, sources, None, cv2.INTER_LINEAR), np.asarray(covered)


def _detail(band: np.ndarray) -> np.ndarray:
    level = np.log1p(np.maximum(band, 0), dtype=np.float32)
    return level - cv2.blur(level, (15, 15))


def _shift_px(fixed: np.ndarray, moving: np.ndarray) -> tuple[float, float, float]:
    """Right, down, and the strength of the match."""
    taper = cv2.createHanningWindow(fixed.shape[::-1], cv2.CV_32F)
    (right, down), response = cv2.phaseCorrelate(fixed * taper, moving * taper)
    return right, down, response


def _cubic_terms(places: np.ndarray) -> np.ndarray:
    x, y = 2 * places[..., 0] - 1, 2 * places[..., 1] - 1
    return np.stack([x**i * y**j for i, j in _POWERS], axis=-1)


def guided_canvas(
    own: tuple[np.ndarray, Band], guides: Sequence[tuple[np.ndarray, Band]]
) -> ArrayCanvas | None:
    """A band in its own frame, which its lens tags describe, with other bands brought into it."""
    pixels, band = own
    layers, bands = [pixels], [band]
    for guide_pixels, guide in guides:
        if (aligned := align(guide_pixels, pixels)) is None:
            return None
        values, covered = aligned
        # Along the edge that the other lens misses, this band stands in for it.
        ranks = np.linspace(0, 1, 101)
        levels = [np.quantile(layer[covered][::17], ranks) for layer in (pixels, values)]
        values[~covered] = np.interp(pixels[~covered], *levels)
        layers.append(values.round().astype(pixels.dtype))
        bands.append(replace(guide, guide=True))
    return ArrayCanvas(np.dstack(layers), Bands(bands))
