import shutil

import cv2
import pytest

from bathyrestore.io.weights import read_weights
from bathyrestore.restoration.glint import SHIPPED_WEIGHTS
from bathyrestore.settings.train import TrainSettings
from bathyrestore.steps.train import train

QUICK = {"batch_size": 2, "crop_px": 64, "learning_rate": 1e-3}


@pytest.fixture
def darker_pairs(tmp_path, lagoon):
    """A user's own pairs, whose targets are darker than the shipped weights would make them."""
    for folder, view in (("input", lagoon.glinting), ("target", lagoon.calm * 0.8)):
        (tmp_path / folder).mkdir()
        for n in range(4):
            part = view[n * 96 : n * 96 + 96, :128, ::-1].astype("uint8")
            cv2.imwrite(str(tmp_path / folder / f"{n}.png"), part)
    return tmp_path


def test_fine_tuning_resumes_after_an_interruption_and_serves_restore(cli, darker_pairs, tmp_path):
    weights = tmp_path / "tuned/own.onnx"
    settings = TrainSettings(
        method="stillwater", pairs=darker_pairs, output=weights, steps=60, **QUICK
    )
    steps = []

    def interrupt_once(stage, done, total):
        if stage == "train":
            steps.append(done)
            if steps == list(range(1, 32)):
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(settings, interrupt_once)
    assert not weights.exists()
    train(settings, interrupt_once)
    assert steps[31:] == list(range(31, 61))
    card = read_weights(weights, "stillwater").card
    assert card["validation_loss"]["best"] < card["validation_loss"]["at_start"] - 0.5
    assert str(tmp_path).encode() not in weights.read_bytes()
    assert b"networks.py" not in weights.read_bytes()

    def psnr_db(*options):
        cli("restore", darker_pairs / "input/1.png", "-o", tmp_path / "out", *options)
        return cv2.PSNR(*(cv2.imread(str(tmp_path / d / "1.png")) for d in ("out", "target")))

    assert psnr_db("--weights", weights) > psnr_db() + 3


def test_the_detector_trains_from_scratch_on_simulated_pairs(cli, tmp_path):
    cli("simulate", "pairs", "-o", tmp_path / "pairs", "--count", 6, "--size", 64)
    weights = tmp_path / "glint.onnx"
    call = {"pairs": tmp_path / "pairs", "output": weights, "from_scratch": True, "steps": 30}
    train(TrainSettings(method="glint", **call, **QUICK))
    loss = read_weights(weights, "glint").card["validation_loss"]
    assert loss["best"] < loss["at_start"]


def test_wrong_weights_and_unpaired_pictures_get_one_line(cli, darker_pairs, tmp_path):
    (tmp_path / "cut.onnx").write_bytes((SHIPPED_WEIGHTS / "stillwater.onnx").read_bytes()[:9999])
    restore = ["restore", darker_pairs / "input", "-o", tmp_path / "out", "--weights"]
    assert "is not a whole ONNX file" in cli(*restore, tmp_path / "cut.onnx").stderr
    assert "holds weights for glint" in cli(*restore, SHIPPED_WEIGHTS / "glint.onnx").stderr
    shutil.move(darker_pairs / "target/2.png", tmp_path)
    result = cli("train", "stillwater", darker_pairs, "-o", tmp_path / "own.onnx")
    assert "2.png has no partner" in result.stderr
