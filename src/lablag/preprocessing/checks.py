"""Judge each reading as it arrives: missing, stale, frozen, spiking or far out of range."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.options.settings import Settings
from lablag.preprocessing.faults import Fault, has_failed
from lablag.preprocessing.limits import TagLimits
from lablag.storage.stored import STATE, Stored
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.conditions import period_ends, skipped_periods
from lablag.timeline.readings import Readings
from lablag.timeline.steps import Sampling

NEVER_GOOD = 2**62  # the age of a last reading that says nothing
_BLOCK_CELLS = 20_000
TOGETHER = 3  # this many tags moving at once is the process, not an instrument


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
        return 2 * (~has_failed(self.faults)).sum(axis=1) >= np.maximum(begun.sum(axis=1), 1)

    def __getitem__(self, rows: slice) -> CheckedReadings:
        return CheckedReadings(self.last_good[rows], self.age[rows], self.faults[rows])

    def beside(self, other: CheckedReadings) -> CheckedReadings:
        """Join the results for other tags at the same steps."""
        return CheckedReadings(
            *(np.hstack(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True))
        )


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
    valid: Floats = field(metadata=STATE)  # (2, tags): the range that an engineer has set, or NaN
    out_of_service: Flags = field(metadata=STATE)
    # The column and the ends of each period that `skip` names. They hold in training alone, so they are not saved.
    _skipped: list[tuple[int, int, int]] = field(default_factory=list, init=False, repr=False, compare=False)

    @classmethod
    def start(cls, limits: TagLimits, gap: int, valid: Floats | None = None) -> Self:
        """Make checks that have seen no reading yet."""
        count = len(limits.low)
        nothing, never, repeats = np.full(count, np.nan), np.full(count, LONG_AGO), np.zeros(count, np.int64)
        *flags, out_of_service = np.zeros((5, count), bool)
        may_repeat, jumped, strayed, leapt = flags
        valid = np.full((2, count), np.nan) if valid is None else valid
        state = nothing, never, repeats, may_repeat, jumped, strayed, leapt, nothing, never
        return cls(limits, gap, *state, valid, out_of_service)

    @classmethod
    def learn(cls, steps: Readings, sampling: Sampling, settings: Settings, *, stepped: bool = False) -> Self:
        """Learn each tag's limits. Where operators have `stepped` the tags on purpose, no move in range is a spike."""
        valid = np.array([settings.valid_range.get(name, (np.nan, np.nan)) for name in steps.names]).T.copy()
        limits = TagLimits.learn(steps, sampling, settings.stale_after, settings.frozen_after, settings.valid_range)
        if stepped:
            limits = replace(limits, jump=np.maximum(limits.jump, limits.high - limits.low))
        return cls.start(limits, sampling.gap, valid).skipping(steps.names, settings, steps.zone)

    def skipping(self, names: Sequence[str], settings: Settings, zone: str | None) -> Self:
        """Take the tags `names` out of service wherever `skip` names them, or a tag that their formula reads."""
        reads = {formula.name: formula.tags for formula in settings.formulas}
        self._skipped = [
            (column, *period_ends(period, zone))
            for column, name in enumerate(names)
            for measured in reads.get(name, [name])
            for period in skipped_periods(settings.skip, measured)
        ]
        return self

    def stop_skipping(self) -> None:
        """Use every reading from now on."""
        self._skipped = []

    @property
    def valid_range(self) -> Floats:
        """Each tag's lowest and highest valid reading (2, tags): as an engineer has set it, or else as learned."""
        return np.where(np.isfinite(self.valid), self.valid, (self.limits.floor, self.limits.ceiling))

    def push(self, times: Times, values: Floats, begins_batch: Flags | None = None) -> CheckedReadings:
        """Check the next readings (steps, tags), in blocks that stay in the processor's cache.

        A step that `begins_batch` is no spike, however far it lies from the one before.
        """
        gaps = (
            np.full((len(times), 1), self.gap)
            if begins_batch is None
            else np.where(begins_batch, -1, self.gap)[:, None]
        )
        if len(times) <= (size := _BLOCK_CELLS // values.shape[1] + 1):
            return self._push(times, values.astype(float), gaps)
        whole = CheckedReadings(*(np.empty(values.shape, kind) for kind in (float, np.int64, np.int8)))
        for rows in (slice(start, start + size) for start in range(0, len(times), size)):
            part = self._push(times[rows], np.ascontiguousarray(values[rows], float), gaps[rows])
            whole.last_good[rows], whole.age[rows], whole.faults[rows] = part.last_good, part.age, part.faults
        return whole

    def _push(self, times: Times, values: Floats, gaps: Ints) -> CheckedReadings:
        """Check one block, and carry its last state over. A change over more than its step's gap is no jump."""
        limits, now = self.limits, times[:, None]
        present = ~np.isnan(values)
        floor, ceiling = self.valid_range
        latest = latest_flagged(present)
        reading, read_at = carried_forward(self.reading, values, latest), carried_forward(self.read_at, now, latest)
        change = np.abs(values - reading[:-1])

        counted = present.cumsum(axis=0) + self.repeats
        repeats = counted - np.maximum.accumulate(np.where(present & (change != 0), counted, 0))
        if np.count_nonzero(frozen := repeats >= limits.frozen_after):
            # A large table is read in single precision, and its resting values must match those of a small one.
            off_rest = (reading[1:, None].astype(np.float32) != limits.rests_on.astype(np.float32)).all(axis=1)
            frozen &= ~self.may_repeat & off_rest

        faults = frozen * np.int8(Fault.FROZEN.value)
        jumps = (change > limits.jump) & (now - read_at[:-1] <= gaps)
        remote = np.where(np.isfinite(self.valid), self.valid, limits.remote)
        outside = (values < remote[0]) | (values > remote[1])
        if np.count_nonzero(jumps | outside | self.jumped | self.strayed):
            self._mark_leaps(faults, jumps, outside, latest)
        faults[(values < floor) | (values > ceiling)] = Fault.OUT_OF_RANGE.value

        latest_good = latest_flagged(present & (faults == 0))
        good = carried_forward(self.good, values, latest_good)[1:]
        good_at = carried_forward(self.good_at, now, latest_good)[1:]
        age = now - good_at
        if latest is not None:
            lapsed = ~present & ((age > limits.stale_after) | np.isnan(good))
            lapse = np.where(limits.stale_after > 0, Fault.STALE.value, Fault.MISSING.value).astype(np.int8)
            faults = np.where(lapsed, lapse, faults)
        for column, start, end in self._skipped:  # until the next reading, so that none is held over the period
            rows = (start <= times) & (read_at[1:, column] <= end)
            faults[rows, column], age[rows, column] = Fault.OUT_OF_SERVICE.value, NEVER_GOOD
        if self.out_of_service.any():
            faults[:, self.out_of_service], age[:, self.out_of_service] = Fault.OUT_OF_SERVICE.value, NEVER_GOOD

        self.reading, self.read_at, self.repeats = reading[-1], read_at[-1], repeats[-1]
        self.good, self.good_at = good[-1].copy(), good_at[-1]  # the monitor may correct the row that is given out
        return CheckedReadings(good, age, faults)

    def _mark_leaps(self, faults: Ints, jumps: Flags, outside: Flags, latest: Ints | None) -> None:
        """Mark in `faults` the lone spikes, and the tags that leapt far out of their range and stayed there."""
        # The reading after a jump is believed, whether it comes back or confirms a step.
        jumped = carried_forward(self.jumped, jumps, latest)
        lone = jumps & (jumps.sum(axis=1, keepdims=True) < TOGETHER)
        spiking = lone & ~jumped[:-1]
        # A process may wander far from its range, but one tag that leaps out of it alone has failed.
        strayed = carried_forward(self.strayed, outside, latest)
        leapt = carried_forward(self.leapt, lone, latest_flagged(outside & ~strayed[:-1]))
        faults[outside & leapt[1:]], faults[spiking] = Fault.OUT_OF_RANGE.value, Fault.SPIKING.value
        self.jumped, self.strayed, self.leapt = jumped[-1], strayed[-1], leapt[-1]


def latest_flagged(flags: Flags) -> Ints | None:
    """Find each cell's last flagged row so far, as a flat place below the carried row. None if all are flagged."""
    if np.count_nonzero(flags) == flags.size:
        return None
    places = np.arange(flags.size + flags.shape[1]).reshape(-1, flags.shape[1])
    places[1:] *= flags
    return np.maximum.accumulate(places)


def carried_forward(carry: NDArray[Any], block: NDArray[Any], latest: Ints | None) -> NDArray[Any]:
    """Put the carried row above a block, and fill each cell from the place that `latest` gives."""
    rows = np.empty((len(block) + 1, len(carry)), carry.dtype)
    rows[0], rows[1:] = carry, block
    return rows if latest is None else rows.take(latest)
