"""The frame camera. Its x points right, y down and z forward; pixel corners are integers."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Lens:
    """Brown's model, with OpenCV's coefficients."""

    width_px: int
    height_px: int
    focal_px: float
    cx_px: float
    cy_px: float
    k1: float = 0.0
    k2: float = 0.0
    p1: float = 0.0
    p2: float = 0.0
    k3: float = 0.0

    def rays(self, pixels_px: np.ndarray) -> np.ndarray:
        """Camera-frame directions (x, y, 1) through pixel positions of shape (..., 2)."""
        centred = (pixels_px.reshape(-1, 1, 2) - (self.cx_px, self.cy_px)) / self.focal_px
        coefficients = np.array([self.k1, self.k2, self.p1, self.p2, self.k3])
        plane = cv2.undistortPoints(centred, np.eye(3), coefficients).reshape(pixels_px.shape)
        return np.concatenate([plane, np.ones_like(plane[..., :1])], axis=-1)


@dataclass(frozen=True)
class Camera:
    lens: Lens
    centre_m: np.ndarray
    world_to_camera: np.ndarray

    def rays(self, pixels_px: np.ndarray) -> np.ndarray:
        """World directions, not of unit length."""
        return self.lens.rays(pixels_px) @ self.world_to_camera
