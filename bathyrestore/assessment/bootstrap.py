"""Confidence intervals by resampling squares of ground, since neighbouring errors are alike."""

import math
from statistics import NormalDist

import numpy as np

from bathyrestore.assessment.report import Interval

BLOCKS_ACROSS = 64
"""Errors are summed on a lattice of this many blocks a side, which are merged afterwards."""
RESAMPLES = 2000
_WANTED_BLOCKS = 20
_FEWEST_BLOCKS = 5


def moments(sums: np.ndarray) -> dict[str, np.ndarray]:
    """From the count and the sums of e, |e| and e², along the first axis."""
    bias, mae, square = sums[1:4] / sums[0]
    std = np.sqrt(np.maximum(square - bias**2, 0))
    return {"bias_m": bias, "mae_m": mae, "rmse_m": np.sqrt(square), "std_m": std}


def merged(sums: np.ndarray, factor: int) -> np.ndarray:
    """The sums, shaped (4, lattice blocks), of those larger blocks that hold checks."""
    across = BLOCKS_ACROSS // factor
    larger = sums.reshape(4, across, factor, across, factor).sum(axis=(2, 4)).reshape(4, -1)
    return larger[:, larger[0] > 0]


def merge_factor(sums: np.ndarray) -> int:
    """The largest blocks of which there are enough: they hold the most of the correlation."""
    return next((f for f in (8, 4, 2) if merged(sums, f).shape[1] >= _WANTED_BLOCKS), 1)


def _resampled(blocks: np.ndarray) -> dict[str, np.ndarray]:
    """The draws depend on the number of blocks alone, so two surfaces' are paired."""
    count = blocks.shape[1]
    draws = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    return moments(blocks.take(draws, axis=1).sum(axis=2))


def _interval(values: np.ndarray, blocks: int) -> Interval:
    """Hesterberg's expanded percentiles: plain ones are too narrow for few blocks."""
    z, freedom = NormalDist().inv_cdf(0.975), blocks - 1
    student = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    tail = NormalDist().cdf(-student * math.sqrt(blocks / freedom))
    low, high = np.quantile(values, [tail, 1 - tail])
    return float(low), float(high)


def intervals(blocks: np.ndarray) -> dict[str, Interval]:
    if blocks.shape[1] < _FEWEST_BLOCKS:
        return {}
    return {name: _interval(draws, blocks.shape[1]) for name, draws in _resampled(blocks).items()}


def rmse_difference(first: np.ndarray, second: np.ndarray) -> Interval | None:
    """For two surfaces' blocks over the same checks."""
    if first.shape[1] < _FEWEST_BLOCKS:
        return None
    return _interval(_resampled(first)["rmse_m"] - _resampled(second)["rmse_m"], first.shape[1])
