"""Reading heights from rasters, tables, vector files and clouds.

Every reader gives metres, positive up, from the file's own zero, and says in its `Source` what
it took the file to hold.
"""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from bathyrestore.errors import InputError
from bathyrestore.io.heights.raster import HeightRaster
from bathyrestore.io.heights.source import Reading

if TYPE_CHECKING:
    from bathyrestore.io.heights.points import Points

_POINT_READERS = {
    "table:read_table": ".csv .tsv .txt .xyz .dat .pts .xlsx .xlsm .xls .ods",
    "vector:read_vector": ".gpkg .shp .geojson .json .kml .gml .fgb",
    "cloud:read_cloud": ".las .laz",
}


def open_heights(path: Path, reading: Reading) -> "HeightRaster | Points":
    """Open a file by its suffix. Only the reader that is needed is imported."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name the file in it that holds the heights.")
    if not path.stat().st_size:
        raise InputError(f"{path.name} is empty; export it again.")
    readers = (
        name for name, kinds in _POINT_READERS.items() if path.suffix.lower() in kinds.split()
    )
    reader = next((name for name in readers if not _is_grid(path)), None)
    if reading.where and reader in (None, "cloud:read_cloud"):
        raise InputError(f"{path.name} has no columns to choose rows by; give a table of points.")
    if reader is None:
        return HeightRaster(path, reading)
    return resolve_name(f"{__name__}.{reader}")(path, reading)


def _is_grid(path: Path) -> bool:
    """An ASCII grid may be named .txt, and a GeoPackage may hold a raster."""
    if path.suffix.lower() == ".gpkg":
        return not resolve_name(f"{__name__}.vector:layers_of")(path)
    with path.open("rb") as file:
        return file.read(5).lower() == b"ncols"
