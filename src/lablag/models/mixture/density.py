"""The exact log posterior in JAX, with each row's component and scale variables summed out (Eqs. 26-29)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp

from lablag.models.mixture.components import VARIANCE_FLOOR, log_student
from lablag.models.mixture.coordinates import Reparameterisation, components_at, displacement
from lablag.models.mixture.variational import (
    CONCENTRATION,
    MEAN_WEIGHT,
    NOISE_SHAPE,
    MixturePrior,
    VariationalFit,
    log_freedom_prior,
)

_ROW_BLOCK = 64  # rows are padded to a multiple, so that similar fits share compiled code


class LogPosterior(NamedTuple):
    """The log posterior density that the sampler explores, with the data that it needs.

    It holds the rows as each component of the variational fit standardises them. Rows are on the last axis.
    """

    frame: Reparameterisation
    prior: MixturePrior
    white: Any  # (components, features, rows)
    residuals: Any  # (components, rows), over the noise
    regressors: Any  # (components, features + 1, rows): how those change with the gains' coordinates
    rounding: Any  # (components, rows)
    labelled: Any  # (rows,): 1 or 0
    real: Any  # (rows,): 0 for padding
    baseline: Any  # (rows,): about each row's log density. Taking it off keeps the sum precise

    @classmethod
    def of(cls, fit: VariationalFit) -> LogPosterior:
        """Prepare the density about a variational fit, with its data in single precision on the device."""
        frame, data = Reparameterisation.about(fit), fit.data
        labelled = np.arange(len(data.x)) < len(data.y)
        scale = np.sqrt(data.inverse_inflation) * labelled / frame.noise[:, None]
        by_row = [
            frame.roots @ (data.x.T - frame.means[..., None]),
            (np.resize(data.y, len(data.x)) - frame.gains @ data.design) * scale,
            frame.gain_roots.transpose(0, 2, 1) @ data.design * scale[:, None],
            data.rounding * scale**2,
            labelled,
            np.ones(len(data.x)),
            fit.row_bounds,
        ]
        padded = (np.pad(one, [(0, 0)] * (one.ndim - 1) + [(0, -len(data.x) % _ROW_BLOCK)]) for one in by_row)
        return jax.tree.map(lambda one: jax.device_put(np.asarray(one, np.float32)), cls(frame, fit.prior, *padded))

    def log_density(self, flat: Array) -> Array:
        """Give the log posterior density at a flat vector of coordinates, up to a constant."""
        frame, prior, point = self.frame, self.prior, flat.reshape(self.frame.units.shape)
        move, mixture = displacement(frame, point, jnp), components_at(frame, point, jnp)
        features = frame.means.shape[1]
        white = move.stretch @ (self.white - move.shift[..., None])
        distances = (white * white).sum(axis=1)
        distances += VARIANCE_FLOOR * (mixture.precision_factors**2).sum(axis=(1, 2))[:, None]
        residuals = self.residuals - (move.gains[:, None] @ self.regressors)[:, 0]
        squares = (residuals * residuals + self.rounding) * jnp.exp(-2 * move.log_noise)[:, None]
        determinants = (move.log_stretch + jnp.log(frame.roots.diagonal(axis1=1, axis2=2))).sum(axis=1)
        logs = log_student(distances, mixture.degrees_of_freedom, features, jnp)
        logs += (mixture.log_weights + determinants)[:, None]
        of_target = log_student(squares, mixture.noise_freedom, 1, jnp) - jnp.log(mixture.noise_scale)[:, None]
        logs += self.labelled * of_target
        rows = (self.real * (logsumexp(logs, axis=0) - self.baseline)).sum()

        # Each prior with the Jacobian of its coordinates.
        priors = CONCENTRATION * mixture.log_weights.sum()
        exponents = np.arange(features + 3, 3, -1, dtype=np.float32)
        priors += (move.log_stretch @ exponents).sum() - (mixture.precision_factors**2 @ prior.scatter).sum() / 2
        priors -= MEAN_WEIGHT * ((mixture.precision_factors * mixture.means[:, None]).sum(axis=2) ** 2).sum() / 2
        priors -= ((mixture.gains - prior.gains) ** 2 / prior.gain_variances).sum() / 2
        priors -= (2 * NOISE_SHAPE * move.log_noise + prior.noise_rate / mixture.noise_scale**2).sum()
        priors += log_freedom_prior(frame.log_excess + move.log_excess).sum()
        # Shifting every logit, or moving a coordinate that is fixed, changes nothing. Those get a standard normal.
        idle = (point[:, 0] @ jnp.exp(frame.log_weights / 2)) ** 2 + ((frame.units == 0) * point**2).sum()
        return rows + priors - idle / 2
