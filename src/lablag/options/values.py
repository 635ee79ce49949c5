"""The types of options' values: the forms in which a user may write each, and how it is checked.

The checks import what they need when they run, so that the command line's help does not wait for pandas.
"""

import math
import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, PlainSerializer, PlainValidator, WithJsonSchema

from lablag._utils.errors import InputError

if TYPE_CHECKING:
    from pandas import Timedelta
else:
    from datetime import timedelta as Timedelta  # the base class of pandas' own


def as_list(value: Any) -> Any:
    """Wrap a single name in a list."""
    return [value] if isinstance(value, str) else value


def _as_texts(value: Any) -> list[str]:
    """Turn one or several words or numbers into a list of texts."""
    return [str(code) for code in (value if isinstance(value, list | tuple) else [value])]


def _without_repeats(names: list[str]) -> list[str]:
    """Strip spaces from the names, and keep the first of any that repeat."""
    return list(dict.fromkeys(name.strip() for name in names))


def _parse_duration(value: object) -> "Timedelta":
    from lablag.timeline.clock import parse_duration

    return parse_duration(value)


def _check_positive(duration: "Timedelta") -> "Timedelta":
    if not duration:
        raise ValueError("must be longer than zero")
    return duration


def _split_range(value: Any) -> Any:
    """Split a text such as LOW:HIGH into its two ends."""
    if isinstance(value, str) and value.count(":") != 1:
        raise ValueError("write its two ends as LOW:HIGH")
    return value.split(":") if isinstance(value, str) else value


def _split_open_range(value: Any) -> Any:
    """Split a range into its two ends, with infinity for an end that is left out."""
    ends = _split_range(value)
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        return ends
    return [none if end in (None, "") else end for end, none in zip(ends, (-math.inf, math.inf), strict=True)]


def _check_range(ends: tuple[Any, Any]) -> tuple[Any, Any]:
    """Check that a range's ends are in order, and that it holds a finite value."""
    if not ends[0] <= ends[1]:
        raise ValueError("the lower end must come first")
    if ends[0] == math.inf or ends[1] == -math.inf:
        raise ValueError("it leaves no finite value")
    return ends


def _split_grades(value: Any) -> Any:
    """Turn a text such as low,middle,high, or a list of words or numbers, into the grades' names."""
    names = value.split(",") if isinstance(value, str) else value
    return [str(name).strip() for name in names] if isinstance(names, Iterable) else names


def _check_grades(names: list[str]) -> list[str]:
    """Check that the grades are distinct, and neither too few nor too many."""
    from lablag.timeline.readings import MOST_LEVELS, grade_key

    if not 2 <= len(names) <= MOST_LEVELS or "" in names or len(set(map(grade_key, names))) < len(names):
        raise ValueError(f"name from 2 to {MOST_LEVELS} different grades, lowest first, as in low,middle,high")
    return names


def _check_periods(texts: list[str]) -> list[str]:
    """Check that each text is a period such as START..END or NAME=START..END, and keep it as written."""
    from lablag.timeline.conditions import parse_period, split_skip

    return [text for text in texts if parse_period(split_skip(text)[1])]


def _check_time(value: object) -> str:
    """Check that a value is one date or time, and give it as a text."""
    from lablag.timeline.conditions import parse_period

    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    with suppress(ValueError):
        if ".." not in text and parse_period(text):
            return text
    raise ValueError(f"{text[:60]!r} is not a time. Write, for example, 2024-09-30 or 2024-09-30 18:00")


def split_unit(text: str) -> tuple[str, str]:
    """Split a choice of unit, such as "reactor=R1", into its column and its value."""
    column, _, value = (part.strip() for part in text.rpartition("="))
    if not (column and value):
        raise ValueError(f"{text[:60]!r} is no choice of a unit. Write COLUMN=VALUE, such as reactor=R1")
    return column, value


def _path_or_columns(table: Any) -> Any:
    """Give a table as a sensor can keep it: a file by its full path, and a DataFrame as columns of text."""
    if isinstance(table, str | os.PathLike):
        return str(Path(table).absolute())
    if not hasattr(table, "reset_index"):
        return table
    frame = table.reset_index(drop=not table.index.name)
    return {str(name): column.astype("str").fillna("").tolist() for name, column in frame.items()}


def _check_conditions(texts: list[str]) -> list[str]:
    """Check that each text is a condition such as "feed > 80", and keep it as written."""
    from lablag.timeline.conditions import parse_condition

    return list(filter(parse_condition, texts))


def check_zone(name: str) -> str:
    """Check that a name is that of a time zone, and give it back."""
    import pandas as pd

    try:
        pd.Timestamp(0, tz=name)
    except KeyError, ValueError, OSError, IndexError:
        raise InputError(f"{name!r} is not a time zone. Write, for example, Europe/Berlin, UTC or +01:00") from None
    return name


def _as_decimal_mark(value: Any) -> Any:
    """Turn the words "point" and "comma" into those marks."""
    return {"point": ".", "comma": ","}.get(str(value), value)


def _check_encoding(name: str) -> str:
    try:
        b"    ".decode(name)
    except LookupError, ValueError:
        raise ValueError(f"{name!r} is not an encoding. Write, for example, utf-8, cp1250 or gbk") from None
    return name


def list_schema(*item_types: str, **more: Any) -> WithJsonSchema:
    """Describe, for the JSON schema, a list that may also be written as a single value."""
    return WithJsonSchema({"type": ["array", *item_types], "items": {"type": list(item_types)}, **more})


def by_target(kind: str, **more: Any) -> WithJsonSchema:
    """Describe, for the JSON schema, a table by target that may also be written as one value for all."""
    return WithJsonSchema({"type": [kind, "object"], "additionalProperties": {"type": kind, **more}})


_PAIR = {"type": ["array", "string"], "minItems": 2, "maxItems": 2}
_DURATION = {"type": "string", "x-format": "duration"}  # JSON Schema's own format of that name is ISO 8601's

Duration = Annotated[Timedelta, PlainValidator(_parse_duration), PlainSerializer(str), WithJsonSchema(_DURATION)]
PositiveDuration = Annotated[Duration, AfterValidator(_check_positive)]
Names = Annotated[list[str], BeforeValidator(as_list), AfterValidator(_without_repeats), list_schema("string")]
Codes = Annotated[
    list[str], BeforeValidator(_as_texts), AfterValidator(_without_repeats), list_schema("string", "number")
]
Periods = Annotated[Names, AfterValidator(_check_periods)]
IsoTime = Annotated[str, BeforeValidator(_check_time)]
UnitChoice = Annotated[str, AfterValidator(lambda text: "=".join(split_unit(text)))]
PathOrTable = Annotated[str | dict[str, list[str]], BeforeValidator(_path_or_columns)]
Conditions = Annotated[Names, AfterValidator(_check_conditions)]
SpectrumSteps = Annotated[
    list[Literal["snv", "derivative", "second-derivative"]], BeforeValidator(as_list), list_schema("string")
]
Zone = Annotated[str, AfterValidator(check_zone)]
TextEncoding = Annotated[str, AfterValidator(_check_encoding)]
Grades = Annotated[list[str], BeforeValidator(_split_grades), AfterValidator(_check_grades), list_schema("string")]
DecimalMark = Annotated[
    Literal[".", ","], BeforeValidator(_as_decimal_mark), WithJsonSchema({"type": "string", "enum": ["point", "comma"]})
]
DurationRange = Annotated[
    tuple[Duration, Duration],
    BeforeValidator(_split_range),
    AfterValidator(_check_range),
    WithJsonSchema(_PAIR | {"items": _DURATION}),
]
OpenRange = Annotated[
    tuple[float, float],
    BeforeValidator(_split_open_range),
    AfterValidator(_check_range),
    WithJsonSchema(_PAIR | {"items": {"type": ["number", "null"]}}),
]


def _as_range(value: Any) -> Any:
    """Turn one number, also as a text, into a range that holds only that number."""
    return (value, value) if isinstance(value, int | float) or (isinstance(value, str) and ":" not in value) else value


GainRange = Annotated[
    OpenRange,
    BeforeValidator(_as_range),
    WithJsonSchema(_PAIR | {"type": ["array", "string", "number"], "items": {"type": ["number", "null"]}}),
]


def name_or_regressor(method: Any) -> Any:
    """Pass a method's name, or take an unfitted copy of a regressor, which later changes to the user's cannot reach."""
    if isinstance(method, str):
        return method
    if isinstance(method, type) or not all(hasattr(method, name) for name in ("fit", "predict", "get_params")):
        raise InputError(f"{method!r:.80} is neither the name of a method nor a scikit-learn regressor")
    from sklearn.base import clone

    return clone(method)


NameOrRegressor = Annotated[Any, AfterValidator(name_or_regressor), WithJsonSchema({"type": "string"})]
