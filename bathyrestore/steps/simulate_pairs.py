"""The `simulate pairs` command."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from bathyrestore.errors import SettingsError
from bathyrestore.io.atomic import write_bytes, write_json
from bathyrestore.io.discovery import find_images
from bathyrestore.io.pairs import view_paths
from bathyrestore.io.photos import read_pixels, to_8_bit
from bathyrestore.runtime.progress import Progress, silent
from bathyrestore.runtime.resume import OutputFolder, fingerprint
from bathyrestore.runtime.tasks import map_tasks
from bathyrestore.settings.simulate import SimulatePairsSettings
from bathyrestore.simulation.pairs import Textures, render_pair
from bathyrestore.steps.outcome import Outcome

SCENE_SETTINGS_FORMAT = 1
TEXTURE_SIDE_PX = 512


def simulate_pairs(settings: SimulatePairsSettings, progress: Progress = silent) -> Outcome:
    output = settings.output
    sources = _find_textures(settings.textures, output) if settings.textures else {}
    textures = Textures(**{kind: [*map(_read_texture, paths)] for kind, paths in sources.items()})
    inputs = [path for paths in sources.values() for path in paths]
    key = fingerprint(inputs, settings.seed, settings.size_px, settings.land_share)

    def write_scene(scene: str) -> dict[str, Any]:
        rng = np.random.default_rng([settings.seed, int(scene)])
        pair = render_pair(rng, settings.size_px, textures, settings.land_share)
        for view, path in view_paths(output, scene).items():
            write_bytes(path, cv2.imencode(".png", getattr(pair, view)[..., ::-1])[1].tobytes())
        return pair.settings

    with OutputFolder(output) as folder:
        scenes = {f"{n:04d}": folder.finished(f"scene {n:04d}", key) for n in range(settings.count)}
        missing = [scene for scene, result in scenes.items() if result is None]
        folder.claim(path for scene in missing for path in view_paths(output, scene).values())
        folder.claim([output / "scene_settings.json"])
        results = map_tasks(write_scene, missing, "simulate", progress)
        for scene, result in zip(missing, results, strict=True):
            folder.record(f"scene {scene}", key, view_paths(output, scene).values(), result)
            scenes[scene] = result
        metadata = {"format": SCENE_SETTINGS_FORMAT, "settings": settings.recorded()}
        write_json(output / "scene_settings.json", metadata | {"scenes": scenes})
    return Outcome([f"{settings.count} scenes are in {output}"], {"pairs": output})


def _find_textures(folder: Path, output: Path) -> dict[str, list[Path]]:
    kinds = [kind for kind in ("seabed", "land") if (folder / kind).is_dir()]
    if not kinds:
        raise SettingsError(f"{folder} has no seabed/ or land/ folder; put the photos in those.")
    return {kind: list(find_images([folder / kind], output).values()) for kind in kinds}


def _read_texture(path: Path) -> np.ndarray:
    photo = to_8_bit(read_pixels(path))
    scale = min(1, TEXTURE_SIDE_PX / max(photo.shape))
    return cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
