"""Lab results of one target, as events in the order they were reported."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.storage.stored import Stored


@dataclass(frozen=True)
class LabResults(Stored, type_id="lab-results"):
    """A sample is known by its sample time. A later event for it is a correction or, if NaN, a withdrawal."""

    sampled: Times
    reported: Times
    values: Floats

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints | Flags) -> Self:
        return type(self)(self.sampled[rows], self.reported[rows], self.values[rows])

    def followed_by(self, other: Self) -> Self:
        return type(self)(
            np.concatenate([self.sampled, other.sampled]),
            np.concatenate([self.reported, other.reported]),
            np.concatenate([self.values, other.values]),
        )

    def in_report_order(self) -> Self:
        """Of events at one moment for one sample, the one that was given last stays last."""
        return self[np.lexsort((self.sampled, self.reported))]

    def known_after_sampling(self) -> Self:
        """With no lab delay, an estimate would otherwise be scored against a result that it had just been told."""
        return replace(self, reported=np.maximum(self.reported, self.sampled + 1))

    def count_by(self, time: int) -> int:
        """How many events were reported at or before `time`."""
        return int(np.searchsorted(self.reported, time, "right"))

    def collapsed(self) -> Self:
        """One event a sample: its last value, as if that had come at its first report."""
        _, first = np.unique(self.sampled, return_index=True)
        _, from_end = np.unique(self.sampled[::-1], return_index=True)
        return type(self)(self.sampled[first], self.reported[first], self.values[::-1][from_end]).in_report_order()

    def without_withdrawn(self) -> Self:
        """Without any event of the samples whose last is a withdrawal."""
        book = self.collapsed()
        return self[~np.isin(self.sampled, book.sampled[np.isnan(book.values)])]

    def standing_at(self, time: int) -> Self:
        """The results as the lab's book showed them at `time`."""
        book = self[: self.count_by(time)].collapsed()
        return book[~np.isnan(book.values)]

    def held_before(self, sampled: Times) -> Floats:
        """What holding the last result showed as each sample was taken: the newest earlier sample's report."""
        events = self[~np.isnan(self.values)]
        events = events[events.sampled >= np.maximum.accumulate(events.sampled)]
        known = np.minimum(np.searchsorted(events.reported, sampled, "right"), np.searchsorted(events.sampled, sampled))
        return np.concatenate([[np.nan], events.values])[known]
