"""A test of independence, plain or conditional, that holds on time series and on independent rows alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import bdtr, bdtrc

from lablag._utils.arrays import Floats, Ints
from lablag._utils.errors import InputError
from lablag._utils.threads import one_blas_thread, thread_map
from lablag.information.copies import copied_rows
from lablag.information.kraskov import Reference
from lablag.information.measures import raw_scores, read_others
from lablag.information.remainders import designs, remainder, standard_columns
from lablag.information.variables import Discrete, Variable, read_variable

_LOOKS = (19, 49, 99, 199, 399, 999)  # surrogates drawn by each look at the count
_RISK = 1e-4  # at each look, that drawing all of them would give the other answer
_FEWEST_ROWS = 8
_FEWEST_KEPT = 50
_ALIKE = 0.7  # autocorrelation
_SWAPPED = 4  # the fewest rows in a group


@dataclass(frozen=True)
class Independence:
    p_value: float  # small if there is a dependence; never below 1 / (1 + surrogates)
    dependent: bool  # whether p_value is at most alpha
    information: float  # as `mutual_information` gives it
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
    """Test whether X and Y are independent, or independent given a condition. Inputs are as for `mutual_information`.

    Surrogates rotate X in time, which keeps its autocorrelation. With a condition, X and Y are first replaced by
    what it leaves of them, so that rotating keeps their links to it. `ordered=False` shuffles instead: use it only
    for independent rows that were sorted. Drawing stops once it is clear on which side of `alpha` the p-value lies.
    """
    if not 0.002 <= alpha < 1:
        raise InputError(f"alpha must be from 0.002, the least that {_LOOKS[-1]} surrogates can show, to 1.")
    own = read_variable(x, "x", discrete_x)
    other, condition = read_others(y, given, discrete_y, discrete_given, len(own))
    information = max(float(raw_scores([own], other, condition, 3)[0]), 0.0)
    rows, random = np.flatnonzero(~(own.missing | other.missing | condition.missing)), np.random.default_rng(seed)
    rows = rows[~copied_rows(Variable.joined([own, other, condition], len(own))[rows])]
    rows = rows if ordered else random.permutation(rows)
    own, other, condition = own[rows], other[rows], condition[rows]
    if len(rows) < _FEWEST_ROWS or not (_columns(own) and _columns(other)):
        return Independence(1.0, False, 0.0, 0)
    with one_blas_thread():
        test = _conditional if _columns(condition) else _plain
        p_value, drawn = test(own, other, condition, random, alpha)
    return Independence(p_value, p_value <= alpha, information, drawn)


def _plain(x: Variable, y: Variable, nothing: Variable, random: Generator, alpha: float) -> tuple[float, int]:
    x, rows = _ranked(x, random), np.arange(len(x))
    reference = Reference(_ranked(y, random), nothing, _neighbours(len(x)))
    return _sequentially(lambda shift: reference.information(x[rows - shift]), _shifts(len(x), random), alpha)


def _conditional(x: Variable, y: Variable, given: Variable, random: Generator, alpha: float) -> tuple[float, int]:
    """Rotating remainders copes with autocorrelation, and swapping X with what regression misses. Both must reject."""
    functions = designs(given)
    x_left, y_left = (
        Variable(tuple(remainder(column, functions) for column in standard_columns(one, role)), None, one.missing)
        for role, one in enumerate((x, y))
    )
    kept = np.arange(0, len(x), min(_stride(x_left), _stride(y_left)))
    x, y, x_left, y_left, given = (_ranked(one, random) for one in (x, y, x_left, y_left, given))
    of_left, of_own = (Reference(one[kept], given[kept], _neighbours(len(kept))) for one in (y_left, y))
    shifts = _shifts(len(x), random)
    p_value, drawn = _sequentially(lambda shift: of_left.information(x_left[kept - shift]), shifts, alpha)
    if p_value > alpha:
        return p_value, drawn
    groups = _alike(given[kept])

    def swapped(seed: int) -> float:
        rows, turns = np.empty_like(kept), np.random.default_rng(seed).random(len(kept)) * (seed > 0)
        rows[groups.argsort(kind="stable")] = kept[(groups + turns).argsort(kind="stable")]
        return of_own.information(x[rows])

    second, more = _sequentially(swapped, random.integers(1, 2**62, _LOOKS[-1]), alpha)
    return max(p_value, second), drawn + more


def _neighbours(rows: int) -> int:
    """More than an estimate wants: a test gains from less variance, and surrogates have the same bias."""
    return min(max(rows // 30, 3), 12)


def _shifts(count: int, random: Generator) -> Ints:
    return random.permutation(count - 1) + 1


def _sequentially(statistic: Callable[[int], float], draws: Ints, alpha: float) -> tuple[float, int]:
    """The p-value, and how many of `draws` it took. A draw of 0 leaves the data as they are."""
    observed, drawn, beaten = statistic(0), 0, 0
    for look in _LOOKS:
        values = np.array(thread_map(statistic, draws[drawn:look].tolist()))
        drawn, beaten = drawn + len(values), beaten + int((values >= observed - 1e-12).sum())
        if min(bdtr(beaten, drawn, alpha), bdtrc(beaten - 1, drawn, alpha)) < _RISK:
            break
    return (1 + beaten) / (1 + drawn), drawn


def _stride(variable: Variable) -> int:
    """Rows closer than this are so alike that they would be each other's only neighbours."""
    stride = 1
    while stride < len(variable) // _FEWEST_KEPT and any(
        column[stride:] @ column[:-stride] > _ALIKE * (column @ column) for column in variable.numbers
    ):
        stride += 1 + stride // 8
    return stride


def _alike(given: Variable) -> Ints:
    """A group for each row: a few rows that have nearly the same condition."""
    groups = np.zeros(len(given), np.int64) if given.classes is None else given.classes
    while given.numbers and np.bincount(groups).max() >= 2 * _SWAPPED:
        for column in given.numbers:
            ranks = pd.Series(column).groupby(groups).rank(pct=True).to_numpy()
            groups = pd.factorize(2 * groups + ((ranks > 0.5) & (np.bincount(groups)[groups] >= 2 * _SWAPPED)))[0]
    return groups


def _columns(variable: Variable) -> list[Any]:
    """Those that vary."""
    return [column for column in variable.columns if np.ptp(column)]


def _uniform(values: Floats | Ints, random: Generator) -> Floats:
    """Ranks between 0 and 1, with ties in random order."""
    ranks = np.empty(len(values))
    ranks[np.lexsort((random.random(len(values)), values))] = np.arange(len(values)) + random.random(len(values))
    return ranks.clip(0.1, len(values) - 0.1) / len(values)


def _ranked(variable: Variable, random: Generator) -> Variable:
    numbers = tuple(_uniform(column, random) for column in variable.numbers if np.ptp(column))
    return Variable(numbers, variable.classes, variable.missing)
