"""A learned transform of the target: a shifted logarithm, for qualities that flatten toward a limit."""

from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats, robust_std
from lablag.storage.stored import Stored
lazy from lablag.models.gp.compiled import unwarp

_MAX_BEND = 0.85  # of the bend that would put the logarithm's pole at the edge of the data


@dataclass(frozen=True)
class Warp(Stored, type_id="gp-warp"):
    """The transform log(1 + bend y) / bend of the standardised target, continued linearly past `low` and `high`."""

    centre: float
    scale: float
    low: float
    high: float
    bend: float = 0.0

    @classmethod
    def straight(cls, y: Floats) -> Self:
        """Make the warp that only standardises y."""
        centre, scale = float(np.median(y)), robust_std(y)
        low, high = (np.quantile(y, [0.01, 0.99]) - centre) / scale
        return cls(centre, scale, float(low), float(high))

    def bent(self, amount: float) -> Self:
        """Bend a straight warp by any real `amount`: toward a floor if positive, and a ceiling if negative."""
        edge = -self.low if amount > 0 else self.high
        return replace(self, bend=_MAX_BEND * float(np.tanh(amount)) / max(1, edge))

    def forward(self, y: Floats) -> tuple[Floats, Floats]:
        """Give the warped values, and the slope of the warp at each."""
        standard = (y - self.centre) / self.scale
        inside = standard.clip(self.low, self.high)
        slope = 1 / (1 + self.bend * inside)
        curve = np.log1p(self.bend * inside) / self.bend if self.bend else inside
        return curve + (standard - inside) * slope, slope

    def backward(self, warped: Floats) -> Floats:
        """Turn warped values back into the target's units."""
        unwarp(values := np.array(warped, float), self.numbers)
        return values

    @cached_property
    def numbers(self) -> Floats:
        """Its fields, as the compiled functions take them."""
        return np.array(astuple(self))
