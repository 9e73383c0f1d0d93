"""Numbers and angles as people write them."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bathyrestore.io.heights.units import BARE_FOOT, Unit, unit_named

_LONGEST_NUMBER = 80
_PLAIN = r"[+-]?(\d+\.?|\d*[.,]\d+)([eE][+-]?\d+)?"
_GROUPED = re.compile(r"[+-]?\d{1,3}([., '’])\d{2,3}(\1\d{2,3})*(?<=\d{3})((?!\1)[.,]\d+)?")  # noqa: RUF001
_WITH_UNIT = re.compile(r"(.*\d) ?([a-zA-Z][a-zA-Z. ]*|')")
_PART = r"(\d+(?:[.,]\d+)?)"
_ANGLE = re.compile(
    rf"([NSEW+-]?) ?{_PART}(?:[°o˚d: ]+"
    rf"(?:{_PART}(?:['′’m: ]+(?:{_PART}[\"″”'′ ]*)?)?)?)? ?([NSEW]?)"  # noqa: RUF001
)


def parse_numbers(texts: pa.Array, unit: Unit | None = None) -> np.ndarray:
    """NaN where a text is no number. With `unit` they are lengths, else coordinates."""
    try:
        return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        texts = pc.utf8_trim_whitespace(texts.fill_null(""))
    plain = pc.match_substring_regex(texts, f"^{_PLAIN}$")
    # 1,234 is a thousand only in a column that shows its separator beyond doubt: 1,234.5.
    odd = texts.filter(pc.invert(plain))
    for mark in (r"\.", ","):
        if pc.any(pc.match_substring_regex(odd, rf"^[+-]?\d{{1,3}}{mark}\d{{3}}[.,]\d")).as_py():
            grouped = pc.match_substring_regex(texts, rf"^[+-]?[1-9]\d{{0,2}}{mark}\d{{3}}$")
            texts = pc.if_else(grouped, pc.replace_substring_regex(texts, mark, ""), texts)
    dotted = pc.replace_substring(pc.if_else(plain, texts, None), ",", ".")
    numbers = dotted.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    numbers[np.isnan(numbers)] = [parse_number(text, unit) for text in odd.to_pylist()]
    return numbers


def parse_number(text: str, unit: Unit | None = None) -> float:
    if len(text) > _LONGEST_NUMBER:
        return np.nan
    text = re.sub("^[−–]", "-", unicodedata.normalize("NFKC", text).strip().lstrip("'"))
    text = re.sub(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", text)  # accountants' negatives
    if re.fullmatch(_PLAIN, text):
        return float(text.replace(",", "."))
    if grouped := _GROUPED.fullmatch(text):
        return float(text.replace(grouped[1], "").replace(",", "."))
    if (written := unit_after(text)) and (measured := _WITH_UNIT.fullmatch(text)):
        same = unit is None or (written == BARE_FOOT and "foot" in unit.name)
        return parse_number(measured[1]) * (
            written.metres / unit.metres if unit and not same else 1
        )
    return np.nan if unit else _parse_angle(text)


def unit_after(text: str) -> Unit | None:
    """The unit in a value such as '3.2 ft'."""
    measured = _WITH_UNIT.fullmatch(text.strip()[:_LONGEST_NUMBER])
    if not measured or not re.fullmatch(r"[-+−\d., ]+", measured[1]):
        return None
    return BARE_FOOT if measured[2] == "'" else unit_named(measured[2])


def _parse_angle(text: str) -> float:
    """Degrees from forms such as 34°59'12.3"N, S 34 59.2 or 34.987 W."""
    angle = _ANGLE.fullmatch(text)
    if not angle:
        return np.nan
    before, *parts, after = angle.groups()
    degrees, minutes, seconds = (float((part or "0").replace(",", ".")) for part in parts)
    if minutes > 60 or seconds > 60:
        return np.nan
    sign = -1 if {before, after} & {"S", "W", "-"} else 1
    return sign * (degrees + minutes / 60 + seconds / 3600)
