"""Follow the start of each batch: whether it can have begun there, and whether its name turns out to be wrong."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.preprocessing.batches.first_readings import FirstReadings
from lablag.preprocessing.channels import Channels
from lablag.preprocessing.checks import CheckedReadings
from lablag.preprocessing.faults import Fault, has_failed
from lablag.storage.stored import Stored
from lablag.timeline.batches import BatchClock, BatchSteps, RunningTotal
from lablag.timeline.dynamics import EarlierValues
from lablag.timeline.formulas import FormulaMemory
from lablag.timeline.readings import Tag
from lablag.timeline.stray_names import MOST_STRAY_STEPS, StrayNames


class BatchLayout(NamedTuple):
    """The parts of an input pipeline that say what its batches and its columns are."""

    clock: BatchClock
    measured: tuple[Tag, ...]
    totals: dict[int, RunningTotal]  # the batch's age and its totals, by their place among the tags
    channels: Channels


class Resumption(NamedTuple):
    """What the newest steps should have been, had they not had a wrong batch name."""

    times: Times
    starts: Times  # of any batch that did begin among them
    channels: Flags  # those of the age and the totals
    values: Floats  # (steps, those channels)


@dataclass
class BatchStarts(Stored, type_id="batch-starts"):
    """Judges the start of each batch, and lets a batch go on when its name comes back after a few wrong ones."""

    first_readings: FirstReadings
    stray_names: StrayNames | None  # None unless a column names the batches

    @classmethod
    def learn(cls, layout: BatchLayout, values: Floats, batches: BatchSteps, working: Flags, gap: int) -> Self:
        """Learn from the training steps what a start looks like, and for how long a name may be wrong."""
        is_reading, strays = layout.channels.tag < len(layout.measured), None
        if layout.clock.column is not None:
            # Short batches that take turns with two names are no strays.
            most = min(MOST_STRAY_STEPS, int(batches.is_running.sum()) // (2 * max(int(batches.is_first.sum()), 1)))
            strays = StrayNames.start(most, len(layout.measured), len(layout.totals))
        return cls(FirstReadings.learn(values, is_reading, batches, working, gap), strays)

    def restarted(self) -> Self:
        """Give a copy that has seen no step."""
        return type(self)(self.first_readings.restarted(), self.stray_names and self.stray_names.restarted())

    def push(
        self,
        layout: BatchLayout,
        times: Times,
        readings: Floats,
        checked: CheckedReadings,
        values: Floats,
        batches: BatchSteps,
        working: Flags,
    ) -> Ints:
        """Judge the start of each step's batch, and remember the last steps in case their name is wrong."""
        as_read = np.where(has_failed(checked.faults)[:, layout.channels.tag], np.nan, values)
        verdicts = self.first_readings.push(times, as_read, batches, working, ~np.isnan(readings).all(axis=1))
        if self.stray_names:
            held, totals = checked.last_good[:, : len(layout.measured)], checked.last_good[:, list(layout.totals)]
            self.stray_names.keep(times, readings[:, layout.clock.column], batches.is_running, verdicts, held, totals)
        return verdicts

    def comebacks(self, layout: BatchLayout, readings: Floats) -> list[int]:
        """List the rows of the next `readings` at which a batch's name may come back. Each must begin a block."""
        return (
            self.stray_names.comebacks(readings[:, layout.clock.column]) if self.stray_names and len(readings) else []
        )

    def resume(self, layout: BatchLayout, reading: Floats, memory: FormulaMemory) -> Resumption | None:
        """Go on with an earlier batch, if the next step's `reading` names it again. The totals' `memory` is mended."""
        (clock, measured, totals, channels), strays = layout, self.stray_names
        if not (strays and (recount := strays.take_back(float(reading[clock.column]), clock))):
            return None
        steps, (rows, batches, self.first_readings.verdict) = strays.steps, recount
        times, before = steps.times[rows].copy(), slice(rows.start - 1, rows.start)
        columns = dict(zip((tag.name for tag in measured), steps.readings[rows].T, strict=True))
        for total, kept in zip(totals.values(), steps.totals.T, strict=True):
            memory[total.memory_key(0)] = EarlierValues(steps.times[before], kept[before])
            kept[rows] = total.evaluate(columns, times, memory, batches=(batches.is_first, batches.elapsed))
        tags, own = np.zeros((len(times), channels.tag[-1] + 1)), np.isin(channels.tag, list(totals))
        tags[:, list(totals)] = steps.totals[rows]
        return Resumption(times, times[batches.is_first], own, channels.scaled(tags)[:, own])


def refused_readings(layout: BatchLayout, readings: Floats, faults: Ints) -> Floats:
    """Scale those of a batch's `readings` (steps, measured) that were out of range, and give NaN for all else."""
    tags, measured = np.full(faults.shape, np.nan), slice(len(layout.measured))
    tags[:, measured] = np.where(faults[:, measured] == Fault.OUT_OF_RANGE, readings, np.nan)
    return layout.channels.scaled(tags)
