"""The sampling period of a table, and resampling of readings to one step a period."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag._utils.errors import InputError
from lablag.storage.stored import STATE, Stored
from lablag.timeline.clock import SECOND, format_duration
from lablag.timeline.readings import Readings
lazy from lablag.timeline.batches import BATCH_LEVELS

MOST_GATHERED_CELLS = 1_000_000_000
MOST_GATHERED_STEPS = 10_000_000
_CELLS_AT_ONCE = 50_000
_WHOLE_ROWS = 0.6  # of the rows; a tag with readings in more has no stamps of its own


@dataclass(frozen=True)
class Sampling(Stored, type_id="sampling"):
    """The usual time between a table's steps, and the pause that counts as a gap, both in nanoseconds."""

    period: int  # the usual time from one step to the next; lags are counted in it
    gap: int  # a longer pause is a gap in the record, such as a shutdown

    @classmethod
    def of(cls, times: Times) -> Self:
        """Estimate the period and the gap from a series of times."""
        intervals = np.diff(times)
        period, long = np.quantile(intervals, [0.5, 0.95], method="lower")
        return cls(int(period), int(max(3 * period, 2 * long)))


def natural_period(readings: Readings) -> int | None:
    """Choose the resampling period when most tags have stamps of their own. Give None for a table of whole rows."""
    if readings.period:
        return readings.period
    filled, most = np.zeros(len(readings), bool), 0
    for column in readings.values.T:
        filled |= (present := ~np.isnan(column))
        most = max(most, int(present.sum()))
        if most > _WHOLE_ROWS * len(readings):
            return None
    if most < 2 or most > _WHOLE_ROWS * filled.sum():
        return None
    return period_of_own_stamps(readings.times[~np.isnan(column)] for column in readings.values.T)


def period_of_own_stamps(stamps: Iterable[Times]) -> int:
    """Choose a period that suits the faster tags: the lower quartile of the tags' own sampling periods."""
    periods = [Sampling.of(times).period for times in stamps if len(times) > 1]
    return int(np.quantile(periods or [SECOND], 0.25, method="lower"))


def gather(steps: Ints, readings: Floats, *, is_category: Flags | bool) -> tuple[Ints, Floats]:
    """Aggregate readings by step, to a number's mean or a category's last reading.

    `steps`, in order, and `is_category` are those of each reading. Only the steps that have readings are given back,
    with their values.
    """
    if not len(steps):
        return steps, readings
    starts = np.flatnonzero(np.diff(steps, prepend=steps[0] - 1))
    sizes = np.diff(starts, append=len(steps))
    last = readings[starts + sizes - 1].astype(float)
    # Averaging departures from the last reading keeps a frozen value exactly frozen.
    departures = np.where(is_category, 0, readings - np.repeat(last, sizes))
    return steps[starts], last + np.add.reduceat(departures, starts) / sizes


@dataclass
class Resampler(Stored, type_id="resampler", version=2):
    """A streaming resampler that ends each period with one step: a number's mean, and a category's last reading."""

    period: int
    is_category: Flags  # (tags,)
    next_step: int = field(metadata=STATE)
    times: Times = field(metadata=STATE)  # readings of the period that is still open
    values: Floats = field(metadata=STATE)
    batch_column: int | None = None
    batch: float = field(default=0.0, metadata=STATE)  # the code of the last name in the periods that have ended

    @classmethod
    def start(cls, period: int, readings: Readings) -> Self:
        """Make a resampler whose first step is the first multiple of `period` at or after the first reading."""
        is_category = np.array([bool(tag.levels) for tag in readings.tags])
        first_step = -(-int(readings.times[0]) // period) * period
        batches = next((place for place, tag in enumerate(readings.tags) if tag.levels == BATCH_LEVELS), None)
        return cls(period, is_category, first_step, readings.times[:0].copy(), readings.values[:0].copy(), batches)

    @classmethod
    def gathered(cls, period: int, readings: Readings, until: int | None = None) -> Readings:
        """Gather a whole table into the steps that end by `until`, or else by its last reading."""
        until = int(readings.times[-1]) if until is None else until
        times, values = cls.start(period, readings).push(readings.times, readings.values, until)
        return replace(readings, times=times, values=values)

    def push(self, times: Times, values: Floats, now: int) -> tuple[Times, Floats]:
        """Take readings, and give the steps whose periods have ended by `now`."""
        count = max(0, (now - self.next_step) // self.period + 1)
        if count > min(MOST_GATHERED_STEPS, MOST_GATHERED_CELLS // len(self.is_category)):
            raise InputError(
                f"One step every {format_duration(self.period)} makes {count:,} steps, which is past the limit. "
                "Look for a mistyped stamp far from the others, or give a longer --period."
            )
        if len(self.times):
            times, values = np.concatenate([self.times, times]), np.concatenate([self.values, values])
        steps = self.next_step + self.period * np.arange(count)
        place = np.searchsorted(steps, times)
        closed = place < count
        is_earlier = self._before_a_new_batch(place, values, closed)
        gathered = np.full((values.shape[1], count), np.nan, values.dtype)
        width = _CELLS_AT_ONCE // (len(times) + 1) + 1
        for first in range(0, len(gathered) if count else 0, width):
            block = values.T[first : first + width]
            tags, rows = (present := closed & ~np.isnan(block)).nonzero()
            cells: Ints = tags * count + place[rows]
            value = block[present]
            if is_earlier.any():  # such a reading counts only if its tag has no later one in the period
                kept = ~(is_earlier[rows] & np.isin(cells, cells[~is_earlier[rows]]))
                tags, cells, value = tags[kept], cells[kept], value[kept]
            cells, value = gather(cells, value, is_category=self.is_category[first + tags])
            gathered[first : first + width].put(cells, value)
        self.next_step += count * self.period
        self.times, self.values = times[~closed], values[~closed]
        return steps, gathered.T

    def _before_a_new_batch(self, place: Ints, values: Floats, closed: Flags) -> Flags:
        """Flag the rows that come before a change of batch in their period, and so are not of their step's batch."""
        if self.batch_column is None:
            return np.zeros(len(place), bool)
        rows = np.flatnonzero(closed & ~np.isnan(values[:, self.batch_column]))
        names = np.append(self.batch, values[rows, self.batch_column])
        self.batch, changes = float(names[-1]), rows[np.diff(names) != 0]
        earlier: Flags = np.append(place[changes], -1)[changes.searchsorted(np.arange(len(place)), "right")] == place
        return earlier


def covered(sampled: Times, steps: Times, sampling: Sampling) -> Flags:
    """Flag the samples that were taken while the process was on record, and not before it or in a gap."""
    step = np.searchsorted(steps, sampled, "right") - 1
    return (step >= 0) & (sampled - steps[step] <= sampling.gap)
