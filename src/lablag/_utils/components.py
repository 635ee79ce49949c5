"""Principal components of many noisy, correlated columns."""

import numpy as np

from lablag._utils.arrays import Floats

_ABOVE_NOISE = 1.5  # times the largest eigenvalue that noise alone gives
_LEAST_NOISE = 1e-3  # of a column's variance
_FIRST_GUESS = 20  # components


def principal_components(values: Floats, most: int) -> tuple[Floats, Floats]:
    """Give the weights and the loadings, both (columns, components), of those components that stand above the noise.

    Centred `values` times the weights are scores of variance 1, and those times the loadings' transpose rebuild the
    values. Each column counts by the inverse of its own noise, as in factor analysis.
    """
    rows, columns = values.shape
    centred = values - values.mean(axis=0, dtype=float)
    covariance = centred.T @ centred / rows
    variances = covariance.diagonal() + 1e-9
    noise, count = variances, min(_FIRST_GUESS, columns // 4, rows // 4)
    for is_last in (False, True):
        sizes, directions = np.linalg.eigh(covariance / np.sqrt(np.outer(noise, noise)))
        if is_last:
            count = min(int((sizes > _ABOVE_NOISE * (1 + np.sqrt(columns / rows)) ** 2).sum()), most)
        sizes, directions = sizes[::-1][:count].clip(1e-12), directions[:, ::-1][:, :count]
        weights = directions / np.sqrt(noise[:, None] * sizes)
        loadings = covariance @ weights
        left = (variances - (loadings**2).sum(axis=1)) / (1 - count / rows) / (1 - count / columns)
        noise = np.maximum(left, _LEAST_NOISE * variances)
    return weights, loadings
