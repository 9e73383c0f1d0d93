"""From photos to an adjusted block, and the schedule that every later adjustment follows."""

from dataclasses import replace

import numpy as np

from bathyrestore.errors import InputError
from bathyrestore.optics.water import WaterSurface
from bathyrestore.photogrammetry.adjustment import Adjustment, Evidence, residuals_px
from bathyrestore.photogrammetry.block import MIN_PHOTOS, Block, Photo
from bathyrestore.photogrammetry.first_poses import first_block
from bathyrestore.photogrammetry.priors import positions_of
from bathyrestore.photogrammetry.tie_points import (
    MIN_MATCHES,
    WORKING_SIDES_PX,
    Features,
    chain_matches,
    connected_parts,
    find_features,
    match_neighbours,
    working_side_px,
)
from bathyrestore.runtime.progress import Progress
from bathyrestore.runtime.tasks import map_tasks

FREE_LEVEL_SD_M = 5.0
_MEDIAN_OF_2D_NORMAL = 1.177
_LEAST_SD_PX = 0.02


def orient(photos: list[Photo], index: float, broken: dict[str, str], progress: Progress) -> Block:
    """The photos that register, adjusted on SIFT tie points. Broken ones go to `broken`.

    The level is only the first guess of a block whose refractive index is not 1.
    """
    side_px = WORKING_SIDES_PX[1] if index == 1 else working_side_px(photos)

    def attempt(photo: Photo) -> Features | InputError:
        try:
            return find_features(photo, side_px)
        except InputError as error:
            return error

    found = list(map_tasks(attempt, photos, "Tie points", progress))
    broken |= {
        p.name: str(e) for p, e in zip(photos, found, strict=True) if isinstance(e, InputError)
    }
    features = {n: result for n, result in enumerate(found) if isinstance(result, Features)}
    pairs = match_neighbours(photos, features, progress) if len(features) >= MIN_PHOTOS else []
    if not pairs:
        raise _too_few()
    block = well_tied(first_block(photos, pairs, chain_matches(features, pairs)))

    # The first poses are degrees out, so the loss starts wide, and the lens moves only afterwards.
    for loosening, lens_freedom in ((20, 0.01), (4, 1)):
        loose = replace(block, ties=replace(block.ties, sd_px=block.ties.sd_px * loosening))
        solved = Adjustment(loose, Evidence(0, 1, lens_freedom=lens_freedom)).solve(15, 1e-2)
        block = replace(solved, ties=block.ties)
    block = well_tied(without_outliers(block, 12))
    if index != 1:
        top_m = float(np.percentile(block.points_m[:, 2], 95))
        block = with_water(block, WaterSurface(top_m, index))
    block, _ = adjust(block, Evidence(block.water.level_m, FREE_LEVEL_SD_M))
    block = well_tied(without_outliers(block, 5))
    _check_plausible(block)
    return block


def _check_plausible(block: Block) -> None:
    """Positions that belong to other photos can only be fitted by an absurd lens or height."""
    stretches = [
        camera.lens.focal_px / photo.tag.lens.focal_px
        for camera, photo in zip(block.cameras, block.photos, strict=True)
        if photo.tag.lens_source != "guess"
    ]
    if not 0.7 < np.median(stretches or [1]) < 1.4 or not 2 < block.flying_height_m < 10_000:
        raise InputError(
            "The photos do not fit their GPS positions and focal length; check that they were "
            "geotagged from the right log, and not cropped."
        )


def _too_few() -> InputError:
    return InputError(
        f"Fewer than {MIN_PHOTOS} photos share tie points; they must overlap by 60% or more, "
        "and show the bed or the land."
    )


def parts_of(block: Block) -> np.ndarray:
    """A label for each photo: those that tie points connect share one."""
    ties = block.ties
    links = np.column_stack([ties.photo, ties.photo[ties.starts[ties.point]]])
    return connected_parts(links, len(block.photos))


def well_tied(block: Block) -> Block:
    """Without the photos that have too few tie points, or too few companions."""
    while len(block.ties.point):
        part = parts_of(block)
        keep = np.bincount(block.ties.photo, minlength=len(part)) >= MIN_MATCHES - 2
        keep &= np.bincount(part)[part] >= MIN_PHOTOS
        if keep.all():
            return block
        block = block.with_photos(keep)
    raise _too_few()


def without_outliers(block: Block, limit_sd: float) -> Block:
    ties = block.ties
    below = block.points_m[ties.point, 2] < block.centres_m[ties.photo, 2] - 1
    return block.with_observations(
        below & (np.hypot(*residuals_px(block).T) < limit_sd * ties.sd_px)
    )


def with_water(block: Block, water: WaterSurface) -> Block:
    """The points move to about where the same rays meet under the other surface."""
    points_m = block.points_m.copy()
    points_m[:, 2] = water.true_height_m(block.water.apparent_height_m(points_m[:, 2]))
    return replace(block, water=water, points_m=points_m)


def adjust(block: Block, evidence: Evidence) -> tuple[Block, Evidence]:
    """Solves, sets the weights from the residuals, and solves again."""
    block = _reweighted(Adjustment(block, evidence).solve(6, 1e-2))
    # One wrong position drags its neighbours along, so they are cleared only in a further turn.
    for _ in range(4):
        doubt = _position_doubt(block)
        evidence = replace(evidence, position_doubt=doubt)
        block = Adjustment(block, evidence).solve()
        if np.allclose(_position_doubt(block), doubt, rtol=0.3):
            break
    return block, evidence


def _reweighted(block: Block) -> Block:
    """Waves scatter the bed's tie points the more the deeper they lie, and land's not at all."""
    ties = block.ties
    views = np.diff(ties.starts)[ties.point]
    # A point's three coordinates absorb that much of its observations' errors.
    errors = np.hypot(*residuals_px(block).T) / ties.sd_px / np.sqrt(1 - 1.5 / views)
    heights_m = block.points_m[ties.point, 2]
    groups = np.array_split(np.argsort(heights_m), np.clip(len(errors) // 300, 1, 12))
    scale = np.interp(
        heights_m,
        [np.median(heights_m[group]) for group in groups],
        [np.median(errors[group]) / _MEDIAN_OF_2D_NORMAL for group in groups],
    )
    return replace(block, ties=replace(ties, sd_px=np.maximum(ties.sd_px * scale, _LEAST_SD_PX)))


def _position_doubt(block: Block) -> np.ndarray:
    """More than 1 for positions that the photos show to be worse than their tags say."""
    positions = positions_of(block.photos)
    sd_m = np.array([(p.horizontal_sd_m, p.horizontal_sd_m, p.vertical_sd_m) for p in positions])
    errors = np.sqrt(((block.position_errors_m / sd_m) ** 2).mean(axis=1))
    usual = max(float(np.median(errors)), 1.0)
    return np.where(errors > 3 * usual, 3 * errors, usual)
