"""Axes, colour ramps and images for the page's SVG figures, which `figures.html` draws."""

import base64
import io
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

# ColorBrewer's YlGnBu and RdBu, and Okabe and Ito's colours: all safe for colour-blind readers.
DEPTH_COLOURS = "#ffffd9 #edf8b1 #c7e9b4 #7fcdbb #41b6c4 #1d91c0 #225ea8 #253494 #081d58"
ERROR_COLOURS = "#2166ac #4393c3 #92c5de #d1e5f0 #f7f7f7 #fddbc7 #f4a582 #d6604d #b2182b"
SERIES_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
LAND, MISSED, CHECKED, UNCHECKED, BLANK = "#cbbfa6", "#d55e00", "#0072b2", "#b5d8ee", "#d5dadf"
GREY = "#9aa5ae"


def round_step(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20... that is at least this."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= least * (1 - 1e-9))


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start_px: float = 0
    end_px: float = 1
    label: str = ""
    most_ticks: int = 7

    def __call__(self, values: np.ndarray | float) -> np.ndarray:
        share = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return (self.start_px + share * (self.end_px - self.start_px)).round(1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        step = round_step((self.high - self.low) / self.most_ticks)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        values = [n * step for n in range(first, last + 1)]
        return [(float(self(value)), f"{value:.10g}".replace("-", "−")) for value in values]


def rounded_range(low: float, high: float, steps: int = 8) -> tuple[float, float]:
    step = round_step(max(high - low, 0.02) / steps)
    first = math.floor(low / step)
    return first * step, max(math.ceil(high / step), first + 1) * step


@dataclass(frozen=True)
class Ramp:
    colours: str
    low: float
    high: float
    label: str

    @property
    def axis(self) -> Axis:
        return Axis(self.low, self.high, 10, 230, self.label, 6)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Indices into `palette`; 0 where a value is NaN."""
        share = np.clip((values - self.low) / (self.high - self.low), 0, 1)
        return np.nan_to_num(2.5 + share * 126).astype(np.uint8)

    @property
    def palette(self) -> list[str]:
        """Nothing, land, and then the ramp."""
        stops = np.array([list(bytes.fromhex(colour[1:])) for colour in self.colours.split()])
        places = np.linspace(0, len(stops) - 1, 127)
        shades = np.transpose([np.interp(places, range(len(stops)), part) for part in stops.T])
        return [BLANK, LAND, *(f"#{shade.tobytes().hex()}" for shade in shades.astype(np.uint8))]


def png_uri(indices: np.ndarray, palette: list[str]) -> str:
    """Index 0 is transparent."""
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(bytes.fromhex("".join(colour[1:] for colour in palette)))
    encoded = io.BytesIO()
    image.save(encoded, "PNG", transparency=0, compress_level=3)
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def line_path(x_px: np.ndarray, y_px: np.ndarray) -> str:
    """Broken where y is NaN."""
    known = np.isfinite(y_px)
    moves = np.where(np.r_[False, known[:-1]], "L", "M")[known]
    points = zip(moves, x_px[known].tolist(), y_px[known].tolist(), strict=True)
    return "".join(f"{move}{x:g} {y:g}" for move, x, y in points)


def dots_path(x_px: np.ndarray, y_px: np.ndarray) -> str:
    """Strokes of no length, which round caps turn into dots."""
    known = np.isfinite(x_px + y_px)
    points = zip(x_px[known].tolist(), y_px[known].tolist(), strict=True)
    return "".join(f"M{x:g} {y:g}h0" for x, y in points)


@dataclass(frozen=True)
class Mark:
    path: str
    colour: str
    width_px: float = 1.5
    """0 fills the path."""
    label: str = ""
    dashes: str = ""
    opacity: float = 1
