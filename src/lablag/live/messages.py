"""The JSON messages that HTTP and MQTT take in. A time is ISO 8601, and without an offset is in the plant's zone."""

import math
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    WithJsonSchema,
    model_validator,
)

from lablag.journal.entries import Reading, Value
from lablag.live.assembly import Row
from lablag.live.clock import PlantClock
from lablag.live.lab.results import NewResult
from lablag.readers.timestamps.dates import BLANK


def _finite_or_bad(value: Value) -> Value:
    """Turn NaN and infinity into None, which is a bad reading."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _switch_as_number(value: Any) -> Any:
    """Turn true and false into 1 and 0."""
    return float(value) if isinstance(value, bool) else value


Time = Annotated[str, StringConstraints(max_length=64), WithJsonSchema({"type": "string", "format": "date-time"})]
Name = Annotated[str, StringConstraints(max_length=200)]
Comment = Annotated[str, StringConstraints(max_length=1000)]
Measured = Annotated[float | Name | None, BeforeValidator(_switch_as_number), AfterValidator(_finite_or_bad)]


class Message(BaseModel):
    """The base of every incoming message. It refuses unknown keys, and values of another type."""

    model_config = ConfigDict(extra="forbid", strict=True, hide_input_in_errors=True)


class RowMessage(Message):
    """The values of several tags at one time: a step. Null is a bad reading."""

    time: Time
    values: dict[Name, Measured]

    def parse(self, clock: PlantClock) -> Row:
        """Convert the message to the row that the service takes."""
        return clock.parse(self.time), self.values


class ReadingMessage(Message):
    """One tag's value at a time of its own. Null is a bad reading."""

    time: Time
    tag: Name
    value: Measured

    def parse(self, clock: PlantClock) -> Reading:
        """Convert the message to the reading that the service takes."""
        return Reading(clock.parse(self.time), self.tag, self.value)


class ResultMessage(Message):
    """A lab result: a number or a grade. Another value for the same sample corrects it, and null withdraws it."""

    sampled: Time | None = None
    batch: Name | int | None = None
    value: Annotated[float, Field(allow_inf_nan=False)] | Name | None
    target: Name | None = None
    reported: Time | None = None
    who: Name = ""
    comment: Comment = ""

    @model_validator(mode="after")
    def _check_sample(self) -> Self:
        """Refuse a result that does not say what it describes."""
        if self.sampled is None and self.batch is None:
            raise ValueError("a result needs 'sampled' or, for the end of a batch, 'batch'")
        return self

    def parse(self, clock: PlantClock) -> NewResult:
        """Convert the message to the result that the lab desk takes."""
        reported = None if self.reported is None else clock.parse(self.reported)
        sampled = BLANK if self.sampled is None else clock.parse(self.sampled)
        batch = None if self.batch is None else str(self.batch)
        return NewResult(sampled, self.value, self.target, reported, self.who, self.comment, batch)
