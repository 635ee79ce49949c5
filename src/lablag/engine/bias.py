"""The bias update: a robust Kalman filter on a model's residuals.

The residual is a slow random walk, plus a disturbance that fades, plus the lab's noise. Time is counted in usual lab
intervals and variance in units of that noise.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lablag._utils.arrays import Flags, Floats, Times, confirms
from lablag.storage.stored import Stored

_SURPRISE = 3.0  # deviations
_SCALE_GAIN = 0.02

BiasState = tuple[Any, ...]
"""The slow and fast bias, their variances and covariance, the last surprise, and the noise variance."""


@dataclass(frozen=True)
class Residuals:
    """A run of results in report order, each less a model's prediction of it."""

    sampled: Times
    values: Floats
    outlier: Flags


@dataclass(frozen=True)
class BiasFilter(Stored, type_id="bias-filter"):
    """A robust Kalman filter for a model's bias. Its numbers may be arrays, to run many candidate filters at once."""

    interval: int
    drift: Any
    disturbance: Any
    life: Any
    noise: Any

    def start(self) -> BiasState:
        """Give the state before any result."""
        zero = 0.0 * self.drift
        return zero, zero, zero + 1.0, zero + self.disturbance, zero, zero, zero + self.noise

    def run(self, state: BiasState, newest: int, residuals: Residuals, learns_noise: Flags) -> list[BiasState]:
        """Give the state after each result. `newest` is the sample time that `state` describes."""
        slow, fast, slow_var, fast_var, cross, surprise, noise = state
        states = []
        for sampled, residual, outlier, learns in zip(
            residuals.sampled.tolist(),
            residuals.values.tolist(),
            residuals.outlier.tolist(),
            learns_noise.tolist(),
            strict=True,
        ):
            if outlier:
                surprise = residual - slow - fast
                states.append((slow, fast, slow_var, fast_var, cross, surprise, noise))
                continue
            elapsed, late = max(sampled - newest, 0) / self.interval, max(newest - sampled, 0) / self.interval
            newest = max(newest, sampled)
            kept = np.e ** (-elapsed / self.life)
            slow_var = slow_var + self.drift * elapsed
            fast, cross = fast * kept, cross * kept
            fast_var = fast_var * kept**2 + self.disturbance * (1 - kept**2)

            error = residual - slow - fast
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

    def forecast(self, state: Any, ages: Any) -> tuple[Any, Any]:
        """Give the bias and a result's variance about it, `ages` after the sample that left a state.

        The state's seven parts, and the ages, may be arrays.
        """
        slow, fast, slow_var, fast_var, cross = state[:5]
        elapsed = ages * (ages > 0) / self.interval
        kept = np.e ** (-elapsed / self.life)
        fading = fast_var * kept**2 + self.disturbance * (1 - kept**2) + 2 * cross * kept
        return slow + fast * kept, self.noise * (slow_var + self.drift * elapsed + fading + 1)
