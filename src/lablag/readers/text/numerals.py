"""Read numbers written with a decimal point or a decimal comma, and find which of the two a text shows."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lablag._utils.arrays import Flags, Floats

MARK_NAMES = {".": "point", ",": "comma"}
_SPACERS = " '\u2019\u00a0\u202f"


def _pattern(mark: str, grouper: str) -> str:
    """Build the regular expression for a number with this decimal mark and this thousands separator."""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{grouper}{_SPACERS}]\d{{3}})+|[1-9]\d?(?:[{grouper}]\d\d)+[{grouper}]\d{{3}}"
    whole = whole if mark == "." else whole.rpartition("|")[0]  # lakhs and crores go only with a point
    usual = rf"[-+{chr(0x2212)}]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?(?: ?%)?"
    # SAP puts the minus last, and ="1.5" keeps a spreadsheet from rounding. A grade such as 2- is no number.
    return rf'^(?:{usual}|="{usual}"|(?:{whole})[{mark}]\d+-)$'


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_EITHER = re.compile("|".join(_PATTERNS.values()), re.ASCII)


def is_number(text: str) -> bool:
    """Tell whether a text is a number with either decimal mark."""
    return bool(_EITHER.match(text))


def matching(text: pa.Array, pattern: str) -> Flags:
    """Flag the texts in which a regular expression is found."""
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))


def read_numbers(text: pa.Array, mark: str) -> tuple[Floats, Flags | None]:
    """Read texts as numbers or NaN, and flag those that hold something else. The flags are None if none can."""
    if mark == ".":
        try:
            return np.asarray(text.cast(pa.float64())), None
        except pa.ArrowInvalid:
            pass
    text = pc.utf8_trim_whitespace(text)
    numbers, others = np.full(len(text), np.nan), np.asarray(pc.binary_length(text).fill_null(0)) > 0
    # Most cells need no more than this, and replacing by a pattern is ten times slower.
    simple = matching(text, rf"^-?\d+(?:[{mark}]\d+)?$")
    digits = text.filter(simple)
    numbers[simple] = (digits if mark == "." else pc.replace_substring(digits, mark, ".")).cast(pa.float64())
    rest = np.flatnonzero(others & ~simple)
    rest = rest[matching(text.take(rest), _PATTERNS[mark])]
    digits = pc.replace_substring(text.take(rest), chr(0x2212), "-")
    digits = pc.replace_substring_regex(digits, rf'^(?:=")?\+|[^-+\deE{mark}]', "")
    if pc.any(pc.ends_with(digits, "-")).as_py():
        digits = pc.replace_substring_regex(digits, "^(.*)-$", r"-\1")
    numbers[rest] = pc.replace_substring(digits, mark, ".").cast(pa.float64())
    others[simple] = others[rest] = False
    return numbers, others


def marks_shown(text: pa.Array) -> tuple[str | None, int | None]:
    """Find the decimal mark of most unambiguous cells or, failing that, the first ambiguous cell, such as 1,234."""
    text = pc.utf8_trim(pc.utf8_trim_whitespace(text), "<>=≤≥() ")
    point, comma = (matching(text, pattern) for pattern in _PATTERNS.values())
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    if points or commas:
        return "." if points >= commas else ",", None
    ambiguous_cell = point & matching(text, "[.,]")
    return None, int(ambiguous_cell.argmax()) if ambiguous_cell.any() else None


def without_mark(number: float) -> str:
    """Spell a number with no decimal mark, so that it reads the same among texts with either."""
    if not np.isfinite(number):
        return ""
    if number == int(number):
        return str(int(number))
    digits, exponent = f"{number:.16e}".split("e")
    return f"{digits.replace('.', '')}e{int(exponent) - 16}"
