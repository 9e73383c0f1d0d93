"""The frame camera. Its x points right, y down and z forward; pixel corners are integers."""

from dataclasses import dataclass, replace
from functools import cached_property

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

    @property
    def parameters(self) -> tuple[float, ...]:
        return (self.focal_px, self.cx_px, self.cy_px, self.k1, self.k2, self.p1, self.p2, self.k3)

    def with_parameters(self, parameters: np.ndarray) -> "Lens":
        return Lens(self.width_px, self.height_px, *parameters.tolist())

    def resized(self, width_px: int, height_px: int) -> "Lens":
        """The lens of the same photo at another size."""
        across, down = width_px / self.width_px, height_px / self.height_px
        return replace(
            self, width_px=width_px, height_px=height_px, focal_px=self.focal_px * across,
            cx_px=self.cx_px * across, cy_px=self.cy_px * down,
        )  # fmt: skip

    @cached_property
    def _radii(self) -> tuple[np.ndarray, np.ndarray]:
        """True and distorted radii in focal lengths, to just beyond the corners or to a fold."""
        true = np.linspace(0, 3, 3001)
        bent = true * (1 + true**2 * (self.k1 + true**2 * (self.k2 + true**2 * self.k3)))
        corner = 0.55 * np.hypot(self.width_px, self.height_px) / self.focal_px
        beyond = (bent[:-1] > corner) | (np.diff(bent) <= 0)
        count = int(beyond.argmax()) + 1 if beyond.any() else len(true)
        return true[:count], bent[:count]

    @property
    def reach(self) -> float:
        """The tangent of the widest angle at which the model holds."""
        return float(self._radii[0][-1])

    def rays(self, pixels_px: np.ndarray) -> np.ndarray:
        """Camera-frame directions (x, y, 1) through pixel positions of shape (..., 2)."""
        true, bent = self._radii
        seen_x = (pixels_px[..., 0] - self.cx_px) / self.focal_px
        seen_y = (pixels_px[..., 1] - self.cy_px) / self.focal_px
        x = y = np.zeros(())
        for _ in range(4 if self.p1 or self.p2 else 1):
            r2 = x * x + y * y
            radial_x = seen_x - 2 * self.p1 * x * y - self.p2 * (r2 + 2 * x * x)
            radial_y = seen_y - 2 * self.p2 * x * y - self.p1 * (r2 + 2 * y * y)
            radius = np.sqrt(radial_x**2 + radial_y**2) + 1e-12
            scale = np.interp(radius, bent, true) / radius
            x, y = radial_x * scale, radial_y * scale
        return np.stack([x, y, np.ones_like(x)], axis=-1)


@dataclass(frozen=True)
class Camera:
    lens: Lens
    centre_m: np.ndarray
    world_to_camera: np.ndarray

    def rays(self, pixels_px: np.ndarray) -> np.ndarray:
        """World directions, not of unit length."""
        return self.lens.rays(pixels_px) @ self.world_to_camera

    @property
    def tilt_deg(self) -> float:
        """The angle between the optical axis and straight down."""
        return float(np.degrees(np.arccos(np.clip(-self.world_to_camera[2, 2], -1, 1))))
