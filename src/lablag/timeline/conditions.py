"""Which steps count: periods that the user leaves out, and conditions on a tag such as `feed > 80`."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Self

import numpy as np
lazy import pandas as pd

from lablag._utils.arrays import Flags, Floats, Times
from lablag._utils.errors import InputError, suggest
from lablag.storage.stored import STATE, Stored
from lablag.timeline.readings import Tag, grade_key

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_FLAGS = {"true": "1", "false": "0"}


def parse_condition(text: str) -> tuple[str, str, str]:
    """Split a condition such as "feed > 80" into its tag, its comparison operator and its value."""
    if not (found := re.fullmatch(r"(.*?[^<>=!])([<>=!]=|[<>=])([^<>=]+)", text.strip()[:1000])):
        raise ValueError(f"{text[:60]!r} is not a condition. Write, for example, 'feed > 80' or 'pump == on'")
    tag, test, value = (part.strip().strip("'\"") for part in found.groups())
    return tag, "==" if test == "=" else test, value


def parse_period(text: str) -> tuple[pd.Timestamp, pd.Timestamp]:
    """Parse a period START..END, with both ends included, or a lone time. An END that is a date takes in that day."""
    try:
        first, last = (part.strip() for part in (text.split("..") if ".." in text else (text, text)))
        start, end = (pd.Timestamp(datetime.fromisoformat(part)).as_unit("ns") for part in (first, last))
        if len(last) <= len(date.min.isoformat()):
            end += pd.Timedelta(days=1, nanoseconds=-1)
        if start <= end:
            return start, end
    except ValueError, TypeError, OverflowError:
        pass
    raise ValueError(f"{text[:60]!r} is not a period. Write the earlier end first, as in 2024-03-01..2024-03-05 06:00")


def period_ends(text: str, zone: str | None) -> tuple[int, int]:
    """Give a period's first and last moment, on the clock of data in the time zone `zone`."""
    ends = parse_period(text)
    if ends[0].tz and not zone:
        raise InputError(f"{text!r} has a time zone, and the data has none. Write it without one.")
    # Where summer time makes an end ambiguous, the period is the longer one.
    start, end = (
        (one if one.tz else one.tz_localize(zone, ambiguous=first, nonexistent="shift_forward")).value
        for one, first in zip(ends, (True, False), strict=True)
    )
    return start, end


def split_skip(entry: str) -> tuple[str | None, str]:
    """Split an entry of `skip` into the tag or target that it names, if any, and its period."""
    name, equals, period = entry.rpartition("=")
    if equals and not name.strip():
        raise ValueError(f"{entry[:60]!r} names nothing. Write NAME=START..END, or START..END for all tags")
    return name.strip() or None, period.strip()


def skipped_periods(skip: Sequence[str], name: str | None) -> list[str]:
    """List the periods that `skip` gives for one tag or target or, with None, those that name none."""
    return [period for own, period in map(split_skip, skip) if own == name]


def outside(periods: Sequence[str], times: Times, zone: str | None) -> Flags:
    """Flag the times that lie in none of the `periods`."""
    kept = np.ones(len(times), bool)
    for start, end in (period_ends(text, zone) for text in periods):
        kept &= (times < start) | (times > end)
    return kept


@dataclass
class RunConditions(Stored, type_id="run-conditions"):
    """The conditions on tags under which a sensor runs. Where a tag has no reading, its last one decides."""

    texts: tuple[str, ...]
    columns: tuple[int, ...]
    values: tuple[float, ...]  # for a category, the index of its level
    holds: Flags = field(metadata=STATE)  # at the last step

    @classmethod
    def of(cls, texts: Sequence[str], tags: Sequence[Tag]) -> Self:
        """Parse conditions, and check them against the tags that the sensor reads."""
        names, columns, values = [tag.name for tag in tags], [], []
        for text in texts:
            name, test, value = parse_condition(text)
            if name not in names:
                raise InputError(f"The condition {text!r} names no tag that the sensor reads. {suggest(name, names)}")
            columns.append(names.index(name))
            values.append(_threshold(text, tags[columns[-1]], test, _FLAGS.get(value.casefold(), value)))
        return cls(tuple(texts), tuple(columns), tuple(values), np.zeros(len(texts), bool))

    def push(self, readings: Floats) -> Flags:
        """Take the next readings (steps, tags), and flag where each condition holds, as (steps, conditions)."""
        seen = readings[:, list(self.columns)]
        tests = zip(self.texts, seen.T, self.values, strict=True)
        met = np.column_stack([_COMPARISONS[parse_condition(text)[1]](column, value) for text, column, value in tests])
        latest = np.maximum.accumulate(~np.isnan(seen) * np.arange(1, len(seen) + 1)[:, None])
        holds = np.take_along_axis(np.vstack([self.holds, met]), latest, axis=0)
        self.holds = holds[-1] if len(holds) else self.holds
        return holds


def _threshold(text: str, tag: Tag, test: str, value: str) -> float:
    """Convert a condition's value to the number that readings are compared with: for a category, its level's index."""
    if not tag.levels:
        if not np.isfinite(number := pd.to_numeric(value, errors="coerce")):
            raise InputError(f"The condition {text!r}: {tag.name!r} holds numbers, and {value!r} is none. Give one.")
        return float(number)
    if test not in ("==", "!="):
        raise InputError(f"The condition {text!r}: {tag.name!r} holds words. Compare it with == or !=.")
    keys = list(map(grade_key, tag.levels))
    if value not in tag.levels and grade_key(value) not in keys:
        raise InputError(f"The condition {text!r}: {tag.name!r} is never {value!r}. {suggest(value, tag.levels)}")
    return float(tag.levels.index(value) if value in tag.levels else keys.index(grade_key(value)))
