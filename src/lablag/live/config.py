"""The service's settings file, which docs/serving.md describes. Each connection checks its own section."""

import os
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, ValidationError, ValidationInfo

from lablag._utils.errors import InputError, first_fault
from lablag._utils.files import read_toml
from lablag.options.values import Duration, check_zone


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    """Resolve a path against the folder of the settings file."""
    return Path((info.context or {}).get("folder", "."), path)


RelativePath = Annotated[Path, AfterValidator(_beside_the_file)]
"""A path, relative to the settings file."""

SensorName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]{0,63}$")]
"""It is a part of addresses and topics."""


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


class RefitSchedule(ConfigSection):
    """How often a sensor is refitted on its journal and any older exports, and whether a better one takes over."""

    every: Annotated[Duration, Field(ge=pd.Timedelta(hours=1))]
    promote: bool = False
    files: list[RelativePath] = []
    lab: list[RelativePath] = []


class SensorConfig(ConfigSection):
    """The settings of one sensor, in a `[sensors.NAME]` table."""

    file: RelativePath
    ramp: Duration = pd.Timedelta(0)
    stale_after: Duration | None = None
    lab_folder: RelativePath | None = None
    trust: list[str] = []
    specification: dict[str, tuple[float, float]] = {}
    refit: RefitSchedule | None = None


class PlantConfig(ConfigSection):
    """The whole settings file of a service."""

    name: str = "lablag"
    timezone: Annotated[str, AfterValidator(check_zone)]
    journal: Annotated[RelativePath, Field(validate_default=True)] = Path("journal.sqlite")
    keep: Annotated[Duration, Field(ge=pd.Timedelta(days=1))] = pd.Timedelta(days=400)
    clock: Literal["wall", "data"] = "wall"
    lateness: Annotated[Duration, Field(gt=pd.Timedelta(0), le=pd.Timedelta(hours=1))] = pd.Timedelta(seconds=3)
    sensors: Annotated[dict[SensorName, SensorConfig], Field(min_length=1)]
    http: dict[str, Any] = {}
    opcua: dict[str, Any] | None = None
    mqtt: dict[str, Any] | None = None
    webhook: dict[str, Any] | None = None
    source: Path = Path("plant.toml")  # the file itself

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Read and check a settings file."""
        return checked_table(cls, read_toml(path) | {"source": Path(path)}, Path(path), ())

    def section[M: BaseModel](self, name: str, model: type[M]) -> M:
        """Check one connection's table against its model, and give it as that model."""
        return checked_table(model, getattr(self, name), self.source, (name,))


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
    """The settings for logging in to a server, which OPC UA and MQTT share."""

    username: str | None = None
    password: Secret | None = None
    allow_plain_password: bool = False
    certificate: RelativePath | None = None
    private_key: RelativePath | None = None
    private_key_password: Secret | None = None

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
