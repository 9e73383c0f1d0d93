"""CPU time of `reconstruct`, with all its outputs, against stock pycolmap's sparse model alone.

python benchmarks/reconstruct_speed.py DATA
"""

import sys
import tempfile
from pathlib import Path

from measure import bathyrestore, run

STOCK_COLMAP = """
import sys, pycolmap
photos, work = sys.argv[1:]
pycolmap.logging.minloglevel = 2
pycolmap.extract_features(f"{work}/database.db", photos)
pycolmap.match_exhaustive(f"{work}/database.db")
assert pycolmap.incremental_mapping(f"{work}/database.db", photos, work)
"""


def main(data):
    photos = data / "rendered/bay/photos"
    with tempfile.TemporaryDirectory() as work:
        bathyrestore("reconstruct", photos, "-o", f"{work}/warm")  # compiles, once an install
        ours = bathyrestore("reconstruct", photos, "-o", f"{work}/ours")
        stock = run(sys.executable, "-c", STOCK_COLMAP, photos, work)
    print(f"reconstruct     {ours.cpu_s:6.1f} CPU-s, {ours.peak_gb:.2f} GB")
    print(f"stock pycolmap  {stock.cpu_s:6.1f} CPU-s, {stock.peak_gb:.2f} GB")
    print(f"ratio           {ours.cpu_s / stock.cpu_s:6.2f} (target: at most 0.33)")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
