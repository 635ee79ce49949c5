"""Smooth functions of one column, as a basis for least squares."""

from collections.abc import Callable

import numpy as np

from lablag._utils.arrays import Floats


def quantile_spline(sample: Floats, size: int) -> Callable[[Floats], Floats]:
    """Build a natural cubic spline basis of up to `size` columns, with knots at quantiles of `sample`.

    It has no constant column. The first column is linear, and all are straight beyond the outer knots.
    """
    centre, scale = sample.mean(), sample.std() or 1.0
    knots = np.unique(np.quantile((sample - centre) / scale, np.linspace(0.02, 0.98, size + 1)).round(3))

    def basis(values: Floats) -> Floats:
        """Evaluate the basis at `values`, along a new last axis."""
        standard = ((values - centre) / scale)[..., None]
        beyond = np.maximum(standard - knots, 0)
        cubes = beyond * beyond * beyond
        bends = (cubes[..., :-1] - cubes[..., -1:]) / (knots[-1] - knots[:-1])
        return np.concatenate([standard, bends[..., :-1] - bends[..., -1:]], axis=-1)

    return basis
