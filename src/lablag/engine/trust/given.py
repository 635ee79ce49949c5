"""The estimates that a target was given, which a later correction of its results must not rewrite."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag.timeline.table import RollingTable


@dataclass
class GivenEstimates(RollingTable, type_id="given-estimates"):
    """One row for each recent step of a target. Only explanations read it: no estimate depends on it."""

    times: Times
    estimate: Floats  # on the internal scale, after any sister results and analyzer
    revised_at: Times  # when the latest revision that the estimate knew of had come

    @classmethod
    def none(cls) -> Self:
        """Give the table before any step."""
        return cls(0, np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))

    def add(self, times: Times, estimate: Floats, revised_at: int, most: int) -> None:
        """Add the newest steps, and keep only the last `most`."""
        rows = self.grow(len(times))
        self.times[rows], self.estimate[rows], self.revised_at[rows] = times, estimate, revised_at
        self.drop_oldest(rows.stop - most)

    def row_of(self, time: int) -> int | None:
        """Find the row of the step at a time, if it is kept."""
        row = int(self.times.searchsorted(time))
        return row if row < len(self) and self.times[row] == time else None
