"""Exact quantiles of more values than memory holds."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

Chunks = Callable[[], Iterable[np.ndarray]]
NMAD_FACTOR = 1.4826
_SAMPLE_STEP = 101
_MOST_SORTED = 200_000


@dataclass(frozen=True)
class Spread:
    median_m: float
    nmad_m: float
    p95_m: float
    """The 95th percentile of the absolute error."""
    min_m: float
    max_m: float


def spread_of(chunks: Chunks, count: int) -> Spread:
    """`chunks` gives the same `count` errors each time it is called."""
    step = _SAMPLE_STEP if count > _MOST_SORTED else 1
    parts = ((chunk[::step].copy(), chunk.min(), chunk.max()) for chunk in chunks())
    samples, least, greatest = zip(*parts, strict=True)
    sample = np.concatenate(samples)

    def quantile(share: float, of: Callable[[np.ndarray], np.ndarray]) -> float:
        if step == 1:
            return float(np.quantile(of(sample).astype(np.float64), share))
        return _select(lambda: map(of, chunks()), count, share, np.sort(of(sample)))

    median_m = quantile(0.5, lambda errors: errors)
    deviation_m = quantile(0.5, lambda errors: np.abs(errors - median_m))
    extremes_m = float(min(least)), float(max(greatest))
    return Spread(median_m, NMAD_FACTOR * deviation_m, quantile(0.95, np.abs), *extremes_m)


def _select(chunks: Chunks, count: int, share: float, sample: np.ndarray) -> float:
    """Floyd and Rivest's idea: a sorted sample brackets the answer, so few values are kept."""
    rank = share * (count - 1)
    ranks = np.array([math.floor(rank), math.ceil(rank)])
    at, margin = int(share * len(sample)), 2 * math.isqrt(len(sample))
    while True:
        low = sample[at - margin] if at >= margin else -np.inf
        high = sample[at + margin] if at + margin < len(sample) else np.inf
        below, kept = 0, []
        for chunk in chunks():
            from_low = chunk >= low
            below += len(chunk) - int(np.count_nonzero(from_low))
            # Counted, not listed: all the errors may be equal.
            kept.append(np.unique(chunk[from_low & (chunk <= high)], return_counts=True))
        values, repeats = map(np.concatenate, zip(*kept, strict=True))
        if below <= ranks[0] and ranks[1] < below + repeats.sum():
            order = np.argsort(values)
            found = np.searchsorted(below + np.cumsum(repeats[order]), ranks, side="right")
            return float(np.interp(rank, [ranks[0], ranks[0] + 1], values[order[found]]))
        margin *= 4


def median_and_nmad(values: np.ndarray) -> tuple[float, float]:
    median = float(np.median(values))
    return median, NMAD_FACTOR * float(np.median(np.abs(values - median)))
