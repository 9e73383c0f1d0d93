"""A photo's pixels, in their stored orientation: rows, columns, RGB; uint8 or uint16."""

from pathlib import Path

import cv2
import numpy as np

from bathyrestore.errors import InputError


def read_pixels(path: Path) -> np.ndarray:
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    content = np.fromfile(path, np.uint8)
    pixels = cv2.imdecode(content, flags) if content.size else None
    if pixels is None:
        raise InputError(f"{path} is not a readable image; copy it from the card again.")
    return pixels


def to_8_bit(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.dtype == np.uint8 else (pixels >> 8).astype(np.uint8)
