"""How files were read, what is in them, and what the engine's input checks would make of it."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, Times, varies
from lablag._utils.errors import InputError
from lablag._utils.second_process import call_where_ready
from lablag.inspection.fault_finding import find_faults
from lablag.inspection.fault_history import TagFaults, summed_up
from lablag.options.settings import ReadingOptions
from lablag.preprocessing.duplicates import find_duplicates
from lablag.preprocessing.faults import Fault
from lablag.preprocessing.shutdowns import find_shutdowns, running
from lablag.readers import Reader, Source
from lablag.readers.accounts import in_words
from lablag.readers.reading import UntimedError
from lablag.timeline.batches import with_coded_batches
from lablag.timeline.clock import LONG_AGO, SECOND, format_duration, format_time, parse_duration
from lablag.timeline.readings import Readings, Tag, why_unusable
from lablag.timeline.steps import Resampler, Sampling, natural_period

_MOST_GAPS = 20
_FEWEST_MONITORED = 200  # rows; fewer show no habits
_GROUP_CELLS, _GROUP_TAGS = 30_000_000, (30, 100)
_MOST_CELLS_SENT = 5_000_000  # to a second process; a copy of more would cost more than it saves


def inspect_files(files: Source, options: ReadingOptions, batch: str | None = None) -> tuple[dict[str, Any], Readings]:
    """Read files, and give what `lablag inspect --json` prints, with the readings."""
    try:
        reading = Reader(options).read(files)
    except UntimedError:
        reading = Reader(options.model_copy(update={"period": parse_duration("1min")})).read(files)
        reading.notes.append("That period is assumed only here. Other commands need it, as --period.")
    readings = reading.readings()
    return inspect(readings, batch) | {
        "files": [how | {"read_as": in_words(how)} for how in reading.accounts]
    }, readings


def inspect(readings: Readings, batch: str | None = None) -> dict[str, Any]:
    """Describe the tags, the period, the longest gaps and shutdowns, the suspect readings and the copies, as JSON.

    With a column of batches, idle time is no shutdown and, as in a fit, tags are not checked against each other.
    """
    if len(readings) < 2:
        raise InputError(
            f"{readings.source}: {len(readings)} row(s) have no period to inspect. Export a longer stretch."
        )
    times, zone, sampling = readings.times, readings.zone, Sampling.of(readings.times)
    columns = list(zip(readings.tags, readings.values.T, strict=True))
    if batch:
        with_coded_batches(readings.between(None, LONG_AGO), batch)  # which refuses a column that is not there
    usable = [tag.name for tag, column in columns if tag.name != batch and not why_unusable(tag, column)]
    duplicates = find_duplicates(readings, usable)
    faults = dict.fromkeys(readings.names, TagFaults({}, [])) | _find_faults(
        readings, usable, usable if batch else duplicates
    )
    pauses = np.diff(times)
    gaps = np.flatnonzero(pauses > sampling.gap)
    shutdowns = [] if batch else find_shutdowns(readings)
    stops = np.array([(rows.start, rows.stop - 1) for rows in shutdowns], int).reshape(-1, 2)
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
            | {
                "interpolated": tag.name in readings.interpolated,
                "suspect": dict(faults[tag.name].counts),
                "fault_periods": list(faults[tag.name].periods),
                "duplicates": duplicates[tag.name]._asdict() if tag.name in duplicates else None,
            }
            | ({"unusable": None} if tag.name == batch else {})
            for tag, column in columns
        ],
        "notes": list(readings.notes),
    }


def _find_faults(readings: Readings, usable: list[str], copies: Collection[str]) -> dict[str, TagFaults]:
    """Find each tag's faults. Copies are not monitored, since a tag and its copy would vouch for each other."""
    originals = [name for name in usable if name not in copies]
    if (period := natural_period(readings)) is None:
        return _in_groups(readings, originals, monitored=True) | _in_groups(readings, list(copies), monitored=False)
    # Tags with stamps of their own are checked at those, and compared with each other at the steps of a fit.
    found: dict[str, TagFaults] = {}
    for name in usable:
        own = readings.only([name])
        found |= _in_groups(own.rows(~np.isnan(own.values[:, 0])), [name], monitored=False)
    try:
        steps = Resampler.gathered(period, readings)
    except InputError:  # a stray stamp makes too many steps, and inspect is how a user finds it
        return found
    varying = [name for name in originals if varies(steps.only([name]).values[:, 0])]
    for name, more in _in_groups(steps, varying, monitored=True, least=Fault.STUCK).items():
        periods = sorted(found[name].periods + more.periods, key=lambda one: one["start"])
        found[name] = TagFaults(found[name].counts | more.counts, periods)
    return found


def _in_groups(
    readings: Readings, names: list[str], *, monitored: bool, least: Fault = Fault.NONE
) -> dict[str, TagFaults]:
    """Find the faults of some tags, from the kind `least` on, in groups of neighbours that bound the memory taken."""
    if not names or len(readings) < 2:
        return {}
    monitored &= len(readings) >= _FEWEST_MONITORED
    sampling, found = Sampling.of(readings.times), {}
    is_running = running(readings, readings.times[:0]) if monitored else None
    most = np.clip(_GROUP_CELLS // len(readings), *_GROUP_TAGS)
    for group in np.array_split(np.array(names, object), math.ceil(len(names) / most)):
        some = readings.only(group.tolist())
        if some.values.size <= _MOST_CELLS_SENT:
            faults = call_where_ready(find_faults, some, sampling, is_running)
        else:
            faults = find_faults(some, sampling, is_running)
        for name, own in zip(some.names, faults.T, strict=True):
            found[name] = summed_up(own * (own >= least), some.times, some.zone)
    return found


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
