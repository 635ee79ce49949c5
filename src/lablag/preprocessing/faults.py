"""What can be wrong with an input, and what the engine then does with it."""

from enum import IntEnum

import numpy as np

from lablag._utils.arrays import Flags, Ints

FaultCounts = dict[str, dict[str, int]]  # tag: fault: steps

NEVER_GOOD = 2**62  # the age of a last reading that says nothing
TOGETHER = 3  # this many tags moving at once is the process, not an instrument


class Fault(IntEnum):
    """What is wrong with a reading."""

    NONE = 0
    # The reading is not used, and the other tags stand in for it.
    MISSING = 1
    STALE = 2
    FROZEN = 3
    SPIKING = 4
    OUT_OF_RANGE = 5
    OUT_OF_SERVICE = 6
    STUCK = 7
    INCONSISTENT = 8
    # It is used after a correction.
    NOISY = 9
    OFFSET = 10
    # It is used as it is.
    DRIFTING = 11
    OUTSIDE_THE_TRAINING_REGION = 12
    JUMPED = 13
    SWAPPED = 14
    NEW_LEVEL = 15  # of a category
    # Of an analyzer, which is used as far as the lab and the models bear it out.
    DISAGREES = 16
    NEEDS_CALIBRATING = 17

    @property
    def words(self) -> str:
        """Its name in a step's reason."""
        return self.name.lower().replace("_", " ")


LAST_FAILURE = Fault.INCONSISTENT.value


def has_failed(faults: Ints) -> Flags:
    """Tell which faults leave no usable reading."""
    return (faults > 0) & (faults <= LAST_FAILURE)


def count_faults(faults: Ints, names: list[str]) -> FaultCounts:
    """Count, for each tag that had any, the steps (steps, tags) of each kind of fault."""
    totals = (np.bincount(column[column != 0]) for column in np.ascontiguousarray(faults.T))
    found = ({Fault(fault).words: count for fault, count in enumerate(one.tolist()) if count} for one in totals)
    return {name: counts for name, counts in zip(names, found, strict=True) if counts}
