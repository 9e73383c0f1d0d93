"""Finding sun glint."""

import numpy as np


def find_glint(pixels: np.ndarray) -> np.ndarray:
    """True on glint, for a whole RGB photo (uint8 or uint16)."""
    return pixels.min(axis=2) > 0.8 * np.iinfo(pixels.dtype).max
