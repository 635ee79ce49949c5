"""The result of simulating a plant with a lab, and the random signals that plants are built from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError

HOUR, DAY = 60, 1440  # minutes


@dataclass(frozen=True)
class Simulation:
    """The record of a simulated plant with a lab, together with the truth that a real plant would not reveal.

    Attributes
    ----------
    process : pandas.DataFrame
        The readings, indexed by time, as a historian would export them.
    lab : pandas.DataFrame
        The lab's results, indexed by sample time.
    truth : pandas.DataFrame
        The true value of the target at every step.
    target : str
        The name of the target's column in `lab`.
    lab_delay : str
        The time from a sample to its report, such as "2h".
    grades : tuple of str
        The target's grades in order, or empty if it is a number.
    links : tuple of (str, str)
        Each pair of a tag and another that it drives directly, or empty if the plant has no known graph.
    batch, phase : str or None
        The columns of `process` that name each row's batch and phase, or None if the plant is continuous.

    Examples
    --------
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=10)
    >>> plant.target, plant.lab_delay
    ('C4', '2h')
    >>> plant.truth.index.equals(plant.process.index)
    True
    """

    process: pd.DataFrame
    lab: pd.DataFrame
    truth: pd.DataFrame
    target: str
    lab_delay: str
    grades: tuple[str, ...] = ()
    links: tuple[tuple[str, str], ...] = ()
    batch: str | None = None
    phase: str | None = None


@dataclass(frozen=True)
class SignalGenerator:
    """A source of random and filtered time series, all of `count` steps. Durations are in minutes."""

    random: np.random.Generator
    count: int
    period: float

    @classmethod
    def lasting(cls, days: float, period: float, seed: int) -> Self:
        """Make a generator of series that last `days`, with a step every `period` minutes."""
        if not 1 <= days <= 3650:
            raise InputError(f"A simulation lasts from 1 to 3,650 days, not {days:g}.")
        return cls(np.random.default_rng(seed), round(days * DAY / period), period)

    @property
    def times(self) -> pd.DatetimeIndex:
        """Give the time stamps of the steps."""
        return pd.date_range("2026-01-01", periods=self.count, freq=f"{self.period}min", name="time")

    def during(self, start: float, length: float) -> pd.Index:
        """Select the times of a period, whose start and length are shares of the record."""
        return self.times[round(start * self.count) : round((start + length) * self.count)]

    def noise(self, size: float) -> Floats:
        """Draw white noise with standard deviation `size`."""
        return self.random.normal(0, size, self.count)

    def wander(self, size: float, time_constant: float) -> Floats:
        """Draw a slowly varying disturbance: a first-order autoregression with standard deviation `size`."""
        decay = np.exp(-self.period / time_constant)
        shocks = self.noise(size * np.sqrt(1 - decay**2))
        shocks[0] = self.random.normal(0, size)
        return lfilter([1.0], [1.0, -decay], shocks)

    def moves(self, size: float, every: float) -> Floats:
        """Draw an operator's set point, which steps to a new random level about once in `every` minutes."""
        levels, moved = self.noise(size), self.random.random(self.count) < self.period / every
        return levels[moved.cumsum().clip(max=self.count - 1)]

    def respond(self, cause: Floats, dead_time: float, lag: float) -> Floats:
        """Pass a series through a dead time and a first-order lag, starting from a steady state."""
        decay = np.exp(-self.period / lag)
        delayed = cause[np.maximum(np.arange(self.count) - round(dead_time / self.period), 0)]
        return delayed[0] + lfilter([1 - decay], [1.0, -decay], delayed - delayed[0])

    def weather(self, mean: float, daily: float, spells: float) -> Floats:
        """Draw weather: a swing of size `daily` that peaks each afternoon, plus `spells` that last for days."""
        swing = np.sin(2 * np.pi * (np.arange(self.count) * self.period / DAY - 0.375))
        return mean + daily * swing + self.respond(self.wander(spells, 3 * DAY), 0, 3 * HOUR)
