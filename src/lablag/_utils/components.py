"""Principal components of many noisy, correlated columns."""

import numpy as np

from lablag._utils.arrays import Floats

_ABOVE_NOISE = 1.05  # times the largest eigenvalue that noise alone gives
_LEAST_NOISE = 1e-3  # of a column's variance
_PASSES = 4


def principal_components(values: Floats, most: int) -> tuple[Floats, Floats]:
    """Give the weights and the loadings, both (columns, components), of those components that stand above the noise.

    Centred `values` times the weights are scores of variance 1, and those times the loadings' transpose rebuild the
    values. Each column counts by the inverse of its own noise, as in factor analysis.
    """
    rows, columns = values.shape
    centred = values - values.mean(axis=0, dtype=float)
    covariance = centred.T @ centred / rows
    variances = covariance.diagonal() + 1e-9
    noise, edge = variances, _ABOVE_NOISE * (1 + np.sqrt(columns / rows)) ** 2
    for _ in range(_PASSES):  # each finds the components by the last one's noise, and the noise that they leave
        sizes, directions = np.linalg.eigh(covariance / np.sqrt(np.outer(noise, noise)))
        count = min(int((sizes > edge).sum()), most, columns // 2, rows // 2)
        weights = directions[:, ::-1][:, :count] / np.sqrt(noise[:, None] * sizes[::-1][:count])
        loadings = covariance @ weights
        left = (variances - (loadings**2).sum(axis=1)) / (1 - count / rows) / (1 - count / columns)
        noise = np.maximum(left, _LEAST_NOISE * variances)
    return weights, loadings
