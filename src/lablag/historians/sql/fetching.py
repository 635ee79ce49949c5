"""Fetch a statement's rows as Arrow tables, through any driver."""

import numbers
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

_CELLS_AT_ONCE = 400_000


def fetch_rows(connection: sa.Connection, statement: sa.Select[Any]) -> Iterator[pa.Table]:
    """Yield at least one table, each of bounded size, with the types that its cells have."""
    size = max(1, _CELLS_AT_ONCE // len(statement.selected_columns))
    with connection.execute(statement, execution_options={"yield_per": size}) as result:
        names, empty = list(map(str, result.keys())), True
        for rows in result.partitions(size):
            empty = False
            yield pa.table([_as_array(cells) for cells in zip(*rows, strict=True)], names=names)
        if empty:
            yield pa.table([pa.nulls(0)] * len(names), names=names)


def _as_array(cells: Sequence[Any]) -> pa.Array:
    """Convert one column's cells. Decimals become floats, and anything mixed or unusual becomes text."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {datetime}:
        zoned = next(filter(None, cells)).tzinfo is not None
        return pa.array(cells, pa.timestamp("us", "UTC" if zoned else None))
    if len(kinds) <= 1 and kinds <= {bool, int, float, str, date}:
        return pa.array(cells)
    if all(issubclass(kind, numbers.Real | Decimal) for kind in kinds):
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
