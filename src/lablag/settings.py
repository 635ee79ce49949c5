"""Every option of a sensor, checked once for the command line, settings files and Python alike."""

from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    ValidationError,
)

from lablag.errors import InputError, suggest
from lablag.timeline.clock import parse_duration


def _names(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _distinct(names: list[str]) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in names))


def _positive(duration: pd.Timedelta) -> pd.Timedelta:
    if not duration:
        raise ValueError("must be longer than zero")
    return duration


def check_zone(name: str) -> str:
    try:
        pd.Timestamp(0, tz=name)
    except (KeyError, ValueError, OSError, IndexError):
        raise InputError(f"{name!r} is not a time zone. Write, for example, Europe/Berlin, UTC or +01:00") from None
    return name


Duration = Annotated[pd.Timedelta, BeforeValidator(parse_duration), PlainSerializer(str)]
Names = Annotated[list[str], BeforeValidator(_names), AfterValidator(_distinct)]


class Settings(BaseModel):
    """docs/options.md describes each field."""

    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True, allow_inf_nan=False)

    target: Annotated[Names, Field(min_length=1)]
    lab_delay: Duration | None = None
    method: str = "auto"
    model: dict[str, JsonValue] = {}
    lab_inputs: bool | None = None
    tags: Names = []
    exclude: Names = []
    period: Annotated[Duration, AfterValidator(_positive)] | None = None
    sample_window: Duration | None = None
    stamped_at: Literal["sample", "report"] = "sample"
    timezone: Annotated[str, AfterValidator(check_zone)] | None = None
    time_column: str | None = None
    report_column: str | None = None
    stale_after: dict[str, Duration] = {}
    frozen_after: dict[str, Duration] = {}
    coverage: Annotated[float, Field(ge=0.5, le=0.999)] = 0.9
    folds: Annotated[int, Field(ge=1, le=20)] = 3
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0

    @classmethod
    def checked(cls, options: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            first = error.errors()[0]
            name = ".".join(map(str, first["loc"]))
            if first["type"] == "extra_forbidden":
                raise InputError(f"There is no option {name!r}. {suggest(name, cls.model_fields)}") from None
            if first["type"] == "missing":
                raise InputError(f"The option {name!r} is needed. Give it as --{name} or in the settings.") from None
            raise InputError(f"Option {name!r}: {first['msg'].removeprefix('Value error, ')}.") from None


def nanoseconds(duration: pd.Timedelta | None) -> int:
    return 0 if duration is None else duration.value
