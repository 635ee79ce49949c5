"""A test of independence, plain or conditional, that holds on time series and on independent rows alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import bdtr, bdtrc
lazy import pandas as pd

from lablag._utils.arrays import Floats, Ints
from lablag._utils.errors import InputError
from lablag._utils.threads import one_blas_thread, thread_map
from lablag.information.duplicates import duplicate_rows
from lablag.information.kraskov import KraskovEstimator
from lablag.information.measures import raw_scores, read_y_and_condition
from lablag.information.residuals import candidate_designs, standard_columns, standardised_residual
from lablag.information.variables import Discrete, Variable, read_variable

_LOOKS = (19, 49, 99, 199, 399, 999)  # surrogates drawn by each look at the count
_RISK = 1e-4  # at each look, that drawing all of them would give the other answer
_FEWEST_ROWS = 8
_FEWEST_KEPT = 50
_MAX_AUTOCORRELATION = 0.7  # autocorrelation
_SWAPPED = 4  # the fewest rows in a group


@dataclass(frozen=True)
class Independence:
    """The result of `independence_test`.

    Attributes
    ----------
    p_value : float
        The p-value, which is small if there is a dependence. It is never below 1 / (1 + surrogates).
    dependent : bool
        Whether the p-value is at most `alpha`.
    information : float
        The mutual information, in nats, as `mutual_information` gives it.
    surrogates : int
        The number of surrogates that were drawn.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.information import independence_test
    >>> x, z, noise = np.random.default_rng(0).normal(size=(3, 300))
    >>> result = independence_test(x, x + noise)
    >>> result.dependent, result.p_value, result.surrogates
    (True, 0.005, 199)
    """

    p_value: float
    dependent: bool
    information: float
    surrogates: int


def independence_test(
    x: Any,
    y: Any,
    given: Any = None,
    seed: int | None = 0,
    *,
    alpha: float = 0.05,
    ordered: bool = True,
    discrete_x: Discrete = None,
    discrete_y: Discrete = None,
    discrete_given: Discrete = None,
) -> Independence:
    """Test whether X and Y are independent, or independent given a condition.

    Surrogates rotate X in time, which keeps its autocorrelation. With a condition, X and Y are first replaced by their
    residuals on it, so that rotating keeps their links to it. Drawing stops once it is clear on which side of `alpha`
    the p-value lies.

    Parameters
    ----------
    x, y : array-like of shape (rows,) or (rows, columns)
        The two variables. Rows are paired by position, and those with a missing value are left out.
    given : array-like of shape (rows,) or (rows, columns), optional
        The condition.
    seed : int or None, default=0
        The seed of the surrogates.
    alpha : float, default=0.05
        The significance level, from 0.002 to below 1.
    ordered : bool, default=True
        Whether the rows are in time order. False shuffles them: use it only for independent rows that were sorted.
    discrete_x, discrete_y, discrete_given : bool or sequence of bool, optional
        Which columns of each variable are discrete: one answer for all, or one for each. By default floats are
        continuous, and text, booleans, categories and integers with up to 32 values are discrete.

    Returns
    -------
    Independence
        The p-value, the verdict, the mutual information and the number of surrogates.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.information import independence_test
    >>> x, z, noise = np.random.default_rng(0).normal(size=(3, 300))
    >>> independence_test(x + z, noise + z).dependent
    True
    >>> independence_test(x + z, noise + z, given=z).dependent
    False
    """
    if not 0.002 <= alpha < 1:
        raise InputError(f"alpha must be from 0.002, the least that {_LOOKS[-1]} surrogates can show, to 1.")
    own = read_variable(x, "x", discrete_x)
    other, condition = read_y_and_condition(y, given, discrete_y, discrete_given, len(own))
    information = max(float(raw_scores([own], other, condition, 3)[0]), 0.0)
    rows, random = np.flatnonzero(~(own.missing | other.missing | condition.missing)), np.random.default_rng(seed)
    rows = rows[~duplicate_rows(Variable.joined([own, other, condition], len(own))[rows])]
    rows = rows if ordered else random.permutation(rows)
    own, other, condition = own[rows], other[rows], condition[rows]
    if len(rows) < _FEWEST_ROWS or not (_varying_columns(own) and _varying_columns(other)):
        return Independence(1.0, False, 0.0, 0)
    with one_blas_thread():
        test = _conditional_test if _varying_columns(condition) else _marginal_test
        p_value, drawn = test(own, other, condition, random, alpha)
    return Independence(p_value, p_value <= alpha, information, drawn)


def _marginal_test(x: Variable, y: Variable, empty: Variable, random: Generator, alpha: float) -> tuple[float, int]:
    """Test X against Y with surrogates that rotate X, and give the p-value and the number of surrogates."""
    x, rows = _ranked(x, random), np.arange(len(x))
    estimator = KraskovEstimator(_ranked(y, random), empty, _neighbours(len(x)))
    return _surrogate_p_value(lambda shift: estimator.information(x[rows - shift]), _shifts(len(x), random), alpha)


def _conditional_test(x: Variable, y: Variable, given: Variable, random: Generator, alpha: float) -> tuple[float, int]:
    """Test X against Y given a condition, and give the p-value and the number of surrogates.

    Rotating the residuals copes with autocorrelation, and a local permutation of X with what regression leaves of the
    condition. Both tests must reject independence.
    """
    designs = candidate_designs(given)
    x_residual, y_residual = (_residuals(one, designs, role) for role, one in enumerate((x, y)))
    kept = np.arange(0, len(x), min(_thinning_stride(x_residual), _thinning_stride(y_residual)))
    x, y, x_residual, y_residual, given = (_ranked(one, random) for one in (x, y, x_residual, y_residual, given))
    k = _neighbours(len(kept))
    on_residuals, on_values = (KraskovEstimator(one[kept], given[kept], k) for one in (y_residual, y))
    shifts = _shifts(len(x), random)
    p_value, drawn = _surrogate_p_value(lambda lag: on_residuals.information(x_residual[kept - lag]), shifts, alpha)
    if p_value > alpha:
        return p_value, drawn
    groups = _neighbour_groups(given[kept])

    def swapped(seed: int) -> float:
        """Give the statistic with X permuted among rows of nearly the same condition, or as it is for seed 0."""
        rows, turns = np.empty_like(kept), np.random.default_rng(seed).random(len(kept)) * (seed > 0)
        rows[groups.argsort(kind="stable")] = kept[(groups + turns).argsort(kind="stable")]
        return on_values.information(x[rows])

    second, more = _surrogate_p_value(swapped, random.integers(1, 2**62, _LOOKS[-1]), alpha)
    return max(p_value, second), drawn + more


def _residuals(variable: Variable, designs: list[Floats], role: int) -> Variable:
    """Give a variable's standardised residuals on the condition, whose design matrices are `designs`."""
    columns = tuple(standardised_residual(column, designs) for column in standard_columns(variable, role))
    return Variable(columns, None, variable.missing)


def _neighbours(rows: int) -> int:
    """Choose the number of neighbours for a test's statistic.

    It is more than an estimate wants: a test gains from less variance, and surrogates have the same bias.
    """
    return min(max(rows // 30, 3), 12)


def _shifts(count: int, random: Generator) -> Ints:
    """Give every rotation of a series but the null one, in random order."""
    return random.permutation(count - 1) + 1


def _surrogate_p_value(statistic: Callable[[int], float], draws: Ints, alpha: float) -> tuple[float, int]:
    """Draw surrogates until the answer is clear, and give the p-value and how many of `draws` it took.

    `statistic(0)` must be the statistic of the data as they are.
    """
    observed, drawn, exceeding = statistic(0), 0, 0
    for look in _LOOKS:
        values = np.array(thread_map(statistic, draws[drawn:look].tolist()))
        drawn, exceeding = drawn + len(values), exceeding + int((values >= observed - 1e-12).sum())
        if min(bdtr(exceeding, drawn, alpha), bdtrc(exceeding - 1, drawn, alpha)) < _RISK:
            break
    return (1 + exceeding) / (1 + drawn), drawn


def _thinning_stride(variable: Variable) -> int:
    """Find the spacing at which rows are no longer so alike that they would be each other's only neighbours."""
    stride = 1
    while stride < len(variable) // _FEWEST_KEPT and any(
        column[stride:] @ column[:-stride] > _MAX_AUTOCORRELATION * (column @ column) for column in variable.numbers
    ):
        stride += 1 + stride // 8
    return stride


def _neighbour_groups(given: Variable) -> Ints:
    """Give each row the number of its group, which is a few rows that have nearly the same condition."""
    groups = np.zeros(len(given), np.int64) if given.classes is None else given.classes
    while given.numbers and np.bincount(groups).max() >= 2 * _SWAPPED:
        for column in given.numbers:
            ranks = pd.Series(column).groupby(groups).rank(pct=True).to_numpy()
            groups = pd.factorize(2 * groups + ((ranks > 0.5) & (np.bincount(groups)[groups] >= 2 * _SWAPPED)))[0]
    return groups


def _varying_columns(variable: Variable) -> list[Any]:
    """List the columns that are not constant."""
    return [column for column in variable.columns if np.ptp(column)]


def _uniform_ranks(values: Floats | Ints, random: Generator) -> Floats:
    """Give the values' ranks scaled to lie between 0 and 1, with ties in random order."""
    ranks = np.empty(len(values))
    ranks[np.lexsort((random.random(len(values)), values))] = np.arange(len(values)) + random.random(len(values))
    return ranks.clip(0.1, len(values) - 0.1) / len(values)


def _ranked(variable: Variable, random: Generator) -> Variable:
    """Replace a variable's continuous columns by their ranks, and drop the constant ones."""
    numbers = tuple(_uniform_ranks(column, random) for column in variable.numbers if np.ptp(column))
    return Variable(numbers, variable.classes, variable.missing)
