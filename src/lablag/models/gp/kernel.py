"""The kernel: a sum of terms, each a function of the features times a fading in time."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from lablag._utils.arrays import Floats
from lablag.models.predictors import flat
from lablag.storage.stored import Stored

_FARTHEST = 15.0  # standard deviations of a feature
FORGOTTEN = 40.0  # lives; beyond this an exponential would only make slow subnormal numbers
_SLOW_BANDS = 2  # the oldest, which serve as a tag's baseline
_JITTER = 5e-6  # of the prior variance; covers fadings computed in single precision


class Term(NamedTuple):
    features: Literal["none", "linear", "curved", "local"]  # local is linear times curved
    size: float  # the prior's median variance, for a target of variance 1
    life: float = 0.0  # the prior's median, in lab intervals; 0 for a term that never fades
    smooth: bool = False  # fades as a Matérn 5/2, not an exponential


TERMS = {
    "gains": Term("linear", 0.5),
    "slow drift of gains": Term("linear", 0.05, 100),
    "fast drift of gains": Term("linear", 0.01, 2),
    "local gains": Term("local", 0.03),
    "curvature": Term("curved", 0.15),
    "slow bias": Term("none", 0.2, 150),
    "fast bias": Term("none", 0.05, 2),
    "smooth bias": Term("none", 0.03, 1.7, smooth=True),
}


@dataclass(frozen=True)
class Points:
    features: Floats  # (points, bands * tags)
    norms: Floats  # squared
    times: Floats  # in lab intervals

    def __getitem__(self, rows: slice) -> "Points":
        return Points(self.features[rows], self.norms[rows], self.times[rows])


@dataclass(frozen=True)
class Kernel(Stored, type_id="gp-kernel"):
    centre: Floats  # (bands, tags)
    scale: Floats
    weights: Floats  # (bands, tags): the root of each feature's prior variance
    baseline: float  # the share of a tag's slow average that is taken off, which cancels an instrument's drift
    smoothness: float  # the prior correlation between the gains of neighbouring bands
    reach: float  # the length scale of curvature
    sizes: dict[str, float]
    lives: dict[str, float]
    noise: float

    def standardise(self, windows: Floats) -> Floats:
        standard = windows - self.centre
        standard /= self.scale
        return standard.clip(-_FARTHEST, _FARTHEST, out=standard)

    def points(self, standard: Floats, times: Floats) -> Points:
        """They keep the precision of `standard`, and so does all that is worked out from them."""
        features = flat(band_mixing(len(self.weights), self.smoothness, standard.dtype) @ self.weighted(standard))
        return Points(features, np.vecdot(features, features), times)

    def weighted(self, standard: Floats) -> Floats:
        weighted = self._less_baseline.astype(standard.dtype, copy=False) @ standard
        weighted *= self.weights.astype(standard.dtype, copy=False)
        return weighted

    @cached_property
    def _less_baseline(self) -> Floats:
        return np.eye(len(self.weights)) - np.float64(self.baseline) * slow_shares(len(self.weights))

    def between(self, a: Points, b: Points) -> Floats:
        """(a, b) covariances, without noise."""
        gram = a.features @ b.features.T
        return combine(gram, self.curvature(a, b, gram)[0], self.in_time(a, b)[0])

    def variance(self, points: Points) -> Floats:
        """Each point's prior variance, with noise."""
        slope, least = self._variance_by_norm
        return slope * points.norms + least

    @cached_property
    def _variance_by_norm(self) -> tuple[float, float]:
        slope = sum(size for name, size in self.sizes.items() if TERMS[name].features in ("linear", "local"))
        return slope * (1 + _JITTER), (sum(self.sizes.values()) - slope) * (1 + _JITTER) + self.noise

    @property
    def is_linear(self) -> bool:
        return "curvature" not in self.sizes

    def curvature(self, a: Points, b: Points, gram: Floats) -> tuple[Floats, Floats] | tuple[None, None]:
        """The Matérn 3/2 of the distance between features, and that distance in its own units."""
        if self.is_linear:
            return None, None
        distance = gram * -2
        distance += a.norms[:, None]
        distance += b.norms
        np.sqrt(distance.clip(0, (FORGOTTEN * self.reach) ** 2 / 3, out=distance), out=distance)
        distance *= 3**0.5 / self.reach
        curved = np.exp(-distance)
        curved *= 1 + distance
        return curved, distance

    def in_time(self, a: Points, b: Points) -> tuple[dict[str, Floats], dict[str, tuple[Floats, Floats]]]:
        """What multiplies each kind of feature term; and each fading term's own value and age in lives."""
        rates, log_sizes = self._fadings
        ages = np.abs((a.times[:, None] - b.times).astype(np.float32)) * rates
        values = log_sizes - ages.clip(0, FORGOTTEN, out=ages)
        parts = dict(zip(self.lives, zip(np.exp(values, out=values), ages, strict=True), strict=True))
        factors: dict[str, Any] = {}
        for name, (value, age) in parts.items():
            if TERMS[name].smooth:
                value *= 1 + age * (1 + age * (1 / 3))
            kind = TERMS[name].features
            factors[kind] = factors[kind] + value if kind in factors else value
        for name, size in self.sizes.items():
            if name not in parts:
                factors[TERMS[name].features] = factors.get(TERMS[name].features, 0) + a.norms.dtype.type(size)
        return factors, parts

    @cached_property
    def _fadings(self) -> Floats:
        """(2, fading terms, 1, 1): the rate of each, and the log of its size."""
        pairs = [(1 / life, np.log(self.sizes[name])) for name, life in self.lives.items()]
        return np.array(pairs, np.float32).T[..., None, None]


def combine(gram: Floats, curved: Floats | None, factors: dict[str, Floats]) -> Floats:
    covariance = gram * factors["linear"]
    covariance += factors["none"]
    if curved is not None:
        covariance += curved * (factors["curved"] + factors["local"] * gram)
    return covariance


def slow_shares(bands: int) -> Floats:
    """Each band's weight in a tag's slow average. A window too short to have a slow part has none."""
    return (np.arange(bands) < _SLOW_BANDS) * np.float32((bands > 2 * _SLOW_BANDS) / _SLOW_BANDS)


@lru_cache(maxsize=64)
def band_mixing(bands: int, correlation: float, precision: np.dtype[Any]) -> Floats:
    """R, such that R'R has `correlation` to the power of the distance between two bands."""
    apart = np.arange(bands) - np.arange(bands)[:, None]
    mixing = np.where(apart >= 0, correlation ** np.abs(apart), 0.0)
    mixing[1:] *= np.sqrt(1 - correlation**2)
    return mixing.astype(precision)
