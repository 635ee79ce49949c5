"""Tell from its text alone whether a cell holds a number, a date, a time of day, a status or a word."""

from enum import IntEnum
from functools import lru_cache

from lablag.readers.text import vocabulary as vocab
from lablag.readers.text.numerals import is_number
from lablag.readers.timestamps.spellings import is_date, is_time_of_day


class CellKind(IntEnum):
    """What a cell's text looks like. A status is a word for a missing value, such as Bad."""

    EMPTY = 0
    NUMBER = 1
    DATE = 2
    TIME_OF_DAY = 3
    STATUS = 4
    WORD = 5


@lru_cache(maxsize=4096)
def kind_of(cell: str) -> CellKind:
    """Classify a cell by its text."""
    if not cell:
        return CellKind.EMPTY
    if is_number(cell):
        return CellKind.NUMBER
    if is_date(cell):
        return CellKind.DATE
    if is_time_of_day(cell):
        return CellKind.TIME_OF_DAY
    return CellKind.STATUS if vocab.means_no_value(cell) else CellKind.WORD
