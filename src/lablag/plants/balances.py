"""A plant's mass and energy balances, followed through time or solved for their steady state."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import root

from lablag._utils.errors import InputError

STEPS_PER_HOUR = 6
ZERO_CELSIUS = 273.15  # K
_SETTLED = 1e-10  # the fastest change left in a steady state, as a share of the state each hour
_APPROACH_HOURS = 100
_LOST_TO_FOULING = 0.08


def fouled(clean: float, fouling: float) -> float:
    """What is left of a rate of transfer, as `fouling` goes from 0 to 1."""
    return clean * (1 - _LOST_TO_FOULING * fouling)


class Account(NamedTuple):
    """Of mass in t, or of energy in GJ, for a whole plant. A recycle line counts as outside it."""

    entering: float  # each hour
    leaving: float  # each hour
    held: float


class Balance(NamedTuple):
    """A plant at one instant."""

    rates: Sequence[float]  # how each state changes in an hour
    sent: Sequence[float]  # what enters the recycle lines
    readings: Mapping[str, float]
    mass: Account
    energy: Account


class Condition(NamedTuple):
    state: Sequence[float]
    arriving: Sequence[float]  # what leaves the recycle lines


@dataclass(frozen=True)
class Balances:
    """`at` also takes what is given from outside: handles, disturbances and fouling."""

    at: Callable[[Condition, Mapping[str, float]], Balance]
    typical: Condition  # a first guess, and the scale of each unknown
    delays: Sequence[float] = ()  # hours that each item of `sent` spends in its line

    def follow(
        self, start: Condition, tuning_data: Iterable[Mapping[str, float]]
    ) -> Iterator[tuple[Condition, Balance]]:
        """Euler's method, which conserves what the balances conserve. `course` has one item a step."""
        state = start.state
        lines = [
            deque([content] * round(delay * STEPS_PER_HOUR))
            for content, delay in zip(start.arriving, self.delays, strict=True)
        ]
        for given in tuning_data:
            condition = Condition(state, [line.popleft() for line in lines])
            balance = self.at(condition, given)
            yield condition, balance
            state = [value + rate / STEPS_PER_HOUR for value, rate in zip(state, balance.rates, strict=True)]
            for line, content in zip(lines, balance.sent, strict=True):
                line.append(content)

    def settle(self, given: Mapping[str, float]) -> Condition:
        """The condition in which nothing changes."""
        if settled := self._solve(given, self.typical):
            return settled
        # Far from the typical condition, let the plant find its own way there first.
        *_, (near, _) = self.follow(self.typical, [given] * _APPROACH_HOURS * STEPS_PER_HOUR)
        if settled := self._solve(given, near):
            return settled
        raise InputError("The plant does not settle at these set points. Choose values nearer their limits.")

    def _solve(self, given: Mapping[str, float], guess: Condition) -> Condition | None:
        states = len(guess.state)
        scale = np.abs([*self.typical.state, *self.typical.arriving])

        def unpack(scaled: np.ndarray) -> Condition:
            values = (scaled * scale).tolist()
            return Condition(values[:states], values[states:])

        def unrest(scaled: np.ndarray) -> np.ndarray:
            condition = unpack(scaled)
            balance = self.at(condition, given)
            gaps = [sent - arriving for sent, arriving in zip(balance.sent, condition.arriving, strict=True)]
            return np.array([*balance.rates, *gaps]) / scale

        try:
            found = root(unrest, np.array([*guess.state, *guess.arriving]) / scale, tol=1e-13, options={"factor": 0.1})
        except (ArithmeticError, ValueError):  # the search left the physical region
            return None
        return unpack(found.x) if np.abs(found.fun).max() < _SETTLED else None
