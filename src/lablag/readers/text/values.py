"""The rules for reading one value, which tables and the live service share."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lablag.readers.text.cells import LARGEST
from lablag.readers.text.numerals import read_numbers
from lablag.readers.text.vocabulary import is_unit, means_no_value
from lablag.timeline.readings import label, new_level

_FLAGS = {"true": 1.0, "false": 0.0, "wahr": 1.0, "falsch": 0.0, "vrai": 1.0, "faux": 0.0}
_NUMBER_IN_TEXT = re.compile(r"(?P<side>[<>≤≥]?)=? ?(?P<number>[-+]?[\d.,]*\d) ?(?P<unit>\D.{0,20})?")
BRACKETED = re.compile(r"^\(([\d.,]*\d)\)$")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # as East Asian keyboards type digits and signs
_BELOW_LIMIT = {"half": 0.5, "limit": 1.0, "zero": 0.0, "missing": np.nan}


class NumberInText(NamedTuple):
    """The number that a text such as <0.5 or 81 °C stands for."""

    value: float
    side: str = ""  # such as "<", if the text is a limit of detection
    unit: str = ""


def number_in_text(text: str, mark: str, below_limit: str, *, is_target: bool) -> NumberInText | None:
    """Read a text such as True, <0.5 or 81 °C as a number with this decimal mark. Give None if it holds none."""
    if text.lower() in _FLAGS:
        return NumberInText(_FLAGS[text.lower()])
    # Brackets are an accountant's minus, but a lab may mean a doubtful result.
    text = text if is_target else BRACKETED.sub(r"-\1", text)
    found = _NUMBER_IN_TEXT.fullmatch(text.translate(_FULL_WIDTH))
    if not found or (found["unit"] and not is_unit(found["unit"])):
        return None
    if found["unit"] and not found["side"] and found["unit"].isalpha() and " " not in text:
        return None  # a name such as 2A
    number = float(read_numbers(pa.array([found["number"]]), mark)[0][0])
    if np.isnan(number):
        return None
    below = found["side"] in ("<", "≤") and (number > 0 or below_limit == "missing")
    return NumberInText(number * _BELOW_LIMIT[below_limit] if below else number, found["side"], found["unit"] or "")


def is_missing_text(text: str, missing: Collection[float | str]) -> bool:
    """Tell whether a text means no value: a status such as Bad, or one of the user's `missing` words."""
    return means_no_value(text) or text.casefold() in missing


def read_number(value: float | str) -> float:
    """Read one value as a number, or give NaN. A comma is refused, since a lone 1,234 does not show what it means."""
    if isinstance(value, str):
        value = math.nan if "," in value else _number_with_point(value)
    return float(value) if abs(value) < LARGEST else math.nan


@lru_cache(maxsize=4096)
def _number_with_point(text: str) -> float:
    """Read a text as a cell with a decimal point. A category's words come again at every step, so it is cached."""
    return read_numbers(pa.array([text.translate(_FULL_WIDTH).encode(errors="replace")], pa.string()), ".")[0][0]


@dataclass(frozen=True)
class ValueReader:
    """Reads the values of one tag or target one at a time, as its cells in a table would be read."""

    levels: tuple[str, ...] = ()  # if it is a category
    missing: Collection[float | str] = ()  # its missing codes, and the user's words as `grade_key` spells them
    below_limit: str = "half"
    is_target: bool = False

    def read(self, value: float | str | None) -> float:
        """Give the number or the position of the category's level, or NaN if the value is missing."""
        if value is None:
            return math.nan
        number = read_number(value)
        if not self.levels and not math.isnan(number):
            return math.nan if number in self.missing else number
        text = value.strip() if isinstance(value, str) else label(value)
        text = text if text in self.levels or math.isnan(number) else label(number)
        if text in self.levels:
            return float(self.levels.index(text))
        if is_missing_text(text, self.missing):
            return math.nan
        if self.levels:
            return new_level(text)
        found = None if "," in text else number_in_text(text, ".", self.below_limit, is_target=self.is_target)
        return self.read(found.value) if found else math.nan
