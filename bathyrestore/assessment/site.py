"""The surfaces under test, the water level, and the vertical frame that all are brought into."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pyproj import CRS
from rasterio.windows import Window

from bathyrestore.assessment.report import Transformation
from bathyrestore.assessment.tally import SLOTS, Bins, Census, count_slots
from bathyrestore.assessment.tiling import Preview, tiles_of, whole
from bathyrestore.errors import InputError, SettingsError
from bathyrestore.io.heights.crs import XY, Reprojection
from bathyrestore.io.heights.datums import (
    Separation,
    datum_separation,
    geoid_separation,
    same_datum,
)
from bathyrestore.io.heights.raster import HeightRaster
from bathyrestore.io.heights.source import Source
from bathyrestore.runtime.progress import Progress
from bathyrestore.runtime.tasks import map_tasks
from bathyrestore.settings.assess import AssessSettings

if TYPE_CHECKING:
    from bathyrestore.assessment.area import Area

CHART_DATUM_TAG = "CHART_DATUM_M"
"""On a raster of ours made with a tide: the height of chart datum, from which its depths hang."""
FROM_COLOUR_TAG = "DEPTHS_FROM_COLOUR"
"""On a raster of ours whose depths were predicted, not measured."""


@dataclass
class Surface:
    name: str
    raster: HeightRaster
    zero_m: float = 0.0
    """The elevation from which its values are measured."""

    @property
    def source(self) -> Source:
        return self.raster.source

    def sample(self, cols: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.raster.sample(cols, rows) + self.zero_m

    def read(self, window: Window) -> np.ndarray:
        elevation_m = self.raster.read(window)
        if self.zero_m:
            elevation_m += self.zero_m
        return elevation_m


@dataclass(frozen=True)
class Lift:
    """What turns the reference's heights into elevations in the surfaces' frame."""

    constant_m: float
    separations: list[Separation]

    def varying_m(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return sum((part.at(x, y) for part in self.separations), np.zeros(x.shape))

    def uncovered(self) -> InputError:
        return InputError(
            "The geoid or datum grid does not cover the whole reference; give one that does, "
            "or limit the report with --area."
        )


@dataclass
class Site:
    surfaces: list[Surface]
    settings: AssessSettings
    level_m: float | None = field(init=False)
    """None on a dry site."""
    notes: list[str] = field(default_factory=list)
    transformations: list[Transformation] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._reprojections: dict[tuple[int, int], Reprojection] = {}
        self.level_m = self._water_level_m()
        for surface in self.surfaces:
            if surface.source.hangs:
                surface.zero_m = self._surface_zero_m(surface)
        declared = [s.source for s in self.surfaces if s.source.datum and not s.source.hangs]
        for other in declared[1:]:
            if not same_datum(declared[0], other):
                raise InputError(
                    f"{declared[0].name} is in {declared[0].datum} and {other.name} in "
                    f"{other.datum}; assess them in separate runs."
                )

    @property
    def frame(self) -> HeightRaster:
        """Points are thinned, and maps are drawn, in the first surface's grid."""
        return self.surfaces[0].raster

    def depth_m(self, elevation_m: np.ndarray) -> np.ndarray:
        return (-math.inf if self.level_m is None else self.level_m) - elevation_m

    def adopt_crs(self, crs: CRS | None) -> None:
        """Give the inputs' first CRS to the surfaces that have none."""
        crs = next((s.source.crs for s in self.surfaces if s.source.crs), crs)
        for surface in self.surfaces:
            if crs and surface.source.crs is None:
                surface.source.place(crs)
                surface.source.assume(f"It has no CRS, and is in {crs.name} like the other inputs.")

    def reprojection(self, source: CRS | None, target: CRS | None) -> Reprojection:
        key = (id(source), id(target))  # hashing a CRS is slow
        if key not in self._reprojections:
            self._reprojections[key] = Reprojection(source, target)
        return self._reprojections[key]

    def locate(self, surface: Surface, crs: CRS | None, x: np.ndarray, y: np.ndarray) -> XY:
        return surface.raster.pixels(*self.reprojection(crs, surface.source.crs)(x, y))

    def covers(self, crs: CRS | None, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        inside = [s.raster.covers(*self.locate(s, crs, x, y)) for s in self.surfaces]
        return np.logical_or.reduce(inside)

    def area_on(self, raster: HeightRaster) -> "Area | None":
        if self.settings.area is None:
            return None
        from bathyrestore.assessment.area import Area  # loads a second GDAL

        area = Area(self.settings.area, raster, self.frame.source.crs)
        if area.window is None:
            raise InputError(
                f"{self.settings.area.name} does not overlap {raster.source.name}; check --area, "
                "and that its file has the right CRS."
            )
        return area

    def census(self, surface: Surface, bins: Bins, progress: Progress) -> tuple[Census, Preview]:
        """A surface's own cells by depth, and a preview of its elevations."""
        raster, area = surface.raster, self.area_on(surface.raster)
        region = area and area.window or whole(raster)  # noqa: RUF021
        preview = Preview(raster, region)

        def count(tile: Window) -> np.ndarray:
            elevation_m = surface.read(tile)
            if area:
                area.blank_outside(tile, elevation_m)
            preview.put(tile, elevation_m)
            return count_slots(bins.slots(self.depth_m(elevation_m)))

        counts = map_tasks(count, tiles_of(region), "count cells", progress)
        return Census(sum(counts, np.zeros(SLOTS, np.int64)), raster.cell_area_m2), preview

    def _water_level_m(self) -> float | None:
        given = self.settings.water_level_m
        tags = [s.raster.tags for s in self.surfaces if s.raster.tags]
        tagged = [tag.water_level_m for tag in tags if tag.water_level_m is not None]
        level_m = (
            None if given == "none" else given if given is not None else next(iter(tagged), None)
        )
        if level_m is not None and any(abs(other - level_m) > 5e-4 for other in tagged):
            made = " and ".join(dict.fromkeys(f"{other:.3f} m" for other in tagged))
            self.notes.append(
                f"Depths are below {level_m:.3f} m; the surfaces were made with water at {made}."
            )
        if level_m is not None or given == "none" or any(t.quantity == "elevation" for t in tags):
            return level_m
        if all(surface.source.hangs for surface in self.surfaces):
            return 0.0  # depths alone: `lift` refuses a reference that is not in depths too
        raise self._level_needed(self.surfaces[0].source)

    @staticmethod
    def _level_needed(source: Source) -> SettingsError:
        return SettingsError(
            f"{source.name} holds elevations, and depths need the height of the water among "
            "them; give --water-level M, or none for a dry site."
        )

    def _wet_level_m(self, source: Source) -> float:
        if self.level_m is None:
            raise SettingsError(
                f"{source.name} is measured from the water, but the site has no water level; "
                "give --water-level M, or a reference of elevations."
            )
        return self.level_m

    def _surface_zero_m(self, surface: Surface) -> float:
        tags = surface.raster.tags
        if CHART_DATUM_TAG in surface.raster.metadata:
            return float(surface.raster.metadata[CHART_DATUM_TAG])
        if tags and tags.water_level_m is not None and self.settings.water_level_m is None:
            return tags.water_level_m
        if self.settings.chart_datum_m is not None and surface.source.tidal:
            return self.settings.chart_datum_m
        return self._wet_level_m(surface.source)

    def _chart_datum_m(self) -> float | None:
        tagged = (s.raster.metadata.get(CHART_DATUM_TAG) for s in self.surfaces)
        found = [self.settings.chart_datum_m, *tagged]
        return next((float(height) for height in found if height is not None), None)

    def _reference_zero_m(self, source: Source) -> float:
        zero, chart_datum_m = self.settings.reference_zero, self._chart_datum_m()
        if zero == "chart-datum":
            if chart_datum_m is None:
                raise SettingsError(
                    "--reference-zero chart-datum needs the height of chart datum in the "
                    "surface's frame; give that height as --reference-zero M."
                )
            return chart_datum_m
        if zero == "surface":
            return self._wet_level_m(source)
        if zero is not None:
            return zero
        if same_datum(source, self.frame.source):
            return self.surfaces[0].zero_m
        tied = self.settings.reference_shift_m is not None and not source.hangs
        tidal_site = chart_datum_m is not None or self.frame.source.tidal
        if (source.tidal and not tied) or (source.hangs and tidal_site):
            raise SettingsError(
                f"A tide or chart datum is involved, so {source.name} may hang from the water or "
                "from the datum; say which with --reference-zero surface|chart-datum|M."
            )
        if source.hangs and source.crs_3d is None:
            source.assume("Its depths are below the water level of this survey, with no tide.")
            return self._wet_level_m(source)
        if source.hangs and self.frame.source.crs_3d is None:
            raise SettingsError(
                f"{source.name} holds depths below {source.datum}; give that datum's height in "
                "the surface's frame as --reference-zero M."
            )
        tags = [s.raster.tags for s in self.surfaces]
        untied = all(s.source.hangs for s in self.surfaces)
        untied &= not any(tag and tag.water_level_m is not None for tag in tags)
        if untied and self.settings.water_level_m is None:
            raise self._level_needed(source)
        return 0.0

    def lift(self, source: Source, x: float, y: float) -> Lift:
        """Tie the reference, which lies around (x, y) in its CRS, to the surfaces. Call it once."""
        settings, frame = self.settings, self.frame.source
        for crs in {id(s.source.crs): s.source.crs for s in self.surfaces}.values():
            if not (reprojection := self.reprojection(source.crs, crs)).is_identity:
                self._record(*reprojection.describe(x, y))
        for each in [source, *(surface.source for surface in self.surfaces)]:
            if each.unit.metres != 1:
                self._record(f"{each.name}: heights from the {each.unit.name} to metres.", 0.0)
        constant_m = self._reference_zero_m(source)
        if source.hangs or settings.reference_zero is not None:
            self._record(f"The reference's values hang from elevation {constant_m:.3f} m.")
        if settings.reference_shift_m is not None:
            constant_m += settings.reference_shift_m
            self._record(f"{settings.reference_shift_m:+.3f} m was added to the reference.")
        geoids: Sequence[tuple[Path | None, int]]
        geoids = ((settings.reference_geoid, 1), (settings.surface_geoid, -1))
        separations = [geoid_separation(path, source.crs, sign) for path, sign in geoids if path]
        given = (settings.reference_zero, settings.reference_shift_m)
        if not separations and given == (None, None) and not same_datum(source, frame):
            if source.crs_3d and frame.crs_3d:
                separations.append(datum_separation(source, frame, x, y))
            elif not source.hangs:
                source.assume("Its elevations share the surface's vertical datum.")
        for separation in separations:
            self._record(separation.description, separation.accuracy_m)
        return Lift(constant_m, separations)

    def _record(self, description: str, accuracy_m: float | None = None) -> None:
        if Transformation(description, accuracy_m) not in self.transformations:
            self.transformations.append(Transformation(description, accuracy_m))

    def no_overlap(
        self, source: Source, x: np.ndarray, y: np.ndarray, surface: int = 0
    ) -> InputError:
        def span(x: np.ndarray, y: np.ndarray, crs: CRS | None) -> str:
            box = f"x {x.min():.8g} to {x.max():.8g}, y {y.min():.8g} to {y.max():.8g}"
            return f"{box}, {crs.name if crs else 'no CRS'}"

        name, raster = self.surfaces[surface].name, self.surfaces[surface].raster
        within = f" within {self.settings.area.name}" if self.settings.area else ""
        return InputError(
            f"{source.name} ({span(x, y, source.crs)}) does not overlap {name} "
            f"({span(*raster.outline(), raster.source.crs)}){within}; check that it is "
            f"the right file, and state its CRS with {source.reading.option('crs')}."
        )
