"""The one training loop: schedule, averaging, validation and resume."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from bathyrestore.errors import SettingsError
from bathyrestore.io.atomic import atomic_path
from bathyrestore.runtime.progress import Progress
from bathyrestore.training.crops import Batch, Scene, central_batch, random_batch

logger = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 1
CHECKPOINT_EVERY_S = 60
VALIDATIONS = 10

Loss = Callable[[nn.Module, Batch, torch.device], Tensor]


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    crop_px: int
    size_multiple_px: int
    learning_rate: float
    seed: int
    optimiser: Literal["muon", "adamw", "plain"] = "muon"
    """'plain' is Adam as papers run it: full precision, no clipping and no averaging."""
    patience: int | None = None
    """Stop after this many validations in a row that are no better than the best."""

    def rate(self, step: int) -> float:
        """A short warm-up, a plateau, then a long straight fall."""
        done = (step + 1) / self.steps
        if self.optimiser == "plain":  # a tenth of the rate for the last tenth
            return self.learning_rate * (1 if done <= 0.9 else 0.1)
        return self.learning_rate * min(1, done / 0.02, (1.01 - done) / 0.7)


@dataclass(frozen=True)
class Validation:
    """Mean loss on held-out scenes."""

    at_start: float
    best: float
    best_step: int


class _Optimiser:
    """Muon for the hidden convolutions, where it needs far fewer steps; AdamW for the rest."""

    def __init__(self, network: nn.Module, kind: str) -> None:
        def is_kernel(parameter: Tensor) -> bool:
            return kind == "muon" and parameter.ndim == 4 and parameter.shape[-1] > 1

        self._kernels = [p for p in network.parameters() if is_kernel(p)]
        others = [p for p in network.parameters() if not is_kernel(p)]
        self._matrices = [self._as_matrix(kernel.detach()) for kernel in self._kernels]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.Adam(others, fused=True)
            if kind == "plain"
            else torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0.01, fused=True)
        ]
        if self._matrices:
            scaling = "match_rms_adamw"
            self.parts.insert(
                0, torch.optim.Muon(self._matrices, weight_decay=0.03, adjust_lr_fn=scaling)
            )

    @staticmethod
    def _as_matrix(kernel: Tensor) -> Tensor:
        return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)  # a view, as channels come last

    def step(self, rate: float) -> None:
        for kernel, matrix in zip(self._kernels, self._matrices, strict=True):
            matrix.grad = None if kernel.grad is None else self._as_matrix(kernel.grad)
        for part in self.parts:
            part.param_groups[0]["lr"] = rate
            part.step()


def fit(
    network: nn.Module,
    loss: Loss,
    training: Sequence[Scene],
    held_out: Sequence[Scene],
    schedule: Schedule,
    device: torch.device,
    checkpoint: Path,
    progress: Progress,
) -> Validation:
    """Train on augmented crops of 8-bit scenes."""
    return fit_batches(
        network, loss,
        lambda rng: random_batch(rng, training, schedule.batch_size, schedule.crop_px),
        lambda: (central_batch(scene, schedule.size_multiple_px) for scene in held_out),
        schedule, device, checkpoint, progress,
    )  # fmt: skip


def fit_batches(
    network: nn.Module,
    loss: Loss,
    draw: Callable[[np.random.Generator], Batch],
    held_out: Callable[[], Iterable[Batch]] | None,
    schedule: Schedule,
    device: torch.device,
    checkpoint: Path,
    progress: Progress,
) -> Validation:
    """Train, or go on from the checkpoint. Leaves `network` at its best validated weights, or
    with nothing held out at its last."""
    plain = schedule.optimiser == "plain"
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = _Optimiser(network, schedule.optimiser)
    decay = 0 if plain else 1 - 1 / min(500, max(1, schedule.steps / 20))
    averaged = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay))
    stateful = [network, averaged, *optimiser.parts]

    def validate() -> float:
        if held_out is None:
            return float("nan")
        with torch.no_grad():
            return float(np.mean([loss(averaged.module, b, device).item() for b in held_out()]))

    def snapshot() -> dict[str, Tensor]:
        return {name: value.clone() for name, value in averaged.module.state_dict().items()}

    if checkpoint.exists():
        run = torch.load(checkpoint, map_location=device, weights_only=True)
        for part, state in zip(stateful, run["states"], strict=True):
            part.load_state_dict(state)  # type: ignore[attr-defined]
    else:
        at_start = validate()
        run = {"format": CHECKPOINT_FORMAT, "step": 0, "weights": snapshot()}
        run |= {"at_start": at_start, "best": at_start, "best_step": 0}

    saved_at, interval = time.monotonic(), max(1, schedule.steps // VALIDATIONS)
    half_precision = _has_fast_bfloat16(device) and not plain
    for step in range(run["step"], schedule.steps):
        if schedule.patience and step - run["best_step"] >= schedule.patience * interval:
            break
        rng = np.random.default_rng([schedule.seed, step])  # so a resumed run draws the same crops
        batch = draw(rng)
        with torch.autocast(device.type, torch.bfloat16, enabled=half_precision):
            value = loss(network, batch, device)
        network.zero_grad()
        value.backward()
        if not plain:
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step(schedule.rate(step))
        averaged.update_parameters(network)

        run["step"] = done = step + 1
        validating = done % interval == 0 or done == schedule.steps
        if validating:
            score = validate()
            if held_out:
                logger.info("Step %d: validation loss %.4f", done, score)
            if held_out is None or score < run["best"]:
                run |= {"best": score, "best_step": done, "weights": snapshot()}
        if validating or time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
            run["states"] = [part.state_dict() for part in stateful]  # type: ignore[attr-defined]
            with atomic_path(checkpoint) as partial, partial.open("wb") as file:
                torch.save(run, file)
            saved_at = time.monotonic()
        progress("train", done, schedule.steps)
    network.load_state_dict(run["weights"])
    return Validation(run["at_start"], run["best"], run["best_step"])


def choose_device(name: str) -> torch.device:
    gpu = name != "cpu" and torch.cuda.is_available()
    if name == "cuda" and not gpu:
        raise SettingsError("--device cuda: torch finds no GPU; install its CUDA build or use cpu.")
    return torch.device("cuda" if gpu else "cpu")


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
