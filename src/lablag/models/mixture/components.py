"""The mixture's parameters, and what they say of new rows. Equation numbers are those of the VMSTMR paper.

    z ~ Categorical(pi)      x | z ~ St(mu, Lambda, nu)      y | x, z ~ St(w . [x, 1], s^2 c(x), nu_y)

c(x) is 1 except for inputs far from all others, which so lose their pull on the regression.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from lablag._utils.arrays import Floats
from lablag.storage.stored import Stored

BLUR = 3e-4  # a variance added to each standardised input, so that no component can collapse onto repeated values
_LOG_2_PI_E = float(np.log(2 * np.pi) + 1)
_FAR = 4.0  # standard deviations


def log_student(squared: Any, freedom: Any, dimensions: int, xp: Any = np) -> Any:
    """Eq. 2 without its determinant. `squared` is (..., rows) and `freedom` (...). NumPy or JAX."""
    # The ratio of gamma functions, by Stirling's series four steps up. As a difference of two logs it would be
    # rounding noise for large degrees of freedom in single precision, and a sampler would be drawn there.
    own, half = freedom / 2, dimensions / 2
    steps = own[..., None] + np.arange(4, dtype=np.float32)
    ends = 1 / (own[..., None] + np.array([4, 4 + half], np.float32))
    series = (ends * (1 / 12 - ends**2 * (1 / 360 - ends**2 / 1260)) * np.array([-1, 1], np.float32)).sum(axis=-1)
    constant = (own + half + 3.5) * xp.log1p(half / (own + 4)) + half * (xp.log1p(4 / own) - _LOG_2_PI_E)
    constant += series - xp.log1p(half / steps).sum(axis=-1)
    return constant[..., None] - (own + half)[..., None] * xp.log1p(squared * (1 / freedom)[..., None])


def with_ones(x: Floats) -> Floats:
    """(rows, features) -> (features + 1, rows)."""
    return np.vstack([x.T, np.ones(len(x))])


def remoteness(x: Floats) -> Floats:
    """c(x), for standardised inputs."""
    return np.maximum(np.abs(x).max(axis=1, initial=0) / _FAR, 1) ** 2


@dataclass(frozen=True)
class Components(Stored, type_id="mixture-components"):
    """Each array starts with (components,), or with (draws, components) for draws from the posterior."""

    log_weights: Floats
    means: Floats  # (..., features)
    roots: Floats  # (..., features, features): upper triangular, with Lambda = R'R
    freedom: Floats
    gains: Floats  # (..., features + 1): w, with the intercept last
    noise: Floats  # s
    noise_freedom: Floats

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(getattr(self, one.name)[index] for one in fields(self)))

    def distances(self, x: Floats) -> Floats:
        """Eq. 3: (..., rows)."""
        white = self.roots @ x.T - self.roots @ self.means[..., None]
        return np.einsum("...dn,...dn->...n", white, white) + BLUR * (self.roots**2).sum(axis=(-2, -1))[..., None]

    def log_joint(self, x: Floats) -> Floats:
        """log p(z, x), the terms of Eq. 10: (..., rows)."""
        determinant = np.log(np.diagonal(self.roots, axis1=-2, axis2=-1)).sum(axis=-1)
        return (self.log_weights + determinant)[..., None] + log_student(self.distances(x), self.freedom, x.shape[1])

    def gates(self, x: Floats) -> Floats:
        """p(z | x). The target has no part in it, since it is not known when an estimate is needed."""
        return softmax(self.log_joint(x), axis=-2)

    def responsibilities(self, x: Floats, y: Floats, rounding: float) -> Floats:
        """p(z | x, y), Eq. 17. A row whose y is NaN has only its inputs to go by."""
        misses = ((y - self.gains @ with_ones(x)) ** 2 + rounding) / (self.noise[..., None] ** 2 * remoteness(x))
        return self.given_target(self.log_joint(x), misses)

    def given_target(self, log_joint: Floats, misses: Floats) -> Floats:
        """`misses` are squared errors over each component's squared scale."""
        of_target = log_student(misses, self.noise_freedom, 1) - np.log(self.noise)[..., None]
        return softmax(log_joint + np.where(np.isnan(misses), 0, of_target), axis=-2)
