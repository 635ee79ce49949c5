"""The keys of what `lablag.check_service` gives."""

from typing import Literal, TypedDict


class CheckedTag(TypedDict):
    """A tag's present value, beside what one sensor saw of it in training."""

    sensor: str
    tag: str
    unit: str
    connection: str | None  # None if no connection brought it, so that it must be posted
    value: float | str | None
    time: str | None
    training_range: list[float] | list[str] | None  # for a category, its levels
    outcome: Literal["in range", "out of range", "no value", "not connected"]
    remark: str


class CheckedOutput(TypedDict):
    """Whether one output can be written. None means that only writing would tell."""

    connection: str
    address: str
    writable: bool | None
    remark: str


class ServiceCheck(TypedDict):
    """What `lablag.check_service` gives."""

    ready: bool  # there is no fault, no connected tag lacks a value, and no output is known to be unwritable
    verdict: str
    tags: list[CheckedTag]
    outputs: list[CheckedOutput]
    faults: list[str]
    notes: list[str]
