import cv2
import numpy as np
import pytest
import rasterio
import tifffile
from affine import Affine

from bathyrestore.io.captures import clipping_level
from bathyrestore.io.masks import read_mask

NAMES = ["Blue", "Green", "Red", "NIR"]
BLACK, CLIP = 4800, 65520
LAND = np.s_[:, :90]
WATER = np.s_[20:-20, 130:-20]


@pytest.fixture(scope="module")
def bands(lagoon):
    """Raw values with and without glint, over water beside a strip of vegetation."""
    clean = np.dstack([lagoon.view.diffuse[..., ::-1], np.full((384, 384), 0.004)])
    clean[LAND] = lagoon.dry[LAND][..., [1]] / 255 * np.array([0.05, 0.1, 0.06, 0.6])
    glint = cv2.GaussianBlur(lagoon.view.glint, (0, 0), 1.2)[..., None] * [0.9, 1, 1.1, 1.2]
    glint[LAND] = 0
    return [np.minimum(BLACK + 8e4 * v, CLIP).astype(np.uint16) for v in (clean + glint, clean)]


def through_lens(band, number):
    lens = cv2.getRotationMatrix2D((100, 150), 0.3 * number, 1 + 0.003 * number)
    lens[:, 2] += (2.5 * number, -3 * number)
    return cv2.warpAffine(band, lens, (384, 384), borderMode=cv2.BORDER_REFLECT)


def write_band(path, pixels, name, capture):
    xmp = f'<rdf:Description Camera:BandName="{name}" Camera:CaptureUUID="{capture}"/>'.encode()
    extra = [(700, "B", len(xmp), xmp), (0xC61A, "H", 1, BLACK)]
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, pixels, extratags=extra)


def rms(a, b):
    return np.sqrt(np.mean((a.astype(float) - b) ** 2))


def test_band_files_are_grouped_aligned_and_deglinted_in_their_own_frames(cli, tmp_path, bands):
    glinting, clean = bands
    for n, name in enumerate(NAMES):  # file names that say nothing of the grouping
        write_band(tmp_path / f"in/{7 * n}.tif", through_lens(glinting[..., n], n), name, "one")
    write_band(tmp_path / "in/10.tif", glinting[..., 1], "Green", "two")
    result = cli("restore", tmp_path / "in", "-o", tmp_path / "out", "--masks-for", "odm")
    assert result.exit_code == 1
    assert "10.tif is one band of a capture that lacks near-infrared" in result.stderr
    for n in range(3):
        before, after = (tifffile.TiffFile(tmp_path / f"{d}/{7 * n}.tif") for d in ("in", "out"))
        with before, after:
            assert after.pages[0].tags[700].value == before.pages[0].tags[700].value
            before, after = before.asarray(), after.asarray()
        truth = through_lens(clean[..., n], n)
        assert rms(after[WATER], truth[WATER]) < 0.15 * rms(before[WATER], truth[WATER])
        assert np.array_equal(after[:, :60], before[:, :60])
        mask = read_mask(tmp_path / f"out/{7 * n}_mask.png")
        assert mask[WATER][(before > truth + 20_000.0)[WATER]].mean() > 0.98
        assert not mask[:, :60].any()


def test_hedley_restores_a_mosaic_once_it_knows_the_infrared_band(cli, tmp_path, bands):
    glinting, clean = ((b[..., [2, 1, 0, 3]] - np.float32(BLACK)) / 8e4 for b in bands)
    grid = ("EPSG:32634", Affine(0.1, 0, 0, 0, -0.1, 0), "float32")
    with rasterio.open(tmp_path / "site.tif", "w", "GTiff", 384, 384, 4, *grid) as mosaic:
        mosaic.write(glinting.transpose(2, 0, 1))
    call = ["restore", tmp_path / "site.tif", "-o", tmp_path / "out", "--method", "hedley"]
    assert "--nir-band" in cli(*call).stderr
    assert cli(*call, "--nir-band", 4).exit_code == 0
    with rasterio.open(tmp_path / "out/site.tif") as restored:
        green = restored.read(2)
    truth = clean[WATER][..., 1]
    assert rms(green[WATER], truth) < 0.15 * rms(glinting[WATER][..., 1], truth)


def test_the_clipping_level_is_where_values_pile_up(bands):
    assert clipping_level(bands[0]) == CLIP
    assert clipping_level(np.arange(5000, dtype=np.uint16)) == 65535
