"""Settling the water level from the rays, the waterline and the user's word, or refusing to."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from bathyrestore.errors import InputError
from bathyrestore.photogrammetry.adjustment import Adjustment, Evidence, Shore
from bathyrestore.photogrammetry.block import Block
from bathyrestore.photogrammetry.orientation import FREE_LEVEL_SD_M, adjust, with_water
from bathyrestore.photogrammetry.priors import UNKNOWN_DATUM_SD_M, has_rtk
from bathyrestore.photogrammetry.waterline import Waterline

_HELD_SD_M = 1e-4
_VOUCHED_DATUM_SD_M = 0.5
_LEVEL_TOLERANCE_M = 0.15
_SHORELESS_TOLERANCE_M = 8.0
"""Without a shore the rays alone have false minima several metres from the level."""
_SLOPE_COST_RTK, _SLOPE_COST_GPS = 12.0, 25.0
"""The rise in chi-square beyond which the positions do not allow a level shore."""
_LEAST_FALL_M = 0.25


@dataclass(frozen=True)
class LevelRequest:
    given_m: float | None
    vertical_shift_m: float | None
    """What the user added to the GPS heights, and so vouches for."""


@dataclass(frozen=True)
class Levelled:
    block: Block
    evidence: Evidence
    waterline: Waterline | None = None
    solved_m: float | None = None
    """The level that the photos give by themselves, in the frame of their positions."""
    sloping: bool = False

    @property
    def waterline_sd_m(self) -> float:
        return self.waterline.sd_m if self.waterline else 0.0


def adjust_to_water(block: Block, waterline: Waterline | None, request: LevelRequest) -> Levelled:
    """One adjustment, with the best evidence for the level that there is."""
    if waterline:
        return _adjust_to_shore(block, waterline)
    if request.given_m is not None and _frame_is_known(block, request) and _is_near(block, request):
        block = with_water(block, replace(block.water, level_m=request.given_m))
        datum_sd_m = UNKNOWN_DATUM_SD_M if has_rtk(block.photos) else _VOUCHED_DATUM_SD_M
        return Levelled(
            *adjust(block, Evidence(request.given_m, _HELD_SD_M, datum_sd_m=datum_sd_m))
        )
    return Levelled(*adjust(block, Evidence(block.water.level_m, FREE_LEVEL_SD_M)))


def _adjust_to_shore(block: Block, waterline: Waterline) -> Levelled:
    """A tilted shore is the block's own tilt if the positions allow it, and else a river's fall."""
    # The marks were measured under the old surface, which may have counted them as wet.
    apparent_m = block.water.apparent_height_m(waterline.marks_m[:, 2])
    water = replace(block.water, level_m=float(np.median(apparent_m)))
    block = with_water(block, water)
    _, nearest = KDTree(block.points_m[:, :2]).query(waterline.marks_m[:, :2])
    above_m = block.points_m[nearest, 2] - water.true_height_m(apparent_m)
    shore = Shore(nearest, above_m, np.full(len(nearest), max(waterline.scatter_m, 0.02)))
    tilted = replace(shore, above_water_m=above_m + waterline.tilt_m)
    block, as_found = adjust(block, Evidence(water.level_m, FREE_LEVEL_SD_M, tilted))
    evidence = replace(as_found, shore=shore)
    levelled = Adjustment(block, evidence)
    levelled.solve()
    allowed = _SLOPE_COST_RTK if has_rtk(block.photos) else _SLOPE_COST_GPS
    strained = levelled.cost - Adjustment(block, as_found).cost > allowed
    if strained and np.ptp(waterline.tilt_m) > _LEAST_FALL_M + waterline.sd_m:
        return Levelled(block, as_found, waterline, sloping=True)
    return Levelled(levelled.block, evidence, waterline, levelled.block.water.level_m)


def _frame_is_known(block: Block, request: LevelRequest) -> bool:
    return has_rtk(block.photos) or request.vertical_shift_m is not None


def _is_near(block: Block, request: LevelRequest) -> bool:
    """Whether the level lies between the lowest ground and the cameras."""
    lowest_m, ceiling_m = np.percentile(block.points_m[:, 2], 1), block.centres_m[:, 2].min() - 2
    return request.given_m is not None and bool(lowest_m < request.given_m < ceiling_m)


def settle(state: Levelled, request: LevelRequest) -> tuple[Levelled, float]:
    """The final block, and the shift to add to its heights. Raises rather than guess."""
    if state.waterline is None:
        _check_without_shore(state, request)
        return state, 0.0
    if state.sloping:
        raise InputError(
            f"The waterline falls by {np.ptp(state.waterline.tilt_m):.2f} m along the shore, as on "
            "a river or a running tide, so no single level gives true depths; process shorter "
            "reaches one at a time."
        )
    solved_m = state.block.water.level_m
    if request.given_m is None:
        return state, 0.0
    if not has_rtk(state.block.photos):
        return state, request.given_m - solved_m
    sd_m = Adjustment(state.block, state.evidence).precision().level_sd_m
    sd_m = math.hypot(sd_m, state.waterline_sd_m)
    if abs(request.given_m - solved_m) > _LEVEL_TOLERANCE_M + 4 * sd_m:
        raise _contradiction(request, solved_m, f"± {2 * sd_m:.2f} m")
    evidence = replace(state.evidence, level_m=request.given_m, level_sd_m=_HELD_SD_M)
    block = Adjustment(state.block, evidence).solve()
    return replace(state, block=block, evidence=evidence), 0.0


def _contradiction(request: LevelRequest, solved_m: float, how_well: str) -> InputError:
    given_m = request.given_m or 0.0
    shift_m = given_m - solved_m + (request.vertical_shift_m or 0)
    return InputError(
        f"--water-level is {given_m:.2f} m, but the photos put the water at {solved_m:.2f} m "
        f"({how_well}) in the frame of their positions; if the level is in another datum, add "
        f"the difference of the datums with --vertical-shift (about {shift_m:.2f})."
    )


def _check_without_shore(state: Levelled, request: LevelRequest) -> None:
    block = state.block
    if request.given_m is None:
        raise InputError(
            "The photos show no clear shore, so they cannot determine the water level; give it "
            "with --water-level M, or --water-level none if the block is dry."
        )
    if not _frame_is_known(block, request):
        raise InputError(
            "The photos show no clear shore, and their GPS heights may be tens of metres out, so "
            "--water-level cannot be placed in them; fly over a shore too, or give the GPS "
            "heights' correction with --vertical-shift."
        )
    free = Adjustment(block, replace(state.evidence, level_sd_m=10 * FREE_LEVEL_SD_M))
    solved_m = free.solve(30).water.level_m
    allowed_m = _SHORELESS_TOLERANCE_M + 3 * free.precision().level_sd_m
    if not _is_near(block, request) or abs(solved_m - request.given_m) > allowed_m:
        raise _contradiction(request, solved_m, "very roughly, with no shore in view")
