"""A table or a query as a source of history."""

import csv
import re
import zlib
from collections.abc import Generator, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import sqlalchemy as sa

from lablag._utils.arrays import Times
from lablag._utils.errors import InputError, listed
from lablag.historians.newest import NO_VALUE, newest_values
from lablag.historians.source import PresentValue, SourceTag
from lablag.historians.sql import postgresql
from lablag.historians.sql.clocks import ColumnClock
from lablag.historians.sql.database import SqlDatabase
from lablag.historians.sql.fetching import fetch_rows
from lablag.historians.sql.layout import TableLayout, find_layout
from lablag.historians.sql.settings import SqlSettings
from lablag.historians.tables import ALL_TIME, DayDigest, Span, TableSource, joined, on_clock, within

_HEAD_ROWS = 200


def named_table(name: str, *columns: sa.ColumnClause[Any]) -> sa.TableClause:
    """Make a table from a name such as plant.readings. A part with a dot in it stands in double quotes."""
    *schema, table = next(csv.reader([name], delimiter="."))
    return sa.table(table, *columns, schema=".".join(schema) or None)


class SqlSource(TableSource):
    """A table or a query of a database, wide or long. Its rows keep all their columns and types."""

    settings_type = SqlSettings

    def __init__(self, settings: SqlSettings) -> None:
        self.settings, self.database = settings, SqlDatabase(settings)
        self._dialect = self.database.engine.dialect.name
        self._copies = self.database.engine.dialect.driver == "psycopg"
        self._name = f"{self.database.name}, {f'table {settings.table!r}' if settings.table else 'the query'}"
        self._types: dict[str, pa.DataType | None] = {}

    @cached_property
    def layout(self) -> TableLayout:
        """Its columns and their roles."""
        return find_layout(self._head, self._name, self.settings.time_column, self.settings.tag_column)

    @cached_property
    def clock(self) -> ColumnClock:
        """How its time column holds times."""
        return ColumnClock.of(self._head[self.layout.time], self.layout.time, self._name)

    @property
    def is_long(self) -> bool:
        return self.layout.tag is not None

    @property
    def is_zoned(self) -> bool:
        return self.clock.zoned

    def own_time(self, moment: pd.Timestamp) -> int:
        return on_clock(moment, self.settings.timezone, zoned=self.is_zoned)

    def stamps(self, rows: pa.Table) -> Times:
        return self.clock.stamps(rows)

    def all_tags(self) -> list[SourceTag]:
        layout = self.layout
        if layout.tag is None:
            return [SourceTag(name) for name in layout.wide_tags]
        tag: sa.ColumnElement[Any] = sa.column(layout.tag)
        about = [sa.func.max(sa.column(name)) if name else sa.null() for name in (layout.unit, layout.description)]
        statement = sa.select(tag, *about).select_from(self._rows(ALL_TIME)).where(tag.is_not(None)).group_by(tag)
        with self.database.transaction() as connection:
            found = connection.execute(statement.order_by(tag)).all()
        return [SourceTag(str(name), str(unit or ""), str(description or "")) for name, unit, description in found]

    def rows(self, tags: Sequence[str], scope: Span, spans: Sequence[Span]) -> Generator[pa.Table]:
        for rows in filter(len, self._fetch(self._select(tags, scope, spans))):
            exact = not (self.clock.unit or self.clock.separator)
            yield from filter(len, [rows if exact else rows.filter(within(self.stamps(rows), spans))])

    def digests(self, tags: Sequence[str], scope: Span) -> dict[int, DayDigest]:
        statement, clock = self._select(tags, scope, [scope]), self.clock
        if not self._copies or clock.unit or (self.database.engine.dialect.server_version_info or ()) < (14,):
            return super().digests(tags, scope)
        time = sa.cast(self._time, sa.DateTime(clock.zoned))
        with self.database.transaction() as connection:
            days = postgresql.server_digests(connection, statement, time, clock.bound(ALL_TIME.since, self._dialect))
        names = zlib.crc32(repr(statement.selected_columns.keys()).encode())
        return {day: DayDigest(rows, f"{names}:{checksum}") for day, (rows, checksum) in days.items()}

    def standing(self, tags: Sequence[str], at: pd.Timestamp) -> pa.Table:
        return self._last_rows(tags, Span(ALL_TIME.since, self.own_time(at)))

    def present(self, tags: Sequence[str]) -> dict[str, PresentValue]:
        found = dict.fromkeys(tags, NO_VALUE)
        columns = {"time_column": self.layout.time, "tag_column": self.layout.tag}
        # In a wide table, one tag's last row may hold an older value of another.
        for names in [list(found)] if self.is_long else [[name] for name in found if name in self.layout.columns]:
            if names:
                found |= newest_values(self._last_rows(names, ALL_TIME), names, self.settings.timezone, columns)
        return found

    def remarks(self, scope: Span) -> list[str]:
        statement = sa.select(sa.func.count()).select_from(self._rows(scope)).where(self._time.is_(None))
        with self.database.transaction() as connection:
            count = connection.execute(statement).scalar_one()
        return [f"{count:,} row(s) have no time in {self.layout.time!r}, and are left out."] if count else []

    def close(self) -> None:
        self.database.close()

    @cached_property
    def _head(self) -> pa.Table:
        """Its first rows."""
        rows = self._rows(ALL_TIME, ColumnClock("", zoned=False))
        everything: sa.Select[Any] = sa.select(sa.literal_column("*")).select_from(rows)
        with self.database.transaction() as connection:
            names = list(connection.execute(everything.limit(0)).keys())
            if repeated := {name for name in names if names.count(name) > 1}:
                raise InputError(f"{self._name}: several columns are called {listed(repeated)}. Rename them with AS.")
            if self._copies:
                self._types = postgresql.column_types(connection, everything)
        return joined(list(self._fetch(everything.with_only_columns(*map(self._plain, names)).limit(_HEAD_ROWS))))

    @property
    def _time(self) -> sa.ColumnElement[Any]:
        """The time column, as an expression to compare and sort by."""
        return self.clock.comparable(sa.column(self.layout.time), self._dialect)

    def _plain(self, name: str) -> sa.ColumnElement[Any]:
        """Select a column in a form that can be fetched."""
        return postgresql.plain_column(name, self._types[name]) if self._copies else sa.column(name)

    def _rows(self, scope: Span, clock: ColumnClock | None = None) -> sa.FromClause:
        """Give the table, or the query with its :since and :until bound."""
        if self.settings.table:
            return named_table(self.settings.table)
        # The new line ends a comment on the last one.
        query = sa.text(re.sub(r"[;\s]+$", "", self.settings.query or "") + "\n")
        wanted, clock = query.compile().params.keys(), clock or self.clock
        if unknown := wanted - {"since", "until"}:
            raise InputError(
                f"{self._name}: it may use :since and :until, but not :{min(unknown)}. Write a plain colon as \\:."
            )
        bounds: dict[str, Any] = {"since": clock.moment(scope.since)}
        bounds["until"] = clock.moment(scope.until)
        if self._dialect == "sqlite":
            bounds = {name: moment.isoformat(clock.separator or " ") for name, moment in bounds.items()}
        return query.bindparams(**{name: bounds[name] for name in wanted}).columns().subquery("given")

    def _select(self, tags: Sequence[str], scope: Span, spans: Sequence[Span]) -> sa.Select[Any]:
        """Select some tags' rows in some spans of time."""
        layout, clock, dialect = self.layout, self.clock, self._dialect
        during = (
            (self._time >= clock.bound(since, dialect, -1)) & (self._time < clock.bound(until, dialect, 1))
            for since, until in spans
        )
        names = layout.columns_for(list(tags))
        columns = (
            sa.column(name) if name == layout.time and not clock.separator else self._plain(name) for name in names
        )
        statement = sa.select(*columns).select_from(self._rows(scope)).where(sa.or_(*during))
        if layout.tag and tags:
            tag: sa.ColumnElement[Any] = sa.column(layout.tag)
            if not pa.types.is_string(self._types.get(layout.tag, self._head[layout.tag].type) or pa.null()):
                tag = sa.cast(tag, sa.String(400))
            statement = statement.where(tag.in_(tags))
        return statement

    def _fetch(self, statement: sa.Select[Any]) -> Iterator[pa.Table]:
        """Yield at least one table of a statement's rows."""
        with self.database.transaction() as connection:
            if self._copies:
                names = statement.selected_columns.keys()
                schema = pa.schema((name, self._types[name] or pa.string()) for name in names)
                yield from postgresql.copy_rows(connection, statement, schema)
            else:
                yield from fetch_rows(connection, statement)

    def _last_rows(self, tags: Sequence[str], scope: Span) -> pa.Table:
        """Fetch the last row of each tag, oldest first. One statement for each lets an index find it at once."""
        layout, last = self.layout, list[pa.Table]()
        columns = list(map(self._plain, layout.columns_for(list(tags))))
        for name in tags or [tag.name for tag in self.all_tags()]:
            statement = self._select([name], scope, [scope]).with_only_columns(*columns)
            if self.clock.unit or self.clock.separator:
                statement = statement.where(self._time < self.clock.bound(scope.until, self._dialect))
            if not layout.tag:
                statement = statement.where(sa.column(name).is_not(None))
            last += self._fetch(statement.order_by(self._time.desc()).limit(1))
        rows = joined(last or [self._head[:0]])
        if len(rows) and not layout.tag:  # tags share rows
            rows = rows.take(np.unique(self.stamps(rows), return_index=True)[1])
        return rows.take(self.stamps(rows).argsort(kind="stable")) if len(rows) else rows
