"""Judge each reading as it arrives: missing, stale, frozen, spiking or far out of range."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.preprocessing.limits import TagLimits
from lablag.storage.stored import STATE, Stored
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.readings import Readings
from lablag.timeline.steps import Sampling
lazy from lablag.options.settings import Settings
lazy from lablag.preprocessing.compiled.checks import check_readings
lazy from lablag.timeline.conditions import period_ends, skipped_periods

_BLOCK_CELLS = 20_000
_NO_BATCHES, _NONE_SKIPPED = np.empty(0, bool), np.empty((0, 3), np.int64)


@dataclass
class CheckedReadings:
    """What the input checks made of a block of readings. Each array is (steps, tags)."""

    last_good: Floats  # NaN until there has been one
    age: Ints  # of that reading, in nanoseconds
    faults: Ints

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
    _skipped: Ints = field(default_factory=lambda: _NONE_SKIPPED, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        # The state is changed in place, so it must share no memory.
        vars(self).update({name: one.copy() for name, one in vars(self).items() if isinstance(one, np.ndarray)})

    def __reduce__(self) -> tuple[Any, ...]:
        """Keep the skipped periods in a copy too, since a fold may be laid out in another process."""
        return *super().__reduce__(), {"_skipped": self._skipped}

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
        skipped = [
            (column, *period_ends(period, zone))
            for column, name in enumerate(names)
            for measured in reads.get(name, [name])
            for period in skipped_periods(settings.skip, measured)
        ]
        self._skipped = np.array(skipped, np.int64).reshape(-1, 3)
        return self

    def stop_skipping(self) -> None:
        """Use every reading from now on."""
        self._skipped = _NONE_SKIPPED

    @property
    def valid_range(self) -> Floats:
        """Each tag's lowest and highest valid reading (2, tags): as an engineer has set it, or else as learned."""
        return np.where(np.isfinite(self.valid), self.valid, (self.limits.floor, self.limits.ceiling))

    def push(self, times: Times, values: Floats, begins_batch: Flags | None = None) -> CheckedReadings:
        """Check the next readings (steps, tags), in blocks that stay in the processor's cache.

        A step that `begins_batch` is no spike, however far it lies from the one before.
        """
        shape, begins = values.shape, _NO_BATCHES if begins_batch is None else begins_batch
        found = np.empty(shape), np.empty(shape, np.int64), np.empty(shape, np.int8)
        state = (
            self.reading, self.read_at, self.repeats, self.may_repeat, self.jumped, self.strayed, self.leapt,
            self.good, self.good_at, self.valid, self.out_of_service, self._skipped,
        )  # fmt: skip
        known = self.gap, *self.limits.records, state
        if len(times) <= (size := _BLOCK_CELLS // shape[1] + 1):  # copies have one layout, for which it is compiled
            check_readings(times.copy(), values.astype(float, "C"), begins, *known, found)
            return CheckedReadings(*found)
        for rows in (slice(start, start + size) for start in range(0, len(times), size)):
            own = found[0][rows], found[1][rows], found[2][rows]
            check_readings(times[rows].copy(), values[rows].astype(float, "C"), begins[rows], *known, own)
        return CheckedReadings(*found)
