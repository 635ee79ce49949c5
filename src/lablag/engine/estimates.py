"""What the engine gives out."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lablag.arrays import Floats, Ints, Times


class Status(IntEnum):
    """As in OPC UA."""

    GOOD = 0
    UNCERTAIN = 1
    BAD = 2


@dataclass(frozen=True)
class Estimates:
    """One target at a run of steps, in the target's own units."""

    times: Times
    estimate: Floats
    lower: Floats
    upper: Floats
    status: Ints
    reasons: NDArray[Any]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        nothing = (np.empty(0, dtype) for dtype in (np.int64, float, float, float, np.int64, object))
        columns = zip(fields(cls), nothing, strict=True)
        return cls(*(np.concatenate([empty, *(getattr(part, one.name) for part in parts)]) for one, empty in columns))
