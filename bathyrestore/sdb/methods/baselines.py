"""The two classical regressions: Stumpf et al. (2003) and Lyzenga (1978, 2006)."""

import cv2
import numpy as np

from bathyrestore.errors import InputError, SettingsError
from bathyrestore.sdb.colours import Patch
from bathyrestore.sdb.contract import State, Training
from bathyrestore.sdb.ground import Pixels

_STUMPF_N = 1000
_DEEP_PERCENTILE = 0.5


def log_ratio(reflectance: np.ndarray) -> np.ndarray:
    """Stumpf's term from pixels by two bands; NaN unless both logarithms are positive."""
    logs = np.log(np.where(_STUMPF_N * reflectance > 1, _STUMPF_N * reflectance, np.nan))
    return logs[:, :1] / logs[:, 1:]


def log_excess(reflectance: np.ndarray, deep: np.ndarray) -> np.ndarray:
    """Lyzenga's terms; NaN where a band is no brighter than deep water."""
    return np.log(np.where(reflectance > deep, reflectance - deep, np.nan))


def regress(terms: np.ndarray, depth_m: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Least-squares coefficients, the constant last."""
    known = np.isfinite(terms).all(axis=1)
    if known.sum() <= terms.shape[1] + 1:
        raise InputError("The labelled pixels are too dark for this model; use --model trees.")
    root = np.sqrt(weight[known], dtype=float)
    design = np.c_[terms[known], np.ones(len(root))] * root[:, None]
    return np.linalg.lstsq(design, depth_m[known] * root)[0]


def _reflectance(state: State, values: np.ndarray) -> np.ndarray:
    scaled = values[..., state["bands"]] / np.float32(state["white"])
    if not state["srgb"]:
        return scaled
    return np.where(scaled <= 0.04045, scaled / 12.92, ((scaled + 0.055) / 1.055) ** 2.4)


def _smoothed(state: State, patch: Patch, pixels: Pixels) -> np.ndarray:
    """Pixels by bands: the mean reflectance of the water among the nine around each."""
    planes = np.where(patch.alike[..., None], _reflectance(state, patch.values), 0)
    weight, *sums = (
        cv2.blur(plane.astype(np.float32), (3, 3), borderType=cv2.BORDER_CONSTANT)[pixels]
        for plane in (patch.alike, *planes.transpose(2, 0, 1))
    )
    return (np.array(sums, float) / weight).T


def _scaling(training: Training, bands: list[int]) -> dict[str, np.ndarray]:
    """Photos are sRGB. Satellite products hold reflectance, often times 10,000."""
    image, colours = training.ground.image, training.colours
    typical = colours.typical.max()
    white = 255 if image.is_8_bit else next(top for top in (1, 10_000, np.inf) if typical < top)
    state = {"bands": bands, "white": min(white, 65535), "srgb": image.is_8_bit}
    return {name: np.array(value) for name, value in state.items()}


def _samples(state: State, training: Training) -> list[np.ndarray]:
    """Reflectances, depths and weights."""
    parts = [
        (_smoothed(state, patch, pixels), own.depth_m, own.weight)
        for patch, pixels, own in training.patches(training.labels)
    ]
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


class _Regression:
    margin_px = 1
    tile_px = 512
    is_slow = False

    def __init__(self, state: State, device: str) -> None:
        self._state, self._line = state, state["line"]

    def _terms(self, reflectance: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def predict(self, patch: Patch, pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
        terms = self._terms(_smoothed(self._state, patch, pixels))
        return terms @ self._line[:-1] + self._line[-1], np.zeros(len(terms))


class Stumpf(_Regression):
    @staticmethod
    def fit(training: Training) -> State:
        image = training.ground.image
        bands = [number - 1 for number in training.options.ratio_bands]
        if not bands and {"blue", "green"} <= set(image.bands):
            bands = [image.bands.index("blue"), image.bands.index("green")]
        bands = bands or [0, 1]
        if not all(0 <= band < len(image.bands) for band in bands):
            raise SettingsError(
                f"{image.path.name} has {len(image.bands)} bands; name two in --ratio-bands."
            )
        state = _scaling(training, bands)
        reflectance, depth_m, weight = _samples(state, training)
        return state | {"line": regress(log_ratio(reflectance), depth_m, weight)}

    def _terms(self, reflectance: np.ndarray) -> np.ndarray:
        return log_ratio(reflectance)


class Lyzenga(_Regression):
    @staticmethod
    def fit(training: Training) -> State:
        names = training.ground.image.bands
        visible = [n for n, name in enumerate(names) if name not in ("nir", "rededge")]
        state = _scaling(training, visible or [0])
        reflectance, depth_m, weight = _samples(state, training)
        # Deep water is the darkest thing around, and must stay under every label.
        darkest = [
            np.nanpercentile(_reflectance(state, patch.values), _DEEP_PERCENTILE, axis=(0, 1))
            for patch, _, _ in training.patches(training.labels)
        ]
        under = reflectance.min(axis=0) - 0.01 * np.ptp(reflectance, axis=0) - 1e-6
        deep = np.min([*darkest, under], axis=0)
        return state | {
            "deep": deep,
            "line": regress(log_excess(reflectance, deep), depth_m, weight),
        }

    def _terms(self, reflectance: np.ndarray) -> np.ndarray:
        return log_excess(reflectance, self._state["deep"])
