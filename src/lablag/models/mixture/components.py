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

VARIANCE_FLOOR = 3e-4  # added to each standardised input, so that no component can collapse onto repeated values
_LOG_2_PI_E = float(np.log(2 * np.pi) + 1)
_REMOTE_DEVIATIONS = 4.0


def log_student(squared: Any, freedom: Any, dimensions: int, xp: Any = np) -> Any:
    """Give the Student-t log density (Eq. 2) without its determinant, in NumPy or JAX as `xp` says.

    `squared` holds squared Mahalanobis distances (..., rows), and `freedom` the degrees of freedom (...).
    """
    # The ratio of gamma functions, by Stirling's series four steps up. As a difference of two logs it would be
    # rounding noise for large degrees of freedom in single precision, and a sampler would be drawn there.
    half_nu, half_d = freedom / 2, dimensions / 2
    steps = half_nu[..., None] + np.arange(4, dtype=np.float32)
    ends = 1 / (half_nu[..., None] + np.array([4, 4 + half_d], np.float32))
    series = (ends * (1 / 12 - ends**2 * (1 / 360 - ends**2 / 1260)) * np.array([-1, 1], np.float32)).sum(axis=-1)
    constant = (half_nu + half_d + 3.5) * xp.log1p(half_d / (half_nu + 4)) + half_d * (
        xp.log1p(4 / half_nu) - _LOG_2_PI_E
    )
    constant += series - xp.log1p(half_d / steps).sum(axis=-1)
    return constant[..., None] - (half_nu + half_d)[..., None] * xp.log1p(squared * (1 / freedom)[..., None])


def design_matrix(x: Floats) -> Floats:
    """Transpose inputs (rows, features) and add a row of ones for the intercept, giving (features + 1, rows)."""
    return np.vstack([x.T, np.ones(len(x))])


def noise_inflation(x: Floats) -> Floats:
    """Give c(x), the factor by which the noise variance grows for standardised inputs far from the rest."""
    return np.maximum(np.abs(x).max(axis=1, initial=0) / _REMOTE_DEVIATIONS, 1) ** 2


@dataclass(frozen=True)
class Components(Stored, type_id="mixture-components"):
    """The parameters of the mixture's components: their weights, input densities and regressions.

    Each array's shape starts with (components,), or with (draws, components) for draws from the posterior.
    """

    log_weights: Floats
    means: Floats  # (..., features)
    precision_factors: Floats  # (..., features, features): upper triangular, with Lambda = R'R
    degrees_of_freedom: Floats
    gains: Floats  # (..., features + 1): w, with the intercept last
    noise_scale: Floats  # s
    noise_freedom: Floats

    def __getitem__(self, index: Any) -> Self:
        """Give the components, or the draws, that the index picks from every array's first axis."""
        return type(self)(*(getattr(self, one.name)[index] for one in fields(self)))

    def distances(self, x: Floats) -> Floats:
        """Give each row's squared Mahalanobis distance from each component (Eq. 3), as (..., rows)."""
        white = self.precision_factors @ x.T - self.precision_factors @ self.means[..., None]
        floor = VARIANCE_FLOOR * (self.precision_factors**2).sum(axis=(-2, -1))[..., None]
        return np.einsum("...dn,...dn->...n", white, white) + floor

    def log_joint(self, x: Floats) -> Floats:
        """Give log p(z, x) for each component and row, the terms of Eq. 10, as (..., rows)."""
        determinant = np.log(np.diagonal(self.precision_factors, axis1=-2, axis2=-1)).sum(axis=-1)
        log_densities = log_student(self.distances(x), self.degrees_of_freedom, x.shape[1])
        return (self.log_weights + determinant)[..., None] + log_densities

    def gates(self, x: Floats) -> Floats:
        """Give p(z | x), each component's probability from the inputs alone, as an estimate needs."""
        return softmax(self.log_joint(x), axis=-2)

    def responsibilities(self, x: Floats, y: Floats, rounding: float) -> Floats:
        """Give p(z | x, y), each component's responsibility (Eq. 17). Where y is NaN, only x counts."""
        variances = self.noise_scale[..., None] ** 2 * noise_inflation(x)
        squares = ((y - self.gains @ design_matrix(x)) ** 2 + rounding) / variances
        return self.given_target(self.log_joint(x), squares)

    def given_target(self, log_joint: Floats, squares: Floats) -> Floats:
        """Give p(z | x, y) from log p(z, x) and the squared residuals over each component's squared scale."""
        of_target = log_student(squares, self.noise_freedom, 1) - np.log(self.noise_scale)[..., None]
        return softmax(log_joint + np.where(np.isnan(squares), 0, of_target), axis=-2)
