"""Settings of `survey` and `run`."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from bathyrestore.settings.assess import AssessOptions
from bathyrestore.settings.base import POSITIONAL, InputPath, Settings
from bathyrestore.settings.reconstruct import ReconstructOptions
from bathyrestore.settings.restore import RestoreOptions


class SurveySettings(AssessOptions, RestoreOptions, ReconstructOptions):
    """The main job: restore the photos, reconstruct true depths, and assess them."""

    photos: Annotated[InputPath, POSITIONAL] = Field(description="Folder of geotagged photos.")
    output: Path = Field(description="Folder for all the results.")
    reference: InputPath | None = Field(
        None, description="Reference bathymetry; without it there is no accuracy report."
    )


class RunSettings(Settings):
    """Run the steps of a TOML pipeline."""

    pipeline: Annotated[InputPath, POSITIONAL] = Field(description="The pipeline file.")
