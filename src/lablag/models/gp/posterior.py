"""Condition a Gaussian process on results one by one. One Cholesky factor gives the posterior after each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, confirms
from lablag.models.gp.collapsed import CollapsedMean
from lablag.models.gp.kernel import Kernel, Points
from lablag.models.gp.warp import Warp
from lablag.models.predictors import Predictor
lazy from lablag.models.gp.compiled import fill_posterior

IGNORED = 1e12  # the extra noise of a result that must teach nothing
_PANEL = 128  # rows of the factor
_LATEST = 16  # results
_OUTLIER_DEVIATIONS = 3.5
_SHIFT_DEVIATIONS = 6.0  # the drifting terms follow a smaller step by themselves


@dataclass(frozen=True)
class Trust:
    """How far the process trusts each result: as it is, as an outlier, or as a shift in level.

    This is decided once, when the result arrives.
    """

    extra_noise: Floats
    shift: Floats  # the variance of a step in level, from this result on
    surprise: Floats  # its error, if that was large and stands unconfirmed; otherwise 0


class Posterior:
    """A Gaussian process's posterior, held as an inverse Cholesky factor that grows by a row for each result."""

    def __init__(self, kernel: Kernel, capacity: int, level_variance: float = 1.0) -> None:
        self.kernel, self.count = kernel, 0
        self._points = Points(np.empty((0, kernel.relevances.size)), *np.zeros((3, capacity)))
        self._panels: list[Floats] = []  # of the factor, each up to its diagonal. They are added as they are needed
        self._innovations = np.zeros(capacity)
        self._levels = np.full(capacity + 1, level_variance)  # the prior variance of the level, after 0, 1, ... results
        self._collapsed: tuple[list[int], CollapsedMean] | None = None
        self._first: tuple[Points, Floats, list[tuple[slice, Floats]]] | None = None  # the views last projected on

    def rewind(self, count: int) -> None:
        """Forget all but the first `count` results."""
        self.count = min(self.count, max(count, 0))
        if self._collapsed and self._collapsed[0][-1] > self.count:
            self._collapsed = None

    def extend(self, points: Points, y: Floats, trust: Trust) -> None:
        """Add results whose trust is already known."""
        projected, covariance, residuals = self._condition_on_earlier(points, y)
        steps = trust.shift.cumsum()
        factor = np.linalg.cholesky(covariance + np.minimum.outer(steps, steps) + np.diag(trust.extra_noise))
        self._store(points, projected, factor, residuals, trust)

    def judge_and_extend(self, points: Points, y: Floats, outliers: Flags, last_outlier: float) -> Trust:
        """Add new results, and decide how far to trust each.

        A lone large error counts as noise, and a second on the same side confirms a shift in level. Results marked in
        `outliers` teach nothing. `last_outlier` is the `surprise` of the result before these.
        """
        projected, covariance, residuals = self._condition_on_earlier(points, y)
        trust, factor, remaining = Trust(*np.zeros((3, len(y)))), np.zeros(covariance.shape), residuals.copy()
        for row in range(len(y)):
            column = covariance[row:, row] - factor[row:, :row] @ factor[row, :row] + trust.shift[:row].sum()
            error, variance = float(remaining[row]), max(float(column[0]), self.kernel.noise_variance / 2)
            is_outlier = error**2 > _OUTLIER_DEVIATIONS**2 * variance
            if outliers[row]:
                trust.extra_noise[row], trust.surprise[row] = IGNORED * (1 + error**2), error
            elif error**2 > _SHIFT_DEVIATIONS**2 * variance and confirms(last_outlier, error):
                trust.shift[row] = error**2
            elif is_outlier:
                trust.extra_noise[row], trust.surprise[row] = (error / _OUTLIER_DEVIATIONS) ** 2 - variance, error
            last_outlier = float(trust.surprise[row])
            column[0] = variance + trust.extra_noise[row]
            column += trust.shift[row]
            factor[row:, row] = column / np.sqrt(column[0])
            remaining[row:] -= factor[row:, row] * (error / factor[row, row])
        self._store(points, projected, factor, residuals, trust)
        return trust

    def _condition_on_earlier(self, points: Points, y: Floats) -> tuple[Floats, Floats, Floats]:
        """Give the new results' projections on the earlier ones, and their covariance and residuals given those."""
        count = self.count
        covariance = self.kernel.between(points, points)
        np.fill_diagonal(covariance, self.kernel.variance(points))
        projected = self._project(points, count)
        conditional = covariance + self._levels[count] - projected @ projected.T
        return projected, conditional, y - projected @ self._innovations[:count]

    def _project(self, points: Points, count: int) -> Floats:
        """Give each point's covariance with the innovations of the first `count` results."""
        if self._first is None or len(self._first[1]) != count:
            panels = [(rows, panel.T) for rows, panel in self._factor(count)]
            self._first = self._points[:count], self._levels[1 : count + 1], panels
        results, levels, panels = self._first
        covariance = self.kernel.between(points, results)
        covariance += levels
        for rows, panel in panels:  # in place, which is why the last comes first
            covariance[:, rows] = covariance[:, : rows.stop] @ panel
        return covariance

    def _factor(self, count: int) -> Iterator[tuple[slice, Floats]]:
        """Give the first `count` rows of the inverse factor, a panel at a time, from the last panel back."""
        for start in range((count - 1) // _PANEL * _PANEL, -1, -_PANEL):
            stop = min(start + _PANEL, count)
            yield slice(start, stop), self._panels[start // _PANEL][: stop - start, :stop]

    def _times_factor(self, weights: Floats) -> Floats:
        """Multiply weights (rows, results) on the innovations by the inverse factor."""
        product = np.zeros(weights.shape)
        for rows, panel in self._factor(weights.shape[1]):
            product[:, : rows.stop] += weights[:, rows] @ panel
        return product

    def _store(self, points: Points, projected: Floats, factor: Floats, residuals: Floats, trust: Trust) -> None:
        """Append the new results' rows to the inverse factor, given the Cholesky `factor` of their own block."""
        from scipy.linalg.lapack import dtrtri

        old, new = self.count, slice(self.count, self.count + len(residuals))
        inverse = dtrtri(factor.T)[0].T
        block = np.hstack([-inverse @ self._times_factor(projected), inverse])
        while len(self._panels) * _PANEL < new.stop:
            self._panels.append(np.zeros((_PANEL, _PANEL * (len(self._panels) + 1))))
        for rows, panel in self._factor(new.stop):
            if (first := max(rows.start, old)) < rows.stop:
                panel[first - rows.start :] = block[first - old : rows.stop - old, : rows.stop]
        if len(self._points.features) < new.stop:
            earlier = self._points.features[:old]
            self._points.features = np.empty((len(self._panels) * _PANEL, earlier.shape[1]))
            self._points.features[:old] = earlier
        self._innovations[new] = inverse @ residuals
        self._points.features[new], self._points.norms[new] = points.features, points.norms
        self._points.times[new] = points.times
        if self._points.starts is not None and points.starts is not None:
            self._points.starts[new] = points.starts
        self._levels[old + 1 : new.stop + 1] = self._levels[old] + trust.shift.cumsum()
        self.count, self._first = new.stop, None

    def predict(self, points: Points, known: Ints, warp: Warp) -> Floats:
        """Give the mean and variance (2, points) of a new result at each point, given the first `known` results."""
        projected, moments = self._project(points, max(known.tolist())), np.empty((2, len(known)))
        model = self._innovations, self._levels, self.kernel.noise_variance
        fill_posterior(projected, self.kernel.variance(points), known, model, warp.numbers, moments)
        return moments

    def collapsed(self, counts: list[int]) -> CollapsedMean:
        """Give the means that `predict` would after each of these rising counts of results, in a form that costs less.

        Their variance is that of the latest innovations. The kernel must be linear, and the points later than the
        results.
        """
        if self._collapsed is None or self._collapsed[0] != counts:
            most, at = counts[-1], np.array(counts)
            weights = self._times_factor(self._innovations[:most] * (np.arange(most) < at[:, None]))
            newest = np.maximum.accumulate(self._points.times[:most])[at - 1]
            diagonal = [panel.diagonal(rows.start) for rows, panel in self._factor(most)]
            precisions, first = (np.concatenate([[0.0], *diagonal[::-1]]) ** 2).cumsum(), np.maximum(at - _LATEST, 0)
            variance = (at - first + 1) / (precisions[at] - precisions[first] + 1)
            results, levels = self._points[:most], self._levels[1 : most + 1]
            self._collapsed = counts, CollapsedMean.of(self.kernel, results, weights, levels, newest, variance)
        return self._collapsed[1]


@dataclass
class ProcessPredictor(Predictor, type_id="gp-predictor"):
    """A trained Gaussian process that predicts long after its training rows, when only steady terms are left."""

    kernel: Kernel
    warp: Warp
    memory: int
    windows: Floats
    times: Floats
    y: Floats

    @cached_property
    def _posterior(self) -> Posterior:
        """Condition on the training rows, on first use."""
        kernel, count = self.kernel, len(self.y)
        posterior = Posterior(kernel, count)
        known = kernel.points(self.windows, self.times)
        posterior.judge_and_extend(known, self.warp.forward(self.y)[0], np.zeros(count, bool), 0.0)
        return posterior

    def one_ahead(self, first: int) -> Floats:
        """Predict each training row from `first` on, given only the rows before it."""
        points = self.kernel.points(self.windows[first:], self.times[first:])
        return self._posterior.predict(points, np.arange(first, len(self.y)), self.warp)[0]

    def predict(self, windows: Floats) -> Floats:
        kernel, means = self.kernel, []
        for part in np.array_split(windows, len(windows) // 1024 + 1):
            points = kernel.points(part, np.full((len(part), *self.times.shape[1:]), 1e30))
            means.append(self._posterior.predict(points, np.full(len(part), len(self.y)), self.warp)[0])
        return np.concatenate(means)
