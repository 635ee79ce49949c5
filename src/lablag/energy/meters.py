"""Check a constrained tag's meter against the model. Either may be wrong, so a limit must hold by both."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats
from lablag.energy.plant import PlantModel, Present

_DISPUTED = 2.5  # of the model's deviations


@dataclass(frozen=True)
class MeterCheck:
    """A tag's settled value is anchored to its meter. By the model alone it is `gain` times that, plus `shift`."""

    metered: float  # the present settled value
    gain: float = 1.0
    shift: float = 0.0
    model_deviation: float = 0.0

    @classmethod
    def of(cls, plant: PlantModel, present: Present, tag: str, metered: float) -> Self:
        """A handle, a disturbance or a constant has no model, and nothing to be checked against."""
        if tag not in plant.dependents:
            return cls(metered)
        at = plant.dependents.index(tag)
        offset, deviation = float(present.offsets[at]), float(plant.responses.drift[3, at])
        if plant.responses.logged[at]:
            gain = float(np.exp(-offset))
            return cls(metered, gain, 0.0, deviation * metered * min(gain, 1.0))
        return cls(metered, 1.0, -offset, deviation)

    def by_model(self, metered: float) -> float:
        return self.gain * metered + self.shift

    @property
    def modelled(self) -> float:
        return self.by_model(self.metered)

    @property
    def is_disputed(self) -> bool:
        return abs(self.modelled - self.metered) > _DISPUTED * self.model_deviation

    def room(self, sign: int, limit: float) -> float:
        """From the more cautious present value to an upper limit (`sign` 1) or a lower one (-1). Negative beyond it.

        A difference within the model's usual error may use up the room, but does not put the tag beyond its limit.
        """
        by_meter, by_model = sign * (limit - self.metered), sign * (limit - self.modelled)
        return min(by_meter, by_model if self.is_disputed else max(by_model, 0.0))

    def cautious(self, sign: int, changes: Floats, deviations: Floats, doubt: float) -> tuple[Floats, Floats, float]:
        """The tag's changes, their deviations and that of its present value, by whichever is nearer to that limit."""
        if (nearer := sign * (self.modelled - self.metered)) <= 0:
            return changes, deviations, doubt
        return self.gain * changes, self.gain * deviations, float(np.hypot(doubt, min(nearer, self.model_deviation)))
