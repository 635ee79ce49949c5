"""The covariance function: a sum of terms, each a function of the features times a decay in time."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from lablag._utils.arrays import Flags, Floats
from lablag.models.predictors import flat
from lablag.storage.stored import Stored

_CLIP_DEVIATIONS = 15.0
MAX_AGE = 40.0  # time scales; beyond this an exponential would only make slow subnormal numbers
_BASELINE_BANDS = 2  # the oldest, which serve as a tag's baseline
_LONGEST_BATCH = 1e4  # lab intervals
_JITTER = 5e-6  # of the prior variance; covers decays computed in single precision


class KernelTerm(NamedTuple):
    """One term of the kernel: how it depends on the features and on time, with the medians of its priors."""

    features: Literal["none", "linear", "curved", "local"]  # local is linear times curved
    size: float  # the prior's median variance, for a target of variance 1
    life: float = 0.0  # the prior's median time scale, in lab intervals; 0 for a term that never decays
    smooth: bool = False  # decays as a Matérn 5/2, not an exponential
    in_batch: bool = False  # it joins only points of one batch
    walks: bool = False  # as a random walk from that batch's start; its size is that of each lab interval


TERMS = {
    "gains": KernelTerm("linear", 0.5),
    "slow drift of gains": KernelTerm("linear", 0.05, 100),
    "fast drift of gains": KernelTerm("linear", 0.01, 2),
    "local gains": KernelTerm("local", 0.03),
    "curvature": KernelTerm("curved", 0.15),
    "slow bias": KernelTerm("none", 0.2, 150),
    "fast bias": KernelTerm("none", 0.05, 2),
    "smooth bias": KernelTerm("none", 0.03, 1.7, smooth=True),
    "carried bias": KernelTerm("none", 0.02, 20),
    "batch's offset": KernelTerm("none", 0.03, in_batch=True),
    "batch's walk": KernelTerm("none", 0.005, in_batch=True, walks=True),
    "batch's swing": KernelTerm("none", 0.03, 3, in_batch=True),
    "batch's gains": KernelTerm("linear", 0.03, in_batch=True),
}
CONTINUOUS_TERMS = tuple(TERMS)[: tuple(TERMS).index("carried bias")]
BATCH_TERMS = ("gains", "local gains", "curvature", *(name for name in TERMS if name not in CONTINUOUS_TERMS))


@dataclass(frozen=True)
class Points:
    """The inputs of the kernel: each row's weighted features, their squared norm, and its time."""

    features: Floats  # (points, bands * tags)
    norms: Floats  # squared
    times: Floats  # in lab intervals
    starts: Floats | None = None  # of their batches, likewise

    def __getitem__(self, rows: slice) -> Points:
        starts = None if self.starts is None else self.starts[rows]
        return Points(self.features[rows], self.norms[rows], self.times[rows], starts)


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
        return standard.clip(-_CLIP_DEVIATIONS, _CLIP_DEVIATIONS, out=standard)

    def points(self, standard: Floats, times: Floats) -> Points:
        """Turn standardised windows and their times into the kernel's inputs, in the precision of `standard`.

        For batches, `times` has a second column with the start of each row's batch.
        """
        features = flat(band_mixing(len(self.relevances), self.smoothness, standard.dtype) @ self.weighted(standard))
        return Points(features, np.vecdot(features, features), *np.atleast_2d(times.T))

    def weighted(self, standard: Floats) -> Floats:
        """Take each tag's baseline off standardised windows, and multiply each feature by its relevance."""
        weighted = self._less_baseline.astype(standard.dtype, copy=False) @ standard
        weighted *= self.relevances.astype(standard.dtype, copy=False)
        return weighted

    @cached_property
    def _less_baseline(self) -> Floats:
        """Give the matrix that takes a share of a tag's slow average off each of its bands."""
        return np.eye(len(self.relevances)) - np.float64(self.baseline) * baseline_weights(len(self.relevances))

    def between(self, a: Points, b: Points) -> Floats:
        """Give the covariance of each point of `a` with each point of `b`, without noise."""
        gram = a.features @ b.features.T
        return combine_terms(gram, self.curvature(a, b, gram)[0], self.time_factors(a, b)[0])

    def variance(self, points: Points) -> Floats:
        """Give each point's prior variance, with noise."""
        slope, least = self._variance_by_norm
        if points.starts is None:
            return slope * points.norms + least
        walk = sum(size for name, size in self.variances.items() if TERMS[name].walks)
        return slope * points.norms + least + walk * (_batch_ages(points) - 1)

    @cached_property
    def _variance_by_norm(self) -> tuple[float, float]:
        """Give the slope and intercept of the prior variance, as a function of a point's squared norm."""
        slope = sum(size for name, size in self.variances.items() if TERMS[name].features in ("linear", "local"))
        return slope * (1 + _JITTER), (sum(self.variances.values()) - slope) * (1 + _JITTER) + self.noise_variance

    @property
    def is_linear(self) -> bool:
        return "curvature" not in self.variances

    def curvature(self, a: Points, b: Points, gram: Floats) -> tuple[Floats, Floats] | tuple[None, None]:
        """Give the Matérn 3/2 correlation of the features and their scaled distance, or None twice if linear."""
        if self.is_linear:
            return None, None
        distance = gram * -2
        distance += a.norms[:, None]
        distance += b.norms
        np.sqrt(distance.clip(0, (MAX_AGE * self.length_scale) ** 2 / 3, out=distance), out=distance)
        distance *= 3**0.5 / self.length_scale
        curved = np.exp(-distance)
        curved *= 1 + distance
        return curved, distance

    def time_factors(self, a: Points, b: Points) -> tuple[dict[str, Floats], dict[str, tuple[Floats, Floats]]]:
        """Give the factor in time that multiplies each kind of feature term.

        The second result holds each decaying term's own value and its age, as a multiple of its time scale.
        """
        rates, log_sizes = self._decay_parameters
        ages = np.abs((a.times[:, None] - b.times).astype(np.float32)) * rates
        values = log_sizes - ages.clip(0, MAX_AGE, out=ages)
        parts = dict(zip(self.time_scales, zip(np.exp(values, out=values), ages, strict=True), strict=True))
        if a.starts is not None and b.starts is not None:
            parts |= self._within_batches(a, b, a.starts[:, None] == b.starts, parts)
        factors: dict[str, Any] = {}
        for name, (value, age) in parts.items():
            if TERMS[name].smooth:
                value *= 1 + age * (1 + age * (1 / 3))
            kind = TERMS[name].features
            factors[kind] = factors[kind] + value if kind in factors else value
        for name, size in self.variances.items():
            if name not in parts:
                factors[TERMS[name].features] = factors.get(TERMS[name].features, 0) + a.norms.dtype.type(size)
        return factors, parts

    def _within_batches(
        self, a: Points, b: Points, is_same: Flags, parts: dict[str, tuple[Floats, Floats]]
    ) -> dict[str, tuple[Floats, Floats]]:
        """Give the value of each term that lives within one batch, with its age if it also decays."""
        found, no_age = {}, np.zeros((), np.float32)
        for name in (name for name in self.variances if TERMS[name].in_batch):
            value, age = parts.get(name) or (a.norms.dtype.type(self.variances[name]), no_age)
            if TERMS[name].walks:
                value = value * np.minimum(_batch_ages(a)[:, None], _batch_ages(b)).astype(a.norms.dtype)
            found[name] = value * is_same, age
        return found

    @cached_property
    def _decay_parameters(self) -> Floats:
        """Give each decaying term's rate and log variance, in an array of shape (2, terms, 1, 1)."""
        pairs = [(1 / life, np.log(self.variances[name])) for name, life in self.time_scales.items()]
        return np.array(pairs, np.float32).T[..., None, None]


def _batch_ages(points: Points) -> Floats:
    """Give the time since each point's batch began, in lab intervals."""
    assert points.starts is not None
    return np.minimum(points.times - points.starts, _LONGEST_BATCH)


def combine_terms(gram: Floats, curved: Floats | None, factors: dict[str, Floats]) -> Floats:
    """Sum the linear, constant, curved and local terms into a covariance matrix."""
    covariance = gram * factors["linear"]
    covariance += factors["none"]
    if curved is not None:
        covariance += curved * (factors["curved"] + factors["local"] * gram)
    return covariance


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
