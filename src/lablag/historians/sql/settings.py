"""The settings of a connection to a database, and of a table or a query in it."""

import os
import re
from pathlib import Path
from typing import Self

from pydantic import ValidationInfo, field_validator, model_validator
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from lablag.historians.source import SourceSettings
from lablag.options.connections import is_loopback
from lablag.options.values import Zone

_SECRET_IN_QUERY = re.compile(r"(password|passwd|pwd|secret|token)\s*=", re.IGNORECASE)
_ASKS_FOR_TLS = re.compile(r"encrypt=(yes|true|strict|mandatory)|ssl_ca=|protocol=tcps", re.IGNORECASE)


class DatabaseSettings(SourceSettings):
    """The address of a database, as SQLAlchemy writes it, and a login."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, text: str, info: ValidationInfo) -> str:
        try:
            url = make_url(text)
        except ArgumentError, ValueError:
            raise ValueError("this is no address. Write one such as postgresql://host/database") from None
        if url.password or _SECRET_IN_QUERY.search(_options(url)):
            raise ValueError(
                "a password must not stand in the address. Take it out, and give --password-env NAME or "
                '--password-file FILE or, in settings, password = { env = "NAME" }'
            )
        if url.get_backend_name() == "sqlite":
            return f"sqlite:///{Path((info.context or {}).get('folder', '.'), url.database or '').resolve()}"
        return text

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        url = self.address
        if self.is_postgresql:
            encrypted = self.ssl_mode in ("require", "verify-ca", "verify-full")
        elif self.ca_certificate or self.certificate:
            raise ValueError("only PostgreSQL takes certificates here. Give other drivers theirs in the address")
        else:
            encrypted = bool(_ASKS_FOR_TLS.search(_options(url)))
        login = self.model_copy(update={"username": self.username or url.username})
        login.check_login("localhost" if self._is_local else url.host, encrypted=encrypted)
        return self

    @property
    def address(self) -> URL:
        """The address, parsed."""
        url = make_url(self.url)
        return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url

    @property
    def is_postgresql(self) -> bool:
        """Whether it is PostgreSQL, through a driver that takes libpq's options."""
        return self.address.drivername.startswith("postgresql+psycopg")

    @property
    def ssl_mode(self) -> str:
        """PostgreSQL's sslmode: that of the address, or else verify-full unless the server is on this machine."""
        default = "prefer" if self._is_local and not self.ca_certificate else "verify-full"
        return str(self.address.query.get("sslmode", default))

    @property
    def _is_local(self) -> bool:
        """Whether every host that the driver may try is this machine."""
        url = self.address
        if not self.is_postgresql:
            return is_loopback(url.host or "")
        host, numeric, service = (
            ",".join(url.normalized_query.get(key, ())) or given or os.environ.get(f"PG{key.upper()}", "")
            for key, given in (("host", url.host), ("hostaddr", None), ("service", None))
        )
        hosts = filter(None, f"{host},{numeric}".split(","))
        return not service and all(one.startswith("/") or is_loopback(one) for one in hosts)


class SqlSettings(DatabaseSettings):
    """A table or a query, and what cannot be found from its first rows."""

    table: str | None = None
    query: str | None = None
    time_column: str | None = None
    tag_column: str | None = None
    timezone: Zone | None = None  # of stamps that have none

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise ValueError("give either a table or a query")
        return self


def _options(url: URL) -> str:
    """Spell out the options that follow the question mark in an address."""
    return ";".join(f"{key}={value}" for key, values in url.normalized_query.items() for value in values)
