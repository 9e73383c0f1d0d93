"""The colours of the labelled water: their normalisation, and which pixels are like them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

_MOST_COMPONENTS = 8
_MOST_CLUSTERS, _CLUSTER_PIXELS = 24, 45
_MOST_PIXELS = 20_000
_NOISE = 0.01
_FARTHEST_CHANCE = 4e-4
_CHUNK = 256


@dataclass(frozen=True)
class Patch:
    values: np.ndarray
    """Rows, columns and bands as in the image, NaN where it has no data."""
    logs: np.ndarray
    """Bands first. Logarithms less the labelled water's mean, and zero where not `alike`."""
    alike: np.ndarray


@dataclass(frozen=True)
class Colours:
    """Labelled water is a chain of ellipsoids in log colour. Labels on land or beyond the greatest
    depth give ellipsoids of what it is not."""

    black: np.ndarray
    floor: np.ndarray
    mean: np.ndarray
    projection: np.ndarray
    """Identity, or for very many bands their principal components."""
    water: np.ndarray
    others: np.ndarray
    limits: np.ndarray
    """The greatest squared distance from water, and how much likelier the others may be."""

    @classmethod
    def fit(cls, water: np.ndarray, others: list[np.ndarray]) -> Self:
        """From pixels by bands."""
        from scipy.stats import chi2

        water, *others = (each[:: -(-len(each) // _MOST_PIXELS) or 1] for each in (water, *others))
        low, high = np.percentile(water, [0.1, 99], axis=0).astype(np.float32)
        floor = np.maximum(0.015 * (high - low), 1e-4 * np.abs(high)) + np.float32(1e-12)
        black = np.minimum(low, 0) - floor
        logs = np.log(np.maximum(water - black, floor / 2))
        projection = np.eye(water.shape[1], dtype=np.float32)
        if water.shape[1] > _MOST_COMPONENTS:
            axes = np.linalg.eigh(np.cov(logs.T))[1]
            projection = axes[:, -_MOST_COMPONENTS:].T.astype(np.float32)
        empty = np.empty(0)
        plain = cls(black, floor, logs.mean(axis=0), projection, empty, empty, empty)
        logs = plain.logs(water)
        own = _ellipsoids(logs)
        enough = [each for each in others if len(each) >= _CLUSTER_PIXELS // 3]
        foreign = np.concatenate([own[:0], *(_ellipsoids(plain.logs(each)) for each in enough)])
        distance2, cost = _nearest(logs, own)
        reach2 = max(chi2.isf(_FARTHEST_CHANCE, len(logs)), 1.2 * np.percentile(distance2, 99.8))
        lead = 2.0
        if len(foreign):
            lead = max(lead, np.percentile(cost - _nearest(logs, foreign)[1], 99.7))
        return cls(black, floor, plain.mean, projection, own, foreign, np.array([reach2, lead]))

    def logs(self, pixels: np.ndarray) -> np.ndarray:
        """From pixels by bands to components by pixels."""
        planes = np.array(pixels.T, order="C")
        planes -= self.black[:, None]
        np.log(np.maximum(planes, self.floor[:, None] / 2, out=planes), out=planes)
        planes -= self.mean[:, None]
        return planes if len(self.projection) == len(planes) else self.projection @ planes

    def patch(self, values: np.ndarray) -> Patch:
        logs = self.logs(values.reshape(-1, values.shape[2]))
        valid = np.isfinite(logs[0])
        np.copyto(logs, 0, where=~valid)
        distance2, cost = _nearest(logs, self.water)
        alike = valid & (distance2 <= self.limits[0])
        if len(self.others):
            alike &= cost - _nearest(logs, self.others)[1] <= self.limits[1]
        logs *= alike
        return Patch(values, logs.reshape(-1, *values.shape[:2]), alike.reshape(values.shape[:2]))


def _ellipsoids(logs: np.ndarray) -> np.ndarray:
    """For each cluster a matrix: its whitening, a column that centres it, and one with the
    logarithm of its covariance's determinant."""
    from sklearn.cluster import KMeans

    bands, size = logs.shape
    count = int(np.clip(size // _CLUSTER_PIXELS, 1, _MOST_CLUSTERS))
    count = min(count, np.unique(logs, axis=1).shape[1])
    clusters = KMeans(count, random_state=0, max_iter=30).fit_predict(logs.T)
    # Few labels leave gaps between the clusters, which a share of the whole spread closes.
    slack = np.cov(logs) * min(3.6 / count**2, 0.3) + _NOISE**2 * np.eye(bands)
    ellipsoids = []
    for members in (logs[:, clusters == n] for n in np.unique(clusters)):
        root = np.linalg.cholesky(np.cov(members, bias=True) + slack)
        whitening, volume = np.linalg.inv(root), 2 * np.log(root.diagonal()).sum()
        ellipsoids.append(np.c_[whitening, -whitening @ members.mean(axis=1), [volume] * bands])
    return np.array(ellipsoids, np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def _nearest(logs: np.ndarray, ellipsoids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least squared Mahalanobis distance, and the least of −2 log likelihood."""
    bands, size = logs.shape
    distance2, cost = np.full(size, 1e30, np.float32), np.full(size, 1e30, np.float32)
    total, axis = np.empty(_CHUNK, np.float32), np.empty(_CHUNK, np.float32)
    for start in range(0, size, _CHUNK):
        count = min(_CHUNK, size - start)
        least2, least_cost = distance2[start : start + count], cost[start : start + count]
        for ellipsoid in ellipsoids:
            total[:] = 0
            for row in range(bands):
                axis[:] = ellipsoid[row, bands]
                for band in range(row + 1):
                    factor, plane = ellipsoid[row, band], logs[band, start : start + count]
                    for n in range(count):
                        axis[n] += factor * plane[n]
                for n in range(count):
                    total[n] += axis[n] * axis[n]
            volume = ellipsoid[0, bands + 1]
            for n in range(count):
                least2[n] = min(least2[n], total[n])
                least_cost[n] = min(least_cost[n], total[n] + volume)
    return distance2, cost
