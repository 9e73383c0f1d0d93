"""Writing a coloured LAS 1.4 point cloud."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import laspy
import numpy as np
from pyproj import CRS

from bathyrestore import __version__
from bathyrestore.io.atomic import atomic_path

BED_CLASS = 40
"""'Bathymetric point', in the ASPRS topo-bathy profile."""
UNCLASSIFIED = 1

AddPoints = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]


@contextmanager
def create_cloud(path: Path, crs: CRS, origin_m: np.ndarray) -> Iterator[AddPoints]:
    """Gives a function that takes points, their RGB, which are bed, and their uncertainty."""
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.add_extra_dim(laspy.ExtraBytesParams("uncertainty", "f4", "95% bound in metres"))
    header.offsets, header.scales = origin_m, np.full(3, 0.001)
    header.generating_software = f"bathyrestore {__version__}"
    header.add_crs(crs)
    with atomic_path(path) as partial, laspy.open(partial, "w", header=header) as writer:

        def add(
            points_m: np.ndarray, rgb: np.ndarray, bed: np.ndarray, bound_m: np.ndarray
        ) -> None:
            record = laspy.ScaleAwarePointRecord.zeros(len(points_m), header=header)
            record.x, record.y, record.z = points_m.T
            record.red, record.green, record.blue = rgb.T.astype(np.uint16) * 257
            record.classification = np.where(bed, BED_CLASS, UNCLASSIFIED)
            record.return_number = record.number_of_returns = np.ones(len(points_m), np.uint8)
            record.uncertainty = bound_m.round(3)
            writer.write_points(record)

        yield add
