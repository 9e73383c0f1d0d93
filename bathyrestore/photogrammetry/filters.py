"""Weighted smoothing of float32 images and height grids."""

import cv2
import numpy as np

TINY = np.float32(1e-12)


def blur(image: np.ndarray, sigma_px: float) -> np.ndarray:
    """A Gaussian, whose cost does not grow with its width."""
    factor = int(sigma_px / 2)
    if factor < 2:
        return cv2.GaussianBlur(image, (2 * int(2.5 * sigma_px + 0.75) + 1,) * 2, sigma_px)
    rows, columns = image.shape[:2]
    padded = cv2.copyMakeBorder(image, 0, -rows % factor, 0, -columns % factor, cv2.BORDER_REFLECT)
    small = blur(shrink(padded, factor), float(np.sqrt((sigma_px / factor) ** 2 - 0.25)))
    return enlarge(small, factor)[:rows, :columns]


def shrink(image: np.ndarray, factor: int) -> np.ndarray:
    """Block means. Each side is a multiple of the factor."""
    size = (image.shape[1] // factor, image.shape[0] // factor)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def enlarge(image: np.ndarray, factor: int) -> np.ndarray:
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_LINEAR)


def weighted_blur(image: np.ndarray, weight: np.ndarray, sigma_px: float) -> np.ndarray:
    return blur(image * weight, sigma_px) / (blur(weight, sigma_px) + TINY)


class Window:
    """A Gaussian whose width differs from cell to cell, blended from a few fixed widths."""

    def __init__(self, sigma_px: np.ndarray) -> None:
        self.sigma_px = sigma_px
        step = np.log2(sigma_px) * 1.5
        steps = range(int(np.floor(step.min())), int(np.ceil(step.max())) + 1)
        self._parts = [(2 ** (n / 1.5), np.maximum(1 - abs(step - n), 0)) for n in steps]

    def __call__(self, image: np.ndarray) -> np.ndarray:
        total = np.zeros_like(image)
        for sigma_px, share in self._parts:
            cv2.accumulateProduct(blur(image, sigma_px), share, total)
        return total


def local_plane(image: np.ndarray, weight: np.ndarray, sigma_px: float) -> np.ndarray:
    """The value of a plane fitted around each pixel. Unlike a mean, it is unbiased on a slope
    where the data end."""
    y, x = np.indices(image.shape, np.float32) - np.array(image.shape, "f4")[:, None, None] / 2
    offset = np.float32(np.median(image[::8, ::8]))
    z, total = image - offset, blur(weight, sigma_px) + TINY
    mean_x, mean_y, mean_z, xx, xy, yy, xz, yz = (
        blur(weight * layer, sigma_px) / total
        for layer in (x, y, z, x * x, x * y, y * y, x * z, y * z)
    )
    ridge = 0.02 * sigma_px**2
    xx, yy = (xx - mean_x**2).clip(0) + ridge, (yy - mean_y**2).clip(0) + ridge
    xy, xz, yz = xy - mean_x * mean_y, xz - mean_x * mean_z, yz - mean_y * mean_z
    rise = (yy * xz - xy * yz) * (x - mean_x) + (xx * yz - xy * xz) * (y - mean_y)
    return offset + mean_z + rise / np.maximum(xx * yy - xy * xy, ridge**2)


def fill_gaps(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Continues the known values smoothly. For search ranges and filters, never for results."""
    if known.all() or not known.any():
        return np.nan_to_num(image)
    size = ((image.shape[1] + 1) // 2, (image.shape[0] + 1) // 2)
    total, weight = (
        cv2.resize(layer, size, interpolation=cv2.INTER_AREA)
        for layer in (np.where(known, image, np.float32(0)), known.astype(np.float32))
    )
    coarse = fill_gaps(total / (weight + TINY), weight > 0)
    return np.where(known, image, cv2.resize(blur(coarse, 0.7), image.shape[::-1]))
