"""A real PostgreSQL on loopback. Any test may ask for the fixture `database`."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest
from psycopg import sql

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name), default=None)
_ACCESS = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
_TYPES = {"f": "float8", "i": "bigint", "b": "boolean", "M": "timestamp"}


@dataclass
class Database:
    """A database, which the user postgres enters with no password. Any other user needs one."""

    port: int
    name: str = "postgres"

    @property
    def url(self):
        return self.url_at(self.port)

    def url_at(self, port):
        return f"postgresql://postgres@127.0.0.1:{port}/{self.name}"

    def connect(self, **options):
        return psycopg.connect(self.url, sslmode="disable", **options)

    def run(self, statement, parameters=None):
        """Runs and commits a statement, and gives its rows if it has any."""
        with self.connect(autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None

    def store(self, table, frame):
        """Adds a DataFrame's rows to a table, which is made if need be."""
        name = sql.Identifier(table).as_string()
        types = ["timestamptz" if getattr(one, "tz", None) else _TYPES.get(one.kind, "text") for one in frame.dtypes]
        columns = (f"{sql.Identifier(column).as_string()} {kind}" for column, kind in zip(frame, types, strict=True))
        with self.connect() as connection:
            connection.execute(f"create table if not exists {name} ({', '.join(columns)})")
            with connection.cursor().copy(f"copy {name} from stdin (format csv)") as copy:
                copy.write(frame.to_csv(index=False, header=False))


@contextmanager
def running_postgres(certificate=None, key=None):
    """Starts a server, with TLS if it is given a certificate and its key, and gives its first database."""
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="lablag-postgres-") as folder, socket.socket() as probe:
        data = Path(folder, "data")

        def run(program, *words):
            subprocess.run(
                [PROGRAMS / program, "-D", data, *words], check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL
            )

        if user:
            shutil.chown(folder, user)
        run("initdb", "--username=postgres", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
        (data / "pg_hba.conf").write_text(_ACCESS)
        for file, name in ((certificate, "server.crt"), (key, "server.key")) if certificate else ():
            shutil.copyfile(file, data / name).chmod(0o600)
            shutil.chown(data / name, data.stat().st_uid)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        options = f"-p {port} -h 127.0.0.1 -k '' -c fsync=off -c ssl={'on' if certificate else 'off'}"
        run("pg_ctl", "start", "--wait", "--log", data / "log", "--options", options)
        try:
            yield Database(port)
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


needs_postgres = pytest.mark.skipif(PROGRAMS is None, reason="PostgreSQL is not installed")


@pytest.fixture(scope="session")
def postgres_server():
    if PROGRAMS is None:
        pytest.skip("PostgreSQL is not installed")
    with running_postgres() as server:
        yield server


@pytest.fixture
def database(postgres_server):
    """An empty database of the test's own."""
    name = f"test_{uuid.uuid4().hex}"
    postgres_server.run(f"create database {name}")
    yield Database(postgres_server.port, name)
    postgres_server.run(f"drop database {name} with (force)")
