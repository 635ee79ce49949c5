"""What a condition leaves of a variable, so that it can be moved in time without breaking its link to the condition."""

import numpy as np

from lablag._utils.arrays import Floats
from lablag._utils.splines import quantile_spline
from lablag.information.ties import dithered, scale_of
from lablag.information.variables import Variable

_FARTHEST = 6.0  # standard deviations
_LEAST_SCATTER = 0.2  # of the mean


def standard_columns(variable: Variable, stream: int) -> list[Floats]:
    """Classes become numbers, and rounding is undone."""
    columns = [column.astype(float) for column in variable.columns]
    spread = [dithered(column, stream + 3 * place) for place, column in enumerate(columns) if np.ptp(column)]
    return [((column - (scale := scale_of(column))[0]) / scale[1]).clip(-_FARTHEST, _FARTHEST) for column in spread]


def designs(given: Variable) -> list[Floats]:
    """Ever richer functions of the condition: none, straight, with products of pairs, and curved."""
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


def remainder(column: Floats, designs: list[Floats]) -> Floats:
    """The column less its mean given the condition, over its scatter given the condition.

    For any value of the condition this is one to one, so conditional independence holds exactly when it did before.
    """
    left = column - _plainest_fit(column, designs)
    sizes = np.abs(left - left.mean())
    return (left - left.mean()) / np.maximum(_plainest_fit(sizes, designs), _LEAST_SCATTER * sizes.mean() + 1e-12)


def _plainest_fit(column: Floats, designs: list[Floats]) -> Floats:
    """By Schwarz's criterion, with autocorrelated errors. A needless curve would plant the condition in both
    remainders, and so a dependence between them."""
    best, lowest, count = column, np.inf, len(column)
    for design in designs:
        fitted = design @ np.linalg.lstsq(design, column)[0]
        for _ in range(2):
            left = column - fitted
            kept = np.clip(left[1:] @ left[:-1] / (left @ left + 1e-300), 0, 0.995)
            fitted = design @ np.linalg.lstsq(design[1:] - kept * design[:-1], column[1:] - kept * column[:-1])[0]
            fitted += (column - fitted).mean()
        left = column - fitted
        loss = count * np.log(np.mean((left[1:] - kept * left[:-1]) ** 2) + 1e-300) + design.shape[1] * np.log(count)
        if loss < lowest:
            best, lowest = fitted, loss
    return best
