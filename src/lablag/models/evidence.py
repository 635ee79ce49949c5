"""Bayesian least squares for plant records: it learns which inputs and lags matter, and that errors drift."""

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
_WILD = 6.0  # deviations
_STRETCHES = 40
# The error is a fading disturbance plus noise: how much of it is kept each row, and how much of each surprise is noise.
_ERRORS = [
    (kept, noise)
    for kept, noise in product((0, 0.5, 0.8, 0.95, 0.995), (0, 0.3, 0.5, 0.7, 0.85, 0.93, 0.97))
    if noise < kept or not noise
]


@dataclass(frozen=True)
class EvidenceFit:
    coefficients: Floats
    intercept: float
    kept: float
    noise: float
    surprise: float  # the deviation of an error, given those before it
    rows: Ints  # that have a value
    _pulls: Floats  # of each row on each coefficient
    _prior: Floats
    _covariance: Floats

    @classmethod
    def of(cls, x: Floats, y: Floats, groupings: Sequence[Ints], *, drifting: bool) -> Self:
        """Rows are in time order, and a NaN in y is left out. Columns of x are of about unit size.

        Each grouping gives every column a group, such as its tag or its lag. A coefficient's prior variance is the
        product of a factor for each of its groups, and those maximise the evidence, by MacKay's updates.

        With `drifting`, slow errors are allowed for, which gives the truest gains. Without it, the fit may use tags
        that betray the drift, which gives the best estimates where no feedback will correct them.
        """
        rows = np.flatnonzero(~np.isnan(y))
        centre, level, unit = x[rows].mean(axis=0), float(y[rows].mean()), float(y[rows].std()) or 1.0
        x, y = np.column_stack([x[rows] - centre, np.ones(len(rows))]), (y[rows] - level) / unit
        prior, variance, (kept, noise), tamed = np.append(np.full(len(centre), 0.01), 1.0), 0.01, _ERRORS[0], y
        for turn in range(_PASSES):
            white, wanted = (whiten(series, kept, noise) for series in (x, tamed))
            gram, moments = white.T @ white, white.T @ wanted
            mean, covariance = _posterior(gram / variance, moments / variance, prior)
            for groups in islice(cycle(groupings), _UPDATES):
                determined = (1 - covariance.diagonal() / prior).clip(0)
                variance = ((wanted - white @ mean) ** 2).sum() / max(len(y) - determined.sum(), 1) + _LEAST_VARIANCE
                sizes, counts = (np.bincount(groups, terms[:-1]) + 1e-3 for terms in (mean**2 / prior, determined))
                prior[:-1] = (prior[:-1] * (sizes / counts).clip(0.05, 20)[groups]).clip(_LEAST_VARIANCE, 100)
                mean, covariance = _posterior(gram / variance, moments / variance, prior)
            if turn < _PASSES - 1:
                errors = y - x @ mean
                errors = errors.clip(*np.median(errors) + np.array([-_WILD, _WILD]) * robust_std(errors))
                tamed = x @ mean + errors
                kept, noise = min(
                    _ERRORS if drifting else _ERRORS[:1], key=lambda pair: np.abs(whiten(errors, *pair)).mean()
                )
        # The whitened rows say little of the level, which the plain ones give.
        intercept = level + unit * float(np.mean(tamed - x[:, :-1] @ mean[:-1]) - centre @ mean[:-1])
        pulls = white * ((wanted - white @ mean) / variance)[:, None]
        surprise = unit * float(np.sqrt(variance))
        return cls(mean[:-1] * unit, intercept, kept, noise, surprise, rows, pulls, prior, covariance * unit)

    def errors(self, count: int, rows: int, random: np.random.Generator) -> Floats:
        """(count, columns): draws of how far the coefficients are off, by a wild bootstrap of the `rows` given to it.

        Fits to the same rows flip the same stretches of time, so that their draws go together as their errors do.
        """
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (count, _STRETCHES))[:, self.rows * _STRETCHES // rows]
        from_prior = random.normal(size=(count, len(self._prior))) / np.sqrt(self._prior)
        return ((signs @ self._pulls + from_prior) @ self._covariance)[:, :-1]


def _posterior(gram: Floats, moments: Floats, prior: Floats) -> tuple[Floats, Floats]:
    root = np.sqrt(prior)
    factor = cho_factor(gram * np.outer(root, root) + np.eye(len(root)), check_finite=False)
    covariance = root[:, None] * cho_solve(factor, np.diag(root), check_finite=False)
    return covariance @ moments, covariance


def whiten(series: Floats, kept: float, noise: float) -> Floats:
    """What is new in each row of errors that drift so."""
    return lfilter([1, -kept], [1, -noise], series, axis=0)
