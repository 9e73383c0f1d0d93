"""What each idea in the dense matching buys: `reconstruct` with one at a time switched off.

python benchmarks/reconstruct_ideas.py DATA
"""

import json
import sys
import tempfile
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from depth import score

from bathyrestore.photogrammetry import denoise, dense, surface, sweep, texture
from bathyrestore.settings.reconstruct import ReconstructSettings
from bathyrestore.steps import reconstruct as step

MEASURE, VIEWS, SURFACE_TILES = dense.Matcher.measure, dense.Matcher.views, step.surface_tiles


def sweep_only(*arguments, **options):
    found = MEASURE(*arguments, **options)
    return found and replace(found, surface=replace(found.surface, heights_m=found.match.heights_m))


def half_the_views(*arguments):
    return [view for view in VIEWS(*arguments) if view.photo % 2]


def unaggregated(merit, total):
    total += merit


# These change the last matching only, so that all share the same cameras.
LAST_MATCHING = {
    "nothing": nullcontext,
    "every second photo": lambda: patch.object(dense.Matcher, "views", half_the_views),
    "semi-global aggregation": lambda: patch.object(sweep, "_aggregate", unaggregated),
    "wave tracking and its filter": lambda: patch.object(dense.Matcher, "measure", sweep_only),
    "matching again after de-waving": lambda: patch.object(surface, "_ROUNDS", 1),
    "the noise filter": lambda: patch.object(denoise, "_LEAST_GAIN", 1),
    "colour guidance": lambda: patch.object(denoise, "_fit", lambda target, *_: 0 * target),
}


def main(data):
    for name in ("bay", "glare"):
        block = data / "rendered" / name
        level_m = json.loads((block / "truth/cameras.json").read_bytes())["water_level"]

        def run(idea, block=block, level_m=level_m, name=name):
            with tempfile.TemporaryDirectory() as output:
                step.reconstruct(ReconstructSettings(photos=block / "photos", output=output))
                result = score(Path(output), block / "reference.tif", level_m)
            print(
                f"{name:6}without {idea:32}filled {result.filled:.1%}  RMSE {result.rmse_m:.3f} m"
            )

        for idea, switch in LAST_MATCHING.items():

            def tiles(*arguments, switch=switch):
                with switch():
                    yield from SURFACE_TILES(*arguments)

            with patch.object(step, "surface_tiles", tiles):
                run(idea)
        with patch.object(texture, "_RED_SHARE", ((0, 1), (0.3, 0.3))):
            run("taking the red's ripple out")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
