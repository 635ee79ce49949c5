"""A trained mixture: all that a saved sensor keeps of it. It needs neither JAX nor scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, softmax, stdtr

from lablag._utils.arrays import Flags, Floats
from lablag.models.mixture.components import Components, remoteness, with_ones
from lablag.models.predictors import Predictor, flat
from lablag.storage.stored import Stored

_FARTHEST = 1e6  # standard deviations
_ROWS_AT_ONCE = 1024
_UNREST_GAIN = 0.05
_MEMORY = 300  # results of one mode that its regression rests on


@dataclass(frozen=True)
class Projection(Stored, type_id="mixture-projection"):
    centre: Floats  # (steps * tags,)
    weights: Floats  # (steps * tags, features)
    offsets: Floats

    def __call__(self, windows: Floats) -> Floats:
        return ((flat(windows) - self.centre) @ self.weights - self.offsets).clip(-_FARTHEST, _FARTHEST)


@dataclass(frozen=True)
class PredictiveDistribution:
    """For each row, a mixture of Student-t distributions. Each array is (terms, rows)."""

    weights: Floats
    centres: Floats
    scales: Floats
    freedom: Floats

    def cdf(self, y: Floats | float) -> Floats:
        return (self.weights * stdtr(self.freedom, (y - self.centres) / self.scales)).sum(axis=0)

    def quantile(self, share: float) -> Floats:
        if not 0 < share < 1:
            raise ValueError(f"a quantile's share must lie between 0 and 1, not {share}")
        # No Student-t with a degree of freedom or more has heavier tails than Cauchy's.
        reach = self.scales * (abs(np.tan(np.pi * (share - 0.5))) + 1)
        low, high = (self.centres - reach).min(axis=0), (self.centres + reach).max(axis=0)
        for _ in range(24):
            below = self.cdf(middle := (low + high) / 2) < share
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return (low + high) / 2

    def interval(self, coverage: float = 0.9) -> tuple[Floats, Floats]:
        return self.quantile((1 - coverage) / 2), self.quantile((1 + coverage) / 2)


class Regressions(NamedTuple):
    """What new results change in each component. `moments` are the weighted ones of the inputs behind the gains."""

    gains: Floats  # (components, features + 1)
    moments: Floats  # (components, features + 1, features + 1)
    unrest: Floats  # (components,): recent squared errors over the usual, so that a lasting change is no outlier


@dataclass
class MixturePredictor(Predictor, type_id="mixture-predictor"):
    projection: Projection
    middle: float  # the target is standardised by these
    unit: float
    rounding: float
    centre: Components  # at the posterior's mean
    draws: Components  # from the posterior. Predictions are averaged over them, and never parameters
    moments: Floats  # as in Regressions
    gain_variances: Floats  # of the prior
    is_mode: Flags  # False for a small component that the inputs cannot tell from the others: it holds wild results

    def predict(self, windows: Floats) -> Floats:
        def mean(x: Floats) -> Floats:
            return (self._mode_gates(self.draws, x) * (self.draws.gains @ with_ones(x))).sum(axis=1).mean(axis=0)

        return self.middle + self.unit * self._in_parts(mean, windows)

    def mode_probabilities(self, windows: Floats) -> Floats:
        """(rows, modes)."""
        return self._in_parts(lambda x: self._mode_gates(self.draws, x).mean(axis=0)[self.is_mode], windows).T

    def unusualness(self, windows: Floats) -> Floats:
        """The share of its likeliest mode that lies nearer to that mode's centre than the row does."""

        def share(x: Floats) -> Floats:
            mode = self._mode_gates(self.centre, x).argmax(axis=0)
            distances = self.centre.distances(x)[mode, np.arange(len(x))]
            return 1 - fdtrc(x.shape[1], self.centre.freedom[mode], distances / x.shape[1])

        return self._in_parts(share, windows)

    def distribution(self, windows: Floats, *, unrounded: bool = False) -> PredictiveDistribution:
        """`unrounded` takes out the variance that a coarse target's rounding accounts for."""
        draws, x = self.draws, self.projection(windows)
        variances = np.maximum(draws.noise**2 - unrounded * self.rounding, 0.05 * draws.noise**2)
        scales = self.unit * np.sqrt(variances[..., None] * remoteness(x))
        weights = self._in_parts(draws.gates, windows) / len(variances)
        centres = self.middle + self.unit * draws.gains @ with_ones(x)
        terms = (weights, centres, scales, draws.noise_freedom[..., None])
        return PredictiveDistribution(*(one.reshape(variances.size, -1) for one in terms))

    def _mode_gates(self, components: Components, x: Floats) -> Floats:
        return softmax(np.where(self.is_mode[:, None], components.log_joint(x), -np.inf), axis=-2)

    def _in_parts(self, work: Callable[[Floats], Floats], windows: Floats) -> Floats:
        starts = range(0, max(len(windows), 1), _ROWS_AT_ONCE)
        parts = [work(self.projection(windows[start : start + _ROWS_AT_ONCE])) for start in starts]
        return np.concatenate(parts, axis=-1)

    @property
    def regressions(self) -> Regressions:
        return Regressions(self.centre.gains, self.moments, np.ones(len(self.moments)))

    def predict_with(self, windows: Floats, gains: Floats) -> Floats:
        """With each row's own `gains`, (rows, components, features + 1), as they stood at its time."""
        x = self.projection(windows)
        gates = self._mode_gates(self.centre, x)
        return self.middle + self.unit * np.einsum("kn,nkd,dn->n", gates, gains, with_ones(x))

    def absorb(self, state: Regressions, windows: Floats, y: Floats) -> list[Regressions]:
        """The state after each new result, by one variational step on it alone. A y of NaN changes nothing.

        The modes stay where they are. Each forgets only while it is active, so that a rare one keeps what it knew.
        """
        own, x = self.centre, self.projection(windows)
        prior, states = np.eye(len(self.gain_variances)) * own.noise[:, None, None] ** 2 / self.gain_variances, []
        targets = ((y - self.middle) / self.unit).tolist()
        for row, log_joint, remote, target in zip(
            with_ones(x).T, own.log_joint(x).T, remoteness(x), targets, strict=True
        ):
            if target == target:
                errors = target - state.gains @ row
                misses = (errors**2 + self.rounding) / (own.noise**2 * remote * state.unrest)
                shares = own.given_target((log_joint - np.log(state.unrest) / 2)[:, None], misses[:, None])[:, 0]
                unrest = np.maximum(state.unrest * (1 + _UNREST_GAIN * shares * (np.minimum(misses, 9) - 1)), 1)
                weights = shares * (own.noise_freedom + 1) / (own.noise_freedom + misses) / remote
                kept = np.minimum(_MEMORY / (state.moments[:, -1, -1] + 1e-9), 1)
                moments = state.moments * kept[:, None, None] + weights[:, None, None] * np.outer(row, row)
                steps = np.linalg.solve(moments + prior, np.outer(weights * errors, row)[..., None])[..., 0]
                state = Regressions(state.gains + steps, moments, unrest)
            states.append(state)
        return states
