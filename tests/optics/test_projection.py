import numpy as np
import pytest

from bathyrestore.optics.camera import Camera, Lens
from bathyrestore.optics.interface import refract
from bathyrestore.optics.projection import project
from bathyrestore.optics.water import NO_WATER, WaterSurface
from bathyrestore.simulation.flight import looking_down

WIDE_ANGLE = Lens(5472, 3648, 3657, 2732, 1847, -0.267, 0.112, 0.0009, 0.0001, -0.033)


@pytest.mark.parametrize(
    ("height_m", "depth_m", "distance_m", "radius_px"),
    [(100, 5, 50, 1761.428), (209, 10, 100, 1687.857), (30, 5, 20, 2180.051)],
)
def test_a_bed_point_appears_where_snells_law_puts_it(height_m, depth_m, distance_m, radius_px):
    camera = Camera(Lens(6000, 6000, 3648, 0, 0), np.array([0, 0, height_m]), looking_down(0, 0))
    pixel_px = project(camera, WaterSurface(0), np.array([distance_m, 0, -depth_m]))
    assert pixel_px == pytest.approx([radius_px, 0], abs=0.005)


@pytest.mark.parametrize("tilt_deg", [0, 25])
def test_projection_undoes_a_ray_traced_through_a_distorting_lens_and_the_water(tilt_deg):
    rng = np.random.default_rng(0)
    camera = Camera(WIDE_ANGLE, np.array([3.0, -4.0, 62.0]), looking_down(40, tilt_deg, 3))
    pixels_px = rng.uniform((100, 100), (5372, 3548), (300, 2))
    points_m = []
    for ray, depth_m in zip(camera.rays(pixels_px), rng.uniform(0, 15, 300), strict=True):
        entry_m = camera.centre_m + ray * (2 - camera.centre_m[2]) / ray[2]
        bent = np.array(refract(tuple(ray / np.linalg.norm(ray)), (0.0, 0.0, 1.0), 1.34))
        points_m.append(entry_m - bent * depth_m / bent[2])
    assert project(camera, WaterSurface(2), np.array(points_m)) == pytest.approx(pixels_px, abs=0.1)


def test_land_is_seen_along_straight_rays():
    camera = Camera(WIDE_ANGLE, np.array([0, 0, 50.0]), looking_down(0, 0))
    point_m = np.array([12, -7, -3.0])
    above_water_px = project(camera, WaterSurface(-3.5), point_m)
    assert project(camera, NO_WATER, point_m) == pytest.approx(above_water_px)


def test_a_point_far_outside_the_frame_does_not_fold_back_into_it():
    camera = Camera(WIDE_ANGLE, np.array([0, 0, 50.0]), looking_down(0, 0))
    points_m = np.column_stack([np.linspace(60, 2000, 500), np.zeros((500, 2))])
    assert (project(camera, NO_WATER, points_m)[:, 0] > WIDE_ANGLE.width_px).all()
