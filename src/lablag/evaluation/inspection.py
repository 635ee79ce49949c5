"""What is in a table of readings, and what the engine's input checks would make of it."""

from typing import Any

import numpy as np

from lablag.arrays import Floats
from lablag.engine.checks import Checks, FaultCounts
from lablag.engine.limits import Limits
from lablag.errors import InputError
from lablag.timeline.clock import SECOND, format_duration, format_time
from lablag.timeline.readings import Readings, Tag, why_unusable
from lablag.timeline.steps import Pace

_MOST_GAPS = 20


def inspect(readings: Readings) -> dict[str, Any]:
    """Tags, period, the longest gaps and suspect readings, as JSON."""
    if len(readings) < 2:
        raise InputError(f"{readings.source}: one row has no period to inspect. Export a longer stretch.")
    times, zone, pace = readings.times, readings.zone, Pace.of(readings.times)
    columns = list(zip(readings.tags, readings.values.T, strict=True))
    usable = readings.only([tag.name for tag, column in columns if not why_unusable(tag, column)])
    faults: FaultCounts = {}
    if usable.tags:
        faults = (
            Checks.start(Limits.learn(usable, pace, {}, {}), pace.gap).push(times, usable.values).counts(usable.names)
        )
    pauses = np.diff(times)
    gaps = np.flatnonzero(pauses > pace.gap)
    return {
        "source": readings.source,
        "rows": len(readings),
        "start": format_time(times[0], zone),
        "end": format_time(times[-1], zone),
        "timezone": zone,
        "period": format_duration(pace.period),
        "period_s": pace.period / SECOND,
        "regular": bool((pauses == pace.period).mean() > 0.9),
        "gap_count": len(gaps),
        "gaps": [
            {
                "start": format_time(times[gap], zone),
                "end": format_time(times[gap + 1], zone),
                "length": format_duration(pauses[gap]),
            }
            for gap in np.sort(gaps[np.argsort(-pauses[gaps], kind="stable")[:_MOST_GAPS]])
        ],
        "tags": [_describe(tag, column) | {"suspect": faults.get(tag.name, {})} for tag, column in columns],
        "notes": list(readings.notes),
    }


def _describe(tag: Tag, column: Floats) -> dict[str, Any]:
    values = column[~np.isnan(column)]
    low, median, high = np.quantile(values, [0, 0.5, 1]).tolist() if len(values) and not tag.levels else [None] * 3
    return {
        "name": tag.name,
        "kind": tag.kind,
        "readings": len(values),
        "min": low,
        "median": median,
        "max": high,
        "levels": list(tag.levels[:50]),
        "unusable": why_unusable(tag, column),
    }
