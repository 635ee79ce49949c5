"""Lab results of one target, as events in the order they were reported."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.storage.stored import Stored


@dataclass(frozen=True)
class LabResults(Stored, type_id="lab-results"):
    """The lab's reports on one target, each with a sample time, a report time and a value.

    A sample is identified by its sample time. A later event for it is a correction or, if NaN, a withdrawal.
    """

    sampled: Times
    reported: Times
    values: Floats

    @classmethod
    @cache
    def none(cls) -> Self:
        """Make an empty set of results."""
        return cls(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints | Flags) -> Self:
        return type(self)(self.sampled[rows], self.reported[rows], self.values[rows])

    def followed_by(self, other: Self) -> Self:
        """Append the events of `other` to these."""
        return type(self)(
            np.concatenate([self.sampled, other.sampled]),
            np.concatenate([self.reported, other.reported]),
            np.concatenate([self.values, other.values]),
        )

    def shifted(self, by: int) -> Self:
        """Move every sample time and report time later by some nanoseconds."""
        return type(self)(self.sampled + by, self.reported + by, self.values)

    def in_report_order(self) -> Self:
        """Sort by report time and then by sample time. Ties keep the order in which they were given."""
        return self[np.lexsort((self.sampled, self.reported))]

    def in_sample_order(self) -> Self:
        """Sort the results by their sample times."""
        return self[np.argsort(self.sampled)]

    def known_after_sampling(self) -> Self:
        """Delay each report until just after its sample time, so that no estimate sees the result that scores it."""
        return replace(self, reported=np.maximum(self.reported, self.sampled + 1))

    def count_by(self, time: int) -> int:
        """Count the events that were reported at or before `time`."""
        return int(np.searchsorted(self.reported, time, "right"))

    def collapsed(self) -> Self:
        """Keep one event for each sample: its last value, at the time of its first report."""
        _, first = np.unique(self.sampled, return_index=True)
        _, from_end = np.unique(self.sampled[::-1], return_index=True)
        return type(self)(self.sampled[first], self.reported[first], self.values[::-1][from_end]).in_report_order()

    def without_withdrawn(self) -> Self:
        """Drop every event of the samples whose last event is a withdrawal."""
        latest = self.collapsed()
        return self[~np.isin(self.sampled, latest.sampled[np.isnan(latest.values)])]

    def standing_at(self, time: int) -> Self:
        """Give the results as they stood at `time`, with corrections applied and withdrawn samples dropped."""
        latest = self[: self.count_by(time)].collapsed()
        return latest[~np.isnan(latest.values)]

    def held_before(self, sampled: Times) -> Floats:
        """Give the last-result baseline: at each sample time, the reported value of the newest earlier sample."""
        events = self[~np.isnan(self.values)]
        events = events[events.sampled >= np.maximum.accumulate(events.sampled)]
        known = np.minimum(np.searchsorted(events.reported, sampled, "right"), np.searchsorted(events.sampled, sampled))
        return np.concatenate([[np.nan], events.values])[known]
