"""The part of a photo that can be matched: local contrast, with the glint weighted out."""

import cv2
import numpy as np

from bathyrestore.photogrammetry.filters import TINY, blur, weighted_blur

_NOISE_GREY_LEVELS = 0.3


def reduce_photo(
    pixels: np.ndarray, glint: np.ndarray, size_px: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean grey level of the clear pixels in each reduced pixel, and their share of it."""
    clear = cv2.erode((~glint).view(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) * clear
    total, share = (
        cv2.resize(layer.astype(np.float32), size_px, interpolation=cv2.INTER_AREA)
        for layer in (grey, clear)
    )
    return total / (share + TINY), share


def halve(grey: np.ndarray, clear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size_px = (grey.shape[1] // 2, grey.shape[0] // 2)
    total, share = (
        cv2.resize(blur(layer, 0.7), size_px, interpolation=cv2.INTER_AREA)
        for layer in (grey * clear, clear)
    )
    return total / (share + TINY), share


def local_contrast(grey: np.ndarray, weight: np.ndarray, sigma_px: float) -> np.ndarray:
    """Detail finer than `sigma_px`, scaled to unit variance around each pixel."""
    detail = grey - weighted_blur(grey, weight, sigma_px)
    variance = weighted_blur(detail * detail, weight, 2 * sigma_px)
    return np.clip(detail / np.sqrt(variance + _NOISE_GREY_LEVELS**2), -3, 3)
