"""The last view of a graded target: from a continuous estimate to a grade, with probabilities.

Grades count from 1 in their order, and every model estimates that number as it would any other.
"""

from dataclasses import dataclass

import numpy as np

from lablag._utils.arrays import Floats, nearest_grade
from lablag.storage.stored import Stored

_FIRST_SOFTNESS = 0.7  # the logistic scale of an error, in deviations, before any has been seen
_CUT_SPREAD, _SOFTNESS_SPREAD = 0.2, 1.0  # of the priors; the latter is on a log scale
_LEAST_DEVIATION = 0.05  # grades
_LATEST = 2000  # results


@dataclass(frozen=True)
class Grading(Stored, type_id="grading"):
    """An ordered logit. Its cuts start half way between grades, and move to undo any shrinking toward the middle."""

    cuts: Floats  # (grades - 1,)
    softness: float
    rounds: bool  # the paper's Eq. 38 picks the grade, in place of the likeliest

    @classmethod
    def learn(cls, count: int, values: Floats, deviations: Floats, grades: Floats, *, rounds: bool) -> "Grading":
        """From estimates made out of sample, which are NaN where there is none, and the grades then reported."""
        from scipy.optimize import minimize

        rows = np.flatnonzero(~np.isnan(values + deviations))[-_LATEST:]
        seen = np.arange(len(rows)), nearest_grade(grades[rows], count) - 1

        def grading(draws: Floats) -> "Grading":
            cuts = np.sort(np.arange(1.5, count) + _CUT_SPREAD * draws[1:])
            return cls(cuts, _FIRST_SOFTNESS * float(np.exp(_SOFTNESS_SPREAD * draws[0])), rounds)

        def loss(draws: Floats) -> float:
            return float(
                draws @ draws / 2
                - np.log(grading(draws).probabilities(values[rows], deviations[rows])[seen] + 1e-3).sum()
            )

        return grading(minimize(loss, np.zeros(count), method="L-BFGS-B", bounds=[(-5, 5)] * count).x)

    def probabilities(self, values: Floats, deviations: Floats) -> Floats:
        """(rows, grades)."""
        scales = self.softness * np.maximum(deviations, _LEAST_DEVIATION)
        return np.diff((1 + np.tanh((self.cuts - values[:, None]) / scales[:, None] / 2)) / 2, prepend=0, append=1)

    def decide(self, values: Floats, deviations: Floats, coverage: float) -> tuple[Floats, Floats, Floats, Floats]:
        """The grade; the lowest and highest of the fewest about it that hold `coverage`; and the probabilities."""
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
