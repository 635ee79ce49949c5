"""Read results that stand in a column of the process table, as an analyzer's do."""

import numpy as np

from lablag._utils.arrays import Flags, Floats, Times
from lablag.options.settings import Settings, nanoseconds
from lablag.readers.lab.results import no_delay
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults

_MOST_OF_A_FLAG = 5  # values


def is_held(column: Floats) -> bool:
    """Tell whether a column repeats each result until the next, as an analyzer's output does.

    A flag repeats because it has few values. Its changes alone would only alternate, and teach nothing.
    """
    present = ~np.isnan(column)
    return bool(
        len(np.unique(column[present])) > _MOST_OF_A_FLAG
        and (column[1:] == column[:-1]).sum() > 0.25 * present.sum()
        and (present[1:] & present[:-1]).sum() > 0.5 * present.sum()
    )


def new_values(column: Floats, previous: float = np.nan) -> Flags:
    """Flag the rows at which a held column takes a new value. `previous` is what it showed before the first row."""
    rows = np.flatnonzero(~np.isnan(column))
    changed = np.zeros(len(column), bool)
    changed[rows] = np.diff(column[rows], prepend=previous) != 0
    return changed


def column_results(readings: Readings, name: str, held_value: float | None, settings: Settings) -> LabResults:
    """Give the results in a target's column of the process table, which needs a lab delay. See `analyzer_results`."""
    if settings.lab_delay is None:
        raise no_delay(readings.source, f"{name!r} has no report times")
    return analyzer_results(readings.times, readings.only([name]).values[:, 0], held_value, settings)


def analyzer_results(times: Times, values: Floats, held_value: float | None, settings: Settings) -> LabResults:
    """Make a result of each value of a sparse column, or of each change of a held one.

    `held_value` is what a held column last showed, NaN if that is unknown, and None if the column is not held.
    """
    rows = ~np.isnan(values) if held_value is None else new_values(values, held_value)
    delay = nanoseconds(settings.lab_delay)
    sampled = times[rows] - delay * (settings.stamped_at == "report")
    return LabResults(sampled, sampled + delay, values[rows].astype(float))
