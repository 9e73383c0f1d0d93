"""Settings of `train`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from bathyrestore.settings.base import POSITIONAL, InputPath
from bathyrestore.settings.restore import DeviceOption


class TrainSettings(DeviceOption):
    """Train stillwater or the glint detector on a folder of pairs, from the shipped weights."""

    method: Annotated[Literal["stillwater", "glint"], POSITIONAL] = Field(
        description="The network to train."
    )
    pairs: Annotated[InputPath, POSITIONAL] = Field(description="Folder of paired pictures.")
    output: Path = Field(description="The ONNX file to write.")
    weights: InputPath | None = Field(None, description="Start from these weights instead.")
    from_scratch: bool = Field(False, description="Start from random weights instead.")
    steps: int = Field(1000, ge=1, description="Number of batches to train on.")
    batch_size: int = Field(12, ge=1, le=1024, description="Crops in a batch.")
    crop_px: int = Field(128, ge=64, multiple_of=32, description="Side of a crop, in pixels.")
    learning_rate: float = Field(2e-4, gt=0, le=0.1, description="Peak learning rate.")
    validation_share: float = Field(
        0.1, gt=0, le=0.5, description="Share of the pairs held out to choose the best weights."
    )
    seed: int = Field(0, ge=0, description="Seed of the split, the crops and random weights.")
