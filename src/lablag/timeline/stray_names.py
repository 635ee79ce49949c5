"""Let a batch go on as it was when its name comes back after a few steps with a wrong one."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.storage.stored import STATE, Stored
from lablag.timeline.batches import BatchClock, BatchSteps, is_named
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.table import RollingTable

MOST_STRAY_STEPS = 10


@dataclass
class RecentSteps(RollingTable, type_id="recent-batch-steps"):
    """The newest steps, with all that it takes to count them towards another batch."""

    times: Times
    sent: Floats  # the code of the latest name by then
    names: Floats  # of the batch that the step is now counted towards
    is_running: Flags
    verdicts: Ints  # on the start of the batch that was named, as `FirstReadings` gives them
    readings: Floats  # (steps, measured): the last good ones
    totals: Floats  # (steps, running totals)


class Recount(NamedTuple):
    """The newest steps as they stand once a name has come back."""

    rows: slice  # of the recent steps
    batches: BatchSteps
    verdict: int


@dataclass
class StrayNames(Stored, type_id="stray-names"):
    """Remembers the last few steps, until it is too late for an earlier name to come back."""

    most: int  # steps in a row with a wrong name
    steps: RecentSteps = field(metadata=STATE)

    @classmethod
    def start(cls, most: int, measured: int, totals: int) -> Self:
        """Give the state before any step."""
        columns = np.full(1, LONG_AGO), np.zeros(1), np.zeros(1), np.zeros(1, bool), np.zeros(1, np.int64)
        return cls(most, RecentSteps(0, *columns, np.zeros((1, measured)), np.zeros((1, totals))))

    def restarted(self) -> Self:
        """Give a copy that has seen no step."""
        return self.start(self.most, self.steps.readings.shape[1], self.steps.totals.shape[1])

    def keep(
        self, times: Times, codes: Floats, is_running: Flags, verdicts: Ints, readings: Floats, totals: Floats
    ) -> None:
        """Remember the last of some more steps."""
        steps, last = self.steps, slice(-self.most - 1, None)
        names = _held(steps.sent[-1], codes)[last]
        rows = steps.grow(len(names))
        steps.times[rows], steps.sent[rows], steps.names[rows] = times[last], names, names
        steps.is_running[rows], steps.verdicts[rows] = is_running[last], verdicts[last]
        steps.readings[rows], steps.totals[rows] = readings[last], totals[last]
        steps.drop_oldest(len(steps) - self.most - 1)

    def comebacks(self, codes: Floats) -> list[int]:
        """List those of the next steps at which a recent name may come back. Each must begin a block."""
        names = np.append(self.steps.sent, _held(self.steps.sent[-1], codes))
        back = (at for at in _changes(names) if names[at] in names[max(at - self.most - 1, 0) : at])
        return [at - len(self.steps) for at in back if at >= len(self.steps)]

    def take_back(self, code: float, clock: BatchClock) -> Recount | None:
        """If the next step's name has come back, count the steps since towards its batch, and set the clock to it."""
        steps = self.steps
        if code == clock.name or not (is_own := steps.sent == code).any() or not is_named(np.array([code]))[0]:
            return None
        if len(counted := np.flatnonzero(steps.names == code)):
            first = int(counted[-1]) + 1
        else:
            # It was itself taken for wrong. Its batch did begin then, if it has named at least half the steps since.
            first = int(is_own.argmax())
            if not first or is_own[first:].mean() < 0.5:
                return None
        rows = slice(first, None)
        steps.names[rows] = clock.name = code
        is_first = np.diff(steps.names[first - 1 :]) != 0
        elapsed = np.where(is_first, clock.period, np.diff(steps.times[first - 1 :])) * steps.is_running[rows]
        return Recount(rows, BatchSteps(is_first, steps.is_running[rows], elapsed), int(steps.verdicts[is_own][-1]))


def without_stray_names(times: Times, codes: Floats, longest: int) -> Floats:
    """Give the codes of some rows, with the name that came back in the place of those that lasted up to `longest`."""
    names, codes = _held(0.0, codes), codes.copy()
    for at in _changes(names):
        earliest = max(int(times.searchsorted(times[at] - longest)) - 1, 0)
        if len(own := np.flatnonzero(names[earliest:at] == names[at])):
            rows = slice(earliest + own[-1] + 1, at)
            names[rows], codes[rows] = names[at], np.where(is_named(codes[rows]), names[at], codes[rows])
    return codes


def _held(earlier: float, codes: Floats) -> Floats:
    """Give the code of the latest name at each row."""
    return np.append(earlier, codes)[np.maximum.accumulate(is_named(codes) * np.arange(1, len(codes) + 1))]


def _changes(names: Floats) -> list[int]:
    """List the rows at which the name changes."""
    return (np.flatnonzero(np.diff(names)) + 1).tolist()
