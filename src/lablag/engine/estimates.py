"""What the engine gives out."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lablag._utils.arrays import Floats, Ints, Times


class Status(IntEnum):
    """As in OPC UA."""

    GOOD = 0
    UNCERTAIN = 1
    BAD = 2


STATUS_WORDS = tuple(status.name.lower() for status in Status)


@dataclass(frozen=True)
class Estimates:
    """One target at a run of steps, in the target's own units."""

    times: Times
    estimate: Floats
    lower: Floats
    upper: Floats
    status: Ints
    reasons: NDArray[Any]
    graded: Floats  # (steps, 1 + grades): the continuous value and each grade's probability. No columns if not graded

    @classmethod
    def none(cls, grades: int) -> Self:
        times, numbers = np.empty(0, np.int64), np.empty(0)
        return cls(times, numbers, numbers, numbers, times, np.empty(0, object), np.empty((0, grades and 1 + grades)))

    def with_blanks(self, times: Times, reasons: Sequence[str]) -> Self:
        """And with these other steps, which are bad and have no estimate."""
        blank, bad = np.full(len(times), np.nan), np.full(len(times), Status.BAD)
        graded = np.full((len(times), self.graded.shape[1]), np.nan)
        both = self.joined([self, type(self)(times, blank, blank, blank, bad, np.array(reasons, object), graded)])
        order = np.argsort(both.times)
        return type(self)(*(getattr(both, one.name)[order] for one in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(part, one.name) for part in parts]) for one in fields(cls)))
