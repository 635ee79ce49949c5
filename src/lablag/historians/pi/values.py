"""PI's stamps and values, as lablag keeps them."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lablag.historians.pi.client import Json
from lablag.historians.pi.points import PiPoint
from lablag.historians.source import RECORDED, recorded_rows

TICK = 100  # nanoseconds, the step of the API's stamps


class PiEvent(NamedTuple):
    """One recorded value: its stamp in nanoseconds, and the API's description of it."""

    time: int
    item: Json


class PiReading(NamedTuple):
    """A value as a number or a state and, in `fault`, why it is not good."""

    value: float | None
    state: str | None
    fault: str | None


def time_text(time: int) -> str:
    """Write a time in UTC, cut to a whole tick. Without its zone it would be read in the server's."""
    return f"{str(np.datetime64(int(time), 'ns'))[:-2]}Z"


def events_of(items: list[Json]) -> list[PiEvent]:
    """Read the stamps of a stream's values."""
    stamps = pa.array([item["Timestamp"] for item in items], pa.string()).cast(RECORDED.field("time").type)
    return [PiEvent(int(time), item) for time, item in zip(stamps.cast(pa.int64()).to_pylist(), items, strict=True)]


def reading_of(item: Json, point: PiPoint, *, questionable_is_good: bool) -> PiReading:
    """Decode a value. One that was substituted is a correction, and counts as any other."""
    raw: Any = item.get("Value")
    if item.get("Errors") or raw is None or (isinstance(raw, dict) and "Name" not in raw):
        return PiReading(None, None, "PI has an error in place of the value")
    value, state = None, None
    if isinstance(raw, int | float):
        value = float(raw)
    else:
        state = str(raw["Name"] if isinstance(raw, dict) else raw)
    if value is not None and not math.isfinite(value):
        return PiReading(None, None, "the value is not a finite number")
    is_system_state = isinstance(raw, dict) and raw.get("IsSystem")
    if is_system_state or (state is not None and point.is_numeric):
        return PiReading(None, state, f"PI gives {state!r}")
    if item.get("Good") is not True:
        return PiReading(value, state, "PI marks the value as bad")
    if item.get("Questionable") and not questionable_is_good:
        return PiReading(value, state, "PI marks the value as questionable")
    return PiReading(value, state, None)


def recorded_table(rows: Iterable[tuple[int, str, PiReading]]) -> pa.Table:
    """Make a table of stamps, tags and their readings."""
    return recorded_rows([(time, tag, one.value, one.state, one.fault is None) for time, tag, one in rows])
