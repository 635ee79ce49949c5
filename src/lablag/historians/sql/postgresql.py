"""What PostgreSQL does faster than through a cursor: COPY to Arrow, and digests on the server."""

import selectors
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import pandas as pd
import psycopg
import pyarrow as pa
import sqlalchemy as sa
from psycopg import pq
from pyarrow import csv

from lablag.historians.tables import DayDigest

_TYPES = {
    "bool": pa.bool_(),
    **dict.fromkeys(("int2", "int4", "int8"), pa.int64()),
    **dict.fromkeys(("float4", "float8", "numeric"), pa.float64()),
    **dict.fromkeys(("text", "varchar"), pa.string()),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_BY_OID = {psycopg.postgres.types[name].oid: kind for name, kind in _TYPES.items()}
_BYTES_AT_ONCE = 8 << 20
# These keep rows in their stored order, which tells apart the hours that repeat when summer time ends.
_FOR_COPY = "SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers_per_gather = 0"


def column_types(connection: sa.Connection, statement: sa.Select[Any]) -> dict[str, pa.DataType | None]:
    """Give the Arrow type of each of a statement's columns, or None for one that must be cast to text."""
    with connection.execute(statement.limit(0)) as result:
        return {column[0]: _BY_OID.get(column[1]) for column in result.cursor.description}


def plain_column(name: str, kind: pa.DataType | None) -> sa.ColumnElement[Any]:
    """Make a column one that Arrow can parse and the server can hash. An infinite time is no time."""
    column: sa.ColumnElement[Any] = sa.column(name)
    if kind is None:
        return sa.cast(column, sa.Text).label(name)
    return sa.case((sa.func.isfinite(column), column)).label(name) if pa.types.is_temporal(kind) else column


def copy_rows(connection: sa.Connection, statement: sa.Select[Any], schema: pa.Schema) -> Iterator[pa.Table]:
    """Yield at least one table of a statement's rows, each of bounded size."""
    connection.exec_driver_sql(_FOR_COPY)
    driver: Any = connection.connection.driver_connection
    compiled = statement.compile(connection, compile_kwargs={"render_postcompile": True})
    # COPY takes no parameters on the server, so the driver binds them.
    copy = psycopg.ClientCursor(driver).mogrify(f"COPY ({compiled}) TO STDOUT (FORMAT csv)", compiled.params)
    reading = csv.ReadOptions(column_names=schema.names, use_threads=False, block_size=1 << 30)
    parsing = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    converting = csv.ConvertOptions(
        column_types=schema,
        null_values=[""],
        true_values=["t"],
        false_values=["f"],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    try:
        for lines in _copied_lines(driver.pgconn, copy.encode()):
            yield csv.read_csv(pa.py_buffer(lines), reading, parsing, converting) if lines else schema.empty_table()
    except BaseException:
        connection.invalidate()  # it may be in the middle of the COPY
        raise


def _copied_lines(server: pq.abc.PGconn, copy: bytes) -> Iterator[bytearray]:
    """Run a COPY, and yield its lines in large blocks. psycopg's own loop takes several times as long over each."""
    with selectors.DefaultSelector() as selector:
        selector.register(server.socket, selectors.EVENT_READ)

        def receive() -> None:
            """Wait for the server, in a way that Ctrl-C can end."""
            server.flush()
            selector.select(0.1)
            server.consume_input()

        def check_result() -> None:
            """Take the next result, and raise its error if it is one."""
            while server.is_busy():
                receive()
            if (result := server.get_result()) and result.status == pq.ExecStatus.FATAL_ERROR:
                raise psycopg.OperationalError(result.get_error_message(), info=result)

        server.send_query_params(copy, None)  # unlike send_query, this refuses a second statement
        check_result()
        lines, next_line = bytearray(), server.get_copy_data
        while True:
            size, line = next_line(1)
            if size > 0:
                lines += line
            elif size < 0:
                break
            elif len(lines) > _BYTES_AT_ONCE:
                yield lines
                lines = bytearray()
            else:
                receive()
        check_result()
        check_result()
        yield lines


def server_digests(
    connection: sa.Connection, statement: sa.Select[Any], time: sa.ColumnElement[Any], midnight: sa.ColumnElement[Any]
) -> dict[int, DayDigest]:
    """Digest a statement's rows for each day, in one scan. It needs PostgreSQL 14."""
    columns = statement.selected_columns
    # A record's hash is linear in its fields, so a sum of those alone would miss two rows that swap values.
    checksum = sa.func.hashint8extended(sa.func.hash_record_extended(sa.func.row(*columns), 0), 0)
    day = sa.func.date_bin(timedelta(days=1), time, midnight)
    by_day = statement.with_only_columns(day, sa.func.count(), sa.func.sum(checksum)).group_by(sa.text("1"))
    connection.exec_driver_sql("SET LOCAL enable_sort = off")  # the planner cannot know how few the days are
    return {pd.Timestamp(day).value: DayDigest(rows, str(total)) for day, rows, total in connection.execute(by_day)}
