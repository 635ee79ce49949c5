"""The timing of a lab's samples and reports against the rows of a table, which every test for leaks needs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Ints, Times, evenly
from lablag.timeline.results import LabResults

FEWEST = 10  # results that a test needs
MOST_RESULTS, MOST_ROWS = 400, 3000  # that a test looks at
FEW_VALUES = 5  # a target with no more is a flag or a grade
NOTHING_ELSE = 0.1  # of a tag's moves; an analyzer differs from any redrawing of the lab's results by far more


@dataclass(frozen=True)
class LabCycle:
    """One target's results, in order of sampling, beside the times of a table's rows."""

    times: Times
    results: LabResults
    target: str

    @cached_property
    def places(self) -> Ints:
        """The places of the results that are tested. Each has one before it and one after."""
        return 1 + evenly(len(self.results) - 2, MOST_RESULTS)

    @cached_property
    def rows(self) -> Ints:
        """The row at which each tested result was sampled."""
        return self.row_at(self.results.sampled[self.places])

    @cached_property
    def period(self) -> int:
        """The usual time between rows."""
        return int(np.median(np.diff(self.times[: 10 * MOST_ROWS])))

    @cached_property
    def interval(self) -> int:
        """The usual time between samples."""
        return int(np.median(np.diff(self.results.sampled)))

    @cached_property
    def delay(self) -> int:
        """The usual time from a sample to its report."""
        return int(np.median(self.results.reported - self.results.sampled))

    def row_at(self, times: Times) -> Ints:
        """Find the last row at or before each time."""
        return (np.searchsorted(self.times, times, "right") - 1).clip(0)
