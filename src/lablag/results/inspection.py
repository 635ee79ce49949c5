"""The keys of an inspection of the data."""

from typing import Any, TypedDict

from lablag.results.summary import (
    FaultPeriod,
)


class InspectedPeriod(TypedDict):
    """A gap in the record, or a likely shutdown."""

    start: str
    end: str
    length: str


class DuplicatedTag(TypedDict):
    """The tag that another repeats. The copy reads `gain` times this one, plus `offset`."""

    original: str
    gain: float
    offset: float


class InspectedTag(TypedDict):
    """One tag's kind and range, and how many of its readings the input checks distrust."""

    name: str
    kind: str
    unit: str
    description: str
    readings: int
    min: float | None
    median: float | None
    max: float | None
    levels: list[str]
    unusable: str | None
    interpolated: bool
    suspect: dict[str, int]
    fault_periods: list[FaultPeriod]  # the longest
    duplicates: DuplicatedTag | None


class InspectionResult(TypedDict):
    """What `lablag.inspect` gives."""

    source: str
    rows: int
    start: str
    end: str
    timezone: str | None
    period: str
    period_s: float
    regular: bool
    gap_count: int
    gaps: list[InspectedPeriod]
    shutdowns: list[InspectedPeriod]
    tags: list[InspectedTag]
    notes: list[str]
    files: list[dict[str, Any]]  # how each was read
