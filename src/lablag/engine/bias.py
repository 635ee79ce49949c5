"""The bias update: a robust Kalman filter on what a model's predictions miss.

The miss is a slow random walk, plus a disturbance that fades, plus the lab's noise. Time is counted in usual lab
intervals and variance in units of that noise.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times, confirms, robust_std
from lablag.storage.stored import Stored

_SURPRISE = 3.0  # deviations
_SCALE_GAIN = 0.02
_DRIFTS = (3e-4, 3e-3, 0.03, 0.3, 3.0)
_DISTURBANCES = ((0.0, 1.0), *product((0.3, 1.0, 3.0, 10.0, 100.0), (1.5, 5.0, 20.0)))  # size and life
_MOST_TO_TUNE_ON = 1500

State = tuple[Any, ...]
"""slow, fast, their variances and covariance, the last surprise, the noise variance. Floats, or one array each."""


@dataclass(frozen=True)
class Residuals:
    """A run of results in report order, and what a model's predictions missed of each."""

    sampled: Times
    values: Floats
    wild: Flags


@dataclass(frozen=True)
class BiasFilter(Stored, type_id="bias-filter"):
    """Its numbers may also be arrays, to run many candidate filters at once."""

    interval: int
    drift: Any
    disturbance: Any
    life: Any
    noise: Any

    def start(self) -> State:
        zero = 0.0 * self.drift
        return zero, zero, zero + 1.0, zero + self.disturbance, zero, zero, zero + self.noise

    def run(self, state: State, newest: int, misses: Residuals, learns_noise: Flags) -> list[State]:
        """The state after each result. `newest` is the sample time that `state` describes."""
        slow, fast, slow_var, fast_var, cross, surprise, noise = state
        states = []
        for sampled, miss, wild, learns in zip(
            misses.sampled.tolist(), misses.values.tolist(), misses.wild.tolist(), learns_noise.tolist(), strict=True
        ):
            if wild:
                surprise = miss - slow - fast
                states.append((slow, fast, slow_var, fast_var, cross, surprise, noise))
                continue
            elapsed, late = max(sampled - newest, 0) / self.interval, max(newest - sampled, 0) / self.interval
            newest = max(newest, sampled)
            kept = np.e ** (-elapsed / self.life)
            slow_var = slow_var + self.drift * elapsed
            fast, cross = fast * kept, cross * kept
            fast_var = fast_var * kept**2 + self.disturbance * (1 - kept**2)

            error = miss - slow - fast
            size = error**2 / noise
            variance = slow_var + fast_var + 2 * cross + 1 + late * (self.drift + self.disturbance / self.life)
            surprising = size > _SURPRISE**2 * variance
            # A second surprise on the same side is a shift, and is taken whole. A lone one is mostly noise.
            shifted = surprising * confirms(surprise, error)
            relative = size / variance + surprising * (_SURPRISE**2 - size / variance)
            slow_var = slow_var + shifted * size
            variance = variance + shifted * size + surprising * (1 - shifted) * (size / _SURPRISE**2 - variance)

            slow_gain, fast_gain = (slow_var + cross) / variance, (fast_var + cross) / variance
            slow, fast = slow + slow_gain * error, fast + fast_gain * error
            slow_var = slow_var - slow_gain**2 * variance
            fast_var = fast_var - fast_gain**2 * variance
            cross = cross - slow_gain * fast_gain * variance
            surprise = surprising * (1 - shifted) * error
            noise = noise + learns * _SCALE_GAIN * (noise * (relative - 1) + 1e-4 * self.noise)
            states.append((slow, fast, slow_var, fast_var, cross, surprise, noise))
        return states

    def forecast(self, states: Floats, ages: Times) -> tuple[Floats, Floats]:
        """The bias, and the variance of a result about it, `ages` after the samples that left (rows, 7) `states`."""
        slow, fast, slow_var, fast_var, cross = states.swapaxes(0, 1)[:5]
        elapsed = np.maximum(ages, 0) / self.interval
        kept = np.exp(-elapsed / self.life)
        fading = fast_var * kept**2 + self.disturbance * (1 - kept**2) + 2 * cross * kept
        return slow + fast * kept, self.noise * (slow_var + self.drift * elapsed + fading + 1)

    @classmethod
    def tuned(cls, misses: Residuals, reported: Times, interval: int) -> tuple[Self, float]:
        """The filter that would have followed these misses best, with results as late as they were; and its loss."""
        usable = np.flatnonzero(~misses.wild & ~np.isnan(misses.values))[-_MOST_TO_TUNE_ON:]
        sampled, values = misses.sampled[usable], misses.values[usable]
        drift, disturbance, life = np.array([(one, *other) for one, other in product(_DRIFTS, _DISTURBANCES)]).T
        step_variance = 2 + drift + 2 * disturbance * (1 - np.exp(-1 / life))
        noise = max(robust_std(np.diff(values, prepend=0)) if values.any() else 0, 1e-6) ** 2 / step_variance
        grid = cls(interval, drift, disturbance, life, noise)
        after = grid.run(
            grid.start(), sampled[0], Residuals(sampled, values, misses.wild[usable]), np.ones(len(usable), bool)
        )
        states = np.array([grid.start(), *after])

        known: Ints = np.minimum(np.searchsorted(reported[usable], sampled, "right"), np.arange(len(sampled)))
        newest = np.maximum.accumulate(np.concatenate([sampled[:1], sampled]))
        errors = values[:, None] - grid.forecast(states[known], (sampled - newest[known])[:, None])[0]
        cap = 5 * np.quantile(np.abs(errors), 0.9, axis=0).min()
        losses = (np.minimum(np.abs(errors), cap) ** 2).mean(axis=0)
        best = losses.argmin()
        chosen = (float(number[best]) for number in (drift, disturbance, life, states[:, -1].mean(axis=0)))
        return cls(interval, *chosen), float(losses[best])
