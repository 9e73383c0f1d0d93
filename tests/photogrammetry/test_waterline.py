import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from bathyrestore.photogrammetry.dense import Relief
from bathyrestore.photogrammetry.lattice import Lattice
from bathyrestore.photogrammetry.waterline import find_waterline


def beach(step_at_m, water_at_m):
    """A patchy slope from 3 m to -3 m, darker below one height and under water below another."""
    rng = np.random.default_rng(0)
    lattice = Lattice(0, 0, 0.25, 320, 320)
    humps_m, patches = (gaussian_filter(rng.normal(size=lattice.shape), s) for s in (12, 3))
    heights_m = np.linspace(3, -3, 320) + 6 * humps_m
    colours = np.where(patches[..., None] > 0.03, (90, 85, 70), (210, 195, 160)).astype(float)
    colours *= np.where(heights_m < step_at_m, 0.8, 1)[..., None]
    colours *= np.exp(-(water_at_m - heights_m).clip(0)[..., None] * (0.28, 0.06, 0.04))
    colours *= rng.normal(1, 0.01, colours.shape)
    rgba = np.dstack([colours, np.full(lattice.shape, 255)]).astype(np.uint8)
    noisy_m = heights_m + rng.normal(0, 0.02, lattice.shape)
    return Relief.of(lattice, noisy_m.astype(np.float32)), rgba


@pytest.mark.parametrize("wet_sand_m", [0, 0.4])
def test_the_waterline_is_found_also_below_a_band_of_wet_sand(wet_sand_m):
    waterline = find_waterline(*beach(step_at_m=0.7 + wet_sand_m, water_at_m=0.7))
    assert waterline.marks_m[:, 2].mean() == pytest.approx(0.7, abs=0.05)
    assert (waterline.sd_m > 0.05) == bool(wet_sand_m)


@pytest.mark.parametrize("water_at_m", [-10, 3.5], ids=["a kerb on land", "a reef's edge"])
def test_an_edge_along_a_contour_is_no_shore_by_itself(water_at_m):
    assert find_waterline(*beach(step_at_m=0.7, water_at_m=water_at_m)) is None
