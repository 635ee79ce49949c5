"""Connect to a database, and turn its driver's errors into messages that hold no secret."""

import re
import sqlite3
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import exc

from lablag._utils.errors import InputError
from lablag.historians.source import LoginRefusedError, SourceUnavailableError
from lablag.historians.sql.settings import DatabaseSettings
from lablag.journal.opening import sqlite_uri
from lablag.options.connections import revealed

_PACKAGES = {"MySQLdb": "mysqlclient", "psycopg2": "psycopg2-binary", "mysql": "mysql-connector-python"}
_READ_ONLY = dict.fromkeys(("postgresql", "mysql", "mariadb", "oracle"), "SET TRANSACTION READ ONLY")
# Drivers give no code for why a connection was refused.
_LASTING_REFUSAL = re.compile(
    r"password|certificate|does not exist|pg_hba|not support SSL|denied|login failed|invalid|unable to open", re.I
)
_REFUSED_LOGIN = re.compile(r"authentication failed|access denied|login failed|invalid username", re.IGNORECASE)
_PASSING_STATES = ("08", "40", "53", "55P03", "57P")  # SQLSTATE: a lost connection, a conflict, no room, a shutdown
_PASSING_WORDS = re.compile(r"locked|deadlock|timed? ?out", re.IGNORECASE)
# A server that vanishes without a word is given up after a minute.
_PATIENCE = {"connect_timeout": 15, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}


class SqlDatabase:
    """A database that is connected to when it is first used, and again after any error."""

    def __init__(self, settings: DatabaseSettings, *, read_only: bool = True) -> None:
        self._settings, self._read_only = settings, read_only
        self._secrets = revealed(settings.password), revealed(settings.private_key_password)
        url = settings.address
        self.name = url.set(query={}).render_as_string().replace("postgresql+psycopg:", "postgresql:")
        url = url.set(username=settings.username or url.username, password=self._secrets[0])
        try:
            self.engine = sa.create_engine(url, hide_parameters=True, **self._driver_options())
        except ImportError as error:
            module = (error.name or url.get_driver_name()).partition(".")[0]
            raise InputError(
                f"{self.name}: its driver is missing. Install it with: pip install {_PACKAGES.get(module, module)}"
            ) from None
        except exc.ArgumentError:
            raise InputError(
                f"{self.name}: SQLAlchemy does not know this kind of address. Correct it, or install the package that "
                f"adds the dialect {url.get_backend_name()!r}."
            ) from None

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Open a transaction. It is read-only and rolled back, unless this database was opened to be written."""
        connected = False
        try:
            with self.engine.connect() as connection:
                connected = True
                if self._read_only and (statement := _READ_ONLY.get(self.engine.dialect.name)):
                    connection.exec_driver_sql(statement)
                if self._settings.is_postgresql:  # whatever the server's habits, these spellings lose nothing
                    connection.exec_driver_sql("SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3")
                yield connection
                if not self._read_only:
                    connection.commit()
        except (exc.SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error) as error:
            self.close()
            raise self._explained(error, connected=connected) from None

    def close(self) -> None:
        """Disconnect."""
        self.engine.dispose()

    def _driver_options(self) -> dict[str, Any]:
        """Give the engine's arguments that make SQLite read-only, and PostgreSQL verify its server."""
        settings, url = self._settings, self._settings.address
        if url.get_backend_name() == "sqlite":
            uri = sqlite_uri(Path(url.database or ""), "ro" if self._read_only else "rw")
            return {"creator": lambda: sqlite3.connect(uri, uri=True, check_same_thread=False)}
        if not settings.is_postgresql:
            return {}
        options = _PATIENCE | {
            "application_name": "lablag",
            "client_encoding": "utf8",
            "sslmode": settings.ssl_mode,
            "sslrootcert": settings.ca_certificate,
            "sslcert": settings.certificate,
            "sslkey": settings.private_key,
            "sslpassword": self._secrets[1],
        }
        if settings.ssl_mode == "verify-full" and not settings.ca_certificate:
            # The OpenSSL inside psycopg's wheel does not know where this system keeps its authorities.
            options["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
        return {"connect_args": {key: str(value) for key, value in options.items() if value and key not in url.query}}

    def _explained(self, error: Exception, *, connected: bool) -> InputError:
        """Word a driver's error, as one that trying again may help or one that it cannot."""
        cause = getattr(error, "orig", None) or error
        text = str(cause)
        for secret in filter(None, self._secrets):
            text = text.replace(secret, "***")
        text = " ".join(text.partition("\nLINE ")[0].split())[:400].rstrip(".")
        if not connected:
            passing, remedy = not _LASTING_REFUSAL.search(text), "Check the address and the login."
            if "certificate" in text:
                remedy = "Check the host's name, and give the authority that signed its certificate as ca_certificate."
        else:
            state, remedy = getattr(cause, "sqlstate", None), "Check the table or the query, and the user's rights."
            lost = getattr(error, "connection_invalidated", False) or _PASSING_WORDS.search(text)
            lost = lost or (self._settings.is_postgresql and type(cause).__name__ == "OperationalError")
            passing = state.startswith(_PASSING_STATES) if state else bool(lost)
        if not connected and _REFUSED_LOGIN.search(text):
            return LoginRefusedError(f"{self.name}: {text}. {remedy}")
        if passing:
            return SourceUnavailableError(f"{self.name}: {text}. Check that the server can be reached.")
        return InputError(f"{self.name}: {text}. {remedy}")
