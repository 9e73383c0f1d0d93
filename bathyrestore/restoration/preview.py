"""One page of before, after and mask, to judge a method before a long run."""

import base64
from collections.abc import Mapping
from html import escape

import cv2
import numpy as np

from bathyrestore.io.canvas import Canvas
from bathyrestore.io.photos import to_8_bit
from bathyrestore.restoration.contract import Restorer
from bathyrestore.restoration.tiler import Tiler, spread

CROP_PX = 640
CANDIDATE_CROPS = 24
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Preview: {method}</title>
<style>
body {{ font: 16px system-ui, sans-serif; margin: 2em; }}
section {{ display: grid; grid-template-columns: repeat(3, 1fr); gap: .5em; }}
figure {{ margin: 0; }} img {{ width: 100%; }}
</style>
<h1>Preview: {method}</h1>
<p>The part of each image with the most glint, at full resolution.</p>
{sections}
</html>"""


def glintiest_crop(tiler: Tiler, canvas: Canvas) -> dict[str, np.ndarray]:
    """8-bit pictures of one crop, by caption."""
    finder = Tiler(tiler.detector, Restorer(), tile_px=CROP_PX)
    tile = max(
        spread(finder.plan(canvas), CANDIDATE_CROPS),
        key=lambda tile: finder.process(canvas, [tile], {})[0].glint.sum(),
    )
    (piece,) = tiler.process(canvas, [tile], tiler.fit(canvas))
    shown, white = canvas.bands.rgb or [0, 0, 0], canvas.bands[0].white
    return {
        "Before": to_8_bit(canvas.read(tile.write)[0][..., shown], white),
        "After": to_8_bit(piece.pixels[..., shown], white),
        f"Mask: {piece.glint.mean():.1%} glint, in black": np.where(
            piece.glint[..., None], np.uint8(0), np.full(3, 230, np.uint8)
        ),
    }


def preview_page(method: str, crops: Mapping[str, Mapping[str, np.ndarray]]) -> str:
    sections = [
        f"<h2>{escape(name)}</h2><section>{''.join(map(_figure, views, views.values()))}</section>"
        for name, views in crops.items()
    ]
    return _PAGE.format(method=escape(method), sections="\n".join(sections))


def _figure(caption: str, picture: np.ndarray) -> str:
    data = base64.b64encode(cv2.imencode(".jpg", picture[..., ::-1])[1].tobytes()).decode()
    image = f'<img alt="{caption}" src="data:image/jpeg;base64,{data}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
