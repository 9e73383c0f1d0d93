"""Random weather, water and cameras. Their variety decides how well a restorer generalises."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from bathyrestore.simulation.noise import log_uniform, tint
from bathyrestore.simulation.scene import Sky, Water
from bathyrestore.simulation.sensor import Sensor
from bathyrestore.simulation.waves import SeaState


def random_water(rng: Generator) -> Water:
    """Mostly clear sea; otherwise green coasts, brown rivers and silty lakes."""
    kind = rng.choice(["clear", "green", "brown"], p=[0.74, 0.14, 0.12])
    dissolved, turbidity = {
        "clear": ((0.004, 0.16), (0.004, 0.09)),
        "green": ((0.1, 1.2), (0.03, 0.5)),
        "brown": ((1.0, 6.0), (0.1, 6.0)),
    }[kind]
    return Water(
        log_uniform(rng, *dissolved),
        log_uniform(rng, *turbidity),
        log_uniform(rng, 0.05, 0.35),
        log_uniform(rng, 0.002, 0.025),
    )


def random_sea(rng: Generator, pixel_m: float) -> SeaState:
    shortest_m = pixel_m * log_uniform(rng, 1.2, 14)
    return SeaState(
        rms_slope=log_uniform(rng, 0.04, 0.22),
        peak_wavelength_m=shortest_m * log_uniform(rng, 1.5, 30),
        shortest_wavelength_m=shortest_m,
        spectral_tilt=rng.uniform(-0.4, 0.7),
        heading_deg=rng.uniform(0, 180),
        directionality=rng.uniform(0, 3),
        gustiness=rng.uniform(0, 0.4) * (rng.random() < 0.4),
        roughness=log_uniform(rng, 0.002, 0.04),
    )


def rippled_lagoon(rng: Generator, pixel_m: float) -> tuple[Water, SeaState]:
    """Clear water under steep wind ripples only a few pixels long."""
    water = Water(log_uniform(rng, 0.004, 0.2), log_uniform(rng, 0.004, 0.05), scatter_rad=0.002)
    shortest_m = pixel_m * rng.uniform(2, 6)
    return water, replace(
        random_sea(rng, pixel_m),
        rms_slope=rng.uniform(0.08, 0.22),
        shortest_wavelength_m=shortest_m,
        peak_wavelength_m=shortest_m * log_uniform(rng, 1.2, 5),
    )


def random_sky(rng: Generator, sight: np.ndarray, sea: SeaState, glittering: bool) -> Sky:
    """A sun placed so that glint along the line of sight ranges from none to sheets."""
    if rng.random() < 0.3 and not glittering:
        elevation_deg, azimuth_deg = rng.uniform(25, 70), rng.uniform(0, 360)
    else:
        slope, heading = (
            sea.rms_slope * rng.uniform(0.7, 2 if glittering else 3.5),
            rng.uniform(0, 2 * math.pi),
        )
        facet = np.array([slope * math.sin(heading), slope * math.cos(heading), 1])
        east, north, up = sight - 2 * facet * (sight @ facet) / (facet @ facet)
        elevation_deg = max(20, math.degrees(math.atan2(up, math.hypot(east, north))))
        azimuth_deg = math.degrees(math.atan2(east, north)) % 360
    overcast = rng.random() < 0.08
    hue = (1.0, 1.0, 1.05) if overcast or rng.random() < 0.3 else (0.7, 0.95, 1.4)
    red, green, blue = (tint(rng, hue, 0.08) * log_uniform(rng, 0.1, 1.0)).tolist()
    return Sky(
        sun_elevation_deg=elevation_deg,
        sun_azimuth_deg=azimuth_deg,
        sun_share=0.003 if overcast else rng.uniform(0.45, 0.9),
        radiance=(red, green, blue),
        aureole=log_uniform(rng, 0.03, 1.5) * (rng.random() < 0.7),
        cloud_contrast=rng.uniform(0.5, 3) * (overcast or rng.random() < 0.2),
        caustic_strength=rng.uniform(0.15, 1) * (rng.random() < 0.7),
        glint_limit=log_uniform(rng, 0.5, 100),
    )


def random_sensor(rng: Generator, radiance: np.ndarray) -> Sensor:
    """A camera that meters the scene, with or without a drone's heavy processing."""
    mean = radiance.mean(axis=(0, 1))
    exposure = min(log_uniform(rng, 0.09, 0.5) / mean.max(), 1.1 / np.percentile(radiance, 98))
    balance = (mean.mean() / mean) ** rng.uniform(0, 0.2) * tint(rng, (1, 1, 1), 0.04)
    red, green, blue = (exposure * balance).tolist()
    if rng.random() < 0.5:
        return Sensor(
            (red, green, blue),
            blur_px=rng.uniform(0, 0.45),
            bloom=rng.uniform(0, 0.02) * (rng.random() < 0.4),
            fringe=0,
            noise=rng.uniform(0.002, 0.014),
            jpeg_quality=int(rng.integers(85, 99)) if rng.random() < 0.3 else None,
        )
    east_px, south_px = rng.uniform(-4, 4, 2) * (rng.random() < 0.3)
    return Sensor(
        (red, green, blue),
        blur_px=rng.uniform(0.25, 1.0),
        bloom=log_uniform(rng, 0.005, 0.15),
        bloom_px=rng.uniform(1.2, 4),
        fringe=rng.uniform(0, 0.6),
        streak_px=(east_px, south_px),
        saturation=rng.uniform(0.75, 1.3),
        contrast=rng.uniform(-0.1, 0.6),
        shoulder=rng.uniform(0, 1),
        sharpening=rng.uniform(0, 1.3) * (rng.random() < 0.7),
        noise=log_uniform(rng, 0.002, 0.014),
        noise_grain_px=rng.uniform(0.4, 1),
        jpeg_quality=int(rng.integers(70, 99)) if rng.random() < 0.8 else None,
    )
