"""The covariance function: a sum of terms, each a function of the features times a decay in time."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from lablag._utils.arrays import Flags, Floats
from lablag.models.gp.terms import CLIP_DEVIATIONS, LONGEST_BATCH, MAX_AGE, TERMS
from lablag.models.predictors import flat
from lablag.storage.stored import Stored
lazy from lablag.models.gp.compiled import fill_exponents, sum_terms

_BASELINE_BANDS = 2  # the oldest, which serve as a tag's baseline
_NO_STARTS = np.empty(0)
_JITTER = 5e-6  # of the prior variance; covers decays computed in single precision


@dataclass
class Points:
    """The inputs of the kernel: each row's weighted features, their squared norm, and its time."""

    features: Floats  # (points, bands * tags)
    norms: Floats  # squared
    times: Floats  # in lab intervals
    starts: Floats | None = None  # of their batches, likewise

    def __getitem__(self, rows: slice) -> Points:
        starts = None if self.starts is None else self.starts[rows]
        return Points(self.features[rows], self.norms[rows], self.times[rows], starts)


class Covariance(NamedTuple):
    """The covariance of two sets of points, without noise, and the parts of it that its gradient needs."""

    total: Floats
    gram: Floats  # the products of the features
    linear: Floats  # what multiplies those
    curved: Floats  # the Matérn 3/2 correlation of the features, unless the kernel is linear
    distance: Floats  # of the features, as that correlation scales it
    values: Floats  # (varying terms, a, b): each one's factor in time
    ages: Floats  # as multiples of each one's time scale


@dataclass(frozen=True)
class Kernel(Stored, type_id="gp-kernel"):
    """The Gaussian process's covariance function, with its learned hyperparameters."""

    centre: Floats  # (bands, tags)
    scale: Floats
    relevances: Floats  # (bands, tags): the root of each feature's prior variance
    baseline: float  # the share of a tag's slow average that is taken off, which cancels an instrument's drift
    smoothness: float  # the prior correlation between the gains of neighbouring bands
    length_scale: float  # the length scale of curvature
    variances: dict[str, float]
    time_scales: dict[str, float]
    noise_variance: float

    def standardise(self, windows: Floats) -> Floats:
        """Centre and scale the windows, and clip extreme values."""
        standard = windows - self.centre
        standard /= self.scale
        return np.minimum(np.maximum(standard, -CLIP_DEVIATIONS, out=standard), CLIP_DEVIATIONS, out=standard)

    def points(self, standard: Floats, times: Floats) -> Points:
        """Turn standardised windows and their times into the kernel's inputs, in the precision of `standard`.

        For batches, `times` has a second column with the start of each row's batch.
        """
        features = flat(band_mixing(len(self.relevances), self.smoothness, standard.dtype) @ self.weighted(standard))
        return Points(features, np.vecdot(features, features), *([times] if times.ndim == 1 else times.T.copy()))

    def weighted(self, standard: Floats) -> Floats:
        """Take each tag's baseline off standardised windows, and multiply each feature by its relevance."""
        weighted = self._less_baseline.astype(standard.dtype, copy=False) @ standard
        weighted *= self.relevances.astype(standard.dtype, copy=False)
        return weighted

    def on_standard(self, gains: Floats) -> Floats:
        """Turn gains (..., features) on the kernel's inputs into gains on the standardised windows."""
        mixing, bands = band_mixing(len(self.relevances), self.smoothness, gains.dtype), self.relevances.shape
        by_band = mixing.T @ gains.reshape(*gains.shape[:-1], *bands) * self.relevances
        return (self._less_baseline.T @ by_band).reshape(gains.shape)

    @cached_property
    def _less_baseline(self) -> Floats:
        """Give the matrix that takes a share of a tag's slow average off each of its bands."""
        return np.eye(len(self.relevances)) - np.float64(self.baseline) * baseline_weights(len(self.relevances))

    def between(self, a: Points, b: Points) -> Floats:
        """Give the covariance of each point of `a` with each point of `b`, without noise."""
        return self.covariance(a, b).total

    def covariance(self, a: Points, b: Points) -> Covariance:
        """Give that covariance with its parts, in the precision of the points."""
        gram, (decays, kinds, scalars) = a.features @ b.features.T, self._tables
        (reach, sizes), timed = scalars[gram.itemsize], np.empty((2, len(decays), *gram.shape), np.float32)
        ages, values, found = timed[0], timed[1], np.empty((4, *gram.shape), gram.dtype)
        total, linear, curved, distance = found[0], found[1], found[2], found[3]
        parts = ages, values, distance, curved
        fill_exponents(gram, (a.norms, a.times), (b.norms, b.times), reach, decays, parts)
        np.exp(values, out=values)
        if len(reach):
            np.exp(curved, out=curved)
        starts = [_NO_STARTS if one.starts is None else one.starts for one in (a, b)]
        sums = np.empty((2, gram.shape[1]), np.float32)
        sum_terms(gram, kinds, sizes, (a.times, starts[0], b.times, starts[1]), parts, (sums, linear, total))
        return Covariance(total, gram, linear, curved, distance, values, ages)

    @cached_property
    def varying_terms(self) -> list[str]:
        """The terms that decay in time, and then the others that live within one batch."""
        return list(dict.fromkeys([*self.time_scales, *(name for name in self.variances if TERMS[name].in_batch)]))

    @cached_property
    def steady_sizes(self) -> dict[str, float]:
        """The variance of the terms that do not vary in time, by their kind of features."""
        sizes = dict.fromkeys(("linear", "curved", "local"), 0.0)
        for name in (name for name in self.variances if name not in self.varying_terms):
            sizes[TERMS[name].features] += self.variances[name]
        return sizes

    @cached_property
    def _tables(self) -> tuple[Floats, Flags, dict[int, tuple[Floats, Floats]]]:
        """Give the kernel as its compiled functions take it. Its scalars come in both precisions, by their bytes."""
        terms = {name: TERMS[name] for name in self.varying_terms}
        decays = [(1 / self.time_scales.get(name, np.inf), np.log(self.variances[name])) for name in terms]
        kinds = [(one.features == "linear", one.smooth, one.in_batch, one.walks) for one in terms.values()]
        reach = [] if self.is_linear else [(MAX_AGE * self.length_scale) ** 2 / 3, 3**0.5 / self.length_scale]
        sizes = list(self.steady_sizes.values())
        scalars = {size: (np.array(reach, f"f{size}"), np.array(sizes, f"f{size}")) for size in (4, 8)}
        return np.array(decays, np.float32).reshape(-1, 2), np.array(kinds, bool).reshape(-1, 4), scalars

    def variance(self, points: Points) -> Floats:
        """Give each point's prior variance, with noise."""
        slope, least = self._variance_by_norm
        if points.starts is None:
            return slope * points.norms + least
        walk = sum(size for name, size in self.variances.items() if TERMS[name].walks)
        return slope * points.norms + least + walk * (np.minimum(points.times - points.starts, LONGEST_BATCH) - 1)

    @cached_property
    def _variance_by_norm(self) -> tuple[float, float]:
        """Give the slope and intercept of the prior variance, as a function of a point's squared norm."""
        slope = sum(size for name, size in self.variances.items() if TERMS[name].features in ("linear", "local"))
        return slope * (1 + _JITTER), (sum(self.variances.values()) - slope) * (1 + _JITTER) + self.noise_variance

    @property
    def is_linear(self) -> bool:
        return "curvature" not in self.variances


def baseline_weights(bands: int) -> Floats:
    """Give each band's weight in a tag's slow average. All are 0 if the window is too short to have one."""
    return (np.arange(bands) < _BASELINE_BANDS) * np.float32((bands > 2 * _BASELINE_BANDS) / _BASELINE_BANDS)


@lru_cache(maxsize=64)
def band_mixing(bands: int, correlation: float, precision: np.dtype[Any]) -> Floats:
    """Give the matrix R for which R'R is `correlation` to the power of the distance between two bands."""
    apart = np.arange(bands) - np.arange(bands)[:, None]
    mixing = np.where(apart >= 0, correlation ** np.abs(apart), 0.0)
    mixing[1:] *= np.sqrt(1 - correlation**2)
    return mixing.astype(precision)
