"""The posterior mean of a linear Gaussian process, in a form whose cost does not grow with the number of results.

After the newest result every term only decays further, so it splits into a factor for the results and one for the step.
"""

from typing import NamedTuple, Self

import numpy as np

from lablag._utils.arrays import Floats, Ints
from lablag.models.gp.kernel import Kernel, Points
from lablag.models.gp.terms import MAX_AGE, TERMS
from lablag.models.gp.warp import Warp
lazy from lablag.models.gp.compiled import fill_collapsed_means


class CollapsedMean(NamedTuple):
    """The coefficients that give a linear process's posterior mean, for each of several states.

    A state is the posterior after some number of results.
    """

    centre: Floats  # (bands, tags): of the windows
    scale: Floats
    newest: Floats  # (states,)
    rates: Floats  # (terms,): 1 / life, with the linear terms first
    gains: Floats  # (states, linear terms, features): on the standardised windows
    offsets: Floats  # (3, states, other terms): a polynomial in the step's age, which is a constant unless smooth
    level: Floats  # (states,)
    variance: Floats

    @classmethod
    def of(
        cls, kernel: Kernel, results: Points, weights: Floats, levels: Floats, newest: Floats, variance: Floats
    ) -> Self:
        """Sum the results into coefficients, given their dual `weights`, of shape (states, results)."""
        names = sorted(kernel.variances, key=lambda name: TERMS[name].features != "linear")
        linear = sum(TERMS[name].features == "linear" for name in names)
        rates = np.array([1 / kernel.time_scales.get(name, np.inf) for name in names])
        ages = ((newest[:, None] - results.times)[:, None] * rates[:, None]).clip(0, MAX_AGE)
        decayed = np.exp(-ages) * weights[:, None] * np.array([kernel.variances[name] for name in names])[:, None]
        gains = decayed[:, :linear].reshape(-1, len(results.times)) @ results.features
        rest, ages = decayed[:, linear:], ages[:, linear:]
        total, first, second = rest.sum(axis=2), (rest * ages).sum(axis=2), (rest * ages * ages).sum(axis=2)
        smooth = np.array([TERMS[name].smooth for name in names[linear:]])
        offsets = np.array(
            [total + smooth * (first + second / 3), smooth * (total + 2 * first / 3), smooth * total / 3]
        )
        gains = kernel.on_standard(gains.reshape(len(newest), linear, -1))
        return cls(*kernel.shaping[:2], newest, rates, gains, offsets, weights @ levels, variance)

    def moments(self, windows: Floats, times: Floats, states: Ints, warp: Warp) -> Floats:
        """Give the target's mean and variance (2, rows), each from the state that `states` names, or else the first."""
        moments = np.empty((2, len(times)))
        fill_collapsed_means(np.ascontiguousarray(windows, float), times, states, self[:], warp.numbers, moments)
        return moments
