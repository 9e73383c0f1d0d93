import numpy as np
import pytest

from bathyrestore.optics.camera import Camera, Lens
from bathyrestore.simulation.flight import looking_down
from bathyrestore.simulation.materials import mixed_bed
from bathyrestore.simulation.renderer import render
from bathyrestore.simulation.scene import Ground, Sky, Water
from bathyrestore.simulation.sensor import Sensor, develop, flare
from bathyrestore.simulation.waves import SeaState


class Lagoon:
    """One 384 px view of a bed under 2 m of glinting water, with its truth."""

    def __init__(self):
        rng = np.random.default_rng(404)
        camera = Camera(Lens(384, 384, 1200, 192, 192), np.array([0, 0, 60.0]), looking_down(0, 0))
        albedo = mixed_bed(rng, (420, 420), 0.05, every_material=True)
        ground = Ground(np.full((420, 420), -2, np.float32), albedo, (-10.5, -10.5), 0.05)
        sky, sensor = Sky(sun_elevation_deg=73, aureole=0.2), Sensor()
        self.view = render(rng, camera, ground, Water(), sky, SeaState())
        self.glinting = develop(sensor, self.view.diffuse + flare(sensor, self.view.glint), rng)
        self.calm = develop(sensor, render(rng, camera, ground, Water(), sky, None).diffuse, None)
        self.dry = develop(sensor, 0.7 * albedo[:384, :384], rng)
        self.glint = self.view.glint > 0.5


@pytest.fixture(scope="session")
def lagoon():
    return Lagoon()
