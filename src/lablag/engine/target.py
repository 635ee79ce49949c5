"""A target's internal scale, and the rhythm of its lab."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag.arrays import Floats, spread
from lablag.settings import Settings, nanoseconds
from lablag.stored import Stored
from lablag.timeline.results import LabResults


@dataclass(frozen=True)
class Target(Stored):
    name: str
    centre: float
    scale: float
    limits: tuple[float, float]
    coverage: float
    sample_window: int
    interval: int  # the usual time between samples
    delay: int  # from sample to report, for all but the slowest few
    overdue_after: int  # the age at which the newest result is too old to be normal
    grades: tuple[str, ...] = ()  # if it is graded; its values are then their places, from 1

    @classmethod
    def learn(cls, name: str, results: LabResults, settings: Settings) -> Self:
        interval, long_pause = np.quantile(np.diff(np.sort(results.sampled)), [0.5, 0.95], method="lower").tolist()
        delay = int(np.quantile(results.reported - results.sampled, 0.95, method="lower"))
        return cls(
            name,
            float(np.median(results.values)),
            spread(results.values),
            settings.limits.get(name, (-np.inf, np.inf)),
            settings.coverage,
            nanoseconds(settings.sample_window),
            interval,
            delay,
            delay + max(5 * interval, 2 * long_pause),
            tuple(settings.grades.get(name, ())),
        )

    def inward(self, values: Floats) -> Floats:
        return (values - self.centre) / self.scale

    def outward(self, values: Floats) -> Floats:
        return values * self.scale + self.centre

    def shown(self, values: Floats) -> Floats:
        """As the user sees them: in the target's units, and within its limits."""
        return self.outward(values).clip(*self.limits)
