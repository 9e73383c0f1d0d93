"""Wall time of `make demo` after the install, with no earlier result and nothing compiled.

python benchmarks/demo.py
"""

import os
import shutil
import tempfile
from pathlib import Path

from measure import run

ROOT = Path(__file__).parents[1]

if __name__ == "__main__":
    run("make", "-C", ROOT, ".venv/installed")
    shutil.rmtree(ROOT / "out/demo", ignore_errors=True)
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        print(f"make demo: {run('make', '-C', ROOT, 'demo').wall_s:.0f} s (target: under 120)")
