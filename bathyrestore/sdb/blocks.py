"""Squares of ground dealt into folds. Neighbouring pixels are alike, so only whole blocks test."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from bathyrestore.sdb.labels import Labels

FOLDS = 5
GAP_PX = 1
"""Labels this near a held-out block do not train: a check is interpolated from its neighbours."""
_LEAST_BLOCKS = 25
_SAMPLE = 100_000


@dataclass(frozen=True)
class Blocks:
    side_px: int
    keys: np.ndarray
    """Of the blocks that hold labels, in order."""
    folds: np.ndarray

    @classmethod
    def over(cls, labels: Labels, side_px: int | None = None) -> Self:
        """The same for the same labels. Blocks of like depth go to different folds."""
        if side_px is None:
            sample = labels[np.arange(0, len(labels), -(-len(labels) // _SAMPLE))]
            side_px = int(max(np.ptp(sample.rows), np.ptp(sample.columns))) + 1
            while side_px > 1:
                if len(np.unique(_keys(sample.rows, sample.columns, side_px))) >= _LEAST_BLOCKS:
                    break
                side_px = int(side_px * 0.9)
        keys, block, counts = np.unique(
            _keys(labels.rows, labels.columns, side_px), return_inverse=True, return_counts=True
        )
        rank = np.argsort(np.argsort(np.bincount(block, labels.depth_m) / counts))
        return cls(side_px, keys, (rank + FOLDS // 2) % FOLDS)

    def fold_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """-1 outside the blocks."""
        keys = _keys(rows, columns, self.side_px)
        found = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[found] == keys, self.folds[found], -1)

    def split(self, labels: Labels, fold: int) -> tuple[Labels, Labels]:
        """The labels to train on, and those held out."""
        near = np.zeros(len(labels), bool)
        for down, across in product((-GAP_PX, 0, GAP_PX), repeat=2):
            near |= self.fold_at(labels.rows + down, labels.columns + across) == fold
        return labels[~near], labels[self.fold_at(labels.rows, labels.columns) == fold]

    def boxes_px(self, fold: int) -> np.ndarray:
        """The left, top, right and bottom of each block."""
        keys = self.keys[self.folds == fold]
        corners = np.c_[keys & 0xFFFFFFFF, keys >> 32]
        return np.c_[corners, corners + 1] * self.side_px


def _keys(rows: np.ndarray, columns: np.ndarray, side_px: int) -> np.ndarray:
    return ((rows // side_px).astype(np.int64) << 32) + columns // side_px
