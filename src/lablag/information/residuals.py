"""Regress a variable on a condition, so that its residuals can be moved in time without breaking that link."""

import numpy as np

from lablag._utils.arrays import Floats
from lablag._utils.splines import quantile_spline
from lablag.information.ties import dithered, scale_of
from lablag.information.variables import Variable

_CLIP = 6.0  # standard deviations
_LEAST_SCATTER = 0.2  # of the mean


def standard_columns(variable: Variable, stream: int) -> list[Floats]:
    """Give a variable's varying columns standardised, with classes as numbers and with rounding undone."""
    columns = [column.astype(float) for column in variable.columns]
    spread = [dithered(column, stream + 3 * place) for place, column in enumerate(columns) if np.ptp(column)]
    return [((column - (scale := scale_of(column))[0]) / scale[1]).clip(-_CLIP, _CLIP) for column in spread]


def candidate_designs(given: Variable) -> list[Floats]:
    """List ever richer design matrices of the condition: constant, linear, with products, and with splines."""
    count, columns = len(given), standard_columns(Variable(given.numbers, None, given.missing), 2)
    straight = list(columns)
    if given.classes is not None:
        commonest = np.argsort(-np.bincount(given.classes))[:-1][: min(count // 10, 100)]
        straight += [1.0 * (given.classes == level) for level in commonest]
    products = [column * other for place, column in enumerate(columns) for other in straight[place + 1 :]]
    curves = [[quantile_spline(column, size)(column)[:, 1:] for column in columns] for size in (1, 3, 6, 16)]
    every = [[], *(straight + bends + pairs for bends in curves for pairs in ([], products)[: 1 + bool(products)])]
    stacked = [np.column_stack([np.ones(count), *terms]) for terms in every]
    return [design for design in stacked if design.shape[1] <= max(count // 4, 2)]


def standardised_residual(column: Floats, designs: list[Floats]) -> Floats:
    """Give the column less its mean given the condition, over its scatter given the condition.

    For any value of the condition this is one to one, so conditional independence holds exactly when it did before.
    """
    residuals = column - _best_fit(column, designs)
    sizes = np.abs(residuals - residuals.mean())
    return (residuals - residuals.mean()) / np.maximum(_best_fit(sizes, designs), _LEAST_SCATTER * sizes.mean() + 1e-12)


def _best_fit(column: Floats, designs: list[Floats]) -> Floats:
    """Give the fitted values of the design that is best by Schwarz's criterion, with AR(1) errors.

    A needless curve would plant the condition in the residuals of both X and Y, and so a dependence between them.
    """
    best, lowest, count = column, np.inf, len(column)
    for design in designs:
        fitted = design @ np.linalg.lstsq(design, column)[0]
        for _ in range(2):
            residuals = column - fitted
            rho = np.clip(residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-300), 0, 0.995)
            fitted = design @ np.linalg.lstsq(design[1:] - rho * design[:-1], column[1:] - rho * column[:-1])[0]
            fitted += (column - fitted).mean()
        residuals = column - fitted
        variance = np.mean((residuals[1:] - rho * residuals[:-1]) ** 2)
        loss = count * np.log(variance + 1e-300) + design.shape[1] * np.log(count)
        if loss < lowest:
            best, lowest = fitted, loss
    return best
