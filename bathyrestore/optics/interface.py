"""Snell's and Fresnel's laws at the water surface. Vectors are (x, y, z) tuples, z up."""

import math

from numba import njit

SEAWATER_INDEX = 1.34

Vector = tuple[float, float, float]


@njit(cache=True, fastmath=True, inline="always")
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(cache=True, fastmath=True, inline="always")
def refract(ray: Vector, normal: Vector, index: float) -> Vector:
    """The unit ray in water, for a unit ray arriving from the air and an upward unit normal."""
    cos_air = -dot(ray, normal)
    bend = cos_air / index - math.sqrt(1 - (1 - cos_air**2) / index**2)
    return (
        ray[0] / index + bend * normal[0],
        ray[1] / index + bend * normal[1],
        ray[2] / index + bend * normal[2],
    )


@njit(cache=True, fastmath=True, inline="always")
def reflectance(cos_air: float, index: float) -> float:
    """The share of unpolarised light that the surface reflects."""
    cos_water = math.sqrt(1 - (1 - cos_air**2) / index**2)
    across = (cos_air - index * cos_water) / (cos_air + index * cos_water)
    along = (index * cos_air - cos_water) / (index * cos_air + cos_water)
    return 0.5 * (across**2 + along**2)
