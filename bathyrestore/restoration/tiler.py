"""The one tiler: finds glint and restores a canvas, tile by tile, on all cores."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from bathyrestore.io.canvas import Bands, Canvas, Window
from bathyrestore.io.photos import to_8_bit
from bathyrestore.restoration import glint
from bathyrestore.restoration.cells import SIZE_MULTIPLE_PX
from bathyrestore.restoration.contract import Patch, Restorer, State
from bathyrestore.restoration.filling import fill
from bathyrestore.restoration.infrared import InfraredView, nir_and_visible
from bathyrestore.runtime.progress import Progress, silent
from bathyrestore.runtime.tasks import core_count, map_tasks
from bathyrestore.runtime.tiles import TILE_PX, Tile, plan_tiles

FIT_TILES = 16

# Several photos are open at once, so that decoding overlaps inference. This bounds their memory.
_TILES_IN_WORK = threading.BoundedSemaphore(core_count())


@dataclass(frozen=True)
class Piece:
    window: Window
    pixels: np.ndarray
    glint: np.ndarray
    """True on glint."""
    valid_count: int


@dataclass(frozen=True)
class Tiler:
    detector: glint.Detector
    restorer: Restorer
    batch_tiles: int = 1
    tile_px: int = TILE_PX

    def objection(self, bands: Bands) -> str | None:
        """Why these bands will not do, with the remedy."""
        if bands.rgb is None and nir_and_visible(bands) is None:
            return (
                "has neither red, green and blue nor a named near-infrared band, so glint "
                "cannot be found; give all the bands of the capture, or --nir-band."
            )
        if self.restorer.needs_rgb and bands.rgb is None:
            return "has no red, green and blue bands; use --method hedley."
        if self.restorer.needs_nir and nir_and_visible(bands) is None:
            return "has no near-infrared band; give --nir-band, or use --method stillwater."
        return None

    def plan(self, canvas: Canvas) -> list[Tile]:
        return plan_tiles(canvas.shape, max(glint.MARGIN_PX, self.restorer.margin_px), self.tile_px)

    def fit(self, canvas: Canvas) -> State:
        tiles = spread(self.plan(canvas), FIT_TILES)
        samples = (self._patches(canvas.bands, [canvas.read(t.read)], False)[0] for t in tiles)
        return self.restorer.fit(samples)

    def run(self, canvas: Canvas, progress: Progress = silent) -> Iterator[Piece]:
        """Pieces in row order, which together cover the canvas once."""
        state = self.fit(canvas)
        runs = [list(run) for _, run in groupby(self.plan(canvas), lambda tile: tile.read_shape)]
        size = self.batch_tiles
        batches = [run[n : n + size] for run in runs for n in range(0, len(run), size)]
        for pieces in map_tasks(
            lambda tiles: self.process(canvas, tiles, state), batches, "tiles", progress
        ):
            yield from pieces

    def process(self, canvas: Canvas, tiles: Sequence[Tile], state: State) -> list[Piece]:
        """The tiles must be of one size."""
        with _TILES_IN_WORK:
            originals = [canvas.read(tile.read) for tile in tiles]
            if all(valid is not None and not valid.any() for _, valid in originals):
                restored = [pixels for pixels, _ in originals]
                masks = [np.zeros(pixels.shape[:2], np.uint8) for pixels in restored]
            else:
                patches = self._patches(canvas.bands, originals, True)
                restored, masks = self.restorer.apply(patches, state), [p.glint for p in patches]
            return [
                _piece(canvas.bands, *parts)
                for parts in zip(tiles, originals, restored, masks, strict=True)
            ]

    def _patches(
        self, bands: Bands, originals: Sequence[tuple[np.ndarray, np.ndarray | None]], detect: bool
    ) -> list[Patch]:
        multiple_px = math.lcm(SIZE_MULTIPLE_PX, self.restorer.size_multiple_px)
        tiles, valids = [], []
        for pixels, valid in originals:
            pixels = Tile.padded(pixels, multiple_px)
            if valid is not None:
                valid = Tile.padded(valid.view(np.uint8), multiple_px) > 0
                pixels = fill(pixels, ~valid) if valid.any() else np.zeros_like(pixels)
            tiles.append(pixels)
            valids.append(valid)
        if not detect:
            masks = np.zeros((len(tiles), *tiles[0].shape[:2]), np.uint8)
        elif nir_and_visible(bands) and not self.restorer.needs_rgb:
            masks = np.array([InfraredView(pixels, bands).glint() for pixels in tiles])
        else:
            rgb = [to_8_bit(bands.rgb_of(pixels), bands[0].white) for pixels in tiles]
            masks = self.detector(np.stack(rgb))
        return [Patch(t, bands, v, m) for t, v, m in zip(tiles, valids, masks, strict=True)]


def _piece(
    bands: Bands,
    tile: Tile,
    original: tuple[np.ndarray, np.ndarray | None],
    restored: np.ndarray,
    soft: np.ndarray,
) -> Piece:
    (pixels, valid), kept = original, tile.kept
    restored, found = restored[kept], glint.harden(soft)[kept]
    if valid is None:
        return Piece(tile.write, restored, found, found.size)
    changeable = valid[kept][..., None] & np.isin(range(len(bands)), bands.restorable)
    restored = np.where(changeable, restored, pixels[kept])
    return Piece(tile.write, restored, found & valid[kept], int(np.count_nonzero(valid[kept])))


def spread(items: Sequence, most: int) -> list:
    """Up to `most` of the items, evenly spaced."""
    count = min(most, len(items))
    return [items[(2 * n + 1) * len(items) // (2 * count)] for n in range(count)]
