"""The parts of which the settings of any connection are made: paths, secrets and logins."""

import os
import ssl
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo

from lablag._utils.errors import InputError, first_fault


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    """Resolve a path against the folder of the settings file."""
    return Path((info.context or {}).get("folder", "."), path)


RelativePath = Annotated[Path, AfterValidator(_beside_the_file)]
"""A path, relative to the settings file."""


class ConfigSection(BaseModel):
    """The base of every table in the settings file. It refuses unknown keys, and never quotes values in errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True, hide_input_in_errors=True)


class Secret(ConfigSection):
    """The place where a secret is kept: `{ env = "NAME" }` or `{ file = "path" }`. It never stands in the settings."""

    env: str | None = None
    file: RelativePath | None = None

    def reveal(self) -> str:
        """Read the secret from its file or environment variable."""
        try:
            secret = self.file.read_text("utf-8-sig").strip() if self.file else os.environ.get(self.env or "", "")
        except OSError, UnicodeError:
            raise InputError(f"{self.file}: the secret cannot be read. Check the path and its permissions.") from None
        if not secret:
            raise InputError(f"The secret in {self.file or f'the environment variable {self.env!r}'} is empty. Set it.")
        return secret


def revealed(secret: Secret | None) -> str | None:
    """Read a secret that need not be set."""
    return secret.reveal() if secret else None


def checked_table[M: BaseModel](model: type[M], table: Any, source: Path, within: tuple[str, ...]) -> M:
    """Validate a table of the settings, and turn the first fault into an `InputError` that names its key."""
    try:
        return model.model_validate(table, context={"folder": source.parent})
    except ValidationError as error:
        first, cause = first_fault(error, "setting")
        if first["type"] == "model_type" and first.get("ctx", {}).get("class_name") == Secret.__name__:
            cause = 'a secret must not stand in this file. Write { env = "NAME" } or { file = "path" }'
        raise InputError(f"{source}, {'.'.join(map(str, (*within, *first['loc'])))}: {cause}.") from None


def is_loopback(host: str) -> bool:
    """Tell whether a host can be reached only from this machine."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class LoginSection(ConfigSection):
    """The settings for logging in to a server, which all connections share."""

    username: str | None = None
    password: Secret | None = None
    allow_plain_password: bool = False
    certificate: RelativePath | None = None
    private_key: RelativePath | None = None
    private_key_password: Secret | None = None

    def verifying_context(self, authority: Path | None) -> ssl.SSLContext:
        """Make a TLS context that checks the server against an authority, or else against the system's own."""
        phrase, file = revealed(self.private_key_password) or "", authority
        try:
            context = ssl.create_default_context(cafile=file)
            if file := self.certificate:
                context.load_cert_chain(file, self.private_key, phrase)
        except OSError:
            raise InputError(f"{file}: cannot be used for TLS. Check the path, the PEM format and any key.") from None
        return context

    def check_login(self, host: str | None, *, encrypted: bool) -> None:
        """Refuse incomplete credentials, and a password that would cross the network unencrypted."""
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.private_key and not self.certificate:
            raise ValueError("a private_key needs its certificate")
        if self.password and not (encrypted or is_loopback(host or "") or self.allow_plain_password):
            raise ValueError(
                "the password could be read on its way. Encrypt the connection, or set allow_plain_password = true"
            )
