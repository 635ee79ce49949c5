"""The `[[lims]]`, `[[poll]]` and `[[write]]` tables of the settings."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import BaseModel, Field, NonNegativeInt, field_validator, model_validator

from lablag._utils.errors import InputError, suggest
from lablag.historians.opening import open_source
from lablag.historians.source import DataSource
from lablag.live.config import PlantConfig, SensorName
from lablag.options.connections import ConfigSection, checked_table
from lablag.options.settings import ReadingOptions
from lablag.options.values import Duration

Pause = Annotated[Duration, Field(gt=pd.Timedelta(0), le=pd.Timedelta(hours=1))]
PointName = Annotated[str, Field(min_length=1)]

_OF_VALUES = ("value_column", "quality_column", "good_quality", "missing", "below_limit", "decimal")
_READING_OPTIONS = {"poll": _OF_VALUES, "lims": (*_OF_VALUES, "report_column", "sample_point", "repeats"), "write": ()}


class PolledSection(ConfigSection):
    """What all three kinds of table have, beside the keys of their server."""

    name: SensorName | None = None  # needed if there are several of a kind
    every: Pause = pd.Timedelta(seconds=10)

    @property
    def named_sensors(self) -> list[str] | None:
        """The sensors that it is for, or None for all."""
        return None


class LimsSection(PolledSection):
    """A `[[lims]]` table: which sensors get a LIMS's results, and how far back it is compared."""

    every: Pause = pd.Timedelta(minutes=1)
    sensors: list[str] | None = None
    analyses: dict[str, str] = Field(default_factory=dict)  # the LIMS's name for each target
    window: Annotated[Duration, Field(ge=pd.Timedelta(hours=1))] = pd.Timedelta(days=30)
    most_deleted: NonNegativeInt = 3

    @property
    def named_sensors(self) -> list[str] | None:
        return self.sensors

    @field_validator("analyses")
    @classmethod
    def _check_analyses(cls, analyses: dict[str, str]) -> dict[str, str]:
        for name in _repeated(analyses.values()):
            raise ValueError(f"{name!r} is given to two targets. Give each its own analysis")
        return analyses


class PollSection(PolledSection):
    """A `[[poll]]` table: which tags a historian brings, and how late."""

    tags: Annotated[dict[str, str], Field(min_length=1)] | None = None  # the source's name for each
    delay: Annotated[Duration, Field(le=pd.Timedelta(hours=12))] = pd.Timedelta(seconds=30)
    silence: Annotated[Duration, Field(gt=pd.Timedelta(0))] | None = None
    fill: Annotated[Duration, Field(ge=pd.Timedelta(hours=2))] = pd.Timedelta(days=1)
    only_changes: bool | None = None

    @field_validator("tags", mode="before")
    @classmethod
    def _same_names(cls, tags: Any) -> Any:
        return {str(tag): tag for tag in tags} if isinstance(tags, list) else tags


class TableOutputSection(PolledSection):
    """A `[[write]]` table for a database: the table that gets some sensors' estimates."""

    every: Pause = pd.Timedelta(seconds=1)
    table: str
    sensors: list[str] | None = None

    @property
    def named_sensors(self) -> list[str] | None:
        return self.sensors


class PointOutputSection(PolledSection):
    """A `[[write]]` table for PI: the points to which one target of one sensor is written."""

    every: Pause = pd.Timedelta(seconds=5)
    sensor: str
    target: str | None = None
    estimate: PointName | None = None
    lower: PointName | None = None
    upper: PointName | None = None
    forecast: PointName | None = None
    forecast_lower: PointName | None = None
    forecast_upper: PointName | None = None
    p_off_specification: PointName | None = None
    sample_advised: PointName | None = None
    status: PointName | None = None
    reason: PointName | None = None
    heartbeat: PointName | None = None

    @property
    def named_sensors(self) -> list[str]:
        return [self.sensor]

    @property
    def points(self) -> dict[str, str]:
        """The name of each point that is given, by its role, such as "estimate"."""
        return self.model_dump(exclude={"name", "every", "sensor", "target"}, exclude_none=True)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.points:
            raise ValueError('name a point to write, such as estimate = "C4.EST"')
        return self


@dataclass(frozen=True)
class CheckedTable[S: PolledSection]:
    """One table of the settings, parted into its own keys, its reading options and those of its server."""

    config: PlantConfig
    name: str  # of its connection, as the dashboard shows it
    within: tuple[str, ...]
    own: S
    reading: dict[str, Any]
    server: dict[str, Any]

    @property
    def sensors(self) -> list[str]:
        """The names of the sensors that it is for."""
        named = self.own.named_sensors
        return list(self.config.sensors if named is None else dict.fromkeys(named))

    def server_settings[M: BaseModel](self, model: type[M]) -> M:
        """Check the keys of its server against their model."""
        return checked_table(model, self.server, self.config.source, self.within)

    def open_source(self) -> DataSource:
        """Make its source, whose stamps are in the plant's zone unless they or the settings say otherwise."""
        zone = {"timezone": self.config.timezone} if self.server.keys() & {"table", "query"} else {}
        return open_source(zone | self.server, self.config.source, self.within)


def lims_tables(config: PlantConfig) -> list[CheckedTable[LimsSection]]:
    """Check the `[[lims]]` tables."""
    return _checked(config, "lims", [LimsSection for _ in config.lims or ()])


def poll_tables(config: PlantConfig) -> list[CheckedTable[PollSection]]:
    """Check the `[[poll]]` tables, and refuse a tag that two of them would bring."""
    tables = _checked(config, "poll", [PollSection for _ in config.poll or ()])
    if len(tables) > 1 and not all(one.own.tags for one in tables):
        raise InputError(f"{config.source}, poll: there are several, so give each its tags.")
    for tag in _repeated(tag for one in tables for tag in one.own.tags or ()):
        raise InputError(f"{config.source}, poll: {tag!r} is polled twice. Leave it to one source.")
    return tables


def write_tables(config: PlantConfig) -> list[CheckedTable[Any]]:
    """Check the `[[write]]` tables, and refuse a PI point that would be written twice."""
    for_pi = (str(table.get("url")).lower().startswith("http") for table in config.write or ())
    tables = _checked(config, "write", [PointOutputSection if is_pi else TableOutputSection for is_pi in for_pi])
    outputs = [(one.server, one.own.points) for one in tables if isinstance(one.own, PointOutputSection)]
    places = (
        (server["url"], server.get("server"), point.casefold())
        for server, points in outputs
        for point in points.values()
    )
    for *_, point in _repeated(places):
        raise InputError(f"{config.source}, write: {point!r} is written twice. Give each output a point of its own.")
    return tables


def _checked[S: PolledSection](config: PlantConfig, kind: str, models: list[type[S]]) -> list[CheckedTable[S]]:
    """Check each table of a kind against its model, and refuse an unknown sensor or a repeated name."""
    tables = []
    for place, (table, model) in enumerate(zip(getattr(config, kind) or (), models, strict=True)):
        within, options = (kind, str(place)), _READING_OPTIONS[kind]
        own = checked_table(model, _only(table, model.model_fields), config.source, within)
        reading = checked_table(ReadingOptions, _only(table, options), config.source, within)
        server = _only(table, table.keys() - {*model.model_fields, *options})
        name = f"{kind} {own.name}" if own.name else kind
        given = {option: getattr(reading, option) for option in reading.model_fields_set}
        tables.append(CheckedTable(config, name, within, own, given, server))
        for sensor in set(own.named_sensors or ()) - config.sensors.keys():
            known = suggest(sensor, config.sensors)
            raise InputError(f"{config.source}, {'.'.join(within)}: there is no sensor {sensor!r}. {known}")
    if _repeated(one.name for one in tables):
        raise InputError(f"{config.source}, {kind}: there are several, so give each a name of its own.")
    return tables


def _only(table: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """Keep only some of a table's keys."""
    return {key: table[key] for key in keys if key in table}


def _repeated[T](items: Iterable[T]) -> list[T]:
    """List the items that come more than once."""
    return [item for item, count in Counter(items).items() if count > 1]
