"""A recursive linear filter. SciPy's own takes longer to import than a small fit spends on filtering."""

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.linalg.lapack import dtbtrs

from lablag._utils.arrays import Floats


def filtered(numerator: ArrayLike, denominator: ArrayLike, values: Floats) -> Floats:
    """Filter values along their first axis, from rest. The denominator must start with 1."""
    columns = values.reshape(len(values), -1).astype(float, order="F")
    moving = np.zeros(columns.shape, order="F")
    for lag, weight in enumerate(np.asarray(numerator, float)[: len(values)].tolist()):
        if weight:
            moving[lag:] += weight * columns[: len(values) - lag]
    # The recursion is a forward substitution, in a matrix whose diagonals are the denominator's terms.
    diagonals = np.tile(np.asarray(denominator, float), (len(values), 1)).T
    solved: Floats = dtbtrs(diagonals, moving, uplo="L", diag="U", overwrite_b=True)[0]
    return solved.reshape(values.shape)
