"""Write and query a journal. Once `writing` has ended, what it wrote survives a kill or a loss of power."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag._utils.errors import InputError
from lablag.journal.entries import (
    Adaptation,
    Checkpoint,
    Estimate,
    InstalledVersion,
    Notice,
    NoticedHealth,
    Reading,
    Result,
    TagAct,
)
from lablag.journal.migrations import migrate
from lablag.journal.opening import connect, connect_to_read, sqlite_uri
from lablag.timeline.readings import Readings, Tag

FORMAT = 1
APPLICATION = 0x4C4C4147  # "LLAG"
ALWAYS = 2**63 - 1
_READ_AT_ONCE = 20_000  # rows
_PRUNED_AT_ONCE = 2000  # rows, so that no step waits long

_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
CREATE TABLE sensors (sensor TEXT PRIMARY KEY, zone TEXT, shift INTEGER, grades TEXT);
CREATE TABLE readings (time INTEGER, tag TEXT, value, held_by TEXT, PRIMARY KEY (time, tag)) WITHOUT ROWID;
CREATE TABLE layouts (layout INTEGER PRIMARY KEY, tags TEXT UNIQUE);
CREATE TABLE steps (sensor TEXT, time INTEGER, layout INTEGER, readings BLOB, PRIMARY KEY (sensor, time)) WITHOUT ROWID;
CREATE TABLE estimates (
    sensor TEXT, target TEXT, time INTEGER, estimate REAL, lower REAL, upper REAL, status TEXT, reason TEXT,
    version TEXT, published INTEGER, PRIMARY KEY (sensor, target, time)
) WITHOUT ROWID;
CREATE TABLE results (
    sensor TEXT, target TEXT, sampled INTEGER, value REAL, reported INTEGER, effective INTEGER, arrived INTEGER,
    source TEXT, who TEXT, comment TEXT, number INTEGER PRIMARY KEY
);
CREATE INDEX results_by_sample ON results (sensor, target, sampled);
CREATE INDEX results_by_sensor ON results (sensor, number);
CREATE TABLE notices (sensor TEXT, time INTEGER, kind TEXT, text TEXT, who TEXT);
CREATE INDEX notices_by_sensor ON notices (sensor, time);
CREATE TABLE checkpoints (sensor TEXT PRIMARY KEY, version TEXT, last_result INTEGER, state BLOB);
COMMIT;
"""
# A stamp's first reading and a step's first estimate stand for good.
_TABLES = {Reading: "IGNORE INTO readings", Estimate: "IGNORE INTO estimates", Result: "ABORT INTO results"}
_TABLES |= {Notice: "ABORT INTO notices", Checkpoint: "REPLACE INTO checkpoints", Adaptation: "REPLACE INTO adaptation"}
_TABLES |= {
    TagAct: "ABORT INTO tag_acts",
    NoticedHealth: "REPLACE INTO tag_health",
    InstalledVersion: "ABORT INTO versions",
}
_Entry = Reading | Result | Estimate | Notice | Checkpoint | Adaptation | TagAct | NoticedHealth | InstalledVersion
_RESULT = ", ".join(Result._fields)
# A row changes two pages for each sensor. SQLite's own sizes would read and copy a large fleet's pages at every row.
_WRITING = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864;
PRAGMA cache_size = -32768; PRAGMA wal_autocheckpoint = 12000
"""


class JournalError(OSError):
    """The journal could not be written, as on a full disk. Nothing of that write is kept."""


class SensorEntry(NamedTuple):
    """What a journal records of a sensor: its clock, and its targets with their grades."""

    zone: str | None  # of the sensor's own clock
    shift: int  # from UTC to that clock, if it has no zone
    grades: dict[str, list[str]]  # for every target


class Journal:
    """An open journal, with a method for each write and query. It is not safe for threads without a lock."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path, self._resources = path, ExitStack()
        try:
            with self._resources as resources:  # which close if it fails
                self._database = connect_to_read(path, resources) if read_only else connect(path, "rwc", resources)
                self._prepare(read_only)
                self._resources = resources.pop_all()
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"{path}: cannot be opened as a journal ({cause}). Check the path and the disk."
            ) from error

    def _prepare(self, read_only: bool) -> None:
        """Create the tables of a new journal, check the format of an existing one, and bring it up to date."""
        if not read_only and not self._rows("SELECT 1 FROM sqlite_master LIMIT 1"):
            self._database.executescript(_SCHEMA)
        if self._rows("PRAGMA application_id") != [(APPLICATION,)]:
            raise InputError(f"{self.path}: this database is not a lablag journal. Name another file.")
        if (found := self._rows("PRAGMA user_version")[0][0]) > FORMAT:
            raise InputError(
                f"{self.path}: its format is {found}, and this lablag reads up to {FORMAT}. Upgrade lablag."
            )
        if not read_only:
            self._database.executescript(_WRITING)
            self._resources.callback(self._leave_one_file)
        migrate(self._database, read_only=read_only)

    def _leave_one_file(self) -> None:
        """Fold the write-ahead log away, so that any program can read the journal anywhere. A reader may prevent it."""
        with suppress(sqlite3.Error):
            self._rows("PRAGMA journal_mode = DELETE")

    def close(self) -> None:
        self._resources.close()

    def flush(self) -> None:
        """Move the log's commits into the main file, so that a plain copy has them. They are safe either way."""
        with suppress(sqlite3.Error):
            self._rows("PRAGMA wal_checkpoint(PASSIVE)")

    def copy_to(self, path: Path) -> None:
        """Copy the whole journal, as of one moment, into an empty file, which will need no log beside it."""
        self._rows("VACUUM INTO ?", sqlite_uri(path.resolve(), "rwc"))

    def counts(self) -> dict[str, int]:
        """Count the results, steps, estimates and notices."""
        tables = "results", "steps", "estimates", "notices"
        return {table: self._rows(f"SELECT count(*) FROM {table}")[0][0] for table in tables}

    def _rows(self, query: str, *values: Any) -> list[Any]:
        """Run a query with these values, and give all its rows."""
        return self._database.execute(query, values).fetchall()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Open a transaction, which keeps all of the block's writes or none."""
        try:
            self._database.execute("BEGIN IMMEDIATE")
            yield
            self._database.execute("COMMIT")
        except sqlite3.Error as error:
            raise JournalError(f"The journal cannot be written ({error}).") from error
        finally:
            if self._database.in_transaction:
                self._database.execute("ROLLBACK")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Show the block's queries the journal as it stands at one moment, while a service goes on writing."""
        try:
            self._database.execute("BEGIN")
            yield
        except sqlite3.Error as error:
            raise InputError(f"{self.path}: cannot be read ({error}). Check the disk, or use a backup.") from error
        finally:
            if self._database.in_transaction:
                self._database.execute("ROLLBACK")

    def add(self, entries: Sequence[_Entry]) -> None:
        """Insert entries, which must all be of one class, into their table."""
        if entries:
            names = entries[0]._fields
            query = f"INSERT OR {_TABLES[type(entries[0])]} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
            self._database.executemany(query, entries)

    def add_reading(self, reading: Reading) -> bool:
        """Insert a reading, and tell whether it is the first of its tag and stamp."""
        return self._database.execute(f"INSERT OR {_TABLES[Reading]} VALUES (?, ?, ?, ?)", reading).rowcount > 0

    def record_file_row(self, sensor: str, source: str, target: str, sampled: int, value: float | None) -> bool:
        """Record what a lab file says of a sample, and tell whether that differs from when it was last read."""
        change = "DO UPDATE SET value = excluded.value WHERE value IS NOT excluded.value"
        query = f"INSERT INTO file_rows VALUES (?, ?, ?, ?, ?) ON CONFLICT (sensor, source, target, sampled) {change}"
        return self._database.execute(query, (sensor, source, target, sampled, value)).rowcount > 0

    def has_file_row(self, sensor: str, source: str, target: str, sampled: int) -> bool:
        """Tell whether it is on record what a lab file says of a sample."""
        query = "SELECT 1 FROM file_rows WHERE (sensor, source, target, sampled) = (?, ?, ?, ?)"
        return bool(self._rows(query, sensor, source, target, sampled))

    def file_rows(self, sensor: str, source: str, target: str, since: int = -ALWAYS) -> dict[int, float | None]:
        """Give what a lab file or a LIMS last said of each of a target's samples, by sample time."""
        query = "SELECT sampled, value FROM file_rows WHERE (sensor, source, target) = (?, ?, ?) AND sampled >= ?"
        return dict(self._rows(query, sensor, source, target, since))

    def newest_file_row(self, sensor: str, source: str) -> int | None:
        """Give the time of the newest sample that a lab file or a LIMS has said anything of, if any."""
        return self._rows("SELECT max(sampled) FROM file_rows WHERE (sensor, source) = (?, ?)", sensor, source)[0][0]

    def record_sent(self, address: str, time: int) -> None:
        """Record the time of the newest estimate up to which an output has had them all."""
        self._rows("REPLACE INTO sent VALUES (?, ?)", address, time)

    def sent_until(self, address: str) -> int | None:
        """Give the time up to which an output has had every estimate, or None if it has had none."""
        return self._rows("SELECT max(time) FROM sent WHERE address = ?", address)[0][0]

    def describe(self, sensor: str, entry: SensorEntry, tags: Sequence[Tag]) -> int:
        """Record a sensor's clock, targets and tags, and give the number of the layout for steps of these tags."""
        if self.sensors(sensor) != {sensor: entry}:  # a restart that changes nothing need not wait for the disk
            grades = json.dumps(entry.grades)
            self._rows("REPLACE INTO sensors VALUES (?, ?, ?, ?)", sensor, entry.zone, entry.shift, grades)
        self._rows("INSERT OR IGNORE INTO layouts (tags) VALUES (?)", layout := json.dumps(list(map(vars, tags))))
        return int(self._rows("SELECT layout FROM layouts WHERE tags = ?", layout)[0][0])

    def record_timezone(self, timezone: str) -> None:
        """Record the plant's time zone."""
        if timezone != self.timezone():
            self._rows("REPLACE INTO plant (rowid, timezone) VALUES (1, ?)", timezone)

    def timezone(self) -> str | None:
        """Give the plant's time zone, or None if no service has recorded it."""
        return self._rows("SELECT max(timezone) FROM plant")[0][0]

    def sensors(self, only: str | None = None) -> dict[str, SensorEntry]:
        """Give the entry of each sensor that has run, or `only` of one, by name."""
        query = "SELECT * FROM sensors"
        rows = self._rows(query) if only is None else self._rows(f"{query} WHERE sensor = ?", only)
        return {name: SensorEntry(zone, shift, json.loads(grades)) for name, zone, shift, grades in rows}

    def add_steps(self, sensor: str, layout: int, times: Times, readings: Floats) -> None:
        """Insert the rows that a sensor's engine is about to get, under the layout of their tags."""
        packed, size = readings.astype("<f8", copy=False).tobytes(), 8 * readings.shape[1]
        rows = [(sensor, time, layout, packed[at * size : (at + 1) * size]) for at, time in enumerate(times.tolist())]
        self._database.executemany("INSERT OR IGNORE INTO steps VALUES (?, ?, ?, ?)", rows)

    def steps(self, sensor: str, after: int = -ALWAYS, most: int = -1, until: int = ALWAYS) -> list[Readings]:
        """Give the newest `most` rows that a sensor's engine got, in a table for each run with the same tags."""
        where = "sensor = ? AND time > ? AND time <= ?"
        query = f"SELECT layout, time, readings FROM steps WHERE {where} ORDER BY time DESC LIMIT ?"
        tables = []
        for layout, group in groupby(self._rows(query, sensor, after, until, most)[::-1], lambda row: row[0]):
            _, times, blobs = zip(*group, strict=True)
            described = json.loads(self._rows("SELECT tags FROM layouts WHERE layout = ?", layout)[0][0])
            tags = tuple(Tag(**tag | {"levels": tuple(tag["levels"])}) for tag in described)
            values = np.frombuffer(b"".join(blobs), "<f8").reshape(len(times), -1)
            tables.append(Readings(np.array(times), values.copy(), tags, "UTC", str(self.path)))
        return tables

    def first_step(self, sensor: str) -> int | None:
        """Give the time of a sensor's oldest step that is still kept, if any."""
        return self._rows("SELECT min(time) FROM steps WHERE sensor = ?", sensor)[0][0]

    def readings(self, after: int, most: int = -1, tags: Collection[str] = ()) -> list[Reading]:
        """Give the newest `most` single readings later than `after`, of these tags or else of all, oldest first."""
        chosen = "(?3 = '[]' OR tag IN (SELECT value FROM json_each(?3)))"
        query = f"SELECT * FROM readings WHERE time > ?1 AND {chosen} ORDER BY time DESC, tag DESC LIMIT ?2"
        return list(map(Reading._make, self._rows(query, after, most, json.dumps(list(tags)))[::-1]))

    def newest_reading(self) -> int | None:
        """Give the time of the newest single reading, if any."""
        return self._rows("SELECT max(time) FROM readings")[0][0]

    def estimates(self, sensor: str, target: str, since: int, until: int, most: int) -> list[Estimate]:
        """Give a target's newest `most` estimates between two times, oldest first. Both ends count."""
        where = "sensor = ? AND target = ? AND time BETWEEN ? AND ?"
        query = f"SELECT * FROM checked_estimates WHERE {where} ORDER BY time DESC LIMIT ?"
        return list(map(Estimate._make, self._rows(query, sensor, target, since, until, most)[::-1]))

    def estimates_after(self, sensor: str, target: str, after: int, most: int) -> list[Estimate]:
        """Give a target's oldest `most` estimates that are later than a time."""
        query = "SELECT * FROM checked_estimates WHERE sensor = ? AND target = ? AND time > ? ORDER BY time LIMIT ?"
        return list(map(Estimate._make, self._rows(query, sensor, target, after, most)))

    def estimate_blocks(self, sensor: str, target: str, since: int, until: int) -> Iterator[list[Any]]:
        """Yield a long run of estimates in blocks of plain rows, each from `time` to `version`. Both ends count."""
        query = (
            "SELECT time, estimate, lower, upper, status, reason, version FROM checked_estimates "
            "WHERE sensor = ? AND target = ? AND time BETWEEN ? AND ? ORDER BY time"
        )
        rows = self._database.execute(query, (sensor, target, since, until))
        while block := rows.fetchmany(_READ_AT_ONCE):
            yield block

    def estimated_span(self, sensor: str, target: str) -> tuple[int, int] | None:
        """Give the times of a target's oldest and newest estimates that are still kept, if it has any."""
        where = "FROM estimates WHERE sensor = ?1 AND target = ?2"
        [(first, last)] = self._rows(f"SELECT (SELECT min(time) {where}), (SELECT max(time) {where})", sensor, target)
        return None if first is None else (first, last)

    def versions(self, sensor: str, target: str) -> list[InstalledVersion]:
        """Give what was recorded of a target at each change of its sensor's version or settings, oldest first."""
        query = "SELECT * FROM versions WHERE sensor = ? AND target = ? ORDER BY rowid"
        return list(map(InstalledVersion._make, self._rows(query, sensor, target)))

    def results(self, sensor: str, after: int = 0) -> dict[int, Result]:
        """Give a sensor's results with a number above `after`, by number."""
        query = f"SELECT number, {_RESULT} FROM results WHERE sensor = ? AND number > ? ORDER BY number"
        return {number: Result(*fields) for number, *fields in self._rows(query, sensor, after)}

    def last_result(self) -> int:
        """Give the number of the newest result of any sensor, or 0."""
        return int(self._rows("SELECT coalesce(max(number), 0) FROM results")[0][0])

    def samples(
        self, sensor: str, target: str, since: int = -ALWAYS, until: int = ALWAYS, most: int = -1
    ) -> list[list[Result]]:
        """Give the entries of each of the newest `most` samples, oldest first. A sample's last entry stands."""
        where = "FROM results WHERE sensor = ?1 AND target = ?2 AND sampled BETWEEN"
        oldest = f"SELECT min(sampled) FROM (SELECT DISTINCT sampled {where} ?3 AND ?4 ORDER BY sampled DESC LIMIT ?5)"
        query = f"SELECT {_RESULT} {where} ({oldest}) AND ?4 ORDER BY sampled, reported, number"
        results = map(Result._make, self._rows(query, sensor, target, since, until, most))
        return [list(group) for _, group in groupby(results, lambda result: result.sampled)]

    def sample_history(self, sensor: str, target: str, sampled: int) -> list[Result]:
        """Give every entry for one sample, in order of report. The last one stands."""
        return next(iter(self.samples(sensor, target, sampled, sampled, 1)), [])

    def take_effect(self, times: Iterable[tuple[int, int]]) -> None:
        """Set when results that waited take effect. Each pair is that time and the result's number."""
        self._database.executemany("UPDATE results SET effective = ? WHERE number = ?", times)

    def notices(self, sensor: str, most: int) -> list[Notice]:
        """Give a sensor's newest `most` notices, the last written first, since a replay's clock may step back."""
        query = "SELECT * FROM notices WHERE sensor = ? ORDER BY rowid DESC LIMIT ?"
        return list(map(Notice._make, self._rows(query, sensor, most)))

    def has_notice(self, sensor: str, text: str) -> bool:
        """Tell whether a sensor already has a notice with this text."""
        return bool(self._rows("SELECT 1 FROM notices WHERE sensor = ? AND text = ? LIMIT 1", sensor, text))

    def checkpoint(self, sensor: str) -> Checkpoint | None:
        """Give a sensor's checkpoint, if it has one."""
        return next(map(Checkpoint._make, self._rows("SELECT * FROM checkpoints WHERE sensor = ?", sensor)), None)

    def adaptation(self, sensor: str) -> Adaptation:
        """Give the freeze and the reset that are in force for a sensor."""
        rows = self._rows("SELECT * FROM adaptation WHERE sensor = ?", sensor)
        return Adaptation._make(rows[0]) if rows else Adaptation(sensor)

    def tag_acts(self, sensor: str, after: int = 0) -> dict[int, TagAct]:
        """Give the acts on a sensor's tags with a number above `after`, by number."""
        rows = self._rows("SELECT * FROM tag_acts WHERE sensor = ? AND number > ? ORDER BY number", sensor, after)
        return {number: TagAct(*fields) for *fields, number in rows}

    def noticed_health(self, sensor: str) -> dict[str, NoticedHealth]:
        """Give what was last noticed of a sensor's tags, by tag."""
        rows = self._rows("SELECT * FROM tag_health WHERE sensor = ?", sensor)
        return {one.tag: one for one in map(NoticedHealth._make, rows)}

    def prune(self, sensor: str, targets: Iterable[str], before: int, noticed_before: int) -> None:
        """Delete a batch of a sensor's old steps, estimates and notices. Results, revisions and acts stay for ever."""
        self._drop("steps", "sensor = ?", before, sensor)
        for target in targets:
            self._drop("estimates", "sensor = ? AND target = ?", before, sensor, target)
        passing = "who = '' AND kind NOT IN ('correction', 'withdrawal', 'comment')"
        self._drop("notices", f"sensor = ? AND {passing}", noticed_before, sensor)

    def prune_readings(self, before: int) -> None:
        """Delete a batch of the single readings that are older than a time."""
        self._drop("readings", "1", before, most=100 * _PRUNED_AT_ONCE)

    def _drop(self, table: str, where: str, before: int, *keys: str, most: int = _PRUNED_AT_ONCE) -> None:
        """Delete about `most` of a table's oldest rows that meet a condition and are older than `before`."""
        query = f"SELECT max(time) FROM (SELECT time FROM {table} WHERE {where} AND time < ? ORDER BY time LIMIT ?)"
        [(newest,)] = self._rows(query, *keys, before, most)
        self._rows(f"DELETE FROM {table} WHERE {where} AND time <= ?", *keys, newest)
