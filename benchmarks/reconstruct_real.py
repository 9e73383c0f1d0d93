"""`reconstruct` on the real blocks. None has true heights; one has another program's DSM.

    python benchmarks/reconstruct_real.py DATA OUT

Each block's results stay in OUT, with a hillshade.png to judge by eye.
"""

import json
import sys
from pathlib import Path

import numpy as np
import rasterio
from measure import bathyrestore
from PIL import Image
from rasterio.warp import Resampling, reproject

# The sea block's level is not known. 21 m lies just above its bed, which exercises the matching.
BLOCKS = {"land_block": "none", "rtk_block/images": "none", "sea_block": 21}


def write_hillshade(output):
    with rasterio.open(output / "dsm.tif") as dsm:
        south, east = np.gradient(dsm.read(1, masked=True).filled(np.nan), dsm.res[0])
    light = (1.4 + east + south) / (2 * np.sqrt(1 + east**2 + south**2))
    shade = np.nan_to_num(255 * light.clip(0, 1), nan=255).astype(np.uint8)
    Image.fromarray(shade).save(output / "hillshade.png")


def compare(ours, theirs):
    with rasterio.open(ours) as dsm, rasterio.open(theirs) as other:
        heights_m = np.empty(other.shape, np.float32)
        reproject(
            rasterio.band(dsm, 1), heights_m, dst_transform=other.transform, dst_crs=other.crs,
            dst_nodata=np.nan, resampling=Resampling.average,
        )  # fmt: skip
        differences_m = heights_m - other.read(1)
    print(
        f"  less OpenDroneMap's DSM, trees included: median {np.nanmedian(differences_m):+.2f} m, "
        f"median absolute {np.nanmedian(abs(differences_m)):.2f} m"
    )


def main(data, folder):
    for name, level in BLOCKS.items():
        output = folder / name.split("/")[0]
        cost = bathyrestore(
            "reconstruct", data / "real" / name, "-o", output, "--water-level", level
        )
        write_hillshade(output)
        solved = json.loads((output / "reconstruction.json").read_bytes())
        coverage, lens = solved["coverage"], solved["lenses"][0]
        measured_m2 = coverage["bed_m2"] + coverage["land_m2"]
        print(
            f"{output.name}: {solved['photos_registered']} of {solved['photos']} photos, "
            f"{solved['cell_size_m']} m cells, "
            f"{measured_m2 / (measured_m2 + coverage['unmeasured_m2']):.0%} of the overlap, "
            f"focal length {lens['focal_px']:.1f} px, k1 {lens['k1']:.3f}, "
            f"{cost.cpu_s:.0f} CPU-s, {cost.peak_gb:.1f} GB"
        )
    compare(folder / "rtk_block/dsm.tif", data / "real/rtk_block/dsm.tif")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
