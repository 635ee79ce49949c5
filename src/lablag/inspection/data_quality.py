"""How files were read, what is in them, and what the engine's input checks would make of it."""

from dataclasses import replace
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag._utils.errors import InputError
from lablag.options.settings import ReadingOptions
from lablag.preprocessing.checks import InputChecks
from lablag.preprocessing.faults import FaultCounts, count_faults
from lablag.preprocessing.limits import TagLimits
from lablag.preprocessing.shutdowns import find_shutdowns
from lablag.readers import Reader, Source
from lablag.readers.accounts import in_words
from lablag.readers.reading import UntimedError
from lablag.timeline.clock import SECOND, format_duration, format_time, parse_duration
from lablag.timeline.readings import Readings, Tag, why_unusable
from lablag.timeline.steps import Sampling, natural_period

_MOST_GAPS = 20
_CHECKED_AT_ONCE = 5_000_000  # cells


def inspect_files(files: Source, options: ReadingOptions) -> tuple[dict[str, Any], Readings]:
    """Read files, and give what `lablag inspect --json` prints, with the readings."""
    try:
        reading = Reader(options).read(files)
    except UntimedError:
        reading = Reader(options.model_copy(update={"period": parse_duration("1min")})).read(files)
        reading.notes.append("That period is assumed only here. Other commands need it, as --period.")
    readings = reading.readings()
    return inspect(readings) | {"files": [how | {"read_as": in_words(how)} for how in reading.accounts]}, readings


def inspect(readings: Readings) -> dict[str, Any]:
    """Describe the tags, the period, the longest gaps and shutdowns, and the suspect readings, as JSON."""
    if len(readings) < 2:
        raise InputError(
            f"{readings.source}: {len(readings)} row(s) have no period to inspect. Export a longer stretch."
        )
    times, zone, sampling = readings.times, readings.zone, Sampling.of(readings.times)
    columns = list(zip(readings.tags, readings.values.T, strict=True))
    usable = [tag.name for tag, column in columns if not why_unusable(tag, column)]
    faults: FaultCounts = {}
    own_stamps = natural_period(readings) is not None
    at_once = 1 if own_stamps else max(1, _CHECKED_AT_ONCE // len(readings))
    for first in range(0, len(usable), at_once):
        faults |= _faults(readings.only(usable[first : first + at_once]), own_stamps=own_stamps)
    pauses = np.diff(times)
    gaps = np.flatnonzero(pauses > sampling.gap)
    stops = np.array([(rows.start, rows.stop - 1) for rows in find_shutdowns(readings)], int).reshape(-1, 2)
    return {
        "source": readings.source,
        "rows": len(readings),
        "start": format_time(times[0], zone),
        "end": format_time(times[-1], zone),
        "timezone": zone,
        "period": format_duration(sampling.period),
        "period_s": sampling.period / SECOND,
        "regular": bool((pauses == sampling.period).mean() > 0.9),
        "gap_count": len(gaps),
        "gaps": _longest(times[gaps], times[gaps + 1], zone),
        "shutdowns": _longest(times[stops[:, 0]], times[stops[:, 1]], zone),
        "tags": [
            _describe(tag, column)
            | {"interpolated": tag.name in readings.interpolated, "suspect": faults.get(tag.name, {})}
            for tag, column in columns
        ],
        "notes": list(readings.notes),
    }


def _faults(some: Readings, *, own_stamps: bool) -> FaultCounts:
    """Count the faults that the input checks would find in some of a record's tags."""
    rows = ~np.isnan(some.values[:, 0]) if own_stamps else slice(None)
    some = replace(some, times=some.times[rows], values=some.values[rows].astype(float))
    sampling = Sampling.of(some.times)
    checks = InputChecks.start(TagLimits.learn(some, sampling, {}, {}, {}), sampling.gap)
    return count_faults(checks.push(some.times, some.values).faults, some.names)


def _longest(starts: Times, ends: Times, zone: str | None) -> list[dict[str, str]]:
    """Describe the longest of some periods, in time order."""
    return [
        {
            "start": format_time(starts[at], zone),
            "end": format_time(ends[at], zone),
            "length": format_duration(ends[at] - starts[at]),
        }
        for at in np.sort(np.argsort(starts - ends, kind="stable")[:_MOST_GAPS])
    ]


def _describe(tag: Tag, column: Floats) -> dict[str, Any]:
    """Describe one tag's kind, unit and range."""
    values = column[~np.isnan(column)]
    low, median, high = np.quantile(values, [0, 0.5, 1]).tolist() if len(values) and not tag.levels else [None] * 3
    return {
        "name": tag.name,
        "kind": tag.kind,
        "unit": tag.unit,
        "description": tag.description,
        "readings": len(values),
        "min": low,
        "median": median,
        "max": high,
        "levels": list(tag.levels[:50]),
        "unusable": why_unusable(tag, column),
    }
