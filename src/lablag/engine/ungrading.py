"""The continuous value behind a reported grade.

A grade says only that the value lay in an interval. Taken as the interval's middle, its rounding would look like a
drift, and lab feedback would hold the estimate back at every change of grade.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Floats
from lablag.models.predictors import LinearPredictor
from lablag.storage.stored import Stored

_LEAST_DEVIATION, _MOST_DEVIATION = 0.1, 1.5  # in grades
_WRONG = 0.02  # the share of grades taken to be mistakes
_ROUNDS = 5


@dataclass(frozen=True)
class IntervalCensoredRegression(Stored, type_id="interval-censored-regression"):
    """A linear fit to the intervals, of which the first and last are open. If the tags say little, so does this."""

    fit: LinearPredictor
    deviation: float
    count: int  # of grades

    @classmethod
    def learn(cls, windows: Floats, grades: Floats, count: int) -> Self:
        """By expectation maximisation. The deviation is no less than on later results that the fit had not seen."""
        from lablag.models import Ridge

        ridge, values, cut = Ridge().fit(windows, grades), grades, 2 * len(grades) // 3
        edges, alpha = _edges(grades, count), ridge.setting_
        for _ in range(_ROUNDS):
            stretch, shift, deviation = _stretched(ridge.predict(windows), edges, count)
            fit = LinearPredictor(stretch * ridge.coef_, stretch * ridge.intercept_ + shift)
            values = cls(fit, deviation, count).values(windows, grades)
            ridge = Ridge(alpha).fit(windows, values)
        later = Ridge(alpha).fit(windows[:cut], values[:cut]).predict(windows[cut:])
        return cls(
            LinearPredictor(ridge.coef_, ridge.intercept_),
            max(deviation, _stretched(later, edges[:, cut:], count, free=False)[2]),
            count,
        )

    def values(self, windows: Floats, grades: Floats) -> Floats:
        """The mean within each grade's interval."""
        from scipy.special import log_ndtr

        expected, edges = self.fit.predict(windows), _edges(grades, self.count)
        # Mirrored so that the interval lies in the lower tail, where the logs stay precise however far off it is.
        side = np.where(grades > expected, -1.0, 1.0)
        low, high = np.sort(side * (edges - expected) / self.deviation, axis=0)
        log_mass = log_ndtr(high) + np.log1p(-np.exp(log_ndtr(low) - log_ndtr(high)))
        at_low, at_high = np.exp(-(np.array([low, high]) ** 2) / 2 - log_mass) / np.sqrt(2 * np.pi)
        return (expected + side * self.deviation * (at_low - at_high)).clip(edges[0] + 1e-3, edges[1] - 1e-3)


def _edges(grades: Floats, count: int) -> Floats:
    """(2, results)."""
    return np.array([np.where(grades > 1, grades - 0.5, -np.inf), np.where(grades < count, grades + 0.5, np.inf)])


def _stretched(fitted: Floats, edges: Floats, count: int, *, free: bool = True) -> tuple[float, float, float]:
    """The stretch and shift of a fit, and the deviation about it, that make the grades likeliest."""
    from scipy.optimize import minimize
    from scipy.special import ndtr

    middle = float(fitted.mean())

    def loss(draws: Floats) -> float:
        stretch, shift, deviation = draws
        below, above = ndtr((edges - middle - stretch * (fitted - middle) - shift) / deviation)
        return float(2 * np.log(stretch) ** 2 - np.log(above - below + _WRONG / count).sum())

    bounds = [(0.5, 2) if free else (1, 1), (-1, 1) if free else (0, 0), (_LEAST_DEVIATION, _MOST_DEVIATION)]
    stretch, shift, deviation = minimize(loss, [1, 0, 0.4], method="L-BFGS-B", bounds=bounds).x.tolist()
    return stretch, shift + (1 - stretch) * middle, deviation
