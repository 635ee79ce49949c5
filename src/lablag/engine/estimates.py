"""What the engine gives out."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag.engine.status import Reason, Status


@dataclass(frozen=True)
class Estimates:
    """One target's estimates at a run of steps, in the target's own units."""

    times: Times
    estimate: Floats
    lower: Floats
    upper: Floats
    status: Ints
    reasons: Ints  # the `Reason` flags of each step
    faults: Ints  # (steps, tags): the `Fault` of each tag
    failed_condition: Ints  # the place of the first run condition that failed, where one did
    graded: Floats  # (steps, 1 + grades): the continuous value and each grade's probability. No columns if not graded

    @classmethod
    def blank(cls, times: Times, reason: Reason, tags: int, grades: int) -> Self:
        """Give steps that are bad and have no estimate."""
        count = len(times)
        estimate, lower, upper = np.full((3, count), np.nan)
        status, reasons, failed = (np.full(count, code) for code in (Status.BAD.value, reason.value, 0))
        faults, graded = np.zeros((count, tags), np.int8), np.full((count, grades and 1 + grades), np.nan)
        return cls(times, estimate, lower, upper, status, reasons, faults, failed, graded)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Join runs of different steps into one, in time order."""
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate([part.times for part in parts]), kind="stable")
        return cls(*(np.concatenate([getattr(part, one.name) for part in parts])[order] for one in fields(cls)))
