"""`inpaint`: glint takes the colour around it, and nothing else changes."""

from collections.abc import Sequence

import numpy as np

from bathyrestore.restoration.contract import Patch, Restorer, State
from bathyrestore.restoration.filling import LEVELS, fill
from bathyrestore.restoration.glint import harden


class Inpaint(Restorer):
    margin_px = 64
    size_multiple_px = 2**LEVELS

    def apply(self, patches: Sequence[Patch], state: State) -> list[np.ndarray]:
        return [fill(patch.pixels, harden(patch.glint)) for patch in patches]
