"""A blend's estimates, and its members' weights from the covariance of their recent errors out of sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints
from lablag.engine.feedback import FeedbackState

_HALF_LIFE = 300  # results
_CAP = 4.0  # root mean squares
_SHRINKAGE = 0.1


@dataclass
class Blend:
    """One target's estimates at some steps, on the internal scale and before any doubt about the inputs."""

    estimate: Floats
    deviation: Floats  # of a result about what the models estimate
    states: Ints  # the rows of the feedback that they rest on
    level_variance: Floats  # of the effects of new levels
    share_left: Floats | float = 1.0  # of the error variance, once other measurements have refined the estimate
    analyzer: tuple[int, Ints, Flags] | None = None  # its tag, its fault, and where that makes a step uncertain

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Join the models' estimates for runs of steps that follow each other."""
        if len(parts) == 1:
            return parts[0]
        names = "estimate", "deviation", "states", "level_variance"
        estimate, deviation, states, variance = (
            np.concatenate([getattr(one, name) for one in parts]) for name in names
        )
        return cls(estimate, deviation, states, variance)


def absorb(feedback: FeedbackState, rows: slice, *, in_deviations: bool = False) -> None:
    """Add the members' errors on these results to their fading covariance, and work out the weights again.

    With `in_deviations`, each counts by the first member's deviation, or every batch's first result would swamp all.
    """
    products, counted, weights = feedback.error_products, feedback.error_count, feedback.weights
    errors = feedback.value[rows, None] - feedback.member_means[rows]
    if in_deviations:
        errors /= np.sqrt(feedback.member_variances[rows, :1])
    usable = ~feedback.outlier[rows] & ~np.isnan(errors).any(axis=1) & (errors.shape[1] > 1)
    for column in (products, counted, weights):
        column[rows] = column[rows.start - 1]
    fading = 0.5 ** (1 / _HALF_LIFE)
    for row, error in zip(np.flatnonzero(usable) + rows.start, errors[usable], strict=True):
        if counted[row] > 5:
            cap = _CAP * np.sqrt(products[row].diagonal() / counted[row]) + 1e-6
            error = error.clip(-cap, cap)
        products[row : rows.stop] = fading * products[row] + np.outer(error, error)
        counted[row : rows.stop] = fading * counted[row] + 1
        weights[row : rows.stop] = least_variance_weights(products[row], _SHRINKAGE + 3 / counted[row])


def least_variance_weights(covariance: Floats, shrinkage: float) -> Floats:
    """Find the weights, none negative and summing to 1, that minimise the blend's variance."""
    from scipy.linalg.lapack import dpotrf
    from scipy.optimize import nnls

    variances = covariance.diagonal()
    shrunk = (covariance + np.diag(shrinkage * variances + 1e-18)) / (variances.min() + 1e-18)
    # Minimising |Rw|^2 + (sum(w) - 1)^2 gives the right direction, and only the length is left to set.
    system = np.vstack([dpotrf(shrunk)[0], np.ones(len(variances))])
    weights = nnls(system, np.eye(len(system))[-1])[0]
    return weights / weights.sum()
