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
_FILES = "lablag.historians.files:FileSource"


def is_address(url: str) -> bool:
    """Tell whether a source is named by an address, and not by a path."""
    return "://" in url


def open_source(
    table: dict[str, Any], file: Path, within: tuple[str, ...] = (), *, timezone: str | None = None
) -> DataSource:
    """Make the source that a table of settings describes. `file` and `within` say where that table stands.

    `timezone` is that of stamps without one, for a source that may have such and whose table names none.
    """
    url = str(table.get("url", "://"))
    kind = resolve_name(_BY_SCHEME.get(url.partition("://")[0].lower(), _SQL) if is_address(url) else _FILES)
    if timezone and "timezone" in kind.settings_type.model_fields:
        table = {"timezone": timezone} | table
    return kind(checked_table(kind.settings_type, table, file, within))
