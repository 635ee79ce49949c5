"""Unconstrained coordinates about the variational fit, in which its posterior is roughly a standard normal.

Sampling there needs little tuning and is safe in single precision, however narrow a component is. The functions take
NumPy or JAX as `xp`.
"""

from typing import Any, NamedTuple

import numpy as np

from lablag.models.mixture.components import Components
from lablag.models.mixture.variational import CONCENTRATION, FREEDOM_SPREAD, VariationalFit


class Reparameterisation(NamedTuple):
    """The map from the sampler's coordinates to the mixture's parameters, centred on the variational fit.

    It holds that centre and the size of one unit of each coordinate. Each array's shape starts with (components,).
    """

    log_weights: Any
    means: Any
    roots: Any
    inverse_roots: Any
    gains: Any
    gain_roots: Any
    noise: Any
    log_excess: Any  # (components, 2): log(nu - 1), of inputs and of noise
    units: Any  # (components, coordinates)

    @classmethod
    def about(cls, fit: VariationalFit) -> Reparameterisation:
        """Centre the coordinates on a variational fit, and scale each by its posterior standard deviation."""
        centre, features = fit.components, fit.means.shape[1]
        rows, columns = np.triu_indices(features)
        freedom = np.column_stack([centre.degrees_of_freedom, centre.noise_freedom])
        tails = np.column_stack([fit.counts, 2 * fit.noise_shapes]) / (2 + freedom) ** 2
        precisions = [
            (CONCENTRATION + fit.counts)[:, None],
            4 * fit.noise_shapes[:, None],
            np.full_like(tails, np.inf) if fit.fixed_freedom else tails + FREEDOM_SPREAD**-2,
            fit.mean_weights[:, None].repeat(features, axis=1),
            np.ones(centre.gains.shape),
            fit.wishart_freedom[:, None] * (1 + (rows == columns)),
        ]
        inverse = np.linalg.inv(centre.precision_factors)
        excess = np.log(freedom - 1)
        units = np.hstack(precisions) ** -0.5
        return cls(
            centre.log_weights,
            centre.means,
            centre.precision_factors,
            inverse,
            centre.gains,
            fit.gain_roots,
            centre.noise_scale,
            excess,
            units,
        )


class Displacement(NamedTuple):
    """A point's offset from the variational fit, split by parameter and relative to each component's shape."""

    logits: Any
    log_noise: Any
    log_excess: Any
    shift: Any  # of the mean, in whitened inputs
    gains: Any
    log_stretch: Any  # the log of the diagonal of `stretch`
    stretch: Any  # upper triangular; it multiplies the root of the precision


def displacement(frame: Reparameterisation, point: Any, xp: Any = np) -> Displacement:
    """Split a point of shape (..., components, coordinates) into the offsets of each kind of parameter."""
    features, scaled = frame.means.shape[-1], point * frame.units
    rows, columns = np.triu_indices(features)
    shift, gains, entries = xp.split(scaled[..., 4:], [features, 2 * features + 1], axis=-1)
    # Products with constants in place of indexing, whose gradient is slow.
    identity = np.eye(features, dtype=np.float32)
    log_stretch = entries @ (identity[rows] * (rows == columns)[:, None])
    placing = np.eye(features**2, dtype=np.float32)[rows * features + columns] * (rows != columns)[:, None]
    stretch = (entries @ placing).reshape(*shift.shape, features) + xp.exp(log_stretch)[..., None] * identity
    return Displacement(scaled[..., 0], scaled[..., 1], scaled[..., 2:4], shift, gains, log_stretch, stretch)


def components_at(frame: Reparameterisation, point: Any, xp: Any = np) -> Components:
    """Give the mixture's parameters at a point of the sampler's coordinates."""
    move = displacement(frame, point, xp)
    logits, freedom = frame.log_weights + move.logits, 1 + xp.exp(frame.log_excess + move.log_excess)
    return Components(
        logits - xp.log(xp.exp(logits).sum(axis=-1, keepdims=True)),
        frame.means + (frame.inverse_roots * move.shift[..., None, :]).sum(axis=-1),
        move.stretch @ frame.roots,
        freedom[..., 0],
        frame.gains + (frame.gain_roots * move.gains[..., None, :]).sum(axis=-1),
        frame.noise * xp.exp(move.log_noise),
        freedom[..., 1],
    )
