"""Connect to a journal's file wherever it lies: on a local disk, in a read-only folder or on a Windows share."""

import os
import shutil
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from urllib.parse import quote

_SIDE_FILES = ("-wal", "-journal")  # SQLite's logs, without which the main file may lack commits or hold half of one
_WAL_HEADER_BYTES = 32  # they change whenever the log starts again from its top
_COPY_ATTEMPTS = 5


def sqlite_uri(path: PurePath, mode: str) -> str:
    """Give the SQLite URI of an absolute path. SQLite refuses a host, so a share's server goes into the URI's path."""
    location = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{'' if location.startswith('/') else '/'}{location}?mode={mode}"


def connect(path: Path, mode: str, resources: ExitStack) -> sqlite3.Connection:
    """Open a connection to a database, which `resources` will close."""
    database = sqlite3.connect(
        sqlite_uri(path.resolve(), mode), uri=True, isolation_level=None, check_same_thread=False
    )
    return resources.enter_context(closing(database))


def connect_to_read(path: Path, resources: ExitStack) -> sqlite3.Connection:
    """Connect to a journal for reading: to the file itself or, where SQLite cannot read that, to a private copy.

    A write-ahead log is read through an index in shared memory. That needs a folder that can be written, and does not
    reach across a network.
    """
    path = path.resolve()
    if not path.drive.startswith("\\\\"):
        with suppress(sqlite3.OperationalError):
            database = connect(path, "ro", resources)
            database.execute("PRAGMA user_version").fetchall()
            return database
    copy = Path(resources.enter_context(TemporaryDirectory(prefix="lablag-")), "journal.sqlite")
    for _ in range(_COPY_ATTEMPTS):
        before = _fingerprint(path)
        shutil.copyfile(path, copy)
        for suffix in _SIDE_FILES:
            Path(f"{copy}{suffix}").unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
        if _fingerprint(path) == before:
            return connect(copy, "rw", resources)
    raise sqlite3.OperationalError("it keeps changing, so run lablag backup on the machine that serves it")


def _fingerprint(path: Path) -> tuple[int, int, bytes]:
    """Give a mark of a database's files that stays the same for as long as a copy of them stays consistent.

    That is so while a writer only appends to the log.
    """
    status, header = path.stat(), b""
    with suppress(FileNotFoundError), Path(f"{path}-wal").open("rb") as log:
        header = log.read(_WAL_HEADER_BYTES)
    return status.st_mtime_ns, status.st_size, header
