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
    """Reduce a clean transfer coefficient as `fouling` goes from 0 to 1."""
    return clean * (1 - _LOST_TO_FOULING * fouling)


class BalanceTotals(NamedTuple):
    """A whole plant's inflow, outflow and hold-up of mass in t or energy in GJ. Recycle lines count as outside it."""

    entering: float  # each hour
    leaving: float  # each hour
    held: float


class BalanceTerms(NamedTuple):
    """A plant's balances evaluated at one instant: the state's derivatives, the true readings and the totals."""

    rates: Sequence[float]  # how each state changes in an hour
    sent: Sequence[float]  # what enters the recycle lines
    readings: Mapping[str, float]
    mass: BalanceTotals
    energy: BalanceTotals


class DynamicState(NamedTuple):
    """A plant's state variables at one instant, and the flows that are arriving from its recycle lines."""

    state: Sequence[float]
    arriving: Sequence[float]  # what leaves the recycle lines


@dataclass(frozen=True)
class BalanceModel:
    """A plant's differential mass and energy balances, with transport delays in its recycle lines.

    `at` evaluates them for a state and the inputs: manipulated variables, disturbances and fouling.
    """

    at: Callable[[DynamicState, Mapping[str, float]], BalanceTerms]
    typical: DynamicState  # a first guess, and the scale of each unknown
    delays: Sequence[float] = ()  # hours that each item of `sent` spends in its line

    def follow(
        self, start: DynamicState, inputs: Iterable[Mapping[str, float]]
    ) -> Iterator[tuple[DynamicState, BalanceTerms]]:
        """Integrate the balances by Euler's method, which conserves mass and energy. `inputs` has one item a step."""
        state = start.state
        contents = zip(start.arriving, self.delays, strict=True)
        lines = [deque([content] * round(delay * STEPS_PER_HOUR)) for content, delay in contents]
        for given in inputs:
            condition = DynamicState(state, [line.popleft() for line in lines])
            balance = self.at(condition, given)
            yield condition, balance
            state = [value + rate / STEPS_PER_HOUR for value, rate in zip(state, balance.rates, strict=True)]
            for line, content in zip(lines, balance.sent, strict=True):
                line.append(content)

    def settle(self, given: Mapping[str, float]) -> DynamicState:
        """Find the steady state for constant inputs."""
        if settled := self._solve(given, self.typical):
            return settled
        # Far from the typical condition, let the plant find its own way there first.
        *_, (near, _) = self.follow(self.typical, [given] * _APPROACH_HOURS * STEPS_PER_HOUR)
        if settled := self._solve(given, near):
            return settled
        raise InputError("The plant does not settle at these set points. Choose values nearer their limits.")

    def _solve(self, given: Mapping[str, float], guess: DynamicState) -> DynamicState | None:
        """Solve for the steady state from a first guess, or give None if the solver does not converge."""
        states = len(guess.state)
        scale = np.abs([*self.typical.state, *self.typical.arriving])

        def unpack(scaled: np.ndarray) -> DynamicState:
            """Convert the solver's scaled vector to a state."""
            values = (scaled * scale).tolist()
            return DynamicState(values[:states], values[states:])

        def residuals(scaled: np.ndarray) -> np.ndarray:
            """Give the scaled derivatives and recycle mismatches, which are all zero at a steady state."""
            condition = unpack(scaled)
            balance = self.at(condition, given)
            gaps = [sent - arriving for sent, arriving in zip(balance.sent, condition.arriving, strict=True)]
            return np.array([*balance.rates, *gaps]) / scale

        try:
            found = root(
                residuals, np.array([*guess.state, *guess.arriving]) / scale, tol=1e-13, options={"factor": 0.1}
            )
        except ArithmeticError, ValueError:  # the search left the physical region
            return None
        return unpack(found.x) if np.abs(found.fun).max() < _SETTLED else None
