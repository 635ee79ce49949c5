"""Every option of a sensor, checked once for the command line, settings files and Python alike."""

import math
from collections.abc import Callable, Iterable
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
    model_validator,
)

from lablag._utils.errors import InputError, suggest
from lablag.flowsheet.description import Flowsheet
from lablag.timeline.clock import parse_duration
from lablag.timeline.conditions import parse_condition, parse_period
from lablag.timeline.formulas import Formula
from lablag.timeline.readings import MOST_LEVELS, grade_key

FLOWSHEET_METHOD = "locgnn"
_NOT_FOR_DUTIES = ["tags", "exclude", "include", "select", "lab_inputs", "signs", "dead_times", "derived", "grades"]
_NOT_FOR_DUTIES += ["sample_window"]


def _names(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _distinct(names: list[str]) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in names))


def _positive(duration: pd.Timedelta) -> pd.Timedelta:
    if not duration:
        raise ValueError("must be longer than zero")
    return duration


def _ends(value: Any) -> Any:
    if isinstance(value, str) and value.count(":") != 1:
        raise ValueError("write its two ends as LOW:HIGH")
    return value.split(":") if isinstance(value, str) else value


def _open_ends(value: Any) -> Any:
    """An end that is left out is no limit."""
    ends = _ends(value)
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        return ends
    return [none if end in (None, "") else end for end, none in zip(ends, (-math.inf, math.inf), strict=True)]


def _ordered(ends: tuple[Any, Any]) -> tuple[Any, Any]:
    if not ends[0] <= ends[1]:
        raise ValueError("the lower end must come first")
    if ends[0] == math.inf or ends[1] == -math.inf:
        raise ValueError("it leaves no finite value")
    return ends


def _grade_names(value: Any) -> Any:
    names = value.split(",") if isinstance(value, str) else value
    return [str(name).strip() for name in names] if isinstance(names, Iterable) else names


def _usable_grades(names: list[str]) -> list[str]:
    if not 2 <= len(names) <= MOST_LEVELS or "" in names or len(set(map(grade_key, names))) < len(names):
        raise ValueError(f"name from 2 to {MOST_LEVELS} different grades, lowest first, as in low,middle,high")
    return names


def _each(parse: Callable[[str], object]) -> AfterValidator:
    """Check each text, and keep it as written."""
    return AfterValidator(lambda texts: [text for text in texts if parse(text)])


def check_zone(name: str) -> str:
    try:
        pd.Timestamp(0, tz=name)
    except (KeyError, ValueError, OSError, IndexError):
        raise InputError(f"{name!r} is not a time zone. Write, for example, Europe/Berlin, UTC or +01:00") from None
    return name


def _codes(value: Any) -> Any:
    """Words or numbers, one or several."""
    return [str(code) for code in (value if isinstance(value, list | tuple) else [value])]


def _decimal_mark(value: Any) -> Any:
    return {"point": ".", "comma": ","}.get(str(value), value)


def _check_encoding(name: str) -> str:
    try:
        b"    ".decode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not an encoding. Write, for example, utf-8, cp1250 or gbk") from None
    return name


Duration = Annotated[pd.Timedelta, BeforeValidator(parse_duration), PlainSerializer(str)]
Names = Annotated[list[str], BeforeValidator(_names), AfterValidator(_distinct)]
Codes = Annotated[list[str], BeforeValidator(_codes), AfterValidator(_distinct)]


def _with_flowsheet(options: dict[str, Any]) -> dict[str, Any]:
    """A flowsheet settles the method, the targets and the tags."""
    given = options.get("flowsheet")
    if given is None:
        if options.get("method") == FLOWSHEET_METHOD:
            raise InputError(f"The method {FLOWSHEET_METHOD!r} is built from a flowsheet. Give it with --flowsheet.")
        if options.get("target") is None:
            raise InputError("Name the quality to estimate with --target. `lablag inspect` lists a file's columns.")
        return options
    sheet = Flowsheet.of(given)
    if options.get("method", "auto") not in ("auto", FLOWSHEET_METHOD):
        raise InputError(f"A flowsheet serves only the method {FLOWSHEET_METHOD!r}. Leave out one or the other.")
    if _names(options.get("target")) not in (None, list(sheet.duties)):
        raise InputError("With a flowsheet, its duties are the targets. Leave out --target.")
    for name in filter(options.get, _NOT_FOR_DUTIES):
        raise InputError(
            f"The option {name!r} does not go with a flowsheet, which says what each duty sees. Remove it."
        )
    return options | {"flowsheet": sheet, "method": FLOWSHEET_METHOD, "target": list(sheet.duties), "lab_delay": None}


class ReadingOptions(BaseModel):
    """How files are read. docs/options.md describes each field."""

    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True)

    period: Annotated[Duration, AfterValidator(_positive)] | None = None
    timezone: Annotated[str, AfterValidator(check_zone)] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    averages_stamped: Literal["start", "end"] = "end"
    decimal: Annotated[Literal[".", ","] | None, BeforeValidator(_decimal_mark)] = None
    missing: Codes = []
    good_quality: Codes = []
    below_limit: Literal["half", "limit", "zero", "missing"] = "half"
    repeats: Literal["mean", "last"] | None = None
    not_interpolated: Names = []
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = None
    sheet: Codes = []
    lab_sheet: Codes = []
    header: Annotated[int, Field(ge=0)] | None = None
    lab_header: Annotated[int, Field(ge=0)] | None = None
    time_column: str | None = None
    report_column: str | None = None
    tag_column: str | None = None
    value_column: str | None = None
    quality_column: str | None = None
    sample_point: str | None = None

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
            raise InputError(
                f"{f'Option {name!r}' if name else 'Options'}: {first['msg'].removeprefix('Value error, ')}."
            ) from None


class Settings(ReadingOptions):
    """docs/options.md describes each field."""

    target: Annotated[Names, Field(min_length=1)]
    lab_delay: Duration | None = None
    method: str = "auto"
    model: dict[str, JsonValue] = {}
    lab_inputs: bool | None = None
    tags: Names = []
    exclude: Names = []
    include: Names = []
    select: bool | None = None
    max_dead_time: Duration | None = None
    max_tags: Annotated[int, Field(ge=1, le=100)] = 30
    false_discovery_rate: Annotated[float, Field(gt=0, lt=1)] = 0.01
    skip: Annotated[Names, _each(parse_period)] = []
    keep_when: Annotated[Names, _each(parse_condition)] = []
    sample_window: Duration | None = None
    stamped_at: Literal["sample", "report"] = "sample"
    stale_after: dict[str, Duration] = {}
    frozen_after: dict[str, Duration] = {}
    signs: dict[str, Literal["+", "-"]] = {}
    dead_times: dict[str, Annotated[tuple[Duration, Duration], BeforeValidator(_ends), AfterValidator(_ordered)]] = {}
    limits: dict[str, Annotated[tuple[float, float], BeforeValidator(_open_ends), AfterValidator(_ordered)]] = {}
    derived: dict[str, str] = {}
    grades: dict[str, Annotated[list[str], BeforeValidator(_grade_names), AfterValidator(_usable_grades)]] = {}
    grade_rule: Literal["likeliest", "round"] = "likeliest"
    coverage: Annotated[float, Field(ge=0.5, le=0.999)] = 0.9
    folds: Annotated[int, Field(ge=1, le=20)] = 3
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    flowsheet: Flowsheet | None = None

    @model_validator(mode="before")
    @classmethod
    def _grades_of_every_target(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Grades given without a target's name are those of each target."""
        grades, targets = options.get("grades", {}), _names(options.get("target"))
        grades = dict(grades) if isinstance(grades, dict) else {"": grades}
        if "" in grades and isinstance(targets, list | tuple):
            grades = dict.fromkeys((str(name).strip() for name in targets), grades.pop("")) | grades
        return options | {"grades": grades}

    @model_validator(mode="after")
    def _grades_name_targets(self) -> Self:
        for name in self.grades.keys() - set(self.target):
            raise ValueError(f"'grades' names {name!r}, which is no target. {suggest(name, self.target)[:-1]}")
        for name in self.grades.keys() & self.limits.keys():
            raise ValueError(f"{name!r} is graded, so it takes no limits")
        return self

    @property
    def formulas(self) -> list[Formula]:
        return [Formula(name, text) for name, text in self.derived.items()]

    @property
    def condition_tags(self) -> list[str]:
        return [parse_condition(text)[0] for text in self.keep_when]

    def one_target(self, name: str | None, verb: str) -> str:
        """The one named, or else the only one."""
        if name not in self.target and (name is not None or len(self.target) > 1):
            raise InputError(f"Name one of this sensor's targets to {verb}. {suggest(name or '', self.target)}")
        return name or self.target[0]

    def leaves_out(self, tag: str) -> bool:
        return tag in self.exclude or tag not in (*(self.tags or [tag]), *self.include)

    @classmethod
    def checked(cls, options: dict[str, Any]) -> Self:
        return super().checked(_with_flowsheet(options))


def nanoseconds(duration: pd.Timedelta | None) -> int:
    return 0 if duration is None else duration.value
