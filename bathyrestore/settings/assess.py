"""Settings of `assess`."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from bathyrestore.settings.base import POSITIONAL, InputPath, InputPaths, Settings


class AssessOptions(Settings):
    """The options that `survey` passes on."""

    bin_size_m: float | None = Field(None, gt=0, description="Height of a depth bin, in metres.")


class AssessSettings(AssessOptions):
    """Compare surfaces with reference bathymetry, and write an accuracy report."""

    surfaces: Annotated[InputPaths, POSITIONAL] = Field(
        min_length=1, description="Surfaces to assess."
    )
    reference: InputPath = Field(description="Reference bathymetry.")
    output: Path = Field(description="Folder for the report.")
    water_level_m: float | None = Field(None, description="Height of the water, in metres.")
