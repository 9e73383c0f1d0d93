"""What every restoration method is given, and must provide."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bathyrestore.io.canvas import Bands

State = dict[str, Any]
"""Plain, serialisable values."""


@dataclass(frozen=True)
class Patch:
    pixels: np.ndarray
    """Rows, columns and bands, in the file's own type. Invalid areas hold nearby colours."""
    bands: Bands
    valid: np.ndarray | None
    """None if every pixel is."""
    glint: np.ndarray
    """Soft, from 0 to 255."""


class Restorer:
    """The tiler owns margins, padding and invalid pixels. This base class changes nothing."""

    margin_px = 0
    size_multiple_px = 1
    needs_rgb = False
    """Also takes its glint from RGB when near-infrared is at hand."""
    needs_nir = False
    weights_sha256: str | None = None

    def fit(self, samples: Iterable[Patch]) -> State:
        """Estimated once for a photo or mosaic. Samples are read only if they are used."""
        return {}

    def apply(self, patches: Sequence[Patch], state: State) -> list[np.ndarray]:
        """New pixels, of the same shape and type, for patches that all have one size."""
        return [patch.pixels for patch in patches]
