import json
import math

import numpy as np
import pytest
import rasterio

from bathyrestore.io.geotags import read_geotag
from bathyrestore.io.pairs import find_pairs, read_pair
from bathyrestore.optics.camera import Camera, Lens
from bathyrestore.optics.interface import reflectance
from bathyrestore.simulation.flight import looking_down
from bathyrestore.simulation.renderer import render
from bathyrestore.simulation.scene import Ground, Sky, Water
from bathyrestore.simulation.waves import SeaState, caustics, wave_slopes

CAMERA = Camera(Lens(200, 200, 150, 100, 100), np.array([0, 0, 30.0]), looking_down(0, 0))
BLACK_SKY = Sky(radiance=(0, 0, 0), aureole=0)


def view(depth_m, albedo, sky=BLACK_SKY, sea=None):
    elevation_m = np.full((601, 601), -depth_m, np.float32)
    albedo = np.broadcast_to(np.float32(albedo), (601, 601, 3)).copy()
    ground = Ground(elevation_m, albedo, (-30.0, -30.0), 0.1)
    return render(np.random.default_rng(0), CAMERA, ground, Water(), sky, sea)


def test_a_submerged_marker_appears_where_snells_law_puts_it():
    marker = np.zeros((601, 601, 1))
    marker[297:304, 497:504] = 1  # 20 m east
    brightness = (view(5, marker).diffuse - view(5, 0).diffuse)[..., 2].sum(axis=0)
    entry_m = (np.average(np.arange(200) + 0.5, weights=brightness) - 100) / 150 * 30
    in_water = math.asin(math.sin(math.atan(entry_m / 30)) / 1.34)
    assert entry_m + 5 * math.tan(in_water) == pytest.approx(20, abs=0.03)


def test_red_fades_fastest_with_depth():
    red, green, blue = (view(6, 0.5).diffuse / view(1, 0.5).diffuse)[100, 100]
    assert red < 0.1 < 0.3 < green < blue < 1


def test_fresnel_gives_two_percent_from_above_and_all_at_grazing():
    assert reflectance(1.0, 1.34) == pytest.approx((0.34 / 2.34) ** 2)
    assert reflectance(0.0, 1.34) == pytest.approx(1)


def test_glitter_centres_on_the_suns_mirror_image():
    sky = Sky(sun_elevation_deg=75, sun_azimuth_deg=90)
    glint = view(3, 0.2, sky, SeaState(rms_slope=0.04)).glint
    row, column = (np.average(np.arange(200), weights=glint.sum(axis=n)) for n in (1, 0))
    assert (row, column) == pytest.approx((100, 100 + 150 * math.tan(math.radians(15))), abs=3)


def test_waves_have_their_slope_and_caustics_keep_the_light():
    slopes = wave_slopes(np.random.default_rng(0), SeaState(rms_slope=0.1), 128, 0.03)
    assert np.sqrt((slopes**2).sum(axis=2).mean()) == pytest.approx(0.1, rel=1e-3)
    light = caustics(slopes, 0.03, np.array([0, 2.0]), 0.005)
    assert light.mean(axis=(0, 1)) == pytest.approx(1, abs=0.01)
    assert light[..., 0].std() < 1e-4 < 0.2 < light[..., 1].std()


def test_pairs_have_four_views_and_repeat_for_a_seed(cli, tmp_path):
    for name in "ab":
        cli("simulate", "pairs", "-o", tmp_path / name, "--count", 8, "--size", 64, "--seed", 5)
    files = sorted(tmp_path.glob("a/*.png"))
    assert len(files) == 32
    assert all(file.read_bytes() == (tmp_path / "b" / file.name).read_bytes() for file in files)
    scenes = json.loads((tmp_path / "a/scene_settings.json").read_text())["scenes"]
    for pair, scene in zip(find_pairs(tmp_path / "a"), scenes.values(), strict=True):
        views = read_pair(pair)
        assert np.array_equal(views.distorted, views.no_waves) == (scene["kind"] == "land")


def test_a_blocks_geotags_soundings_and_reference_agree(cli, tmp_path):
    size = ["--lines", 1, "--per-line", 3, "--width", 160, "--gsd", 0.3]
    assert cli("simulate", "block", "-o", tmp_path, *size, "--water-level", -7).exit_code == 0
    truth = json.loads((tmp_path / "truth.json").read_text())
    tag = read_geotag(tmp_path / "photos/IMG_0002.JPG")
    true_height_m = truth["cameras"]["IMG_0002.JPG"]["centre_m"][2]
    assert tag.position.altitude_m == pytest.approx(true_height_m, abs=0.12)
    assert tag.lens.focal_px == pytest.approx(truth["lens"]["focal_px"], rel=1e-4)
    soundings = np.loadtxt(tmp_path / "soundings.csv", delimiter=",", skiprows=1)
    with rasterio.open(tmp_path / "reference.tif") as reference:
        elevations_m = np.ma.concatenate(list(reference.sample(soundings[:, :2], masked=True)))
    assert np.sqrt(np.mean((-7 - elevations_m - soundings[:, 2]) ** 2)) < 0.06
