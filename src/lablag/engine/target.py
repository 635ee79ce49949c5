"""A target's internal scale, and the rhythm of its lab."""

from dataclasses import dataclass

from lablag._utils.arrays import Floats
from lablag.storage.stored import Stored


@dataclass(frozen=True)
class Target(Stored, type_id="target"):
    """A quality to estimate: its internal scale, its limits, and how often and how late its lab reports."""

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

    def transform(self, values: Floats) -> Floats:
        """Put values in the target's units on the internal scale."""
        return (values - self.centre) / self.scale

    def inverse_transform(self, values: Floats) -> Floats:
        """Put values on the internal scale back in the target's units."""
        return values * self.scale + self.centre

    def shown(self, values: Floats) -> Floats:
        """Give internal values as the user sees them: in the target's units, and within its limits."""
        return self.inverse_transform(values).clip(*self.limits)
