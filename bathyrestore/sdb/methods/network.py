"""UNet-bathy (Agrafiotis et al., 2024), with the parameter names of the authors' weights."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTHS = (32, 64, 128, 256)


def _named(name: str, *layers: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict({name: nn.Sequential(*layers)}))


def _pair(inputs: int, outputs: int) -> nn.Module:
    first, second = (nn.Conv2d(width, outputs, 3, padding=1) for width in (inputs, outputs))
    return _named("double_conv", first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))


class _Up(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
        self.conv = _pair(2 * width, width)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        risen = self.up(coarse)
        missing = (0, skip.shape[3] - risen.shape[3], 0, skip.shape[2] - risen.shape[2])
        return self.conv(torch.cat([skip, functional.pad(risen, missing)], dim=1))


class UNetBathy(nn.Module):
    def __init__(self, bands: int = 3) -> None:
        super().__init__()
        downs = [_named("maxpool_conv", nn.MaxPool2d(2), _pair(w // 2, w)) for w in _WIDTHS[1:]]
        self.encoder = nn.ModuleList([_pair(bands, _WIDTHS[0]), *downs])
        self.decoder = nn.ModuleList([*map(_Up, _WIDTHS[-2::-1]), nn.Conv2d(_WIDTHS[0], 1, 1)])

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        *ups, head = self.decoder
        for stage, skip in zip(ups, skips[-2::-1], strict=True):
            features = stage(features, skip)
        return head(features)


def masked_rmse(prediction: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """The paper's loss where the weights are 0 and 1. Targets of no weight may be NaN."""
    error = prediction - torch.where(weight > 0, target, 0)
    return torch.sqrt((weight * error**2).sum() / weight.sum().clamp(min=1e-12) + 1e-12)
