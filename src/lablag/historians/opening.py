"""Choose the kind of source by its address, and check its settings."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from lablag.historians.source import DataSource
from lablag.options.connections import checked_table

# Each class takes its settings, whose model is its `settings_type`. It is imported only when it is wanted.
_BY_SCHEME = {
    "https": "lablag.historians.pi.source:PiSource",
    "http": "lablag.historians.pi.source:PiSource",
    "opc.tcp": "lablag.historians.opcua.source:OpcUaSource",
}
_SQL = "lablag.historians.sql.source:SqlSource"


def open_source(table: dict[str, Any], file: Path, within: tuple[str, ...] = ()) -> DataSource:
    """Make the source that a table of settings describes. `file` and `within` say where that table stands."""
    kind = resolve_name(_BY_SCHEME.get(str(table.get("url")).partition("://")[0].lower(), _SQL))
    return kind(checked_table(kind.settings_type, table, file, within))
