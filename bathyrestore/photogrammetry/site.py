"""The block's place on the map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pyproj import CRS, Proj, Transformer
from pyproj.exceptions import CRSError

from bathyrestore.errors import InputError, SettingsError
from bathyrestore.io.geotags import Position

MAX_EXTENT_M = 20_000
_ORIGIN_MULTIPLE_M = 1200
"""Nearly every round cell size divides this, so cells keep to round map coordinates."""
_MOST_SCALE_ERROR = 0.002


@dataclass(frozen=True)
class Site:
    crs: CRS
    origin_m: np.ndarray
    """The map coordinates of the local frame's origin; its height is zero."""
    positions_m: np.ndarray
    """The photos' tagged positions in the local frame."""

    @property
    def bounds_m(self) -> tuple[float, float, float, float]:
        """West, south, east and north on the map: the cameras, and a generous footprint."""
        places_m = (self.positions_m + self.origin_m)[:, :2]
        margin_m = max(100.0, 0.5 * float(np.ptp(places_m, axis=0).max()))
        west, south = (places_m.min(axis=0) - margin_m).tolist()
        east, north = (places_m.max(axis=0) + margin_m).tolist()
        return west, south, east, north


def locate(names: Sequence[str], positions: Sequence[Position], crs_name: str | None) -> Site:
    longitudes, latitudes, heights_m = np.array(
        [(p.longitude_deg, p.latitude_deg, p.altitude_m) for p in positions]
    ).T
    middle = int(np.argsort(latitudes)[len(latitudes) // 2])
    longitude, latitude = float(longitudes[middle]), float(latitudes[middle])
    utm = (32601 if latitude >= 0 else 32701) + int((longitude + 180) % 360 // 6)
    crs = _metric_crs(crs_name, longitude, latitude) if crs_name else CRS.from_epsg(utm)
    east_m, north_m = Transformer.from_crs(4326, crs, always_xy=True).transform(
        longitudes, latitudes
    )
    places_m = np.column_stack([east_m, north_m, heights_m])
    away_m = np.hypot(east_m - east_m[middle], north_m - north_m[middle])
    if not away_m.max() < MAX_EXTENT_M:
        raise InputError(
            f"{names[int(away_m.argmax())]} was taken {away_m.max() / 1000:.0f} km from "
            f"{names[middle]}; keep one site's photos in a folder."
        )
    if away_m.max() < 1:
        raise InputError("All photos have the same GPS position; tag them from the flight's log.")
    origin_m = np.append(
        np.round(places_m[middle, :2] / _ORIGIN_MULTIPLE_M) * _ORIGIN_MULTIPLE_M, 0
    )
    return Site(crs, origin_m, places_m - origin_m)


def _metric_crs(name: str, longitude: float, latitude: float) -> CRS:
    remedy = "give a projected CRS in metres for this place, or leave it out for UTM."
    try:
        crs = CRS.from_user_input(name)
    except CRSError:
        raise SettingsError(f"--crs {name} is not a known CRS; {remedy}") from None
    if crs.is_compound:
        raise SettingsError(f"--crs {name} names a height datum, which is not applied; {remedy}")
    axes = {(axis.unit_name, axis.direction) for axis in crs.axis_info}
    if not crs.is_projected or axes != {("metre", "east"), ("metre", "north")}:
        raise SettingsError(f"--crs {name} is not in metres east and north; {remedy}")
    factors = Proj(crs).get_factors(longitude, latitude)
    if (
        not max(abs(factors.meridional_scale - 1), abs(factors.parallel_scale - 1))
        < _MOST_SCALE_ERROR
    ):
        raise SettingsError(f"--crs {name} stretches distances here, and so depths; {remedy}")
    return crs
