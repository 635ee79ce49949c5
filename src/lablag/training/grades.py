"""Fit the two models that a graded target needs: the value behind each grade, and each grade's probability."""

import numpy as np

from lablag._utils.arrays import Floats, nearest_grade
from lablag.engine.feedback import FeedbackState
from lablag.engine.grades import Grading, IntervalCensoredRegression, grade_edges
from lablag.engine.target import Target
from lablag.models.predictors import LinearPredictor

_FIRST_SOFTNESS = 0.7  # the logistic scale of an error, in deviations, before any has been seen
_CUT_PRIOR, _SOFTNESS_PRIOR = 0.2, 1.0  # standard deviations; the latter is on a log scale
_LATEST = 2000  # results
_LEAST_DEVIATION, _MOST_DEVIATION = 0.1, 1.5  # in grades
_WRONG = 0.02  # the share of grades taken to be mistakes
_ROUNDS = 5


def fit_grading(feedback: FeedbackState, target: Target, *, rounds: bool) -> Grading:
    """Fit an ordered logit to the estimates that were made out of sample, and to the grades then reported."""
    from scipy.optimize import minimize

    results, count = slice(1, len(feedback)), len(target.grades)
    values, grades = (
        target.inverse_transform((column + feedback.signed_effect)[results])
        for column in (feedback.estimate, feedback.value)
    )
    deviations = feedback.deviations(results) * target.scale
    rows = np.flatnonzero(~np.isnan(values + deviations))[-_LATEST:]
    seen = np.arange(len(rows)), nearest_grade(grades[rows], count) - 1

    def grading(draws: Floats) -> Grading:
        cuts = np.sort(np.arange(1.5, count) + _CUT_PRIOR * draws[1:])
        return Grading(cuts, _FIRST_SOFTNESS * float(np.exp(_SOFTNESS_PRIOR * draws[0])), rounds)

    def loss(draws: Floats) -> float:
        probabilities = grading(draws).probabilities(values[rows], deviations[rows])
        return float(draws @ draws / 2 - np.log(probabilities[seen] + 1e-3).sum())

    return grading(minimize(loss, np.zeros(count), method="L-BFGS-B", bounds=[(-5, 5)] * count).x)


def fit_censored_regression(windows: Floats, grades: Floats, count: int) -> IntervalCensoredRegression:
    """Fit by expectation maximisation. The deviation is no less than on later results that the fit had not seen."""
    from lablag.models import Ridge

    ridge, values, cut = Ridge().fit(windows, grades), grades, 2 * len(grades) // 3
    edges, alpha = grade_edges(grades, count), ridge.setting_
    for _ in range(_ROUNDS):
        stretch, shift, deviation = _likeliest_stretch(ridge.predict(windows), edges, count)
        fit = LinearPredictor(stretch * ridge.coef_, stretch * ridge.intercept_ + shift)
        values = IntervalCensoredRegression(fit, deviation, count).values(windows, grades)
        ridge = Ridge(alpha).fit(windows, values)
    later = Ridge(alpha).fit(windows[:cut], values[:cut]).predict(windows[cut:])
    deviation = max(deviation, _likeliest_stretch(later, edges[:, cut:], count, free=False)[2])
    return IntervalCensoredRegression(LinearPredictor(ridge.coef_, ridge.intercept_), deviation, count)


def _likeliest_stretch(fitted: Floats, edges: Floats, count: int, *, free: bool = True) -> tuple[float, float, float]:
    """Find the stretch and shift of a fit, and the deviation about it, that make the grades likeliest."""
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
