"""Settings of `reconstruct`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from bathyrestore.settings.base import POSITIONAL, InputPath, Settings


class ReconstructOptions(Settings):
    """The options that `survey` passes on."""

    water_level_m: float | Literal["auto", "none"] = Field(
        "auto",
        description="Height of the water in metres, 'auto' to solve it from the shore, or 'none' "
        "for a dry block.",
    )
    vertical_shift_m: float | None = Field(
        None, ge=-500, le=500, description="Metres to add to the photos' GPS heights."
    )
    cell_size_m: float | None = Field(
        None,
        ge=0.002,
        le=20,
        description="Side of a DSM cell in metres: four ground pixels, or more in waves.",
    )
    crs: str | None = Field(
        None, description="Projected CRS of the results, such as EPSG:25833: the block's UTM zone."
    )
    calibration: InputPath | None = Field(
        None, description="Lens calibration from bathyrestore, COLMAP, ODM or Metashape."
    )
    refractive_index: float = Field(
        1.34, ge=1.3, le=1.4, description="Of the water: 1.34 for the sea, 1.333 for fresh water."
    )
    contour_interval_m: float = Field(1.0, ge=0.05, description="Depth between contours.")
    sounding_spacing_m: float = Field(
        2.0, ge=0.05, description="Side of the squares that each give their shoalest sounding."
    )


class ReconstructSettings(ReconstructOptions):
    """Turn overlapping, geotagged photos into a DSM and true depths."""

    photos: Annotated[InputPath, POSITIONAL] = Field(description="Folder of photos.")
    output: Path = Field(description="Folder for the results.")
    masks: InputPath | None = Field(None, description="Folder of glint masks, as `mask` writes.")
