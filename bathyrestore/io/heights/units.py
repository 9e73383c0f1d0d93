"""Units of length, as people and files name them."""

import math
import re
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Unit:
    name: str
    metres: float


METRE = Unit("metre", 1.0)
FOOT = Unit("international foot", 0.3048)
US_FOOT = Unit("US survey foot", 1200 / 3937)
BARE_FOOT = Unit("foot", FOOT.metres)
"""A foot that does not say which of the two it is."""

_FEET = "(ft|feet|foot)"
_SPELLINGS = {
    US_FOOT: rf"(us|u s|survey|us survey|u s survey) ?{_FEET}|{_FEET} ?us|us?sft|usf|sft",
    FOOT: rf"(international|intl?|i) ?{_FEET}|{_FEET} ?(international|intl?)",
    BARE_FOOT: _FEET,
    Unit("fathom", 1.8288): "fathoms?|fm|ftm",
    Unit("decimetre", 0.1): "dm|decimet(re|er)s?",
    Unit("centimetre", 0.01): "cm|centimet(re|er)s?",
    Unit("millimetre", 0.001): "mm|millimet(re|er)s?",
    Unit("inch", 0.0254): "inch|inches",
    METRE: "m|met(re|er|ro)s?",
}
_FILL_VALUES = (-999, -999.25, -999.9, -999.99, 999.99, 999.9, -9999, -9999.9, 9999, -10000)
_FILL_INTEGERS = (-32768, -32767, 32767, 65535, -99999, -999999)
_HIGHEST_M = 9000.0


def unit_named(text: str) -> Unit | None:
    """The unit that stands as a word in the text, such as 'Depth (US ft)' or 'z_m'."""
    words = re.sub(r"[\W_]+", " ", text.casefold())
    return next((u for u, names in _SPELLINGS.items() if re.search(rf"\b({names})\b", words)), None)


def unit_of_size(metres: float) -> Unit:
    known = (unit for unit in _SPELLINGS if math.isclose(unit.metres, metres, rel_tol=1e-8))
    return next(known, Unit(f"unit of {metres:g} m", metres))


def is_fill(values: np.ndarray, metres_each: float) -> np.ndarray:
    """Values that stand for no data, though no file says so: -9999, or beyond any height."""
    # In centimetres, -999 is a fair depth.
    usual = _FILL_INTEGERS + (_FILL_VALUES if metres_each >= FOOT.metres else ())
    with np.errstate(over="ignore"):
        listed = np.isin(values.astype(np.float32), np.array(usual, np.float32))
    return listed | (np.abs(values) > _HIGHEST_M / metres_each)
