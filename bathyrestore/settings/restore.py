"""Settings of `restore` and `mask`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bathyrestore.errors import SettingsError
from bathyrestore.settings.base import POSITIONAL, InputPath, InputPaths, Settings

Tool = Literal["colmap", "odm", "metashape", "realityscan"]
HSV_THRESHOLDS = (0.60, 0.85)


class DeviceOption(Settings):
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where networks run.")


class GlintOptions(DeviceOption):
    detector: Literal["learned", "hsv"] = Field(
        "learned", description="How glint is found in RGB; hsv takes all white things for glint."
    )
    detector_weights: InputPath | None = Field(None, description="Weights from `train glint`.")
    hsv_low: float = Field(
        HSV_THRESHOLDS[0], ge=0, le=1, description="Whiteness at which hsv's ramp starts."
    )
    hsv_high: float = Field(
        HSV_THRESHOLDS[1], ge=0, le=1, description="Whiteness at which hsv's ramp ends."
    )

    @model_validator(mode="after")
    def _ramp_rises(self) -> Self:
        if self.hsv_low >= self.hsv_high:
            raise SettingsError("--hsv-low must be below --hsv-high.")
        return self


class RestoreOptions(GlintOptions):
    """The options that `survey` passes on."""

    method: Literal["stillwater", "inpaint", "hedley", "none"] = Field(
        "stillwater", description="The restorer; hedley needs a near-infrared band."
    )
    weights: InputPath | None = Field(None, description="Weights from `train stillwater`.")

    @model_validator(mode="after")
    def _weights_are_used(self) -> Self:
        if self.weights and self.method != "stillwater":
            raise SettingsError(f"--method {self.method} takes no --weights; leave them out.")
        return self


class ImageInputs(Settings):
    inputs: Annotated[InputPaths, POSITIONAL] = Field(
        min_length=1, description="Photos, orthomosaics or folders of them."
    )
    output: Path = Field(description="Folder for the results; subfolders are mirrored.")
    nir_band: int | None = Field(
        None, ge=1, description="Number of the near-infrared band, if the file does not name it."
    )


class RestoreSettings(RestoreOptions, ImageInputs):
    """Remove glint and waves from photos and orthomosaics, keeping their metadata."""

    masks_for: Tool | None = Field(None, description="Also write glint masks for this SfM tool.")
    preview: bool = Field(
        False, description="Only write preview.html, with a few photos before and after."
    )


class MaskSettings(GlintOptions, ImageInputs):
    """Write glint masks for an SfM tool."""

    tool: Tool = Field("colmap", validation_alias="for", description="The SfM tool.")
