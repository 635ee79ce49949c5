"""Take the autocorrelation out of series, so that tests hold on drifting ones and lags come out sharp."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats
from lablag._utils.filters import filtered

_QUICK, _SLOW = np.array([1, -0.7]), np.array([1, -0.95])
_DENOMINATOR = np.convolve(_QUICK, _SLOW)
# The sample itself, the one before, a quick and a slow average of the earlier ones, and the one before that.
_NUMERATORS = np.array(
    [
        [*_DENOMINATOR, 0, 0],
        [0, *_DENOMINATOR, 0],
        [0, *0.3 * _SLOW, 0, 0],
        [0, *0.05 * _QUICK, 0, 0],
        [0, 0, *_DENOMINATOR],
    ]
)


def past_terms(values: Floats) -> Floats:
    """Give the five filtered series, on a new first axis, that any whitening is a weighted sum of."""
    return np.array([filtered(numerator, _DENOMINATOR, values - values[0]) for numerator in _NUMERATORS])


@dataclass(frozen=True)
class Whitening:
    """An autoregressive filter that takes from each sample what the earlier ones predict."""

    weights: Floats

    @classmethod
    def none(cls) -> Self:
        """Give the filter that takes nothing out."""
        return cls(np.eye(len(_NUMERATORS))[0])

    @classmethod
    def learn(cls, errors: Floats) -> Self:
        """Fit the filter to a model's errors, with its order chosen by Akaike's criterion."""
        series = past_terms(errors)
        series -= series.mean(axis=1, keepdims=True)
        gram, count = series @ series.T, len(errors)
        gram += 1e-9 * (gram[0, 0] + 1e-12) * np.eye(len(gram))
        best, lowest = np.empty(0), np.inf
        for order in range(1, min(len(gram), 2 + count // 30) + 1):
            weights = np.linalg.solve(gram[:order, :order], np.eye(order)[0])
            if (loss := 2 * order - count * np.log(weights[0])) < lowest:
                best, lowest = weights / weights[0], loss
        return cls(np.pad(best, (0, len(gram) - len(best))))

    def __call__(self, values: Floats) -> Floats:
        """Whiten the values along their first axis, and centre them."""
        white = filtered(self.weights @ _NUMERATORS, _DENOMINATOR, values - values[0])
        return white - white.mean(axis=0)

    def transposed(self, errors: Floats) -> Floats:
        """Apply the filter's transpose, giving w such that `w @ values` is `errors @ self(values)`.

        The errors must be centred.
        """
        weights = filtered(self.weights @ _NUMERATORS, _DENOMINATOR, errors[::-1])[::-1].copy()
        weights[0] -= weights.sum()
        return weights
