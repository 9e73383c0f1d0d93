"""The `train` command."""

from dataclasses import asdict

import numpy as np

from bathyrestore import __version__
from bathyrestore.errors import InputError, SettingsError
from bathyrestore.io.atomic import write_bytes
from bathyrestore.io.pairs import find_pairs, read_pair
from bathyrestore.io.weights import read_weights
from bathyrestore.restoration.cells import SIZE_MULTIPLE_PX
from bathyrestore.restoration.glint import SHIPPED_WEIGHTS
from bathyrestore.runtime.progress import Progress, silent
from bathyrestore.runtime.resume import OutputFolder, fingerprint
from bathyrestore.runtime.tasks import map_tasks
from bathyrestore.settings.train import TrainSettings
from bathyrestore.steps.outcome import Outcome
from bathyrestore.training.crops import Scene
from bathyrestore.training.extra import require_torch

MOST_HELD_OUT = 200


def train(settings: TrainSettings, progress: Progress = silent) -> Outcome:
    require_torch("train")
    import torch

    from bathyrestore.restoration.recipes import RECIPES
    from bathyrestore.training.export import load_parameters, to_onnx
    from bathyrestore.training.loop import Schedule, choose_device, fit

    output, recipe = settings.output, RECIPES[settings.method]
    start = settings.weights or SHIPPED_WEIGHTS / f"{settings.method}.onnx"
    if output.is_dir() or output.resolve() == start.resolve():
        raise SettingsError(f"{output} is a folder or the starting weights; name a new file.")
    device = choose_device(settings.device)
    files = find_pairs(settings.pairs)
    torch.manual_seed(settings.seed)
    network, parent = recipe.network(), None
    if not settings.from_scratch:
        parent = read_weights(start, settings.method)
        load_parameters(network, parent.model)
    label = recipe.labeller()

    def read_scene(index: int) -> Scene:
        views = read_pair(files[index])
        if min(views.distorted.shape[:2]) < settings.crop_px:
            raise InputError(f"{files[index].distorted} is smaller than a crop; lower --crop.")
        return label(index, views)

    origin = parent and parent.sha256
    key = fingerprint([path for pair in files for path in pair], settings.recorded(), origin)
    checkpoint = output.with_name(f"{output.name}.{key[:12]}.checkpoint")
    with OutputFolder(output.parent) as folder:
        if (result := folder.finished(output.name, key)) is None:
            folder.claim([output, checkpoint])
            order = np.random.default_rng(settings.seed).permutation(len(files)).tolist()
            scenes = list(map_tasks(read_scene, order, "read pairs", progress))
            held = int(np.clip(settings.validation_share * len(scenes), 1, MOST_HELD_OUT))
            schedule = Schedule(
                settings.steps, settings.batch_size, settings.crop_px, SIZE_MULTIPLE_PX,
                settings.learning_rate, settings.seed,
            )  # fmt: skip
            validation = fit(
                network, recipe.loss, scenes[held:], scenes[:held], schedule, device, checkpoint,
                progress,
            )  # fmt: skip
            result = asdict(validation)
            card = {
                "method": settings.method,
                "version": __version__,
                "input": "sRGB over its full range, folded into cells of 4 x 4 pixels",
                "pairs": len(files),
                "started_from_sha256": origin,
                "settings": settings.recorded(),
                "validation_loss": result,
            }
            write_bytes(output, to_onnx(network, recipe.example, card))
            folder.record(output.name, key, [output], result)
            folder.discard([checkpoint])
    summary = [
        "Validation loss went from {at_start:.4f} to {best:.4f}, at step {best_step}.".format(
            **result
        ),
        f"The weights are in {output}",
    ]
    return Outcome(summary, {"weights": output})
