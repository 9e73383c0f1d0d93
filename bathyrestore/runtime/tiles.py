"""Cutting a picture into tiles, so that memory follows the tile and not the picture."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from bathyrestore.io.canvas import Window

TILE_PX = 1024


@dataclass(frozen=True)
class Tile:
    write: Window
    read: Window
    """The written window with a margin of context, cut off at the picture's edges."""

    @property
    def kept(self) -> Window:
        """Where the written window lies within the one read."""
        rows, columns = (
            slice(write.start - read.start, write.stop - read.start)
            for write, read in zip(self.write, self.read, strict=True)
        )
        return rows, columns

    @property
    def read_shape(self) -> tuple[int, ...]:
        return tuple(span.stop - span.start for span in self.read)

    @staticmethod
    def padded(pixels: np.ndarray, multiple_px: int) -> np.ndarray:
        """Mirrored at the bottom and right, so that every tile keeps the picture's pixel phase."""
        bottom, right = (-side % multiple_px for side in pixels.shape[:2])
        if not (bottom or right):
            return pixels
        padded = cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_REFLECT)
        return padded.reshape(*padded.shape[:2], *pixels.shape[2:])


def plan_tiles(
    shape: tuple[int, ...], margin_px: int, tile_px: int | tuple[int, int] = TILE_PX
) -> list[Tile]:
    """Row by row. The written windows cover each pixel once."""
    steps = (tile_px, tile_px) if isinstance(tile_px, int) else tile_px
    spans = [
        [
            (
                slice(start, min(start + step, side)),
                slice(max(start - margin_px, 0), min(start + step + margin_px, side)),
            )
            for start in range(0, side, step)
        ]
        for side, step in zip(shape[:2], steps, strict=True)
    ]
    return [Tile((y[0], x[0]), (y[1], x[1])) for y, x in product(*spans)]
