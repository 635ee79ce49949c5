"""The keys of what an exploration says of its data. A time that ends in `_ms` is in milliseconds since 1970."""

from typing import Literal, TypedDict

FileRole = Literal["process", "lab"]


class FilePreview(TypedDict):
    """A file's first rows as they were read, with the time first."""

    columns: list[str]
    rows: list[list[str]]


class ExploredFile(TypedDict):
    """How one file, or one sheet of a workbook, was read."""

    file: str
    role: FileRole
    read_as: str
    preview: FilePreview


class ExploredTag(TypedDict):
    """One column of the process files."""

    name: str
    kind: str  # "number" or "category"
    unit: str
    description: str
    levels: list[str]
    readings: int


class TargetChoice(TypedDict):
    """An analysis or a tag that may be named as the target."""

    name: str
    role: FileRole
    count: int  # of its values
    levels: list[str]  # if it holds words, which `grades` must then put in order
    problem: str | None  # what a fit would say of it, until a reading option settles that


class ExploredTarget(TypedDict):
    """A target that has been chosen."""

    count: int
    unit: str
    grades: list[str]


class SuggestedCut(TypedDict):
    """A value for `train_until`, and how many results it keeps back."""

    train_until: str
    results: int


class ExplorationSummary(TypedDict):
    """What the files hold."""

    start: str
    end: str
    timezone: str | None
    rows: int
    period_s: float  # between the steps of a fit
    notes: list[str]
    files: list[ExploredFile]
    tags: list[ExploredTag]
    target_choices: list[TargetChoice]
    has_report_times: bool  # so no lab delay is needed
    targets: dict[str, ExploredTarget]
    final_period: SuggestedCut | None


class SkippedSpan(TypedDict):
    """One entry of `skip`, and the time that it covers."""

    entry: str
    name: str | None  # of the one tag or target that it concerns
    start_ms: int
    end_ms: int


class LeftOut(TypedDict):
    """What the options leave out of a fit. The counts do not take in the final period."""

    steps: int
    steps_left_out: int
    results: int  # of the first target
    results_left_out: int
    by_conditions: list[list[int]]  # the start and end of each span in which `keep_when` fails
    by_skip: list[SkippedSpan]
    final_from_ms: int | None
    batch_starts_ms: list[int]
