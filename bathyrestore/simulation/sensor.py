"""From radiance to the 8-bit picture that a drone's camera stores."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from bathyrestore.simulation.noise import blur
from bathyrestore.simulation.scene import Colour


@dataclass(frozen=True)
class Sensor:
    gain: Colour = (1.8, 1.8, 1.8)
    """Exposure and white balance."""
    blur_px: float = 0.4
    bloom: float = 0.02
    """Share of a glint's light that the lens spreads into a halo."""
    bloom_px: float = 2.5
    fringe: float = 0.1
    """How much wider red and blue focus than green, which rims glints in purple."""
    streak_px: tuple[float, float] = (0.0, 0.0)
    """How far glints move during the exposure."""
    saturation: float = 1.0
    contrast: float = 0.0
    shoulder: float = 0.0
    """0 clips highlights abruptly, and 1 rolls them off."""
    sharpening: float = 0.0
    noise: float = 0.006
    noise_grain_px: float = 0.0
    jpeg_quality: int | None = None


def flare(sensor: Sensor, glint: np.ndarray) -> np.ndarray:
    """Glint as the lens spreads it, in RGB."""
    if any(sensor.streak_px):
        trail = np.zeros((9, 9), np.float32)
        east, south = np.round(np.array(sensor.streak_px) / 2).astype(int)
        cv2.line(trail, (4 - east, 4 - south), (4 + east, 4 + south), 1.0)
        glint = cv2.filter2D(glint, -1, trail / trail.sum())
    halo = sensor.bloom * (blur(glint, sensor.bloom_px) + 0.5 * blur(glint, 3 * sensor.bloom_px))
    rim = sensor.fringe * (blur(glint, 0.7 + sensor.blur_px) - glint)
    return np.dstack([glint + halo + 0.9 * rim, glint + halo, glint + halo + rim])


def develop(sensor: Sensor, radiance: np.ndarray, rng: Generator | None) -> np.ndarray:
    """The stored picture. Without `rng` it is free of noise and compression."""
    light = np.maximum(blur(radiance, sensor.blur_px) * np.array(sensor.gain, np.float32), 0)
    if sensor.shoulder:
        light = cv2.addWeighted(
            np.minimum(light, 1), 1 - sensor.shoulder, np.tanh(light), sensor.shoulder, 0
        )
    tone: np.ndarray = cv2.pow(np.minimum(light, 1), 1 / 2.2)
    tone += sensor.contrast * tone * (1 - tone) * (2 * tone - 1)
    tone = cv2.transform(tone, sensor.saturation * np.eye(3) + (1 - sensor.saturation) / 3)
    if rng:
        grain: np.ndarray = rng.standard_normal(tone.shape, np.float32)
        if sensor.noise_grain_px:  # demosaicing and denoising leave coarse, mostly grey grain
            grain = blur(cv2.transform(grain, 0.7 * np.eye(3) + 0.7), sensor.noise_grain_px)
        tone += sensor.noise * grain * (light < 1.5)
    if sensor.sharpening:
        tone += sensor.sharpening * (tone - blur(tone, 1.0))
    picture = np.clip(tone * 255 + 0.5, 0, 255).astype(np.uint8)
    if rng and sensor.jpeg_quality:
        options = [cv2.IMWRITE_JPEG_QUALITY, sensor.jpeg_quality]
        stored = cv2.imencode(".jpg", picture[..., ::-1], options)[1]
        picture = np.asarray(cv2.imdecode(stored, cv2.IMREAD_COLOR_RGB))
    return picture
