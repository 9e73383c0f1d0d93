"""`survey` on our own simulated blocks, each with one hardship.

    python benchmarks/reconstruct_blocks.py FOLDER [CASE...]

The blocks are rendered into FOLDER, and used again if they are there.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from depth import score
from measure import bathyrestore

from bathyrestore.simulation.scene import Water

BLOCKS = {
    "tilted": "--seed 21 --tilted 4",
    "oblique": "--seed 22 --tilted 6 --tilt 40 --distortion -0.25 --width 900",
    "consumer": "--seed 23 --gps consumer --water-level 3",
    "fine": "--seed 24 --gsd 0.016 --width 2400 --per-line 6 --max-depth 4",
    "rough": "--seed 25 --wave-slope 0.16 --sun-elevation 70 --width 900",
    "deep": "--seed 26 --max-depth 25 --turbidity 0.12 --per-line 10 --width 900",
    "shoreless": "--seed 27 --no-shore --per-line 6 --width 900",
    "24": "--seed 28 --width 800 --gsd 0.07",
    "240": "--seed 28 --width 800 --gsd 0.07 --lines 12 --per-line 20",
}
BEDLESS_LIGHT = 0.01
"""A cell is bedless if, in every colour, less than this share of the bed's light comes back."""


def measure(block, case, output):
    truth = json.loads((block / "truth.json").read_bytes())
    level_m = truth["settings"]["water_level_m"]
    command = ["survey", block / "photos", "-o", output]
    if case == "shoreless":
        refusal = subprocess.run(
            [sys.executable, "-m", "bathyrestore", *command], capture_output=True
        )
        print(f"{case:10}exit {refusal.returncode}: {refusal.stderr.decode().strip()}")
    if case in ("consumer", "shoreless"):
        command += ["--water-level", level_m]
    cost = bathyrestore(*command)

    solved = json.loads((output / "reconstruction.json").read_bytes())
    offsets_m = [
        np.subtract(truth["cameras"][camera["name"]]["centre_m"], camera["position_m"])[:2]
        for camera in solved["cameras"]
    ]
    shift_m = np.mean(offsets_m, axis=0) if case == "consumer" else (0, 0)
    result = score(output, block / "reference.tif", level_m, shift_m)
    print(f"{case:10}{result}")
    print(
        f"{'':10}{solved['photos_registered']} of {solved['photos']} photos, "
        f"{solved['cell_size_m']} m cells, {cost.cpu_s:.1f} CPU-s, {cost.peak_gb:.2f} GB"
    )
    if case == "deep":
        clearest = Water(turbidity_per_m=truth["settings"]["turbidity"]).attenuation_per_m.min()
        limit_m = -np.log(BEDLESS_LIGHT) / (2 * clearest)
        share = np.isfinite(result.error_m[result.true_m > limit_m]).mean()
        print(f"{'':10}{share:.2%} of the bedless cells, below {limit_m:.1f} m, have a depth")
    return cost


def main(folder, cases):
    costs = {}
    for case in cases or BLOCKS:
        block = folder / case
        if not (block / "truth.json").exists():
            bathyrestore("simulate", "block", "-o", block, *BLOCKS[case].split())
        with tempfile.TemporaryDirectory() as output:
            costs[case] = measure(block, case, Path(output))
    if {"24", "240"} <= set(costs):
        print(f"240 photos take {costs['240'].cpu_s / costs['24'].cpu_s:.1f} times the time of 24")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
