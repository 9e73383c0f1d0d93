"""Whole-process time of `restore` and `mask` on eight 20 MP JPEGs, against JPEG coding alone.

    python benchmarks/restore_speed.py DATA [path of GlintMaskGenerator's glint-mask]

The photos are real water frames from DATA/real/sea_block, mirrored out to 5472 x 3648.
"""

import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from measure import bathyrestore, run

WIDTH_PX, HEIGHT_PX = 5472, 3648
QUALITY = [cv2.IMWRITE_JPEG_QUALITY, 95]


def make_photos(data, folder):
    folder.mkdir()
    for n, source in enumerate(2 * sorted(data.glob("real/sea_block/*.jpg"))):
        frame = cv2.imread(str(source))
        more = [(0, HEIGHT_PX - frame.shape[0]), (0, WIDTH_PX - frame.shape[1]), (0, 0)]
        cv2.imwrite(str(folder / f"{n}.jpg"), np.pad(frame, more, "reflect"), QUALITY)


def coding_s(folder):
    cv2.setNumThreads(1)
    started = time.perf_counter()
    for photo in folder.iterdir():
        cv2.imencode(".jpg", cv2.imread(str(photo)), QUALITY)
    return time.perf_counter() - started


def main(data, peer=None):
    with tempfile.TemporaryDirectory() as scratch:
        photos = Path(scratch, "photos")
        make_photos(Path(data), photos)
        floor_s = min(coding_s(photos) for _ in range(2))
        print(f"one-thread JPEG decode and encode: {floor_s:.2f} s")
        jobs = {
            "restore": ["restore"],
            "restore --method inpaint": ["restore", "--method", "inpaint"],
            "restore --preview": ["restore", "--preview"],
            "mask": ["mask"],
        }
        costs = {
            name: bathyrestore(*job, photos, "-o", Path(scratch, str(n)))
            for n, (name, job) in enumerate(jobs.items())
        }
        if peer:
            Path(scratch, "peer").mkdir()
            costs["GlintMaskGenerator"] = run(peer, "rgb", photos, Path(scratch, "peer"))
        for name, cost in costs.items():
            print(
                f"{name}: {cost.wall_s:.2f} s, {cost.wall_s / floor_s:.1f} x JPEG, "
                f"{cost.cpu_s:.1f} CPU-s, {cost.peak_gb:.2f} GB"
            )
        if peer:
            speedup = costs["GlintMaskGenerator"].wall_s / costs["mask"].wall_s
            print(f"mask is {speedup:.1f} times as fast as GlintMaskGenerator")


if __name__ == "__main__":
    main(*sys.argv[1:])
