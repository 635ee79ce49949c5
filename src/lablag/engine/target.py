"""A target's internal scale, and the rhythm of its lab."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats, robust_std
from lablag.options.settings import Settings, nanoseconds
from lablag.storage.stored import Stored
from lablag.timeline.results import LabResults


@dataclass(frozen=True)
class Target(Stored, type_id="target"):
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
            robust_std(results.values),
            settings.limits.get(name, (-np.inf, np.inf)),
            settings.coverage,
            nanoseconds(settings.sample_window),
            interval,
            delay,
            delay + max(5 * interval, 2 * long_pause),
            tuple(settings.grades.get(name, ())),
        )

    def transform(self, values: Floats) -> Floats:
        return (values - self.centre) / self.scale

    def inverse_transform(self, values: Floats) -> Floats:
        return values * self.scale + self.centre

    def value_out(self, values: Floats) -> Floats:
        """As the user sees them: in the target's units, and within its limits."""
        return self.inverse_transform(values).clip(*self.limits)
