"""Tell from a batch's first readings whether it can have begun there, when no step just before saw it not running."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
lazy from scipy.special import stdtrit

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.storage.stored import STATE, Stored
from lablag.timeline.batches import BatchSteps
from lablag.timeline.clock import LONG_AGO

PLAUSIBLE, UNSEEN_START, UNJUDGED = range(3)  # verdicts on a start; the last holds until most tags work
_HELD = 0.99  # of the true starts, by one channel's prediction interval
_LEAST_DEVIATIONS = 5.0  # since first readings are seldom normal
_MARGIN = 0.25  # of a channel's standard deviation over whole batches
_TELLING = 0.1  # of the running steps; a bound that fewer pass says nothing of age


@dataclass
class FirstReadings(Stored, type_id="first-readings"):
    """The bounds that the channels keep to as a batch begins, and pass as it goes on."""

    low: Floats  # (channels,), or minus infinity
    high: Floats
    gap: int
    usual_length: int  # of a batch; a longer gap may hide the end of one and the start of the next
    verdict: int = field(default=PLAUSIBLE, metadata=STATE)  # on the latest batch
    idle_at: int = field(default=LONG_AGO, metadata=STATE)  # the last step that had readings and no batch
    read_at: int = field(default=LONG_AGO, metadata=STATE)  # the last that had readings

    @classmethod
    def learn(cls, values: Floats, is_reading: Flags, batches: BatchSteps, working: Flags, gap: int) -> Self:
        """Learn from each batch's first working step in `values` (steps, channels). Only readings get bounds."""
        rows = np.flatnonzero(working)
        firsts = rows[np.unique(batches.is_first.cumsum()[rows], return_index=True)[1]]
        if len(firsts) > 3 and batches.is_first[0]:  # the record may itself begin within a batch
            firsts = firsts[1:]
        low, high = np.full((2, len(is_reading)), [[-np.inf], [np.inf]])
        if (count := len(firsts)) > 1:
            deviations = max(stdtrit(count - 1, (1 + _HELD) / 2) * np.sqrt(1 + 1 / count), _LEAST_DEVIATIONS)
            for channel in np.flatnonzero(is_reading):
                first, later = values[firsts, channel].astype(float), values[rows, channel]
                reach, margin = deviations * first.std(ddof=1), _MARGIN * later.std()
                lowest = min(first.mean() - reach, first.min()) - margin
                highest = max(first.mean() + reach, first.max()) + margin
                low[channel] = lowest if (later < lowest).mean() > _TELLING else -np.inf
                high[channel] = highest if (later > highest).mean() > _TELLING else np.inf
        lengths = np.bincount(batches.is_first.cumsum(), batches.elapsed)[1:]
        return cls(low, high, gap, int(np.median(lengths)) if len(lengths) else gap)

    def restarted(self) -> Self:
        """Give a copy that has seen no step."""
        return replace(self, verdict=PLAUSIBLE, idle_at=LONG_AGO, read_at=LONG_AGO)

    def push(self, times: Times, values: Floats, batches: BatchSteps, working: Flags, has_readings: Flags) -> Ints:
        """Give the verdict on each step's batch. `values` (steps, channels) is NaN where a tag has failed."""
        idle_at = np.maximum.accumulate(np.where(has_readings & ~batches.is_running, times, self.idle_at))
        read_at = np.maximum.accumulate(np.append(self.read_at, np.where(has_readings, times, LONG_AGO)))
        may_be_another = has_readings & (times - read_at[:-1] > max(self.usual_length, self.gap))
        is_unlike = ((values < self.low) | (values > self.high)).any(axis=1)
        verdicts = np.empty(len(times), np.int64)
        for rows in filter(len, np.split(np.arange(len(times)), np.flatnonzero(batches.is_first | may_be_another))):
            if batches.is_first[rows[0]]:
                self.verdict = PLAUSIBLE if times[rows[0]] - idle_at[rows[0]] <= self.gap else UNJUDGED
            elif may_be_another[rows[0]]:
                self.verdict = UNSEEN_START
            verdicts[rows] = self.verdict
            if self.verdict == UNJUDGED and len(judged := rows[working[rows]]):
                self.verdict = UNSEEN_START if is_unlike[judged[0]] else PLAUSIBLE
                verdicts[judged[0] : rows[-1] + 1] = self.verdict
        self.idle_at, self.read_at = int(idle_at[-1]), int(read_at[-1])
        return verdicts
