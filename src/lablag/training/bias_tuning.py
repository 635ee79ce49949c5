"""Choose the bias filter that would have followed a model's residuals best."""

from itertools import product

import numpy as np

from lablag._utils.arrays import Ints, Times, robust_std
from lablag.engine.bias import BiasFilter, Residuals

_DRIFTS = (3e-4, 3e-3, 0.03, 0.3, 3.0)
_DISTURBANCES = ((0.0, 1.0), *product((0.3, 1.0, 3.0, 10.0, 100.0), (1.5, 5.0, 20.0)))  # size and life
_MOST_TO_TUNE_ON = 1500


def tune_bias_filter(residuals: Residuals, reported: Times, interval: int) -> tuple[BiasFilter, float]:
    """Run a grid of filters with the results as late as they were, and give the best with its mean square error."""
    usable = np.flatnonzero(~residuals.outlier & ~np.isnan(residuals.values))[-_MOST_TO_TUNE_ON:]
    sampled, values = residuals.sampled[usable], residuals.values[usable]
    drift, disturbance, life = np.array([(one, *other) for one, other in product(_DRIFTS, _DISTURBANCES)]).T
    step_variance = 2 + drift + 2 * disturbance * (1 - np.exp(-1 / life))
    noise = max(robust_std(np.diff(values, prepend=0)) if values.any() else 0, 1e-6) ** 2 / step_variance
    grid, trusted = BiasFilter(interval, drift, disturbance, life, noise), np.ones(len(usable), bool)
    states = np.array(
        [grid.start(), *grid.run(grid.start(), sampled[0], Residuals(sampled, values, ~trusted), trusted)]
    )

    known: Ints = np.minimum(np.searchsorted(reported[usable], sampled, "right"), np.arange(len(sampled)))
    newest = np.maximum.accumulate(np.concatenate([sampled[:1], sampled]))
    errors = values[:, None] - grid.forecast(states[known].swapaxes(0, 1), (sampled - newest[known])[:, None])[0]
    cap = 5 * np.quantile(np.abs(errors), 0.9, axis=0).min()
    losses = (np.minimum(np.abs(errors), cap) ** 2).mean(axis=0)
    best = losses.argmin()
    chosen = (float(number[best]) for number in (drift, disturbance, life, states[:, -1].mean(axis=0)))
    return BiasFilter(interval, *chosen), float(losses[best])
