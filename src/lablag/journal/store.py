"""Write and query a journal. Once `writing` has ended, what it wrote survives a kill or a loss of power."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag._utils.errors import InputError
from lablag.journal.entries import Adaptation, Checkpoint, Estimate, Notice, Reading, Result
from lablag.journal.migrations import migrate
from lablag.journal.opening import connect, connect_to_read, sqlite_uri
from lablag.timeline.readings import Readings, Tag

FORMAT = 1
APPLICATION = 0x4C4C4147  # "LLAG"
ALWAYS = 2**63 - 1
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
_RESULT = ", ".join(Result._fields)


class JournalError(OSError):
    """The journal could not be written, as on a full disk. Nothing of that write is kept."""


class SensorEntry(NamedTuple):
    zone: str | None  # of the sensor's own clock
    shift: int  # from UTC to that clock, if it has no zone
    grades: dict[str, list[str]]  # for every target


class Journal:
    """Not safe for threads: the service holds one lock round it."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path, self._resources = path, ExitStack()
        try:
            with ExitStack() as on_failure:
                on_failure.callback(self.close)
                resources = self._resources
                self._database = connect_to_read(path, resources) if read_only else connect(path, "rwc", resources)
                self._prepare(read_only)
                on_failure.pop_all()
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"{path}: cannot be opened as a journal ({cause}). Check the path and the disk."
            ) from error

    def _prepare(self, read_only: bool) -> None:
        if not read_only and not self._rows("SELECT 1 FROM sqlite_master LIMIT 1"):
            self._database.executescript(_SCHEMA)
        if self._rows("PRAGMA application_id") != [(APPLICATION,)]:
            raise InputError(f"{self.path}: this database is not a lablag journal. Name another file.")
        if (found := self._rows("PRAGMA user_version")[0][0]) > FORMAT:
            raise InputError(
                f"{self.path}: its format is {found}, and this lablag reads up to {FORMAT}. Upgrade lablag."
            )
        if not read_only:
            self._database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864"
            )
            self._resources.callback(self._leave_one_file)
        migrate(self._database, read_only=read_only)

    def _leave_one_file(self) -> None:
        """Without a write-ahead log, any program can read it from any place. A reader may prevent this."""
        with suppress(sqlite3.Error):
            self._rows("PRAGMA journal_mode = DELETE")

    def close(self) -> None:
        self._resources.close()

    def flush(self) -> None:
        """Move the log's commits into the main file, so that a plain copy has them. They are safe either way."""
        with suppress(sqlite3.Error):
            self._rows("PRAGMA wal_checkpoint(PASSIVE)")

    def copy_to(self, path: Path) -> None:
        """All of it as of one moment, into an empty file, which will need no log beside it."""
        self._rows("VACUUM INTO ?", sqlite_uri(path.resolve(), "rwc"))

    def counts(self) -> dict[str, int]:
        tables = "results", "steps", "estimates", "notices"
        return {table: self._rows(f"SELECT count(*) FROM {table}")[0][0] for table in tables}

    def _rows(self, query: str, *values: Any) -> list[Any]:
        return self._database.execute(query, values).fetchall()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All of the block's writes, or none."""
        try:
            self._database.execute("BEGIN IMMEDIATE")
            yield
            self._database.execute("COMMIT")
        except sqlite3.Error as error:
            raise JournalError(f"The journal cannot be written ({error}).") from error
        finally:
            if self._database.in_transaction:
                self._database.execute("ROLLBACK")

    def add(self, entries: Sequence[Reading | Result | Estimate | Notice | Checkpoint | Adaptation]) -> None:
        """Of one kind."""
        if entries:
            names = entries[0]._fields
            query = f"INSERT OR {_TABLES[type(entries[0])]} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
            self._database.executemany(query, entries)

    def add_reading(self, reading: Reading) -> bool:
        """Whether it is the first of its tag and stamp."""
        return self._database.execute(f"INSERT OR {_TABLES[Reading]} VALUES (?, ?, ?, ?)", reading).rowcount > 0

    def record_file_row(self, sensor: str, source: str, target: str, sampled: int, value: float | None) -> bool:
        """Remember what a lab file says of a sample. Gives whether that differs from when it was last read."""
        change = "DO UPDATE SET value = excluded.value WHERE value IS NOT excluded.value"
        query = f"INSERT INTO file_rows VALUES (?, ?, ?, ?, ?) ON CONFLICT (sensor, source, target, sampled) {change}"
        return self._database.execute(query, (sensor, source, target, sampled, value)).rowcount > 0

    def has_file_row(self, sensor: str, source: str, target: str, sampled: int) -> bool:
        query = "SELECT 1 FROM file_rows WHERE (sensor, source, target, sampled) = (?, ?, ?, ?)"
        return bool(self._rows(query, sensor, source, target, sampled))

    def describe(self, sensor: str, entry: SensorEntry, tags: Sequence[Tag]) -> int:
        """Record a sensor's clock and targets. Gives the number under which steps of these tags are stored."""
        grades = json.dumps(entry.grades)
        self._rows("REPLACE INTO sensors VALUES (?, ?, ?, ?)", sensor, entry.zone, entry.shift, grades)
        self._rows("INSERT OR IGNORE INTO layouts (tags) VALUES (?)", layout := json.dumps(list(map(asdict, tags))))
        return int(self._rows("SELECT layout FROM layouts WHERE tags = ?", layout)[0][0])

    def record_timezone(self, timezone: str) -> None:
        """The plant's. A journal may lack this table, and older readers pass it over."""
        self._rows("REPLACE INTO plant (rowid, timezone) VALUES (1, ?)", timezone)

    def timezone(self) -> str | None:
        return self._rows("SELECT max(timezone) FROM plant")[0][0]

    def sensors(self) -> dict[str, SensorEntry]:
        rows = self._rows("SELECT * FROM sensors")
        return {name: SensorEntry(zone, shift, json.loads(grades)) for name, zone, shift, grades in rows}

    def add_steps(self, sensor: str, layout: int, times: Times, readings: Floats) -> None:
        rows = (
            (sensor, time, layout, row.tobytes())
            for time, row in zip(times.tolist(), readings.astype("<f8"), strict=True)
        )
        self._database.executemany("INSERT OR IGNORE INTO steps VALUES (?, ?, ?, ?)", rows)

    def steps(self, sensor: str, after: int = -ALWAYS, most: int = -1) -> list[Readings]:
        """The newest `most` rows that its engine was given, in a table for each run of rows with the same tags."""
        query = "SELECT layout, time, readings FROM steps WHERE sensor = ? AND time > ? ORDER BY time DESC LIMIT ?"
        tables = []
        for layout, group in groupby(self._rows(query, sensor, after, most)[::-1], lambda row: row[0]):
            _, times, blobs = zip(*group, strict=True)
            described = json.loads(self._rows("SELECT tags FROM layouts WHERE layout = ?", layout)[0][0])
            tags = tuple(Tag(**tag | {"levels": tuple(tag["levels"])}) for tag in described)
            values = np.frombuffer(b"".join(blobs), "<f8").reshape(len(times), -1)
            tables.append(Readings(np.array(times), values.copy(), tags, "UTC", str(self.path)))
        return tables

    def first_step(self, sensor: str) -> int | None:
        return self._rows("SELECT min(time) FROM steps WHERE sensor = ?", sensor)[0][0]

    def readings(self, after: int, most: int = -1) -> list[Reading]:
        """The newest `most`, oldest first."""
        query = "SELECT * FROM readings WHERE time > ? ORDER BY time DESC, tag DESC LIMIT ?"
        return list(map(Reading._make, self._rows(query, after, most)[::-1]))

    def newest_reading(self) -> int | None:
        return self._rows("SELECT max(time) FROM readings")[0][0]

    def estimates(self, sensor: str, target: str, since: int, until: int, most: int) -> list[Estimate]:
        """The newest `most`, oldest first. Both ends count."""
        where = "sensor = ? AND target = ? AND time BETWEEN ? AND ?"
        query = f"SELECT * FROM checked_estimates WHERE {where} ORDER BY time DESC LIMIT ?"
        return list(map(Estimate._make, self._rows(query, sensor, target, since, until, most)[::-1]))

    def results(self, sensor: str, after: int = 0) -> dict[int, Result]:
        """By number, from the one after `after`."""
        query = f"SELECT number, {_RESULT} FROM results WHERE sensor = ? AND number > ? ORDER BY number"
        return {number: Result(*fields) for number, *fields in self._rows(query, sensor, after)}

    def last_result(self) -> int:
        return int(self._rows("SELECT coalesce(max(number), 0) FROM results")[0][0])

    def samples(
        self, sensor: str, target: str, since: int = -ALWAYS, until: int = ALWAYS, most: int = -1
    ) -> list[list[Result]]:
        """For the newest `most` samples, oldest first: every word on each, the one that stands last."""
        where = "FROM results WHERE sensor = ?1 AND target = ?2 AND sampled BETWEEN"
        oldest = f"SELECT min(sampled) FROM (SELECT DISTINCT sampled {where} ?3 AND ?4 ORDER BY sampled DESC LIMIT ?5)"
        query = f"SELECT {_RESULT} {where} ({oldest}) AND ?4 ORDER BY sampled, reported, number"
        results = map(Result._make, self._rows(query, sensor, target, since, until, most))
        return [list(group) for _, group in groupby(results, lambda result: result.sampled)]

    def sample_history(self, sensor: str, target: str, sampled: int) -> list[Result]:
        return next(iter(self.samples(sensor, target, sampled, sampled, 1)), [])

    def take_effect(self, times: Iterable[tuple[int, int]]) -> None:
        """Give waiting results their time. Each pair is that time and the result's number."""
        self._database.executemany("UPDATE results SET effective = ? WHERE number = ?", times)

    def notices(self, sensor: str, most: int) -> list[Notice]:
        """The last written first, since a replay's clock may step back."""
        query = "SELECT * FROM notices WHERE sensor = ? ORDER BY rowid DESC LIMIT ?"
        return list(map(Notice._make, self._rows(query, sensor, most)))

    def has_notice(self, sensor: str, text: str) -> bool:
        return bool(self._rows("SELECT 1 FROM notices WHERE sensor = ? AND text = ? LIMIT 1", sensor, text))

    def checkpoint(self, sensor: str) -> Checkpoint | None:
        return next(map(Checkpoint._make, self._rows("SELECT * FROM checkpoints WHERE sensor = ?", sensor)), None)

    def adaptation(self, sensor: str) -> Adaptation:
        rows = self._rows("SELECT * FROM adaptation WHERE sensor = ?", sensor)
        return Adaptation._make(rows[0]) if rows else Adaptation(sensor)

    def prune(self, sensor: str, targets: Iterable[str], before: int, noticed_before: int) -> None:
        """Drop some of what is older. Lab results, their revisions and operators' acts are kept for ever."""
        self._drop("steps", "sensor = ?", before, sensor)
        for target in targets:
            self._drop("estimates", "sensor = ? AND target = ?", before, sensor, target)
        passing = "who = '' AND kind NOT IN ('correction', 'withdrawal', 'comment')"
        self._drop("notices", f"sensor = ? AND {passing}", noticed_before, sensor)

    def prune_readings(self, before: int) -> None:
        self._drop("readings", "1", before, most=100 * _PRUNED_AT_ONCE)

    def _drop(self, table: str, where: str, before: int, *keys: str, most: int = _PRUNED_AT_ONCE) -> None:
        query = f"SELECT max(time) FROM (SELECT time FROM {table} WHERE {where} AND time < ? ORDER BY time LIMIT ?)"
        [(newest,)] = self._rows(query, *keys, before, most)
        self._rows(f"DELETE FROM {table} WHERE {where} AND time <= ?", *keys, newest)
