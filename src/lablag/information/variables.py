"""Read arrays and tables as random variables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy import pandas as pd
lazy from pandas.api.types import is_bool_dtype, is_integer_dtype, is_numeric_dtype

from lablag._utils.arrays import Flags, Floats, Ints
from lablag._utils.errors import InputError

type Discrete = bool | Sequence[bool | None] | None
"""Which columns are discrete: all, none, or one entry a column. None leaves it to the dtype."""

MOST_INTEGER_CLASSES = 32  # integers with more values than this are a measurement in whole units
_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "empty")


@dataclass(frozen=True)
class Variable:
    """A random variable's samples: its continuous columns, each row's class, and which rows are missing."""

    numbers: tuple[Floats, ...]
    classes: Ints | None  # one code for all the discrete columns together
    missing: Flags

    @classmethod
    def joined(cls, parts: Sequence[Self], rows: int) -> Self:
        """Join variables of `rows` rows into one, which is missing wherever any of them is."""
        missing, classes = np.zeros(rows, bool), None
        for part in parts:
            missing |= part.missing
            classes = joint_classes(classes, part.classes)
        return cls(tuple(column for part in parts for column in part.numbers), classes, missing)

    @classmethod
    def continuous(cls, values: Floats) -> Self:
        """Make a variable of one continuous column, in which NaN and infinity are missing."""
        # Always a plain copy: Numba compiles again for an array that is read-only or strided.
        values = np.array(values, np.float64)
        return cls((values,), None, ~np.isfinite(values))

    @property
    def columns(self) -> tuple[Floats | Ints, ...]:
        """Give the continuous columns, followed by the class codes if there are any."""
        return self.numbers if self.classes is None else (*self.numbers, self.classes)

    def __len__(self) -> int:
        return len(self.missing)

    def __getitem__(self, rows: Flags | Ints) -> Self:
        classes = None if self.classes is None else self.classes[rows]
        return type(self)(tuple(column[rows] for column in self.numbers), classes, self.missing[rows])


def joint_classes(one: Ints | None, other: Ints | None) -> Ints | None:
    """Give one class code for each pair of codes that occurs. None stands for a variable with no classes."""
    if one is None or other is None:
        return other if one is None else one
    return pd.factorize(one * (other.max(initial=0) + 1) + other)[0]


def read_variable(data: Any, name: str, discrete: Discrete = None, rows: int | None = None) -> Variable:
    """Read any number of columns as one variable, which must have `rows` rows if that is given."""
    columns = [] if data is None and rows is not None else read_columns(data, name, discrete, rows)
    return Variable.joined(columns, len(data) if rows is None else rows)


def read_columns(data: Any, name: str, discrete: Discrete = None, rows: int | None = None) -> list[Variable]:
    """Read each column of the data as a variable of its own."""
    columns = _split_columns(data, name)
    if rows is not None and len(data) != rows:
        raise InputError(f"{name} has {len(data):,} rows where {rows:,} are needed. Rows are paired by position.")
    kinds = [discrete] * len(columns) if not isinstance(discrete, Iterable) else list(discrete)
    if len(kinds) != len(columns):
        raise InputError(f"{name} has {len(columns)} column(s), but {len(kinds)} types are given. Give one for each.")
    return [_read_column(column, name, kind) for column, kind in zip(columns, kinds, strict=True)]


def _split_columns(data: Any, name: str) -> list[Any]:
    """Split a table, array or list into its columns."""
    if isinstance(data, pd.DataFrame):
        return [column for _, column in data.items()]
    if np.ndim(data) not in (1, 2):
        raise InputError(f"{name} must be a column, or a table with a row for each sample.")
    if isinstance(data, np.ma.MaskedArray) or not hasattr(data, "dtype"):
        return _split_columns(pd.DataFrame(data), name)
    return list(np.asarray(data).T) if data.ndim == 2 else [data]


def _read_column(column: Any, name: str, discrete: Any) -> Variable:
    """Read one column as discrete or continuous, by its dtype unless `discrete` says which."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "f" and not discrete:
        return Variable.continuous(column)
    series = pd.Series(column).infer_objects()
    if series.dtype.kind in "mM":
        series = (series - series.min()).dt.total_seconds()
    elif series.dtype == object and pd.api.types.infer_dtype(series) in _NUMBERS:
        series = series.astype("Float64")
    elif series.dtype.kind == "O" and not (discrete or isinstance(series.dtype, pd.CategoricalDtype)):
        numbers = pd.to_numeric(series, errors="coerce")
        # A measurement with status words such as Bad among its readings.
        series = numbers if numbers.nunique() > max(MOST_INTEGER_CLASSES, series.nunique() / 2) else series
    if discrete is None:
        few = is_bool_dtype(series) or (is_integer_dtype(series) and series.nunique() <= MOST_INTEGER_CLASSES)
        discrete = few or not is_numeric_dtype(series)
    if discrete:
        codes = pd.factorize(series)[0]
        return Variable((), codes.clip(0), codes < 0)
    try:
        return Variable.continuous(pd.to_numeric(series).to_numpy(np.float64, na_value=np.nan))
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} holds something that is not a number, so it cannot be continuous.") from error
