"""The service's settings file. Each connection checks its own section."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from lablag._utils.files import read_toml
from lablag.options.connections import ConfigSection, RelativePath, checked_table
from lablag.options.values import Duration, check_zone

SensorName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]{0,63}$")]
"""It is a part of addresses and topics."""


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
    shadow: bool = False
    clock: Literal["wall", "data"] = "wall"
    lateness: Annotated[Duration, Field(gt=pd.Timedelta(0), le=pd.Timedelta(hours=1))] = pd.Timedelta(seconds=3)
    sensors: Annotated[dict[SensorName, SensorConfig], Field(min_length=1)]
    http: dict[str, Any] = {}
    opcua: dict[str, Any] | None = None
    mqtt: dict[str, Any] | None = None
    webhook: dict[str, Any] | None = None
    lims: list[dict[str, Any]] | None = None
    poll: list[dict[str, Any]] | None = None
    write: list[dict[str, Any]] | None = None
    source: Path = Path("plant.toml")  # the file itself

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Read and check a settings file."""
        return checked_table(cls, read_toml(path) | {"source": Path(path)}, Path(path), ())

    def section[M: BaseModel](self, name: str, model: type[M]) -> M:
        """Check one connection's table against its model, and give it as that model."""
        return checked_table(model, getattr(self, name), self.source, (name,))
