"""The posterior mean of a linear Gaussian process, in a form whose cost does not grow with the number of results.

After the newest result every term only decays further, so it splits into a factor for the results and one for the step.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats, Ints
from lablag.models.gp.kernel import MAX_AGE, TERMS, Kernel, Points


@dataclass(frozen=True)
class CollapsedMean:
    """The coefficients that give a linear process's posterior mean, for each of several states.

    A state is the posterior after some number of results.
    """

    newest: Floats  # (states,)
    rates: Floats  # (terms,): 1 / life, with the linear terms first
    gains: Floats  # (states, linear terms, features)
    offsets: Floats  # (3, states, other terms): a polynomial in the step's age, which is a constant unless smooth
    level: Floats  # (states,)

    @classmethod
    def of(cls, kernel: Kernel, results: Points, weights: Floats, levels: Floats, newest: Floats) -> Self:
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
        return cls(newest, rates, gains.reshape(len(newest), linear, -1), offsets, weights @ levels)

    def mean(self, points: Points, states: Ints) -> Floats:
        """Give the posterior mean at each point, from the state that `states` names for it."""
        linear = self.gains.shape[1]
        ages = np.minimum((points.times - self.newest[states])[:, None] * self.rates, MAX_AGE)
        constant, slope, curve = self.offsets[:, states]
        offsets = constant + ages[:, linear:] * (slope + ages[:, linear:] * curve)
        effects = np.vecdot(self.gains[states], points.features[:, None])
        return np.vecdot(np.concatenate([effects, offsets], axis=1), np.exp(-ages)) + self.level[states]
