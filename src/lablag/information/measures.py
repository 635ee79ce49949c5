"""Entropy and mutual information, in nats. Equation numbers are those of the GIEF paper."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError
from lablag._utils.threads import thread_map
from lablag.information.axis import Axis
from lablag.information.copies import copied_rows, has_ties
from lablag.information.kraskov import Reference, Space, digamma_table
from lablag.information.ties import dithered, held_rows, scale_of, shared_holds
from lablag.information.variables import Discrete, Variable, read_columns, read_variable

_WORTH_A_THREAD = 30_000  # cells


def entropy(x: Any, k: int = 3, *, discrete: Discrete = None) -> float:
    """H(X): plug-in if discrete (Eq. 6), Kozachenko-Leonenko if continuous (Eq. 8), and their sum if mixed.

    A continuous column's entropy depends on its unit. A constant or empty column has 0.
    """
    variable = read_variable(x, "x", discrete)
    return _entropy(variable[~variable.missing], check_k(k))


def conditional_entropy(
    x: Any, given: Any, k: int = 3, *, discrete: Discrete = None, discrete_given: Discrete = None
) -> float:
    """H(X | Z) = H(X) - I(X; Z) (Eq. 11), on the rows that have both."""
    own = read_variable(x, "x", discrete)
    condition = read_variable(given, "given", discrete_given, len(own))
    rows = ~(own.missing | condition.missing)
    left = _entropy(own[rows], check_k(k)) - max(raw_scores([own], condition, Variable.joined([], len(own)), k)[0], 0.0)
    return float(left if own.numbers else max(left, 0.0))


def mutual_information(
    x: Any,
    y: Any,
    given: Any = None,
    k: int = 3,
    *,
    discrete_x: Discrete = None,
    discrete_y: Discrete = None,
    discrete_given: Discrete = None,
) -> float:
    """I(X; Y), or I(X; Y | given). Each may have one column or several, and rows are paired by position.

    Floats are continuous. Text, booleans, categories and integers with up to 32 values are discrete. A `discrete_`
    argument overrides that, for all of a variable's columns or as a list with an entry for each.
    """
    own = read_variable(x, "x", discrete_x)
    other, condition = read_others(y, given, discrete_y, discrete_given, len(own))
    return max(float(raw_scores([own], other, condition, check_k(k))[0]), 0.0)


def mutual_information_scores(
    X: Any,
    y: Any,
    given: Any = None,
    k: int = 3,
    *,
    discrete_x: Discrete = None,
    discrete_y: Discrete = None,
    discrete_given: Discrete = None,
) -> "Floats | pd.Series[float]":
    """`mutual_information` for each column of X, on all cores. A DataFrame gives a Series, and an array an array."""
    columns = read_columns(X, "X", discrete_x)
    scores = raw_scores(columns, *read_others(y, given, discrete_y, discrete_given, len(X)), check_k(k)).clip(0)
    return pd.Series(scores, X.columns) if isinstance(X, pd.DataFrame) else scores


def read_others(
    y: Any, given: Any, discrete_y: Discrete, discrete_given: Discrete, rows: int
) -> tuple[Variable, Variable]:
    if y is None:
        raise InputError("y must be a column, or a table with a row for each sample.")
    return read_variable(y, "y", discrete_y, rows), read_variable(given, "given", discrete_given, rows)


def check_k(k: int) -> int:
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k, the number of neighbours, must be a whole number of 1 or more, not {k!r}.")
    return int(k)


def raw_scores(columns: Sequence[Variable], y: Variable, given: Variable, k: int) -> Floats:
    """Estimates that may be below zero. Each uses the rows that its own column, y and the condition all have."""
    known = ~(y.missing | given.missing)
    complete, y, given = known.all(), y[known], given[known]
    y_held, may_have_copies = held_rows(y), has_ties(y) and has_ties(given)
    shared = None if all(column.missing.any() for column in columns) and complete else Reference(y, given, k)

    def score(column: Variable) -> float:
        x, own_y, own_given, held = column if complete else column[known], y, given, y_held
        if np.count_nonzero(x.missing):
            x, own_y, own_given = x[~x.missing], y[~x.missing], given[~x.missing]
            held = held_rows(own_y)
        if (holds := shared_holds(x, own_y, held)) is not None:
            x, own_y, own_given = x[~holds], own_y[~holds], own_given[~holds]
        if may_have_copies and (copies := copied_rows(Variable.joined([x, own_y, own_given], len(x)))).any():
            x, own_y, own_given = x[~copies], own_y[~copies], own_given[~copies]
        return (shared if shared and own_y is y else Reference(own_y, own_given, k)).information(x)

    size = -(-_WORTH_A_THREAD // max(len(y), 1))
    batches = [columns[start : start + size] for start in range(0, len(columns), size)]
    return np.array([value for batch in thread_map(lambda batch: list(map(score, batch)), batches) for value in batch])


def _entropy(variable: Variable, k: int) -> float:
    if len(variable) < 2:
        return 0.0
    of_classes = float(np.log(len(variable) / Space((), variable.classes, len(variable)).class_sizes()).mean())
    unsorted = tuple(column for column in variable.numbers if np.ptp(column) < np.abs(np.diff(column)).sum() / 1.001)
    variable = variable[~held_rows(Variable(unsorted, None, variable.missing))]
    variable = variable[~copied_rows(variable)]
    columns = [(dithered(column, place), scale_of(column)) for place, column in enumerate(variable.numbers)]
    axes = tuple(Axis.of((column - centre) / scale) for column, (centre, scale) in columns if scale)
    if not axes:
        return of_classes
    space, psi = Space(axes, variable.classes, len(variable)), digamma_table(len(variable))
    radii = space.radii(k)
    sizes = space.class_sizes()[radii > 0]
    terms = psi[sizes] - psi[np.minimum(sizes - 1, k)] + len(axes) * np.log(2 * radii[radii > 0])
    return of_classes + float(
        terms.sum() / max(len(terms), 1) + sum(np.log(scale) for _, (_, scale) in columns if scale)
    )
