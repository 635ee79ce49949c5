"""Compare a column of times with a bound, whether it holds stamps, dates, ISO text or epoch numbers."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from lablag._utils.arrays import Times
from lablag._utils.errors import InputError

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([ T])\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?")
_EPOCH_UNITS = (10**9, 10**6, 10**3, 1)  # in nanoseconds
_EPOCH_RANGE = (1e17, 7e18)  # from 1973 on
_MARGIN = 10**9  # since a database may round what it compares


@dataclass(frozen=True)
class ColumnClock:
    """How a column holds its times. Those with a zone, and epoch numbers, are counted in UTC."""

    name: str
    zoned: bool
    separator: str | None = None  # between date and time, if they are text
    unit: int | None = None  # of epoch numbers, in nanoseconds

    @classmethod
    def of(cls, cells: pa.ChunkedArray, name: str, source: str) -> ColumnClock:
        """Find how times are held, from a column's first cells."""
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            return cls(name, bool(getattr(cells.type, "tz", None)))
        first: Any = next(iter(cells.drop_null().to_pylist()), "2000-01-01")
        if isinstance(first, str) and (iso := _ISO.fullmatch(first)):
            return cls(name, bool(iso[2]), iso[1] or " ")
        for unit in _EPOCH_UNITS if isinstance(first, int | float) else ():
            if _EPOCH_RANGE[0] < first * unit < _EPOCH_RANGE[1]:
                return cls(name, True, unit=unit)
        raise InputError(
            f"{source}: {name!r} holds {str(first)[:40]!r}, which is no timestamp, ISO 8601 text or epoch number. Name "
            "another column with --time-column, or give a --query that converts this one."
        )

    def stamps(self, rows: pa.Table) -> Times:
        """Give the times of some rows, in nanoseconds."""
        cells = rows[self.name]
        if self.unit:
            return (cells.to_numpy() * self.unit).astype(np.int64)
        try:
            return pc.cast(cells, pa.timestamp("ns", "UTC" if self.zoned else None)).to_numpy().view(np.int64)
        except pa.ArrowException as error:
            raise InputError(f"{self.name!r} holds times of several forms ({error}). Give them all one.") from None

    def moment(self, time: int) -> datetime:
        """Make a time into a parameter. It is rounded up, which keeps its order with any stamp in microseconds."""
        return pd.Timestamp(time, tz="UTC" if self.zoned else None).ceil("us").to_pydatetime()

    def comparable(self, column: sa.ColumnElement[Any], dialect: str) -> sa.ColumnElement[Any]:
        """Make the column into an expression that sorts as time does."""
        if not self.separator:
            return column
        return sa.func.julianday(column) if dialect == "sqlite" else sa.cast(column, sa.DateTime(self.zoned))

    def bound(self, time: int, dialect: str, side: int = 0) -> sa.ColumnElement[Any]:
        """Make a time into a parameter for `comparable`. It errs towards `side` if the comparison is not exact."""
        if self.unit:
            return sa.literal((time + side * _MARGIN) // self.unit, sa.BigInteger)
        if self.separator and dialect == "sqlite":
            return sa.func.julianday(self.moment(time + side * _MARGIN).isoformat())
        return sa.literal(self.moment(time), sa.DateTime(self.zoned))
