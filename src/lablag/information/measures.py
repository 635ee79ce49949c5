"""Entropy and mutual information, in nats. Equation numbers are those of the GIEF paper."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
lazy import pandas as pd

from lablag._utils.arrays import Floats
from lablag._utils.errors import InputError
from lablag._utils.threads import thread_map
from lablag.information.axis import SortedAxis
from lablag.information.duplicates import duplicate_rows, has_ties
from lablag.information.kraskov import JointSpace, KraskovEstimator, digamma_table
from lablag.information.ties import dithered, held_rows, scale_of, shared_holds
from lablag.information.variables import Discrete, Variable, read_columns, read_variable

_VALUES_PER_THREAD = 30_000  # cells


def entropy(x: Any, k: int = 3, *, discrete: Discrete = None) -> float:
    """Estimate the entropy H(X).

    The estimator is the plug-in one for discrete columns (Eq. 6), Kozachenko and Leonenko's for continuous ones (Eq.
    8), and their sum for a mix.

    Parameters
    ----------
    x : array-like of shape (rows,) or (rows, columns)
        The variable. Rows with a missing value are left out.
    k : int, default=3
        The number of neighbours for continuous columns.
    discrete : bool or sequence of bool, optional
        Which columns are discrete: one answer for all, or one for each. By default floats are continuous, and text,
        booleans, categories and integers with up to 32 values are discrete.

    Returns
    -------
    float
        The entropy, in nats. That of a continuous column depends on its unit, and that of a constant or empty one is 0.

    Examples
    --------
    >>> from lablag.information import entropy
    >>> round(entropy(["open", "shut", "open", "shut"]), 3)  # log 2
    0.693
    """
    variable = read_variable(x, "x", discrete)
    return _entropy(variable[~variable.missing], check_k(k))


def conditional_entropy(
    x: Any, given: Any, k: int = 3, *, discrete: Discrete = None, discrete_given: Discrete = None
) -> float:
    """Estimate the conditional entropy H(X | Z), as H(X) - I(X; Z) (Eq. 11).

    Parameters
    ----------
    x : array-like of shape (rows,) or (rows, columns)
        The variable.
    given : array-like of shape (rows,) or (rows, columns)
        The condition Z. Rows are paired by position, and only those that have both variables are used.
    k : int, default=3
        The number of neighbours for continuous columns.
    discrete, discrete_given : bool or sequence of bool, optional
        Which columns of each variable are discrete: one answer for all, or one for each. By default floats are
        continuous, and text, booleans, categories and integers with up to 32 values are discrete.

    Returns
    -------
    float
        The conditional entropy, in nats.

    Examples
    --------
    >>> from lablag.information import conditional_entropy
    >>> round(conditional_entropy(["a", "b", "c", "d"] * 5, given=["low", "low", "high", "high"] * 5), 3)  # log 2
    0.693
    """
    own = read_variable(x, "x", discrete)
    condition = read_variable(given, "given", discrete_given, len(own))
    rows = ~(own.missing | condition.missing)
    information = raw_scores([own], condition, Variable.joined([], len(own)), check_k(k))[0]
    difference = _entropy(own[rows], check_k(k)) - max(information, 0.0)
    return float(difference if own.numbers else max(difference, 0.0))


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
    """Estimate the mutual information I(X; Y), or I(X; Y | Z) if a condition is given.

    The estimator is Kraskov's for continuous variables (Eq. 9), Ross's for a mix (Eq. 10), and the plug-in one for
    discrete variables.

    Parameters
    ----------
    x, y : array-like of shape (rows,) or (rows, columns)
        The two variables. Rows are paired by position, and those with a missing value are left out.
    given : array-like of shape (rows,) or (rows, columns), optional
        The condition.
    k : int, default=3
        The number of neighbours for continuous columns.
    discrete_x, discrete_y, discrete_given : bool or sequence of bool, optional
        Which columns of each variable are discrete: one answer for all, or one for each. By default floats are
        continuous, and text, booleans, categories and integers with up to 32 values are discrete.

    Returns
    -------
    float
        The mutual information, in nats. It is never below 0.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.information import mutual_information
    >>> x, z, noise = np.random.default_rng(0).normal(size=(3, 2000))
    >>> mutual_information(x, x + z) > 0.25
    True
    >>> mutual_information(x + z, noise + z, given=z) < 0.05
    True
    """
    own = read_variable(x, "x", discrete_x)
    other, condition = read_y_and_condition(y, given, discrete_y, discrete_given, len(own))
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
    """Estimate the mutual information of each column of X with y, on all cores.

    Parameters
    ----------
    X : array-like of shape (rows, columns)
        The columns to score. Each uses the rows that it, y and the condition all have.
    y : array-like of shape (rows,) or (rows, columns)
        The target. Rows are paired by position.
    given : array-like of shape (rows,) or (rows, columns), optional
        The condition.
    k : int, default=3
        The number of neighbours for continuous columns.
    discrete_x, discrete_y, discrete_given : bool or sequence of bool, optional
        Which columns of each variable are discrete: one answer for all, or one for each. By default floats are
        continuous, and text, booleans, categories and integers with up to 32 values are discrete.

    Returns
    -------
    Series or ndarray of shape (columns,)
        Each column's mutual information, in nats. A DataFrame gives a Series, and anything else an array.

    Examples
    --------
    >>> import numpy as np
    >>> from lablag.information import mutual_information_scores
    >>> x, z, noise = np.random.default_rng(0).normal(size=(3, 2000))
    >>> scores = mutual_information_scores(np.column_stack([x, z]), x**2 + noise)
    >>> (scores > 0.1).tolist()
    [True, False]
    """
    columns = read_columns(X, "X", discrete_x)
    other, condition = read_y_and_condition(y, given, discrete_y, discrete_given, len(X))
    scores = raw_scores(columns, other, condition, check_k(k)).clip(0)
    return pd.Series(scores, X.columns) if isinstance(X, pd.DataFrame) else scores


def read_y_and_condition(
    y: Any, given: Any, discrete_y: Discrete, discrete_given: Discrete, rows: int
) -> tuple[Variable, Variable]:
    """Read the arguments `y` and `given` as variables of `rows` rows."""
    if y is None:
        raise InputError("y must be a column, or a table with a row for each sample.")
    return read_variable(y, "y", discrete_y, rows), read_variable(given, "given", discrete_given, rows)


def check_k(k: int) -> int:
    """Check that the number of neighbours is a whole number of 1 or more, and give it."""
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k, the number of neighbours, must be a whole number of 1 or more, not {k!r}.")
    return int(k)


def raw_scores(columns: Sequence[Variable], y: Variable, given: Variable, k: int) -> Floats:
    """Estimate each column's mutual information with y given the condition, without clipping at zero.

    Each estimate uses the rows that its own column, y and the condition all have.
    """
    known = ~(y.missing | given.missing)
    complete, y, given = known.all(), y[known], given[known]
    y_held, may_have_copies = held_rows(y), has_ties(y) and has_ties(given)
    shared = None if all(column.missing.any() for column in columns) and complete else KraskovEstimator(y, given, k)

    def score(column: Variable) -> float:
        """Estimate one column's information, leaving out missing, held and duplicate rows."""
        x, own_y, own_given, held = column if complete else column[known], y, given, y_held
        if np.count_nonzero(x.missing):
            x, own_y, own_given = x[~x.missing], y[~x.missing], given[~x.missing]
            held = held_rows(own_y)
        if (holds := shared_holds(x, own_y, held)) is not None:
            x, own_y, own_given = x[~holds], own_y[~holds], own_given[~holds]
        if may_have_copies and (duplicates := duplicate_rows(Variable.joined([x, own_y, own_given], len(x)))).any():
            x, own_y, own_given = x[~duplicates], own_y[~duplicates], own_given[~duplicates]
        return (shared if shared and own_y is y else KraskovEstimator(own_y, own_given, k)).information(x)

    size = -(-_VALUES_PER_THREAD // max(len(y), 1))
    batches = [columns[start : start + size] for start in range(0, len(columns), size)]
    return np.array([value for batch in thread_map(lambda batch: list(map(score, batch)), batches) for value in batch])


def _entropy(variable: Variable, k: int) -> float:
    """Estimate the entropy of a variable with no missing rows, as that of its classes plus that within them."""
    if len(variable) < 2:
        return 0.0
    of_classes = float(np.log(len(variable) / JointSpace((), variable.classes, len(variable)).class_sizes()).mean())
    unsorted = tuple(column for column in variable.numbers if np.ptp(column) < np.abs(np.diff(column)).sum() / 1.001)
    variable = variable[~held_rows(Variable(unsorted, None, variable.missing))]
    variable = variable[~duplicate_rows(variable)]
    columns = [(dithered(column, place), scale_of(column)) for place, column in enumerate(variable.numbers)]
    axes = tuple(SortedAxis.of((column - centre) / scale) for column, (centre, scale) in columns if scale)
    if not axes:
        return of_classes
    space, psi = JointSpace(axes, variable.classes, len(variable)), digamma_table(len(variable))
    radii = space.radii(k)
    sizes = space.class_sizes()[radii > 0]
    terms = psi[sizes] - psi[np.minimum(sizes - 1, k)] + len(axes) * np.log(2 * radii[radii > 0])
    of_scales = sum(np.log(scale) for _, (_, scale) in columns if scale)
    return of_classes + float(terms.sum() / max(len(terms), 1) + of_scales)
