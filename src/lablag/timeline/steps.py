"""The pace of a table, and gathering readings into one step a period."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag.arrays import Flags, Floats, Times
from lablag.errors import InputError
from lablag.stored import Stored
from lablag.timeline.clock import format_duration
from lablag.timeline.readings import Readings

MOST_GATHERED_CELLS = 400_000_000
MOST_GATHERED_STEPS = 10_000_000


@dataclass(frozen=True)
class Pace(Stored):
    period: int  # the usual time from one step to the next; lags are counted in it
    gap: int  # a longer pause is a gap in the record, such as a shutdown

    @classmethod
    def of(cls, times: Times) -> Self:
        pauses = np.diff(times)
        period, long = np.quantile(pauses, [0.5, 0.95], method="lower")
        return cls(int(period), int(max(3 * period, 2 * long)))


def natural_period(readings: Readings) -> int | None:
    """The period to gather at when most tags have stamps of their own, or None for a table of whole rows."""
    present = ~np.isnan(readings.values)
    counts = present.sum(axis=0)
    if not (counts > 1).any() or counts.max() > 0.6 * present.any(axis=1).sum():
        return None
    periods = [Pace.of(readings.times[column]).period for column in present.T[counts > 1]]
    return int(np.quantile(periods, 0.25, method="lower"))


@dataclass
class Gatherer(Stored):
    """Gives one step at the end of each period: a number's mean in it, and a category's last reading."""

    period: int
    is_category: Flags  # (tags,)
    next_step: int
    times: Times  # readings of the period that is still open
    values: Floats

    @classmethod
    def start(cls, period: int, readings: Readings) -> Self:
        is_category = np.array([bool(tag.levels) for tag in readings.tags])
        first_step = -(-int(readings.times[0]) // period) * period
        return cls(period, is_category, first_step, readings.times[:0], readings.values[:0])

    def push(self, times: Times, values: Floats, now: int) -> tuple[Times, Floats]:
        """Take readings, and give the steps whose periods have ended by `now`."""
        count = max(0, (now - self.next_step) // self.period + 1)
        if count > min(MOST_GATHERED_STEPS, MOST_GATHERED_CELLS // len(self.is_category)):
            raise InputError(
                f"One step every {format_duration(self.period)} makes {count:,} steps, which is past the limit. "
                "Look for a mistyped stamp far from the others, or give a longer --period."
            )
        times, values = np.concatenate([self.times, times]), np.concatenate([self.values, values])
        steps = self.next_step + self.period * np.arange(count)
        place = np.searchsorted(steps, times)
        closed = place < count
        gathered = np.full((count, values.shape[1]), np.nan)
        for column, is_category in enumerate(self.is_category):
            rows = np.flatnonzero(closed & ~np.isnan(values[:, column]))
            if len(rows):
                readings, where = values[rows, column], place[rows]
                starts = np.flatnonzero(np.diff(where, prepend=-1))
                sizes = np.diff(starts, append=len(rows))
                last = readings[starts + sizes - 1]
                # Averaging departures from the last reading keeps a frozen value exactly frozen.
                mean = last + np.add.reduceat(readings - np.repeat(last, sizes), starts) / sizes
                gathered[where[starts], column] = last if is_category else mean
        self.next_step += count * self.period
        self.times, self.values = times[~closed], values[~closed]
        return steps, gathered


def covered(sampled: Times, steps: Times, pace: Pace) -> Flags:
    """Which samples were taken while the process was on record, and not before it or in a gap."""
    step = np.searchsorted(steps, sampled, "right") - 1
    return (step >= 0) & (sampled - steps[step] <= pace.gap)
