"""Bring a journal up to date as it is opened. No other code knows what earlier releases wrote."""

import sqlite3

from lablag.journal.entries import Adaptation

# These came after the first journals of format 1. Earlier releases pass them over, so the format's number stays.
_ADDED_TABLES = {
    "plant": "(timezone TEXT)",
    "adaptation": "(sensor TEXT PRIMARY KEY, frozen_after INTEGER, reset_after INTEGER)",
    "file_rows": "(sensor TEXT, source TEXT, target TEXT, sampled INTEGER, value REAL, "
    "PRIMARY KEY (sensor, source, target, sampled)) WITHOUT ROWID",
    "sent": "(address TEXT PRIMARY KEY, time INTEGER)",
    "tag_acts": "(sensor TEXT, after INTEGER, kind TEXT, tag TEXT, low REAL, high REAL, number INTEGER PRIMARY KEY)",
    "tag_health": "(sensor TEXT, tag TEXT, health TEXT, time INTEGER, PRIMARY KEY (sensor, tag)) WITHOUT ROWID",
    "versions": "(sensor TEXT, target TEXT, version TEXT, after INTEGER, file TEXT, period INTEGER, "
    "stale_after INTEGER, sample_span INTEGER, coverage REAL, unit TEXT, lowest REAL, highest REAL, "
    "specification_low REAL, specification_high REAL, backtest_error REAL, backtest_coverage REAL, "
    "backtest_against_lab TEXT)",
}
# So did these columns of the estimates. Adding one rewrites no row, however long the journal is.
_ADDED_COLUMNS = {"forecast_time": "INTEGER", "forecast": "REAL", "forecast_lower": "REAL", "forecast_upper": "REAL"}
_ADDED_COLUMNS |= {"p_off_specification": "REAL", "sample_advised": "INTEGER"}
# Early releases could publish a good estimate that was no number. A view mends these, since the record of what was
# published must not change, and searching years of it would hold up every start.
_CHECKED_ESTIMATES = """
CREATE TEMP VIEW checked_estimates AS
SELECT sensor, target, time, iif(sound, estimate, NULL) AS estimate, iif(sound, lower, NULL) AS lower,
    iif(sound, upper, NULL) AS upper, iif(sound, status, 'bad') AS status,
    iif(sound, reason, 'the estimate is not a number') AS reason, version, published, {added}
FROM (SELECT *, status = 'bad' OR max(abs(estimate), abs(lower), abs(upper)) < 9e999 AS sound FROM estimates)
"""


def migrate(database: sqlite3.Connection, *, read_only: bool) -> None:
    """Add what a journal lacks, and the view of its estimates. A read-only one gets temporary tables and nulls."""
    present = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    with database:
        database.execute("BEGIN")
        for name in (name for name in _ADDED_TABLES if name not in present):
            database.execute(f"CREATE {'TEMP ' * read_only}TABLE {name} {_ADDED_TABLES[name]}")
        if "adaptation" not in present:
            database.executemany("INSERT INTO adaptation VALUES (?, ?, ?)", _adaptations_from_acts(database))
        columns = {name for (name,) in database.execute("SELECT name FROM pragma_table_info('estimates')")}
        for name in (name for name in _ADDED_COLUMNS if name not in columns and not read_only):
            database.execute(f"ALTER TABLE estimates ADD COLUMN {name} {_ADDED_COLUMNS[name]}")
        added = ("NULL" if read_only and name not in columns else name for name in _ADDED_COLUMNS)
        database.execute(_CHECKED_ESTIMATES.format(added=", ".join(added)))


def _adaptations_from_acts(database: sqlite3.Connection) -> list[Adaptation]:
    """Work out each sensor's freeze and reset from operators' acts, which were then on the clock of `arrived`."""
    last = "SELECT coalesce(max(number), 0) FROM results WHERE arrived < time"
    acts = f"SELECT sensor, kind, ({last}) FROM notices WHERE kind IN ('freeze', 'unfreeze', 'reset') ORDER BY rowid"
    found: dict[str, Adaptation] = {}
    for sensor, act, last_result in database.execute(acts):
        found[sensor] = found.get(sensor, Adaptation(sensor)).after(act, last_result)
    return list(found.values())
