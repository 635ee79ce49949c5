"""The covariance function: a sum of terms, each a function of the features times a decay in time."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lablag._utils.arrays import Flags, Floats
from lablag.models.gp.terms import DISTANCE, LINEAR, LONGEST_BATCH, MAX_AGE, TERMS, TOTAL
from lablag.storage.stored import Stored
lazy from lablag.models.gp.compiled import fill_exponents, fill_features, sum_terms

_BASELINE_BANDS = 2  # the oldest, which serve as a tag's baseline
_NO_STARTS, _SINGLE = np.empty(0), np.dtype(np.float32)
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

    def points(self, windows: Floats, times: Floats, precision: type[np.floating] = np.float64) -> Points:
        """Turn windows and their times into the kernel's inputs. For batches, `times` has a column of starts too.

        Each cell is standardised and clipped, loses a share of its tag's slow average, and is multiplied by its
        relevance. Each band then takes in the newer ones, so that the gains of neighbours are correlated.
        """
        features, norms = np.empty((len(windows), self.centre.size), precision), np.empty(len(windows), precision)
        fill_features(np.ascontiguousarray(windows, float), self.shaping, features, norms)
        return Points(features, norms, times) if times.ndim == 1 else Points(features, norms, *times.T.copy())

    @cached_property
    def shaping(self) -> tuple[Floats, Floats, Floats, Floats, float, float]:
        """What makes features of windows, as the compiled functions take it."""
        centre, scale, relevances = (
            np.array(one, float, order="C") for one in (self.centre, self.scale, self.relevances)
        )
        # A window that is too short has no slow average.
        slow_weights = np.full(_BASELINE_BANDS * (len(centre) > 2 * _BASELINE_BANDS), 1 / _BASELINE_BANDS)
        return centre, scale, relevances, slow_weights, float(self.baseline), float(self.smoothness)

    def on_standard(self, gains: Floats) -> Floats:
        """Turn gains (..., features) on the kernel's inputs into gains on the standardised windows."""
        by_band = np.einsum("sbt,...bt->...st", self._responses, gains.reshape(*gains.shape[:-1], *self.centre.shape))
        return by_band.reshape(gains.shape)

    @cached_property
    def _responses(self) -> Floats:
        """The features (bands, bands, tags) of windows in which one band is a standard deviation above its centre."""
        impulses = self.centre + np.eye(len(self.centre))[:, :, None] * self.shaping[1]
        return self.points(impulses, np.zeros(len(impulses))).features.reshape(impulses.shape)

    def between(self, a: Points, b: Points) -> Floats:
        """Give the covariance of each point of `a` with each point of `b`, without noise."""
        return self.covariance(a, b).total

    def covariance(self, a: Points, b: Points) -> Covariance:
        """Give that covariance with its parts, in the precision of the points."""
        gram, (decays, kinds, scalars) = a.features.dot(b.features.T), self._tables
        (reach, sizes), shape, timed = scalars[gram.itemsize], gram.shape, (len(decays), *gram.shape)
        ages, values = np.empty(timed, _SINGLE), np.empty(timed, _SINGLE)
        curved, parts = np.empty(shape, gram.dtype), np.empty((3, *shape), gram.dtype)
        out = ages, values, curved, parts
        fill_exponents(gram, (a.norms, a.times), (b.norms, b.times), reach, decays, out)
        np.exp(values, values)
        if len(reach):
            np.exp(curved, curved)
        starts = (_NO_STARTS, _NO_STARTS) if a.starts is None or b.starts is None else (a.starts, b.starts)
        sum_terms(gram, kinds, sizes, (a.times, b.times, *starts), np.empty((2, shape[1]), _SINGLE), out)
        return Covariance(parts[TOTAL], gram, parts[LINEAR], curved, parts[DISTANCE], values, ages)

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
