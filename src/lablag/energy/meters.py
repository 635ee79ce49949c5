"""Check a constrained tag's meter against the model. Either may be wrong, so a limit must hold by both."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag.energy.plant import PlantModel, PresentState

_DISPUTED_STDS = 2.5  # a larger gap between meter and model, in the model's standard deviations, is a dispute


@dataclass(frozen=True)
class MeterCheck:
    """A constrained tag's present steady value by its meter, compared with that by the response model.

    Predictions are anchored to the meter. By the model alone, the tag is `gain` times the prediction, plus `shift`.
    """

    metered: float  # the present settled value
    gain: float = 1.0
    shift: float = 0.0
    model_deviation: float = 0.0

    @classmethod
    def of(cls, plant: PlantModel, present: PresentState, tag: str, metered: float) -> Self:
        """Compare a tag's meter with the model. A tag that is not a dependent variable has no model to differ from."""
        if tag not in plant.dependents:
            return cls(metered)
        at = plant.dependents.index(tag)
        offset, deviation = float(present.offsets[at]), float(plant.responses.residual_model[3, at])
        if plant.responses.logged[at]:
            gain = float(np.exp(-offset))
            return cls(metered, gain, 0.0, deviation * metered * min(gain, 1.0))
        return cls(metered, 1.0, -offset, deviation)

    def by_model(self, metered: float) -> float:
        """Convert a value that is anchored to the meter into what the model alone gives."""
        return self.gain * metered + self.shift

    @property
    def modelled(self) -> float:
        """Give the tag's present steady value by the model alone."""
        return self.by_model(self.metered)

    @property
    def is_disputed(self) -> bool:
        """Tell whether the meter and the model differ by more than the model's error explains."""
        return abs(self.modelled - self.metered) > _DISPUTED_STDS * self.model_deviation

    def headroom(self, sign: int, limit: float) -> float:
        """Give the distance to an upper (`sign` 1) or lower (-1) limit, by meter or model, whichever is nearer.

        It is negative beyond the limit. A difference within the model's usual error may use up the headroom, but does
        not put the tag beyond its limit.
        """
        by_meter, by_model = sign * (limit - self.metered), sign * (limit - self.modelled)
        return min(by_meter, by_model if self.is_disputed else max(by_model, 0.0))
