"""Judge each reading as it arrives: missing, stale, frozen, spiking or far out of range."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.options.settings import Settings
from lablag.preprocessing.limits import TagLimits
from lablag.storage.stored import STATE, Stored
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.readings import Readings
from lablag.timeline.steps import Sampling

FaultCounts = dict[str, dict[str, int]]  # tag: fault: steps

_BLOCK_CELLS = 20_000
_TOGETHER = 3  # this many tags moving at once is the process, not an instrument


class Fault(IntEnum):
    """What is wrong with a reading."""

    NONE = 0
    MISSING = 1
    STALE = 2
    FROZEN = 3
    SPIKING = 4
    OUT_OF_RANGE = 5
    OUTSIDE_THE_TRAINING_REGION = 6  # only a remark, on a reading that is still used

    @property
    def words(self) -> str:
        """Its name in a step's reason."""
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class CheckedReadings:
    """What the input checks made of a block of readings. Each array is (steps, tags)."""

    last_good: Floats  # NaN until there has been one
    age: Ints  # of that reading, in nanoseconds
    faults: Ints

    @property
    def working(self) -> Flags:
        """The steps at which at least half of the tags work, not counting any that have not yet begun to report."""
        begun = ~np.isnan(self.last_good)
        return 2 * (self.faults == 0).sum(axis=1) >= np.maximum(begun.sum(axis=1), 1)

    def __getitem__(self, rows: slice) -> "CheckedReadings":
        return CheckedReadings(self.last_good[rows], self.age[rows], self.faults[rows])

    def beside(self, other: "CheckedReadings") -> "CheckedReadings":
        """Join the results for other tags at the same steps."""
        return CheckedReadings(
            *(np.hstack(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def count_faults(faults: Ints, names: list[str]) -> FaultCounts:
    """Count, for each tag that had any, the steps (steps, tags) of each kind of fault."""
    steps = {fault.words: (faults == fault).sum(axis=0) for fault in Fault if fault}
    found = ({words: int(count[tag]) for words, count in steps.items() if count[tag]} for tag in range(len(names)))
    return {name: counts for name, counts in zip(names, found, strict=True) if counts}


@dataclass
class InputChecks(Stored, type_id="input-checks"):
    """Validates readings against each tag's limits. It remembers, for each tag, what the next block needs to know."""

    limits: TagLimits
    gap: int
    reading: Floats = field(metadata=STATE)  # the last one, good or not
    read_at: Times = field(metadata=STATE)
    repeats: Ints = field(metadata=STATE)  # of that value
    may_repeat: Flags = field(metadata=STATE)  # its live source resends a value that has not changed
    jumped: Flags = field(metadata=STATE)
    strayed: Flags = field(metadata=STATE)  # it is more than its whole range outside that range
    leapt: Flags = field(metadata=STATE)  # and got there by a jump
    good: Floats = field(metadata=STATE)  # the last good reading
    good_at: Times = field(metadata=STATE)

    @classmethod
    def start(cls, limits: TagLimits, gap: int) -> Self:
        """Make checks that have seen no reading yet."""
        count = len(limits.low)
        nothing, never, repeats = np.full(count, np.nan), np.full(count, LONG_AGO), np.zeros(count, np.int64)
        may_repeat, jumped, strayed, leapt = np.zeros((4, count), bool)
        return cls(limits, gap, nothing, never, repeats, may_repeat, jumped, strayed, leapt, nothing, never)

    @classmethod
    def learn(cls, steps: Readings, sampling: Sampling, settings: Settings, *, stepped: bool = False) -> Self:
        """Learn each tag's limits. Where operators have `stepped` the tags on purpose, no move in range is a spike."""
        limits = TagLimits.learn(steps, sampling, settings.stale_after, settings.frozen_after)
        if stepped:
            limits = replace(limits, jump=np.maximum(limits.jump, limits.high - limits.low))
        return cls.start(limits, sampling.gap)

    def push(self, times: Times, values: Floats) -> CheckedReadings:
        """Check the next readings (steps, tags), in blocks that stay in the processor's cache."""
        if len(times) <= (size := _BLOCK_CELLS // values.shape[1] + 1):
            return self._push(times, values.astype(float))
        whole = CheckedReadings(*(np.empty(values.shape, kind) for kind in (float, np.int64, np.int8)))
        for rows in (slice(start, start + size) for start in range(0, len(times), size)):
            part = self._push(times[rows], np.ascontiguousarray(values[rows], float))
            whole.last_good[rows], whole.age[rows], whole.faults[rows] = part.last_good, part.age, part.faults
        return whole

    def _push(self, times: Times, values: Floats) -> CheckedReadings:
        """Check one block, and carry its last state over to the next."""
        limits, now = self.limits, times[:, None]
        present = ~np.isnan(values)
        latest = _latest_flagged(present)
        reading, read_at = _carried_forward(self.reading, values, latest), _carried_forward(self.read_at, now, latest)
        change = np.abs(values - reading[:-1])

        counted = present.cumsum(axis=0) + self.repeats
        repeats = counted - np.maximum.accumulate(np.where(present & (change != 0), counted, 0))
        if np.count_nonzero(frozen := repeats >= limits.frozen_after):
            # A large table is read in single precision, and its resting values must match those of a small one.
            off_rest = (values[:, None].astype(np.float32) != limits.rests_on.astype(np.float32)).all(axis=1)
            frozen &= ~self.may_repeat & off_rest

        faults = frozen * np.int8(Fault.FROZEN.value)
        jumps = (change > limits.jump) & (now - read_at[:-1] <= self.gap)
        outside = (values < limits.remote[0]) | (values > limits.remote[1])
        if np.count_nonzero(jumps | outside | self.jumped | self.strayed):
            self._mark_leaps(faults, jumps, outside, latest)
        faults[(values < limits.floor) | (values > limits.ceiling)] = Fault.OUT_OF_RANGE.value

        latest_good = _latest_flagged(present & (faults == 0))
        good = _carried_forward(self.good, values, latest_good)[1:]
        good_at = _carried_forward(self.good_at, now, latest_good)[1:]
        age = now - good_at
        if latest is not None:
            lapsed = ~present & ((age > limits.stale_after) | np.isnan(good))
            faults += lapsed * np.where(limits.stale_after > 0, Fault.STALE.value, Fault.MISSING.value).astype(np.int8)

        self.reading, self.read_at, self.repeats = reading[-1], read_at[-1], repeats[-1]
        self.good, self.good_at = good[-1], good_at[-1]
        return CheckedReadings(good, age, faults)

    def _mark_leaps(self, faults: Ints, jumps: Flags, outside: Flags, latest: Ints | None) -> None:
        """Mark in `faults` the lone spikes, and the tags that leapt far out of their range and stayed there."""
        # The reading after a jump is believed, whether it comes back or confirms a step.
        jumped = _carried_forward(self.jumped, jumps, latest)
        lone = jumps & (jumps.sum(axis=1, keepdims=True) < _TOGETHER)
        spiking = lone & ~jumped[:-1]
        # A process may wander far from its range, but one tag that leaps out of it alone has failed.
        strayed = _carried_forward(self.strayed, outside, latest)
        leapt = _carried_forward(self.leapt, lone, _latest_flagged(outside & ~strayed[:-1]))
        faults[outside & leapt[1:]], faults[spiking] = Fault.OUT_OF_RANGE.value, Fault.SPIKING.value
        self.jumped, self.strayed, self.leapt = jumped[-1], strayed[-1], leapt[-1]


def _latest_flagged(flags: Flags) -> Ints | None:
    """Find each cell's last flagged row so far, as a flat place below the carried row. None if all are flagged."""
    if np.count_nonzero(flags) == flags.size:
        return None
    places = np.arange(flags.size + flags.shape[1]).reshape(-1, flags.shape[1])
    places[1:] *= flags
    return np.maximum.accumulate(places)


def _carried_forward(carry: NDArray[Any], block: NDArray[Any], latest: Ints | None) -> NDArray[Any]:
    """Put the carried row above a block, and fill each cell from the place that `latest` gives."""
    rows = np.empty((len(block) + 1, len(carry)), carry.dtype)
    rows[0], rows[1:] = carry, block
    return rows if latest is None else rows.take(latest)
