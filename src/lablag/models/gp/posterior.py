"""Condition on results one after another. One factor gives the estimate after every number of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, confirms
from lablag.models.gp.collapsed import Collapsed
from lablag.models.gp.kernel import Kernel, Points
from lablag.models.gp.warp import Warp
from lablag.models.predictors import Predictor

IGNORED = 1e12  # the extra noise of a result that must teach nothing
_PANEL = 192  # rows of the factor
_LATEST = 16  # results
_SURPRISE = 3.5  # deviations
_SHIFT = 6.0  # deviations; the drifting terms follow a smaller step by themselves


@dataclass(frozen=True)
class Trust:
    """How each result was taken. It is decided once, on arrival."""

    extra_noise: Floats
    shift: Floats  # the variance of a step in level, from this result on
    surprise: Floats  # its error, if that was large and stands unconfirmed; otherwise 0


class Posterior:
    """Holds the inverse of the Cholesky factor, which grows by a row for each result."""

    def __init__(self, kernel: Kernel, capacity: int, level_variance: float = 1.0) -> None:
        self.kernel, self.count = kernel, 0
        self._points = Points(np.zeros((capacity, kernel.weights.size)), np.zeros(capacity), np.zeros(capacity))
        self._whitening = np.zeros((capacity, capacity))
        self._errors = np.zeros(capacity)
        self._levels = np.full(capacity + 1, level_variance)  # the prior variance of the level, after 0, 1, ... results
        self._collapsed: tuple[list[int], Collapsed, Floats] | None = None

    def rewind(self, count: int) -> None:
        self.count = min(self.count, max(count, 0))
        if self._collapsed and self._collapsed[0][-1] > self.count:
            self._collapsed = None

    def extend(self, points: Points, y: Floats, trust: Trust) -> None:
        """Add results whose trust is already known."""
        projected, covariance, errors = self._given_earlier(points, y)
        steps = trust.shift.cumsum()
        factor = np.linalg.cholesky(covariance + np.minimum.outer(steps, steps) + np.diag(trust.extra_noise))
        self._store(points, projected, factor, errors, trust)

    def judge_and_extend(self, points: Points, y: Floats, wild: Flags, last_surprise: float) -> Trust:
        """Add new results. A lone surprise counts as noise; a second on the same side confirms a shift."""
        projected, covariance, errors = self._given_earlier(points, y)
        trust, factor, left = Trust(*np.zeros((3, len(y)))), np.zeros(covariance.shape), errors.copy()
        for row in range(len(y)):
            column = covariance[row:, row] - factor[row:, :row] @ factor[row, :row] + trust.shift[:row].sum()
            error, variance = float(left[row]), max(float(column[0]), self.kernel.noise / 2)
            surprising = error**2 > _SURPRISE**2 * variance
            if wild[row]:
                trust.extra_noise[row], trust.surprise[row] = IGNORED * (1 + error**2), error
            elif error**2 > _SHIFT**2 * variance and confirms(last_surprise, error):
                trust.shift[row] = error**2
            elif surprising:
                trust.extra_noise[row], trust.surprise[row] = (error / _SURPRISE) ** 2 - variance, error
            last_surprise = float(trust.surprise[row])
            column[0] = variance + trust.extra_noise[row]
            column += trust.shift[row]
            factor[row:, row] = column / np.sqrt(column[0])
            left[row:] -= factor[row:, row] * (error / factor[row, row])
        self._store(points, projected, factor, errors, trust)
        return trust

    def _given_earlier(self, points: Points, y: Floats) -> tuple[Floats, Floats, Floats]:
        count = self.count
        covariance = self.kernel.between(points, points)
        np.fill_diagonal(covariance, self.kernel.variance(points))
        projected = self._project(points, count)
        conditional = covariance + self._levels[count] - projected @ projected.T
        return projected, conditional, y - projected @ self._errors[:count]

    def _project(self, points: Points, count: int) -> Floats:
        """(points, count): each point's covariance with the error that each result brought."""
        covariance = self.kernel.between(points, self._points[:count])
        covariance += self._levels[1 : count + 1]
        # From the last panel back, in place, skipping the factor's empty triangle.
        for stop in range(count, 0, -_PANEL):
            panel = slice(max(stop - _PANEL, 0), stop)
            covariance[:, panel] = covariance[:, :stop] @ self._whitening[panel, :stop].T
        return covariance

    def _store(self, points: Points, projected: Floats, factor: Floats, errors: Floats, trust: Trust) -> None:
        from scipy.linalg.lapack import dtrtri

        old, new = self.count, slice(self.count, self.count + len(errors))
        inverse = dtrtri(factor.T)[0].T
        self._whitening[new, :old] = -inverse @ (projected @ self._whitening[:old, :old])
        self._whitening[new, new], self._errors[new] = inverse, inverse @ errors
        self._points.features[new], self._points.norms[new] = points.features, points.norms
        self._points.times[new] = points.times
        self._levels[old + 1 : new.stop + 1] = self._levels[old] + trust.shift.cumsum()
        self.count = new.stop

    def predict(self, points: Points, known: Ints) -> tuple[Floats, Floats]:
        """The mean and variance of a new result at each point, given only the first `known` results."""
        least, most = min(counts := known.tolist()), max(counts)
        projected = self._project(points, most)
        if least < most:
            projected[:, least:] *= np.arange(least, most) < known[:, None]
        variance = self.kernel.variance(points) + self._levels[known] - np.vecdot(projected, projected)
        return projected @ self._errors[:most], np.maximum(variance, self.kernel.noise)

    def predict_quickly(self, points: Points, known: Ints) -> tuple[Floats, Floats]:
        """For a linear kernel and points after the results: the same mean, and the latest results' variance."""
        counts = sorted(set(known.tolist()))
        if self._collapsed is None or self._collapsed[0] != counts:
            most, at = counts[-1], np.array(counts)
            weights = (self._errors[:most] * (np.arange(most) < at[:, None])) @ self._whitening[:most, :most]
            newest = np.maximum.accumulate(self._points.times[:most])[at - 1]
            collapsed = Collapsed.of(self.kernel, self._points[:most], weights, self._levels[1 : most + 1], newest)
            precisions = np.concatenate([[0.0], self._whitening.diagonal()[:most] ** 2]).cumsum()
            first = np.maximum(at - _LATEST, 0)
            self._collapsed = counts, collapsed, (at - first + 1) / (precisions[at] - precisions[first] + 1)
        _, collapsed, variances = self._collapsed
        states = np.array(counts).searchsorted(known)
        return collapsed.mean(points, states), variances[states]


@dataclass
class ProcessPredictor(Predictor, type_id="gp-predictor"):
    """The process given its training rows, long after them: only the terms that never fade are left."""

    kernel: Kernel
    warp: Warp
    memory: int
    windows: Floats
    times: Floats
    y: Floats

    @cached_property
    def _posterior(self) -> Posterior:
        kernel, count = self.kernel, len(self.y)
        posterior = Posterior(kernel, count)
        known = kernel.points(kernel.standardise(self.windows), self.times)
        posterior.judge_and_extend(known, self.warp.forward(self.y)[0], np.zeros(count, bool), 0.0)
        return posterior

    def predict(self, windows: Floats) -> Floats:
        kernel, means = self.kernel, []
        for part in np.array_split(windows, len(windows) // 1024 + 1):
            points = kernel.points(kernel.standardise(part), np.full(len(part), 1e30))
            means.append(self.warp.moments(*self._posterior.predict(points, np.full(len(part), len(self.y))))[0])
        return np.concatenate(means)
