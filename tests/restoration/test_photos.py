import json
import shutil
import subprocess

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from bathyrestore.io.masks import read_mask
from bathyrestore.io.photos import read_bands

XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" '
    b'drone-dji:RtkStdHgt="0.02382"/></rdf:RDF></x:xmpmeta>'
)
ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="ExifTool is the judge")


def save_tagged(path, pixels, orientation=1, **options):
    exif = Image.Exif()
    exif.update({0x010F: "Maker", 0x0112: orientation})
    exif[0x8769] = {0x927C: b"secret note \x00\xff\x01 with offsets", 0x920A: 8.8}
    exif[0x8825] = {1: "N", 2: (35.0, 1.0, 2.5), 3: "E", 4: (33.0, 0.0, 1.0)}
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        Image.fromarray(pixels).save(path, icc_profile=ICC, **options)
        tags = [f"-Orientation#={orientation}", "-GPSLatitude=35.5", "-FocalLength=8.8", "-xmp<=-"]
        subprocess.run(
            ["exiftool", "-q", "-overwrite_original", *tags, path], input=XMP, check=True
        )
    else:
        Image.fromarray(pixels).save(path, exif=exif, xmp=XMP, icc_profile=ICC, **options)
    return path


def tags(path):
    """All that ExifTool sees, save where the pixels and the MPF preview lie."""
    command = ["exiftool", "-j", "-a", "-u", "-b", "-G1", "-all", "-xmp", "-icc_profile", path]
    (found,) = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    moving = ("SourceFile", "System:", "MP", "IFD0:Strip")
    return {name: value for name, value in found.items() if not name.startswith(moving)}


@needs_exiftool
@pytest.mark.parametrize(
    ("name", "orientation", "options"),
    [
        ("a.JPG", 3, {"quality": 95, "subsampling": 1, "comment": "line 4"}),
        ("b.jpg", 6, {"format": "MPO", "save_all": True}),
        ("c.png", 8, {}),
        ("d.tif", 3, {}),
        ("e.tif", 6, {"compression": "tiff_lzw"}),
    ],
)
def test_a_photo_keeps_its_metadata_and_stored_orientation(
    cli, tmp_path, lagoon, name, orientation, options
):
    if options.get("save_all"):
        options = options | {"append_images": [Image.new("RGB", (16, 16))], "quality": 95}
    source = save_tagged(tmp_path / "in" / name, lagoon.glinting[:300], orientation, **options)
    content = source.read_bytes()
    result = cli("restore", source, "-o", tmp_path / "out", "--masks-for", "colmap")
    assert result.exit_code == 0
    restored = tmp_path / "out" / name
    assert any(tag.startswith("GPS:") for tag in tags(source))
    assert tags(restored) == tags(source)
    assert b"MPF\0" not in restored.read_bytes()
    assert cv2.PSNR(read_bands(restored), lagoon.calm[:300]) > 26
    assert read_mask(tmp_path / f"out/masks/{name}.png")[lagoon.glint[:300]].mean() > 0.95
    assert source.read_bytes() == content


@pytest.mark.parametrize("name", ["deep.png", "deep.tif"])
def test_bit_depth_and_alpha_are_kept(cli, tmp_path, lagoon, name):
    pixels = (
        np.dstack([lagoon.glinting, np.full((384, 384), 200, np.uint8)]).astype(np.uint16) * 257
    )
    pixels[:, :50, 3] = 0
    if name.endswith("png"):
        cv2.imwrite(str(tmp_path / name), pixels[..., [2, 1, 0, 3]])
    else:
        tifffile.imwrite(tmp_path / name, pixels, photometric="rgb")
    cli("restore", tmp_path / name, "-o", tmp_path / "out")
    restored = read_bands(tmp_path / "out" / name)
    assert restored.dtype == np.uint16
    assert np.array_equal(restored[..., 3], pixels[..., 3])
    assert np.array_equal(restored[:, :50], pixels[:, :50])
    assert restored[:, 60:, 0].max() < pixels[:, 60:, 0].max()


@pytest.mark.parametrize(
    ("tool", "name"),
    [
        ("colmap", "line 1/é.JPG.png"),
        ("odm", "line 1/é_mask.png"),
        ("metashape", "line 1/é_mask.png"),
        ("realityscan", "line 1/é.JPG.mask.png"),
    ],
)
def test_masks_have_each_tools_name_and_black_glint(cli, tmp_path, lagoon, tool, name):
    save_tagged(tmp_path / "in/line 1/é.JPG", lagoon.glinting, quality=95)
    assert cli("mask", tmp_path / "in", "-o", tmp_path / "out", "--for", tool).exit_code == 0
    with Image.open(tmp_path / "out" / name) as image:
        assert image.mode == "L"
        mask = np.array(image)
    assert set(np.unique(mask)) == {0, 255}
    assert (mask[lagoon.glint] == 0).mean() > 0.95
    share = f"{100 * (mask == 0).mean():.2f}"
    assert f"line 1/é.JPG,{share}" in (tmp_path / "out/glint.csv").read_text("utf-8-sig")


def test_bad_photos_are_named_and_the_rest_finished(cli, tmp_path, lagoon):
    folder = tmp_path / "in"
    good = save_tagged(folder / "good.jpg", lagoon.glinting)
    (folder / "cut.jpg").write_bytes(good.read_bytes()[:-4000])
    (folder / "empty.jpg").touch()
    (folder / "text.tif").write_text("II is not enough")
    (folder / "cut.png").write_bytes(cv2.imencode(".png", lagoon.calm)[1].tobytes()[:9000])
    Image.new("L", (64, 64)).save(folder / "grey.jpg")
    Image.new("CMYK", (64, 64)).save(folder / "print.jpg")
    Image.new("RGB", (64, 64)).save(folder / "heat.jpg", xmp=b"<FLIR:BandName>LWIR</FLIR:BandName>")
    (folder / "._good.jpg").write_bytes(b"a Mac's sidecar")
    result = cli("restore", folder, "-o", tmp_path / "out")
    assert result.exit_code == 1
    assert len(result.stderr.splitlines()) == 7
    assert "heat.jpg is a thermal image" in result.stderr
    assert {p.name for p in tmp_path.glob("out/[!.]*")} == {"good.jpg", "glint.csv"}


def test_a_cameras_padding_is_not_damage_but_a_hole_in_the_data_is(cli, tmp_path, lagoon):
    content = save_tagged(tmp_path / "in/sound.jpg", lagoon.glinting).read_bytes()
    (tmp_path / "in/padded.jpg").write_bytes(content[:-2] + bytes(20) + content[-2:] + bytes(999))
    (tmp_path / "in/holed.jpg").write_bytes(content[:-9000] + content[-5000:])
    result = cli("restore", tmp_path / "in", "-o", tmp_path / "out")
    assert [("holed.jpg" in line) for line in result.stderr.splitlines()] == [True]
    assert (tmp_path / "out/padded.jpg").read_bytes() == (tmp_path / "out/sound.jpg").read_bytes()


def test_photos_whose_masks_odm_would_mistake_are_named(cli, tmp_path, lagoon):
    save_tagged(tmp_path / "in/a b.jpg", lagoon.glinting, orientation=6)
    warnings = cli("mask", tmp_path / "in", "-o", tmp_path / "out", "--for", "odm").stderr
    assert "a space in their name" in warnings
    assert "EXIF rotation" in warnings


def test_a_rerun_redoes_only_what_changed(cli, tmp_path, lagoon):
    for name in "ab":
        save_tagged(tmp_path / f"in/{name}.jpg", lagoon.glinting)

    def written_at(*options):
        assert cli("restore", tmp_path / "in", "-o", tmp_path / "out", *options).exit_code == 0
        return np.array([(tmp_path / f"out/{name}.jpg").stat().st_mtime_ns for name in "ab"])

    first = written_at()
    save_tagged(tmp_path / "in/b.jpg", lagoon.calm)
    second = written_at()
    assert (second == first).tolist() == [True, False]
    assert (written_at("--method", "none") != second).all()
    assert (tmp_path / "out/a.jpg").read_bytes() == (tmp_path / "in/a.jpg").read_bytes()


def test_inputs_and_other_peoples_files_are_never_replaced(cli, tmp_path, lagoon):
    photos = [save_tagged(tmp_path / day / "a.jpg", lagoon.glinting) for day in ("mon", "tue")]
    content = photos[0].read_bytes()
    for arguments, cause in (
        ([tmp_path / "mon", "-o", tmp_path / "mon"], "holds the input"),
        ([tmp_path / "mon", "-o", tmp_path / "tue"], "did not write it"),
        ([*photos, "-o", tmp_path / "out"], "share one output name"),
    ):
        result = cli("restore", *arguments)
        assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
        assert cause in result.stderr
    assert all(photo.read_bytes() == content for photo in photos)


def test_the_preview_is_one_page_in_which_names_stay_text(cli, tmp_path, lagoon):
    save_tagged(tmp_path / "in/=a&b.jpg", lagoon.glinting)
    assert cli("restore", tmp_path / "in", "-o", tmp_path / "out", "--preview").exit_code == 0
    (page,) = tmp_path.glob("out/[!.]*")
    assert page.read_text().count("data:image/jpeg") == 3
    assert "=a&amp;b.jpg" in page.read_text()
    cli("mask", tmp_path / "in", "-o", tmp_path / "out")
    assert "\n'=a&b.jpg," in (tmp_path / "out/glint.csv").read_text()
