"""Tell from its text alone whether a cell holds a number, a date, a time of day, a status or a word."""

from enum import IntEnum
from functools import lru_cache

from lablag.readers.text import vocabulary as words
from lablag.readers.text.numerals import is_number
from lablag.readers.timestamps.spellings import is_date, is_time_of_day


class Kind(IntEnum):
    EMPTY = 0
    NUMBER = 1
    DATE = 2
    TIME_OF_DAY = 3
    STATUS = 4
    WORD = 5


@lru_cache(maxsize=4096)
def kind_of(cell: str) -> Kind:
    if not cell:
        return Kind.EMPTY
    if is_number(cell):
        return Kind.NUMBER
    if is_date(cell):
        return Kind.DATE
    return Kind.TIME_OF_DAY if is_time_of_day(cell) else Kind.STATUS if words.means_no_value(cell) else Kind.WORD
