"""The page's charts, as axes and paths."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from bathyrestore.assessment import drawing
from bathyrestore.assessment.drawing import Axis, Mark, dots_path, line_path, rounded_range
from bathyrestore.assessment.maps import Sheet
from bathyrestore.assessment.report import Statistics, SurfaceReport
from bathyrestore.assessment.standards import LIMITS

HALF_PX, FULL_PX = 340, 700
_LEFT_PX, _TOP_PX, _BOTTOM_PX = 46, 8, 36
_INK = "#1c2833"
_MOST_DOTS = 3000
_CORRIDOR_SHARE = 0.02


@dataclass(frozen=True)
class Chart:
    width_px: int
    height_px: int
    x: Axis
    y: Axis
    marks: list[Mark] = field(default_factory=list)

    @classmethod
    def blank(
        cls,
        x: tuple[float, float, str],
        y: tuple[float, float, str],
        width_px: int = HALF_PX,
        height_px: int = 200,
        downwards: bool = False,
    ) -> "Chart":
        ends = (_TOP_PX, height_px - _BOTTOM_PX)[:: 1 if downwards else -1]
        across = Axis(x[0], x[1], _LEFT_PX, width_px - 10, x[2], width_px // 42)
        return cls(width_px, height_px, across, Axis(y[0], y[1], ends[0], ends[1], y[2], 6))

    def line(self, x: ArrayLike, y: ArrayLike) -> str:
        return line_path(self.x(np.array(x, float)), self.y(np.array(y, float)))

    def dots(self, x: ArrayLike, y: ArrayLike) -> str:
        return dots_path(self.x(np.array(x, float)), self.y(np.array(y, float)))

    def bars(self, lefts: np.ndarray, rights: np.ndarray, heights: np.ndarray) -> str:
        sides = zip(self.x(lefts), self.x(rights), self.y(np.nan_to_num(heights)), strict=True)
        return "".join(f"M{a:g} {self.y(0):g}V{top:g}H{b:g}V{self.y(0):g}" for a, b, top in sides)


def shown_bins(surfaces: list[SurfaceReport], unchecked: bool) -> slice:
    """Without the bins at either end that hold no check, or if `unchecked` no cell either."""
    filled = [
        index
        for surface in surfaces
        for index, stats in enumerate(surface.bins)
        if stats.reference_count_in_extent or (unchecked and stats.cells)
    ]
    return slice(min(filled, default=0), max(filled, default=-1) + 1)


def _column(bins: list[Statistics], name: str) -> np.ndarray:
    return np.array([getattr(stats, name) for stats in bins], float)


def _depth_axis(
    bins: list[Statistics], label: str = "Reference depth (m)"
) -> tuple[float, float, str]:
    return bins[0].from_m or 0, bins[-1].to_m or 1, label


def series_colour(index: int) -> str:
    return drawing.SERIES_COLOURS[index % len(drawing.SERIES_COLOURS)]


def completeness_chart(series: dict[str, list[Statistics]]) -> Chart:
    first = next(iter(series.values()))
    chart = Chart.blank(_depth_axis(first), (0, 100, "Checks with a value (%)"))
    tops, widths = _column(first, "from_m"), _column(first, "to_m") - _column(first, "from_m")
    for index, (name, bins) in enumerate(series.items()):
        lefts = tops + widths * (0.08 + 0.84 * index / len(series))
        shares = 100 * _column(bins, "completeness_in_extent")
        path = chart.bars(lefts, lefts + widths * 0.84 / len(series), shares)
        chart.marks.append(Mark(path, series_colour(index), 0, name))
    return chart


def rmse_chart(series: dict[str, list[Statistics]]) -> Chart:
    """With 95% intervals, and for a single surface with its bias."""
    first = next(iter(series.values()))
    spans = [[s.ci95.get("rmse_m", (np.nan, np.nan)) for s in bins] for bins in series.values()]
    bias_m = _column(first, "bias_m") if len(series) == 1 else np.zeros(1)
    rmses_m = [_column(bins, "rmse_m") for bins in series.values()]
    values = np.r_[np.ravel(spans), np.ravel(rmses_m), bias_m, 0]
    limits = rounded_range(np.nanmin(values), np.nanmax(values))
    chart = Chart.blank(_depth_axis(first), (*limits, "Error (m)"))
    tops, widths = _column(first, "from_m"), _column(first, "to_m") - _column(first, "from_m")
    for index, (name, rmse_m) in enumerate(zip(series, rmses_m, strict=True)):
        x, colour = tops + widths * (index + 1) / (len(series) + 1), series_colour(index)
        whiskers = "".join(chart.line([at, at], s) for at, s in zip(x, spans[index], strict=True))
        label = name if len(series) > 1 else "RMSE, with its 95% interval"
        chart.marks.append(Mark(chart.line(x, rmse_m) + whiskers, colour, 1.3, label))
        chart.marks.append(Mark(chart.dots(x, rmse_m), colour, 6))
    if len(series) == 1:
        chart.marks.append(Mark(chart.line(x, bias_m), drawing.MISSED, 1.3, "Bias", "4 3"))
        chart.marks.append(Mark(chart.dots(x, bias_m), drawing.MISSED, 5))
    return chart


def error_depth_chart(
    depth_m: np.ndarray, errors_m: np.ndarray, bins: list[Statistics], reach_m: float
) -> Chart:
    reach_m = max(reach_m, 0.6)
    chart = Chart.blank(_depth_axis(bins), (-reach_m, reach_m, "Error (m)"), FULL_PX, 250)
    shown = np.flatnonzero(np.isfinite(errors_m) & (depth_m >= 0) & (depth_m < chart.x.high))
    shown = np.random.default_rng(0).permutation(shown)[:_MOST_DOTS]
    dots = chart.dots(depth_m[shown], errors_m[shown].clip(-reach_m, reach_m))
    chart.marks.append(Mark(dots, drawing.CHECKED, 2 if len(shown) > 600 else 4, opacity=0.5))
    along_m = np.linspace(chart.x.low, chart.x.high, 30)
    styles = (("#009e73", "1 3"), (_INK, ""), ("#d55e00", "6 3"), ("#cc79a7", "9 3 1 3"))
    for limit, (colour, dashes) in zip(LIMITS, styles, strict=False):
        if limit.a_m < reach_m:
            path = "".join(chart.line(along_m, sign * limit.at(along_m)) for sign in (1, -1))
            chart.marks.append(Mark(path, colour, 1.3, f"S-44 {limit.name}", dashes))
    return chart


def histogram(errors_m: np.ndarray, reach_m: float) -> Chart:
    errors_m = errors_m[np.isfinite(errors_m)]
    count = int(np.clip(2 * math.sqrt(len(errors_m)), 11, 81)) | 1
    counts, edges = np.histogram(errors_m.clip(-reach_m, reach_m), count, (-reach_m, reach_m))
    shares = 100 * counts / max(len(errors_m), 1)
    heights = (*rounded_range(0, shares.max()), "Checks (%)")
    chart = Chart.blank((-reach_m, reach_m, "Error (m)"), heights, FULL_PX, 160)
    bars = chart.bars(edges[:-1], edges[1:] - 0.1 * np.diff(edges), shares)
    chart.marks.append(Mark(bars, drawing.CHECKED, 0))
    chart.marks.append(Mark(chart.line([0, 0], heights[:2]), _INK, 1))
    return chart


@dataclass(frozen=True)
class Profile:
    name: str
    caption: str
    ends_px: tuple[float, float, float, float]
    """On the sheet."""
    chart: Chart


def profile(sheet: Sheet, names: list[str], northwards: bool) -> Profile:
    """Along the sheet's row or column that meets the most checks, by preference a central one."""

    def turned(grid: np.ndarray) -> np.ndarray:
        return grid.T[:, ::-1] if northwards else grid

    lines, length = turned(sheet.surfaces_m[0]).shape
    half_width = max(1, round(_CORRIDOR_SHARE * max(lines, length)))
    if sheet.points_px is None:
        met = np.isfinite(turned(sheet.errors_m[0])).sum(axis=1)
    else:
        x, y = sheet.points_px
        along, across = (sheet.height - y, x) if northwards else (x, y)
        before = np.searchsorted(np.sort(across), np.arange(-half_width, lines + half_width))
        met = before[2 * half_width :] - before[:lines]
    line = int(np.argmax(met * (1 - 0.6 * np.abs(np.linspace(-1, 1, lines)))))
    distance_m = (np.arange(length) + 0.5) * sheet.pixel_m
    curves = [sheet.shown(turned(grid)[line]) for grid in sheet.surfaces_m]
    caption = "south to north" if northwards else "west to east"
    if sheet.reference_m is not None:
        check_at_m, check_m = distance_m, sheet.shown(turned(sheet.reference_m)[line])
    else:
        near = np.flatnonzero(np.abs(across - line) <= half_width)
        near = near[:: math.ceil(len(near) / 500) or 1]
        check_at_m, check_m = (
            along[near] * sheet.pixel_m,
            sheet.shown(sheet.sample.elevation_m[near]),
        )
        caption += f", with the points within {half_width * sheet.pixel_m:.2g} m of the line"
    values = np.concatenate([check_m, *curves])
    values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    wet = sheet.level_m is not None
    heights = (*rounded_range(values.min(), values.max()), "Depth (m)" if wet else "Elevation (m)")
    chart = Chart.blank((0, length * sheet.pixel_m, "Distance (m)"), heights, FULL_PX, 170, wet)
    if sheet.reference_m is not None:
        chart.marks.append(Mark(chart.line(check_at_m, check_m), drawing.GREY, 3.5, "Reference"))
    for index, (name, curve) in enumerate(zip(names, curves, strict=True)):
        chart.marks.append(Mark(chart.line(distance_m, curve), series_colour(index), 1.1, name))
    if sheet.reference_m is None:
        chart.marks.append(Mark(chart.dots(check_at_m, check_m), _INK, 4, "Reference"))
    ends = (line, sheet.height, line, 0) if northwards else (0, line, sheet.width, line)
    return Profile("B" if northwards else "A", caption, ends, chart)
