"""A trained mixture: all that a saved sensor keeps of it. It needs neither JAX nor scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, softmax, stdtr

from lablag._utils.arrays import Flags, Floats
from lablag.models.mixture.components import Components, design_matrix, noise_inflation
from lablag.models.predictors import Predictor, flat
from lablag.storage.stored import Stored

_CLIP_DEVIATIONS = 1e6
_ROWS_AT_ONCE = 1024
_VARIANCE_RATIO_GAIN = 0.05
_MEMORY = 300  # results of one mode that its regression rests on


@dataclass(frozen=True)
class Projection(Stored, type_id="mixture-projection"):
    """The linear map from windows to the mixture's standardised features."""

    centre: Floats  # (steps * tags,)
    weights: Floats  # (steps * tags, features)
    offsets: Floats

    def __call__(self, windows: Floats) -> Floats:
        """Give the features of each window, in the shape (rows, features)."""
        return ((flat(windows) - self.centre) @ self.weights - self.offsets).clip(-_CLIP_DEVIATIONS, _CLIP_DEVIATIONS)


@dataclass(frozen=True)
class PredictiveDistribution:
    """The distribution of a new result at each of several rows, which is a mixture of Student-t distributions.

    Attributes
    ----------
    weights, centres, scales, freedom : ndarray of shape (terms, rows)
        Each term's weight, location, scale and degrees of freedom. The last has one column for all rows.
    """

    weights: Floats
    centres: Floats
    scales: Floats
    freedom: Floats

    def cdf(self, y: Floats | float) -> Floats:
        """Give each row's probability of a result at or below y.

        Parameters
        ----------
        y : float or ndarray of shape (rows,)
            The limit, in the target's units.

        Returns
        -------
        ndarray of shape (rows,)
            The probabilities.
        """
        return (self.weights * stdtr(self.freedom, (y - self.centres) / self.scales)).sum(axis=0)

    def quantile(self, share: float) -> Floats:
        """Give the value that each row's result stays below with probability `share`.

        Parameters
        ----------
        share : float
            The probability, strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (rows,)
            The quantiles, in the target's units.
        """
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
        """Give each row's central prediction interval.

        Parameters
        ----------
        coverage : float, default=0.9
            The probability that the interval holds the result.

        Returns
        -------
        lower, upper : ndarray of shape (rows,)
            The interval's ends, in the target's units.
        """
        return self.quantile((1 - coverage) / 2), self.quantile((1 + coverage) / 2)


class RegressionState(NamedTuple):
    """The state of each component's regression, which new results update.

    `moments` are the weighted second moments of the inputs that the gains rest on.
    """

    gains: Floats  # (components, features + 1)
    moments: Floats  # (components, features + 1, features + 1)
    unrest: Floats  # (components,): recent squared errors over the usual, so that a lasting change is no outlier


@dataclass
class MixturePredictor(Predictor, type_id="mixture-predictor"):
    """A trained Student-t mixture of regressions, with draws from its posterior."""

    projection: Projection
    target_median: float  # the target is standardised by these
    target_scale: float
    rounding_variance: float
    posterior_mean: Components  # at the posterior's mean
    draws: Components  # from the posterior. Predictions are averaged over them, and never parameters
    moments: Floats  # as in RegressionState
    gain_variances: Floats  # of the prior
    is_mode: Flags  # False for a small component that the inputs cannot tell from the others: it holds outliers

    def predict(self, windows: Floats) -> Floats:
        """Give the posterior mean of the target for each window."""

        def mean(x: Floats) -> Floats:
            """Average the gated regressions over the posterior's draws."""
            return (self._mode_gates(self.draws, x) * (self.draws.gains @ design_matrix(x))).sum(axis=1).mean(axis=0)

        return self.target_median + self.target_scale * self._in_batches(mean, windows)

    def mode_probabilities(self, windows: Floats) -> Floats:
        """Give each mode's probability for each window, in the shape (rows, modes)."""
        return self._in_batches(lambda x: self._mode_gates(self.draws, x).mean(axis=0)[self.is_mode], windows).T

    def unusualness(self, windows: Floats) -> Floats:
        """Give the share of each row's likeliest mode that lies nearer to that mode's centre than the row does."""

        def share(x: Floats) -> Floats:
            """Give the distribution function of the Mahalanobis distance, at each row's distance."""
            mode = self._mode_gates(self.posterior_mean, x).argmax(axis=0)
            distances = self.posterior_mean.distances(x)[mode, np.arange(len(x))]
            return 1 - fdtrc(x.shape[1], self.posterior_mean.degrees_of_freedom[mode], distances / x.shape[1])

        return self._in_batches(share, windows)

    def distribution(self, windows: Floats, *, unrounded: bool = False) -> PredictiveDistribution:
        """Give the predictive distribution of a new result at each window.

        `unrounded` takes out the variance that a coarse target's rounding accounts for.
        """
        draws, x = self.draws, self.projection(windows)
        variances = np.maximum(draws.noise_scale**2 - unrounded * self.rounding_variance, 0.05 * draws.noise_scale**2)
        scales = self.target_scale * np.sqrt(variances[..., None] * noise_inflation(x))
        weights = self._in_batches(draws.gates, windows) / len(variances)
        centres = self.target_median + self.target_scale * draws.gains @ design_matrix(x)
        terms = (weights, centres, scales, draws.noise_freedom[..., None])
        return PredictiveDistribution(*(one.reshape(variances.size, -1) for one in terms))

    def _mode_gates(self, components: Components, x: Floats) -> Floats:
        """Give p(z | x) among the components that are modes, and 0 for the others."""
        return softmax(np.where(self.is_mode[:, None], components.log_joint(x), -np.inf), axis=-2)

    def _in_batches(self, function: Callable[[Floats], Floats], windows: Floats) -> Floats:
        """Apply a function to the windows' features a batch at a time, to bound the memory used."""
        starts = range(0, max(len(windows), 1), _ROWS_AT_ONCE)
        parts = [function(self.projection(windows[start : start + _ROWS_AT_ONCE])) for start in starts]
        return np.concatenate(parts, axis=-1)

    @property
    def regressions(self) -> RegressionState:
        """Give the state of the regressions at the end of training."""
        return RegressionState(self.posterior_mean.gains, self.moments, np.ones(len(self.moments)))

    def predict_with(self, windows: Floats, gains: Floats) -> Floats:
        """Predict with each row's own `gains` (rows, components, features + 1), as they stood at its time."""
        x = self.projection(windows)
        gates = self._mode_gates(self.posterior_mean, x)
        return self.target_median + self.target_scale * np.einsum("kn,nkd,dn->n", gates, gains, design_matrix(x))

    def absorb(self, state: RegressionState, windows: Floats, y: Floats) -> list[RegressionState]:
        """Give the state after each new result, by one variational step on it. A y of NaN changes nothing.

        The modes stay where they are. Each forgets only while it is active, so that a rare one keeps what it knew.
        """
        centre, x = self.posterior_mean, self.projection(windows)
        prior = np.eye(len(self.gain_variances)) * centre.noise_scale[:, None, None] ** 2 / self.gain_variances
        states = []
        targets = ((y - self.target_median) / self.target_scale).tolist()
        for row, log_joint, inflation, target in zip(
            design_matrix(x).T, centre.log_joint(x).T, noise_inflation(x), targets, strict=True
        ):
            if target == target:
                residuals = target - state.gains @ row
                squares = (residuals**2 + self.rounding_variance) / (centre.noise_scale**2 * inflation * state.unrest)
                log_prior = log_joint - np.log(state.unrest) / 2
                responsibilities = centre.given_target(log_prior[:, None], squares[:, None])[:, 0]
                growth = 1 + _VARIANCE_RATIO_GAIN * responsibilities * (np.minimum(squares, 9) - 1)
                unrest = np.maximum(state.unrest * growth, 1)
                weights = responsibilities * (centre.noise_freedom + 1) / (centre.noise_freedom + squares) / inflation
                forgetting = np.minimum(_MEMORY / (state.moments[:, -1, -1] + 1e-9), 1)
                moments = state.moments * forgetting[:, None, None] + weights[:, None, None] * np.outer(row, row)
                steps = np.linalg.solve(moments + prior, np.outer(weights * residuals, row)[..., None])[..., 0]
                state = RegressionState(state.gains + steps, moments, unrest)
            states.append(state)
        return states
