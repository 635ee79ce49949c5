"""What a simulated plant hands over, and the signals that plants are built from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError


@dataclass(frozen=True)
class Simulation:
    process: pd.DataFrame  # as a historian would export it
    lab: pd.DataFrame  # by sample time
    truth: pd.DataFrame  # the real quality at every step
    target: str
    lab_delay: str
    grades: tuple[str, ...] = ()


@dataclass(frozen=True)
class Signals:
    """Series of one length. Durations are in minutes."""

    random: np.random.Generator
    count: int
    period: float

    @classmethod
    def lasting(cls, days: float, period: float, seed: int) -> Self:
        if not 1 <= days <= 3650:
            raise InputError(f"A simulation lasts from 1 to 3,650 days, not {days:g}.")
        return cls(np.random.default_rng(seed), round(days * 1440 / period), period)

    @property
    def times(self) -> pd.DatetimeIndex:
        return pd.date_range("2026-01-01", periods=self.count, freq=f"{self.period}min", name="time")

    def noise(self, size: float) -> Floats:
        return self.random.normal(0, size, self.count)

    def wander(self, size: float, memory: float) -> Floats:
        """A disturbance with standard deviation `size` that forgets itself over `memory`."""
        kept = np.exp(-self.period / memory)
        shocks = self.noise(size * np.sqrt(1 - kept**2))
        shocks[0] = self.random.normal(0, size)
        return lfilter([1.0], [1.0, -kept], shocks)

    def moves(self, size: float, every: float) -> Floats:
        """An operator's set point: a new level now and then."""
        return self.noise(size)[
            (self.random.random(self.count) < self.period / every).cumsum().clip(max=self.count - 1)
        ]

    def respond(self, cause: Floats, dead_time: float, lag: float) -> Floats:
        """First order plus dead time, from a steady state."""
        kept = np.exp(-self.period / lag)
        late = cause[np.maximum(np.arange(self.count) - round(dead_time / self.period), 0)]
        return late[0] + lfilter([1 - kept], [1.0, -kept], late - late[0])
