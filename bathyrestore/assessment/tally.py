"""Error statistics by depth, gathered batch by batch in bounded memory."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from bathyrestore.assessment import bootstrap
from bathyrestore.assessment.quantiles import spread_of
from bathyrestore.assessment.report import Scores, Statistics
from bathyrestore.assessment.standards import LIMITS
from bathyrestore.io.spill import Spill

# Every check falls in a slot: dry, a bin counted from 1, or one of the three after the bins.
DRY, MOST_BINS = 0, 250
BELOW_THE_BINS, TOO_DEEP, NO_CHECK = 251, 252, 253
SLOTS = 254
USEFUL_COMPLETENESS = 0.5
_BLOCKS = bootstrap.BLOCKS_ACROSS**2
_NANOMETRE = 1e-9
_BINS_ALWAYS_ALLOWED = 10


@dataclass(frozen=True)
class Bins:
    size_m: float
    max_depth_m: float | None = None

    def slots(self, depth_m: np.ndarray) -> np.ndarray:
        """Bin k holds k·size <= depth < (k + 1)·size, even if an edge was rounded."""
        scaled = depth_m * (1 / self.size_m)
        scaled += 1 + _NANOMETRE / self.size_m
        np.clip(scaled, DRY, BELOW_THE_BINS, out=scaled)
        if self.max_depth_m is not None:
            np.putmask(scaled, depth_m >= self.max_depth_m - _NANOMETRE, TOO_DEEP)
        np.putmask(scaled, np.isnan(scaled), NO_CHECK)
        return scaled.astype(np.uint8)

    def edges_m(self, slot: int) -> tuple[float, float]:
        bottom_m = min(slot * self.size_m, self.max_depth_m or np.inf)
        return round((slot - 1) * self.size_m, 9), round(bottom_m, 9)


def count_slots(slots: np.ndarray) -> np.ndarray:
    flat = slots.ravel()
    starts = _run_starts(flat)  # a seabed is smooth, so there are far fewer runs than cells
    return np.bincount(flat[starts], np.diff(starts, append=len(flat)), SLOTS).astype(np.int64)


def _run_starts(keys: np.ndarray) -> np.ndarray:
    starts = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:])
    return np.flatnonzero(starts)


@dataclass(frozen=True)
class Lattice:
    """The bootstrap's blocks, over the checks' columns and rows."""

    left: float
    top: float
    side_px: float
    side_m: float

    @classmethod
    def over(cls, left: float, top: float, size_px: float, cell_m: float) -> "Lattice":
        side_px = max(size_px, 1) / bootstrap.BLOCKS_ACROSS
        return cls(left, top, side_px, side_px * cell_m)

    def blocks(self, cols: np.ndarray, rows: np.ndarray) -> np.ndarray:
        across, down = (
            np.clip(offset / self.side_px, 0, bootstrap.BLOCKS_ACROSS - 1).astype(np.uint16)
            for offset in (cols - self.left, rows - self.top)
        )
        return down * bootstrap.BLOCKS_ACROSS + across


@dataclass(frozen=True)
class Census:
    """A surface's own cells in each slot."""

    cells: np.ndarray
    cell_area_m2: float


class _Errors:
    """One surface's errors on one set of checks."""

    def __init__(self, spill: Spill) -> None:
        self.sums = np.zeros((SLOTS, 4, _BLOCKS))
        self.counts = np.zeros(SLOTS, np.int64)
        self.within = np.zeros((SLOTS, len(LIMITS)), np.int64)
        self.deepest_m = -np.inf
        self._spill, self._lock = spill, threading.Lock()

    def add(self, slot: int, errors_m: np.ndarray, depth_m: np.ndarray, blocks: np.ndarray) -> None:
        sizes_m, starts = np.abs(errors_m), _run_starts(blocks)
        terms = [np.add.reduceat(term, starts) for term in (errors_m, sizes_m, errors_m**2)]
        terms.insert(0, np.diff(starts, append=len(blocks)))
        sums = [np.bincount(blocks[starts], term, _BLOCKS) for term in terms]
        within = _count_within(sizes_m, depth_m) if slot != DRY else 0
        self._spill.add((id(self), slot), errors_m.astype(np.float32))
        with self._lock:
            self.sums[slot] += sums
            self.counts[slot] += len(errors_m)
            self.within[slot] += within
            self.deepest_m = max(self.deepest_m, float(depth_m.max()))

    def chunks(self, slots: range) -> Iterator[np.ndarray]:
        for slot in slots:
            for chunk in self._spill.read((id(self), slot)):
                yield np.frombuffer(chunk, np.float32)

    def blocks(self, slots: range) -> np.ndarray:
        return self.sums[slots.start : slots.stop].sum(axis=0)


def _count_within(sizes_m: np.ndarray, depth_m: np.ndarray) -> list[int]:
    total, largest_m = len(sizes_m), sizes_m.max()
    doubtful = np.flatnonzero(sizes_m > min(limit.a_m for limit in LIMITS))
    sizes_m, depth_m = (array.take(doubtful).astype(np.float32) for array in (sizes_m, depth_m))
    return [
        total - (largest_m > limit.a_m and int(np.count_nonzero(sizes_m > limit.at(depth_m))))
        for limit in LIMITS
    ]


class Tally:
    """All the surfaces' errors, on their own and the common checks. Threads may share it."""

    def __init__(self, surfaces: int, bins: Bins, lattice: Lattice, spill: Spill) -> None:
        self.bins, self.lattice = bins, lattice
        self.checks = np.zeros(SLOTS, np.int64)
        self.checks_in_extent = np.zeros(SLOTS, np.int64)
        self.own = [_Errors(spill) for _ in range(surfaces)]
        self.common = [_Errors(spill) for _ in range(surfaces if surfaces > 1 else 0)]
        self._lock = threading.Lock()

    def add_checks(self, slots: np.ndarray, in_extent: np.ndarray | bool) -> None:
        counts = count_slots(slots)
        inside = (
            counts * in_extent if isinstance(in_extent, bool) else count_slots(slots[in_extent])
        )
        with self._lock:
            self.checks += counts
            self.checks_in_extent += inside

    def add_errors(
        self,
        slots: np.ndarray,
        depth_m: np.ndarray,
        blocks: np.ndarray,
        errors_m: Sequence[np.ndarray],
    ) -> None:
        """Arrays of one shape, with one of errors for each surface: NaN where it has no value."""
        hits = [np.isfinite(errors) for errors in errors_m]
        sets = list(zip(self.own, errors_m, hits, strict=True))
        if self.common:
            everywhere = np.logical_and.reduce(hits)
            sets += [(c, e, everywhere) for c, e in zip(self.common, errors_m, strict=True)]
        for gathered, errors, hit in sets:
            for slot, chosen in _by_slot(np.where(hit, slots, np.uint8(NO_CHECK)).ravel()):
                gathered.add(slot, errors.take(chosen), depth_m.take(chosen), blocks.take(chosen))

    def bin_count(self, censuses: Sequence[Census]) -> int:
        """Down to the deepest check. A surface's blunders add only a few bins to that."""

        def deepest(counts: np.ndarray) -> int:
            return int(np.flatnonzero(counts[: MOST_BINS + 1]).max(initial=0))

        checked = deepest(self.checks)
        mapped = max(deepest(census.cells) for census in censuses)
        return max(checked, min(mapped, max(checked + 1, _BINS_ALWAYS_ALLOWED)))

    def scores(self, errors: _Errors, census: Census, bin_count: int) -> Scores:
        wet = range(1, bin_count + 1)
        blocks = errors.blocks(wet if bin_count else range(1))
        factor = bootstrap.merge_factor(blocks)
        bins = []
        for slot in wet:
            from_m, to_m = self.bins.edges_m(slot)
            stats = self._statistics(errors, census, range(slot, slot + 1), factor)
            bins.append(replace(stats, from_m=from_m, to_m=to_m))
        reached_m = _depth_reached_m(bins)
        deeper = slice(bin_count + 1, NO_CHECK)
        return Scores(
            self._statistics(errors, census, range(1, TOO_DEEP), factor),
            bins,
            self._statistics(errors, census, range(1), factor),
            {"checks": int(self.checks[deeper].sum()), "cells": int(census.cells[deeper].sum())},
            None if reached_m is None else min(reached_m, errors.deepest_m),
            {
                "block_m": factor * self.lattice.side_m,
                "blocks": bootstrap.merged(blocks, factor).shape[1],
                "resamples": bootstrap.RESAMPLES,
            },
        )

    def _statistics(self, errors: _Errors, census: Census, slots: range, factor: int) -> Statistics:
        count, checks, in_extent, cells = (
            int(counts[slots].sum())
            for counts in (errors.counts, self.checks, self.checks_in_extent, census.cells)
        )
        stats = Statistics(
            count, checks, in_extent, count / checks if checks else None,
            count / in_extent if in_extent else None, cells, cells * census.cell_area_m2,
        )  # fmt: skip
        if not count:
            return stats
        filled = range(slots.start, slots.start + 1 + int(np.flatnonzero(errors.counts[slots])[-1]))
        blocks = bootstrap.merged(errors.blocks(filled), factor)
        moments = bootstrap.moments(blocks.sum(axis=1))
        measures: dict[str, Any] = {name: float(value) for name, value in moments.items()}
        measures |= vars(spread_of(lambda: errors.chunks(filled), count))
        shares = errors.within[slots].sum(axis=0) / count
        within = {limit.key: float(share) for limit, share in zip(LIMITS, shares, strict=True)}
        if slots.start == DRY:
            within = {}
        return replace(stats, ci95=bootstrap.intervals(blocks), within=within, **measures)


def _by_slot(slots: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each slot that is scored, with the indices of its checks."""
    order = np.argsort(slots, kind="stable")
    counts = count_slots(slots)[: MOST_BINS + 1]
    for slot, (start, end) in enumerate(pairwise([0, *np.cumsum(counts).tolist()])):
        if end > start:
            yield slot, order[start:end]


def _depth_reached_m(bins: Sequence[Statistics]) -> float | None:
    """The foot of the first unbroken run of usefully covered bins. Surf may spoil the top ones."""
    reached_m = None
    for stats in bins:
        if stats.completeness_in_extent is None:
            continue
        if stats.completeness_in_extent >= USEFUL_COMPLETENESS:
            reached_m = stats.to_m
        elif reached_m is not None:
            break
    return reached_m
