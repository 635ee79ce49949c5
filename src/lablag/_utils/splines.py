"""Smooth functions of one column, as a basis for least squares."""

from collections.abc import Callable

import numpy as np

from lablag._utils.arrays import Floats


def quantile_spline(sample: Floats, size: int) -> Callable[[Floats], Floats]:
    """A natural cubic spline with up to `size` columns besides a constant, and knots at quantiles of `sample`.

    The first column is linear, and all are straight beyond the outer knots.
    """
    centre, scale = sample.mean(), sample.std() or 1.0
    knots = np.unique(np.quantile((sample - centre) / scale, np.linspace(0.02, 0.98, size + 1)).round(3))

    def basis(values: Floats) -> Floats:
        standard = ((values - centre) / scale)[..., None]
        beyond = np.maximum(standard - knots, 0)
        cubes = beyond * beyond * beyond
        bends = (cubes[..., :-1] - cubes[..., -1:]) / (knots[-1] - knots[:-1])
        return np.concatenate([standard, bends[..., :-1] - bends[..., -1:]], axis=-1)

    return basis
