"""Bayesian least squares with automatic relevance determination, and with errors that may drift."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice, product
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.signal import lfilter

from lablag._utils.arrays import Floats, Ints, robust_std

_PASSES, _UPDATES = 3, 4
_LEAST_VARIANCE = 1e-8  # with that of y at 1
_CLIP = 6.0  # standard deviations; a larger error is an outlier
_BLOCKS = 40  # of time, in the bootstrap
# The (ar, ma) coefficients tried. Each pair describes an error that is a decaying disturbance plus white noise.
_ARMA_MODELS = [
    (ar, ma)
    for ar, ma in product((0, 0.5, 0.8, 0.95, 0.995), (0, 0.3, 0.5, 0.7, 0.85, 0.93, 0.97))
    if ma < ar or not ma
]


@dataclass(frozen=True)
class EvidenceFit:
    """A Bayesian linear regression whose prior variances maximise the evidence, with ARMA(1, 1) errors."""

    coefficients: Floats
    intercept: float
    ar: float  # the autoregressive coefficient of the errors
    ma: float  # and their moving-average coefficient
    innovation_std: float  # of an error, given those before it
    rows: Ints  # those whose y is not NaN
    _scores: Floats  # the gradient of each row's log likelihood
    _prior: Floats
    _covariance: Floats

    @classmethod
    def of(cls, x: Floats, y: Floats, groupings: Sequence[Ints], *, drifting: bool) -> Self:
        """Fit y on x, whose rows are in time order and whose columns are of about unit size.

        A row whose y is NaN is left out.

        Each grouping gives every column a group, such as its tag or its lag. A coefficient's prior variance is the
        product of a factor for each of its groups, and those maximise the evidence, by MacKay's updates.

        With `drifting`, slow errors are allowed for, which gives the truest gains. Without it, the fit may use tags
        that betray the drift, which gives the best estimates where no feedback will correct them.
        """
        rows = np.flatnonzero(~np.isnan(y))
        centre, level, unit = x[rows].mean(axis=0), float(y[rows].mean()), float(y[rows].std()) or 1.0
        x, y = np.column_stack([x[rows] - centre, np.ones(len(rows))]), (y[rows] - level) / unit
        prior, variance, (ar, ma), winsorized = np.append(np.full(len(centre), 0.01), 1.0), 0.01, _ARMA_MODELS[0], y
        for iteration in range(_PASSES):
            white_x, white_y = (whiten(series, ar, ma) for series in (x, winsorized))
            gram, moments = white_x.T @ white_x, white_x.T @ white_y
            mean, covariance = _normal_posterior(gram / variance, moments / variance, prior)
            for groups in islice(cycle(groupings), _UPDATES):
                determined = (1 - covariance.diagonal() / prior).clip(0)
                variance = ((white_y - white_x @ mean) ** 2).sum() / max(len(y) - determined.sum(), 1) + _LEAST_VARIANCE
                sizes, counts = (np.bincount(groups, terms[:-1]) + 1e-3 for terms in (mean**2 / prior, determined))
                prior[:-1] = (prior[:-1] * (sizes / counts).clip(0.05, 20)[groups]).clip(_LEAST_VARIANCE, 100)
                mean, covariance = _normal_posterior(gram / variance, moments / variance, prior)
            if iteration < _PASSES - 1:
                errors = y - x @ mean
                errors = errors.clip(*np.median(errors) + np.array([-_CLIP, _CLIP]) * robust_std(errors))
                winsorized = x @ mean + errors
                candidates = _ARMA_MODELS if drifting else _ARMA_MODELS[:1]
                ar, ma = min(candidates, key=lambda pair: np.abs(whiten(errors, *pair)).mean())
        # The whitened rows say little of the level, which the plain ones give.
        intercept = level + unit * float(np.mean(winsorized - x[:, :-1] @ mean[:-1]) - centre @ mean[:-1])
        scores = white_x * ((white_y - white_x @ mean) / variance)[:, None]
        innovation_std = unit * float(np.sqrt(variance))
        return cls(mean[:-1] * unit, intercept, ar, ma, innovation_std, rows, scores, prior, covariance * unit)

    def draw_errors(self, count: int, rows: int, random: np.random.Generator) -> Floats:
        """Draw `count` sets of errors of the coefficients, of shape (count, columns), by a block wild bootstrap.

        `rows` is the number of rows that the fit was given. Fits to the same rows flip the same blocks of time, so that
        their draws go together as their errors do.
        """
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (count, _BLOCKS))[:, self.rows * _BLOCKS // rows]
        from_prior = random.normal(size=(count, len(self._prior))) / np.sqrt(self._prior)
        return ((signs @ self._scores + from_prior) @ self._covariance)[:, :-1]


def _normal_posterior(gram: Floats, moments: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Give the posterior mean and covariance of coefficients whose prior variances are `prior`."""
    root = np.sqrt(prior)
    factor = cho_factor(gram * np.outer(root, root) + np.eye(len(root)), check_finite=False)
    covariance = root[:, None] * cho_solve(factor, np.diag(root), check_finite=False)
    return covariance @ moments, covariance


def whiten(series: Floats, ar: float, ma: float) -> Floats:
    """Give the innovations of an ARMA(1, 1) series, along its first axis."""
    return lfilter([1, -ar], [1, -ma], series, axis=0)
