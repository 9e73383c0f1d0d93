"""Pictures folded into cells of 4 x 4 pixels, the form in which our networks see them.

A convolution over cells costs a sixteenth of one over pixels, and folding 8-bit data here is
quicker than folding floats inside the network.
"""

import cv2
import numpy as np

CELL_PX = 4
CELL_AREA = CELL_PX**2
SIZE_MULTIPLE_PX = 32


def fold(images: np.ndarray) -> np.ndarray:
    """(n, rows, columns[, bands]) to (n, bands x 16, rows / 4, columns / 4)."""
    count, rows, columns = len(images), images.shape[1] // CELL_PX, images.shape[2] // CELL_PX
    cells = images.reshape(count, rows, CELL_PX, columns, CELL_PX, -1)
    return cells.transpose(0, 5, 2, 4, 1, 3).reshape(count, -1, rows, columns)


def unfold(cells: np.ndarray) -> np.ndarray:
    """The inverse of `fold`, always with a band axis."""
    count, _, rows, columns = cells.shape
    planes = cells.reshape(count, -1, CELL_PX, CELL_PX, rows, columns).transpose(0, 2, 3, 1, 4, 5)
    images = np.empty((count, rows, CELL_PX, columns * CELL_PX * planes.shape[3]), cells.dtype)
    for n, down in np.ndindex(count, CELL_PX):  # several times quicker than numpy's transpose
        across = [plane for bands in planes[n, down] for plane in bands]
        images[n, :, down] = cv2.merge(across).reshape(rows, -1)
    return images.reshape(count, rows * CELL_PX, columns * CELL_PX, -1)


def whiteness(images: np.ndarray) -> np.ndarray:
    """The darkest of red, green and blue: high only where a pixel is both bright and pale."""
    red, green, blue = cv2.split(images.reshape(-1, *images.shape[-2:]))
    return cv2.min(cv2.min(red, green), blue).reshape(images.shape[:-1])


def detector_cells(images: np.ndarray) -> np.ndarray:
    """What the detector sees of 8-bit RGB: each pixel's whiteness, and each cell's colour."""
    count, rows, columns, _ = images.shape
    colour = images.reshape(-1, columns, 3)
    for _ in range(2):  # OpenCV has a fast path for halving
        colour = cv2.resize(colour, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    planes = colour.reshape(count, rows // CELL_PX, columns // CELL_PX, 3).transpose(0, 3, 1, 2)
    return np.concatenate([fold(whiteness(images)), planes], axis=1)
