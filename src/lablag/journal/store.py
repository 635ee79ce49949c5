"""Write and query a journal. Once `writing` has ended, what it wrote survives a kill or a loss of power."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lablag.arrays import Floats, Times
from lablag.errors import InputError
from lablag.journal.entries import Checkpoint, Estimate, Notice, Reading, Result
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
_TABLES |= {Notice: "ABORT INTO notices", Checkpoint: "REPLACE INTO checkpoints"}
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
        self.path = path
        try:
            address = f"{path.resolve().as_uri()}?mode={'ro' if read_only else 'rwc'}"
            self._database = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
            try:
                self._prepare(read_only)
            except BaseException:
                self.close()
                raise
        except sqlite3.Error as error:
            raise InputError(
                f"{path}: cannot be opened as a journal ({error}). Check the path and the disk."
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

    def close(self) -> None:
        self._database.close()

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

    def add(self, entries: Sequence[Reading | Result | Estimate | Notice | Checkpoint]) -> None:
        """Of one kind."""
        if entries:
            names = entries[0]._fields
            query = f"INSERT OR {_TABLES[type(entries[0])]} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
            self._database.executemany(query, entries)

    def describe(self, sensor: str, entry: SensorEntry, tags: Sequence[Tag]) -> int:
        """Record a sensor's clock and targets. Gives the number under which steps of these tags are stored."""
        self._rows(
            "REPLACE INTO sensors VALUES (?, ?, ?, ?)", sensor, entry.zone, entry.shift, json.dumps(entry.grades)
        )
        self._rows("INSERT OR IGNORE INTO layouts (tags) VALUES (?)", layout := json.dumps(list(map(asdict, tags))))
        return int(self._rows("SELECT layout FROM layouts WHERE tags = ?", layout)[0][0])

    def record_timezone(self, timezone: str) -> None:
        """The plant's. A journal may lack this table, and older readers pass it over."""
        self._rows("CREATE TABLE IF NOT EXISTS plant (timezone TEXT)")
        self._rows("REPLACE INTO plant (rowid, timezone) VALUES (1, ?)", timezone)

    def timezone(self) -> str | None:
        has_one = self._rows("SELECT 1 FROM sqlite_master WHERE name = 'plant'")
        return self._rows("SELECT timezone FROM plant")[0][0] if has_one else None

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

    def readings(self, after: int, most: int = -1) -> list[Reading]:
        """The newest `most`, oldest first."""
        query = "SELECT * FROM readings WHERE time > ? ORDER BY time DESC, tag DESC LIMIT ?"
        return list(map(Reading._make, self._rows(query, after, most)[::-1]))

    def newest_reading(self) -> int | None:
        return self._rows("SELECT max(time) FROM readings")[0][0]

    def estimates(self, sensor: str, target: str, since: int, until: int, most: int) -> list[Estimate]:
        """The newest `most`, oldest first. Both ends count."""
        where = "sensor = ? AND target = ? AND time BETWEEN ? AND ?"
        query = f"SELECT * FROM estimates WHERE {where} ORDER BY time DESC LIMIT ?"
        return list(map(Estimate._make, self._rows(query, sensor, target, since, until, most)[::-1]))

    def results(self, sensor: str, after: int = 0) -> dict[int, Result]:
        """By number, from the one after `after`."""
        query = f"SELECT number, {_RESULT} FROM results WHERE sensor = ? AND number > ? ORDER BY number"
        return {number: Result(*fields) for number, *fields in self._rows(query, sensor, after)}

    def last_result(self) -> int:
        return int(self._rows("SELECT coalesce(max(number), 0) FROM results")[0][0])

    def samples(self, sensor: str, target: str, since: int, until: int, most: int) -> list[list[Result]]:
        """For the newest `most` samples, oldest first: every word on each, the one that stands last."""
        where = "FROM results WHERE sensor = ?1 AND target = ?2 AND sampled BETWEEN"
        oldest = f"SELECT min(sampled) FROM (SELECT DISTINCT sampled {where} ?3 AND ?4 ORDER BY sampled DESC LIMIT ?5)"
        query = f"SELECT {_RESULT} {where} ({oldest}) AND ?4 ORDER BY sampled, reported, number"
        results = map(Result._make, self._rows(query, sensor, target, since, until, most))
        return [list(group) for _, group in groupby(results, lambda result: result.sampled)]

    def take_effect(self, times: Iterable[tuple[int, int]]) -> None:
        """Give waiting results their time. Each pair is that time and the result's number."""
        self._database.executemany("UPDATE results SET effective = ? WHERE number = ?", times)

    def notices(self, sensor: str, most: int) -> list[Notice]:
        """Newest first."""
        query = "SELECT * FROM notices WHERE sensor = ? ORDER BY time DESC, rowid DESC LIMIT ?"
        return list(map(Notice._make, self._rows(query, sensor, most)))

    def checkpoint(self, sensor: str) -> Checkpoint | None:
        return next(map(Checkpoint._make, self._rows("SELECT * FROM checkpoints WHERE sensor = ?", sensor)), None)

    def prune(self, sensor: str, targets: Iterable[str], before: int, noticed_before: int) -> None:
        """Drop some of what is older. Lab results and operators' acts are kept for ever."""
        self._drop("steps", "sensor = ?", before, sensor)
        for target in targets:
            self._drop("estimates", "sensor = ? AND target = ?", before, sensor, target)
        self._drop("notices", "sensor = ? AND who = ''", noticed_before, sensor)

    def prune_readings(self, before: int) -> None:
        self._drop("readings", "1", before, most=100 * _PRUNED_AT_ONCE)

    def _drop(self, table: str, where: str, before: int, *keys: str, most: int = _PRUNED_AT_ONCE) -> None:
        query = f"SELECT max(time) FROM (SELECT time FROM {table} WHERE {where} AND time < ? ORDER BY time LIMIT ?)"
        self._rows(
            f"DELETE FROM {table} WHERE {where} AND time <= ?", *keys, self._rows(query, *keys, before, most)[0][0]
        )
