"""A coloured mesh of the surface, for those who installed the `cloud` extra."""

import logging
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from bathyrestore.io.atomic import atomic_path

logger = logging.getLogger(__name__)

_MOST_VERTICES = 1_000_000


def can_write_mesh() -> bool:
    if find_spec("open3d") is None:
        return False
    try:
        import_module("open3d")
    except ImportError as error:  # it needs system libraries that a server may lack
        logger.warning("No mesh is written, because Open3D does not load: %s.", error)
        return False
    return True


def write_mesh(
    path: Path, xs_m: np.ndarray, ys_m: np.ndarray, heights_m: np.ndarray, rgb: np.ndarray
) -> None:
    """Two triangles for each four measured cells, so that holes stay holes. Rows run south."""
    import open3d

    step = int(np.ceil(np.sqrt(np.isfinite(heights_m).sum() / _MOST_VERTICES)))
    heights_m, rgb = heights_m[::step, ::step], rgb[::step, ::step]
    known = np.isfinite(heights_m)
    rows, columns = np.nonzero(known)
    vertex = np.where(known, np.cumsum(known).reshape(known.shape) - 1, -1)
    a, b, c, d = vertex[:-1, :-1], vertex[1:, :-1], vertex[1:, 1:], vertex[:-1, 1:]
    triangles = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    vectors = open3d.utility.Vector3dVector
    mesh = open3d.geometry.TriangleMesh(
        vectors(np.column_stack([xs_m[::step][columns], ys_m[::step][rows], heights_m[known]])),
        open3d.utility.Vector3iVector(triangles[triangles.min(axis=1) >= 0].astype(np.int32)),
    )
    mesh.vertex_colors = vectors(rgb[known] / 255)
    mesh.remove_unreferenced_vertices().compute_vertex_normals()
    with atomic_path(path) as partial:
        if not open3d.io.write_triangle_mesh(str(partial), mesh):
            raise OSError(f"Cannot write {path}; check the free space.")
