"""Graded targets: from a reported grade to the continuous value behind it, and from an estimate back to a grade.

Grades count from 1 in their order, and every model estimates that number as it would any other.
"""

from dataclasses import dataclass

import numpy as np

from lablag._utils.arrays import Floats, nearest_grade
from lablag.models.predictors import LinearPredictor
from lablag.storage.stored import Stored

_LEAST_DEVIATION = 0.05  # grades


@dataclass(frozen=True)
class Grading(Stored, type_id="grading"):
    """An ordered logit, whose cuts start half way between grades and move to undo any shrinking toward the middle."""

    cuts: Floats  # (grades - 1,)
    softness: float
    rounds: bool  # the paper's Eq. 38 picks the grade, in place of the likeliest

    def probabilities(self, values: Floats, deviations: Floats) -> Floats:
        """Give each grade's probability, as (rows, grades)."""
        scales = self.softness * np.maximum(deviations, _LEAST_DEVIATION)
        return np.diff((1 + np.tanh((self.cuts - values[:, None]) / scales[:, None] / 2)) / 2, prepend=0, append=1)

    def decide(self, values: Floats, deviations: Floats, coverage: float) -> tuple[Floats, Floats, Floats, Floats]:
        """Give the grade, the lowest and highest of the fewest about it that hold `coverage`, and the probabilities."""
        probabilities = self.probabilities(values, deviations)
        rows, count = np.arange(len(values)), probabilities.shape[1]
        grade = nearest_grade(values, count) if self.rounds else probabilities.argmax(axis=1) + 1
        padded = np.pad(probabilities, ((0, 0), (1, 1)), constant_values=-1)
        lower, upper, held = grade.copy(), grade.copy(), padded[rows, grade]
        for _ in range(count - 1):
            below, above, short = padded[rows, lower - 1], padded[rows, upper + 1], held < coverage
            lower, upper = lower - (short & (below > above)), upper + (short & (below <= above))
            held = held + short * np.maximum(below, above)
        return 1.0 * grade, 1.0 * lower, 1.0 * upper, probabilities


@dataclass(frozen=True)
class IntervalCensoredRegression(Stored, type_id="interval-censored-regression"):
    """A linear fit to the intervals that grades stand for, of which the first and last are open.

    Taken as its interval's middle, a grade's rounding would look like drift, and lab feedback would hold the estimate
    back at every change of grade.
    """

    fit: LinearPredictor
    deviation: float
    count: int  # of grades

    def values(self, windows: Floats, grades: Floats) -> Floats:
        """Give the expected value within each grade's interval."""
        from scipy.special import log_ndtr

        expected, edges = self.fit.predict(windows), grade_edges(grades, self.count)
        # Mirrored so that the interval lies in the lower tail, where the logs stay precise however far off it is.
        side = np.where(grades > expected, -1.0, 1.0)
        low, high = np.sort(side * (edges - expected) / self.deviation, axis=0)
        log_mass = log_ndtr(high) + np.log1p(-np.exp(log_ndtr(low) - log_ndtr(high)))
        at_low, at_high = np.exp(-(np.array([low, high]) ** 2) / 2 - log_mass) / np.sqrt(2 * np.pi)
        return (expected + side * self.deviation * (at_low - at_high)).clip(edges[0] + 1e-3, edges[1] - 1e-3)


def grade_edges(grades: Floats, count: int) -> Floats:
    """Give the lower and upper end of each grade's interval, as (2, results)."""
    return np.array([np.where(grades > 1, grades - 0.5, -np.inf), np.where(grades < count, grades + 0.5, np.inf)])
