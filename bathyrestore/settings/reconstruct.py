"""Settings of `reconstruct`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from bathyrestore.settings.base import POSITIONAL, InputPath, Settings


class ReconstructOptions(Settings):
    """The options that `survey` passes on."""

    water_level_m: float | Literal["none"] = Field(
        description="Height of the water in metres, or 'none' for a dry block."
    )
    cell_size_m: float | None = Field(None, gt=0, description="Side of a DSM cell, in metres.")


class ReconstructSettings(ReconstructOptions):
    """Turn overlapping, geotagged photos into a DSM and true depths."""

    photos: Annotated[InputPath, POSITIONAL] = Field(description="Folder of photos.")
    output: Path = Field(description="Folder for the results.")
    masks: InputPath | None = Field(None, description="Folder of glint masks, as `mask` writes.")
