"""How each of our networks is trained: its labels and its loss."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bathyrestore.io.pairs import PairedViews
from bathyrestore.restoration.cells import CELL_AREA, detector_cells, fold
from bathyrestore.restoration.glint import LearnedDetector, hsv_ramp, paired_mask, soft_mask
from bathyrestore.restoration.networks import GlintDetector, Stillwater
from bathyrestore.training.crops import Batch, Scene
from bathyrestore.training.loop import Loss

DRY_WEIGHT = 4
"""Harm to land or a boat costs more than a flaw left in the water."""
ERROR_FLOOR = 1e-4
"""40 dB: crops already this good should not dominate the logarithm."""
HSV_MASK_EVERY = 12


@dataclass(frozen=True)
class Recipe:
    network: Callable[[], nn.Module]
    example: tuple[Tensor, ...]
    labeller: Callable[[], Callable[[int, PairedViews], Scene]]
    loss: Loss


def _tensor(cells: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(cells).to(device).float()


def _wet(distorted: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Whatever is the same with and without waves is taken to be dry."""
    return (distorted != target).any(axis=2).astype(np.uint8)


def _wet_cells(batch: Batch, device: torch.device) -> Tensor:
    return (_tensor(fold(batch["wet"]), device).mean(1, keepdim=True) > 0.3).float()


def _label_glint(_: int, views: PairedViews) -> Scene:
    return {
        "pixels": views.distorted,
        "glint": paired_mask(views.distorted, views.no_sunglint),
        "wet": _wet(views.distorted, views.no_waves),
    }


def _glint_loss(network: GlintDetector, batch: Batch, device: torch.device) -> Tensor:
    logits = network.logits(_tensor(detector_cells(batch["pixels"]), device)).float()
    glint = _tensor(fold(batch["glint"]), device) / 255
    weight = DRY_WEIGHT - (DRY_WEIGHT - 1) * _wet_cells(batch, device)
    errors = F.binary_cross_entropy_with_logits(logits, glint, weight, reduction="none")
    # The root keeps a lone sparkle from being drowned by a sheet of glint in another crop.
    return (errors.mean((1, 2, 3)) + 1e-3).sqrt().mean()


def _stillwater_labeller() -> Callable[[int, PairedViews], Scene]:
    detector = LearnedDetector()

    def label(index: int, views: PairedViews) -> Scene:
        # Train on the masks met in use, never on true ones. The ramp's many mistakes on land
        # teach the network to overrule a mask.
        wet = _wet(views.distorted, views.no_waves)
        ramp_every = HSV_MASK_EVERY if wet.any() else 2
        mask = soft_mask(views.distorted, detector if (index + 1) % ramp_every else hsv_ramp)
        return {"pixels": views.distorted, "target": views.no_waves, "glint": mask, "wet": wet}

    return label


def _stillwater_loss(network: Stillwater, batch: Batch, device: torch.device) -> Tensor:
    pixels, target, glint = (
        _tensor(fold(batch[name]), device).mul_(1 / 255) for name in ("pixels", "target", "glint")
    )
    wet = _wet_cells(batch, device)
    correction, wetness = network.correction_and_wetness(pixels, glint)
    restored = pixels + correction
    cell_errors = (restored - target).square().mean(1, keepdim=True)
    errors = (cell_errors * (DRY_WEIGHT - (DRY_WEIGHT - 1) * wet)).mean((1, 2, 3))
    misjudged = F.binary_cross_entropy_with_logits(wetness, wet)
    return (errors + ERROR_FLOOR).log().mean() + 0.3 * misjudged + _unlikeness(restored, target)


def _unlikeness(restored: Tensor, target: Tensor) -> Tensor:
    """SSIM's structure term on green, over 8 x 8 pixels. It pays for keeping faint texture."""
    ours, true = (cells[:, CELL_AREA : 2 * CELL_AREA] for cells in (restored, target))

    def variance(cells: Tensor) -> Tensor:
        mean, square = (F.avg_pool2d(m.mean(1, keepdim=True), 2) for m in (cells, cells.square()))
        return square - mean.square()

    return (variance(ours - true) / (variance(ours) + variance(true) + 0.03**2)).mean()


RECIPES = {
    "glint": Recipe(
        GlintDetector,
        (torch.zeros(2, CELL_AREA + 3, 32, 48, dtype=torch.uint8),),
        lambda: _label_glint,
        _glint_loss,  # type: ignore[arg-type]
    ),
    "stillwater": Recipe(
        Stillwater,
        (torch.zeros(2, 3 * CELL_AREA, 32, 48), torch.zeros(2, CELL_AREA, 32, 48)),
        _stillwater_labeller,
        _stillwater_loss,  # type: ignore[arg-type]
    ),
}
