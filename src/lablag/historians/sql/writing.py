"""Add estimates to a table that the plant has made for them. No table is ever created or altered."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import pandas as pd
import sqlalchemy as sa

from lablag._utils.errors import InputError, listed
from lablag.historians.sql.database import SqlDatabase
from lablag.historians.sql.settings import DatabaseSettings
from lablag.historians.sql.source import named_table

KEY = ("sensor", "target", "time")
NEEDED = (*KEY, "estimate", "lower", "upper", "status", "reason", "valid_until")
_TIMES = ("time", "valid_until", "forecast_time", "published")
_MICROSECOND = 1000


class EstimateTable:
    """A table with a row for each estimate. Times are given in nanoseconds, and a column with no zone holds UTC."""

    def __init__(self, settings: DatabaseSettings, name: str) -> None:
        self._database, self._named = SqlDatabase(settings, read_only=False), named_table(name)
        self.address = f"{self._database.name}, table {name!r}"
        self._table: sa.Table | None = None

    def newest(self, sensor: str, target: str) -> int | None:
        """Give the latest time that the newest row of a target may stand for, if it has any."""
        with self._database.transaction() as connection:
            columns = self._columns(connection)
            newest = connection.scalar(sa.select(sa.func.max(columns["time"])).where(_of(columns, sensor, target)))
        return None if newest is None else pd.Timestamp(newest).value + _MICROSECOND - 1

    def write(self, rows: Sequence[Mapping[str, Any]], expiries: Mapping[tuple[str, str, int], int]) -> None:
        """In one transaction, add rows, and then set `valid_until` in the rows with these keys.

        Of each row, it writes the values that the table has a column for.
        """
        with self._database.transaction() as connection:
            columns = self._columns(connection)
            table = columns["time"].table
            if rows:
                written = {name: column for name, column in columns.items() if name in rows[0]}
                cells = [{one.key: _cell(row[name], one) for name, one in written.items()} for row in rows]
                connection.execute(table.insert(), cells)
            for (sensor, target, time), until in expiries.items():
                row = _of(columns, sensor, target) & (columns["time"] == _cell(time, columns["time"]))
                expiry = {columns["valid_until"]: _cell(until, columns["valid_until"])}
                connection.execute(table.update().where(row).values(expiry))

    def check(self) -> bool:
        """Refuse a table that cannot be written, and tell whether the database could say that of the user's rights."""
        with self._database.transaction() as connection:
            columns = self._columns(connection)
            if connection.dialect.name != "postgresql":
                return False
            name = connection.dialect.identifier_preparer.format_table(columns["time"].table)
            rights = {
                "SELECT": sa.func.has_table_privilege(name, "SELECT"),
                "INSERT": sa.func.has_table_privilege(name, "INSERT"),
                "UPDATE (valid_until)": sa.func.has_column_privilege(name, columns["valid_until"].name, "UPDATE"),
            }
            *granted, read_only = connection.execute(
                sa.select(*rights.values(), sa.func.current_setting("transaction_read_only"))
            ).one()
        if lacking := [right for right, has in zip(rights, granted, strict=True) if not has]:
            raise InputError(f"{self.address}: this user lacks {' and '.join(lacking)} on it. Grant that.")
        if read_only == "on":
            raise InputError(f"{self.address}: the database is read-only for this user. Name the primary server.")
        return True

    def close(self) -> None:
        """Disconnect, and forget the table's columns."""
        self._table = None
        self._database.close()

    def _columns(self, connection: sa.Connection) -> dict[str, sa.Column[Any]]:
        """Give the table's columns by their names in lower case, and refuse a table that does not fit."""
        if self._table is None:
            name, schema = self._named.name, self._named.schema
            if not sa.inspect(connection).has_table(name, schema):
                raise InputError(f"{self.address}: there is no such table. Create it as the manual shows.")
            table = sa.Table(name, sa.MetaData(), schema=schema, autoload_with=connection, resolve_fks=False)
            self._refuse_misfit(table)
            self._table = table
        return {column.name.lower(): column for column in self._table.columns}

    def _refuse_misfit(self, table: sa.Table) -> None:
        """Refuse a table that lacks a column, holds times as something else, or would let a row be doubled."""
        columns = {column.name.lower(): column for column in table.columns}
        if lacking := [name for name in NEEDED if name not in columns]:
            raise InputError(f"{self.address}: it has no column {listed(lacking, len(NEEDED))}. Add that.")
        for name in (name for name in _TIMES if name in columns and not isinstance(columns[name].type, sa.DateTime)):
            raise InputError(f"{self.address}: {name!r} holds no timestamps. Change its type.")
        keys = [table.primary_key, *(one for one in table.constraints if isinstance(one, sa.UniqueConstraint))]
        unique = [one.columns for one in keys] + [one.columns for one in table.indexes if one.unique]
        if set(KEY) not in ({column.name.lower() for column in one} for one in unique):
            raise InputError(f"{self.address}: a row could be doubled. Make ({', '.join(KEY)}) its primary key.")


def _of(columns: Mapping[str, sa.Column[Any]], sensor: str, target: str) -> sa.ColumnElement[bool]:
    """Select the rows of one target."""
    return (columns["sensor"] == sensor) & (columns["target"] == target)


def _cell(value: Any, column: sa.Column[Any]) -> datetime | float | str | None:
    """Convert a value to what a column holds. A text that is too long is cut short."""
    if value is not None and isinstance(column.type, sa.DateTime):
        return pd.Timestamp(value, tz="UTC" if column.type.timezone else None).floor("us").to_pydatetime()
    if isinstance(value, str) and isinstance(column.type, sa.String):
        return value[: column.type.length] if column.name.lower() == "reason" else value
    return value if value is None or not isinstance(column.type, sa.Boolean) else bool(value)
