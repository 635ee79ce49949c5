"""The conventions of a plant's files, such as their decimal mark, and all else that a table is interpreted by."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from lablag.options.settings import ReadingOptions


@dataclass
class Conventions:
    """What reading has settled about a plant's files, such as their decimal mark and their order of dates.

    A sensor keeps those of its fit, for later files that are too short to show them.
    """

    date_order: dict[str, str] = field(default_factory=dict)  # for "process" and for "lab"
    decimal: dict[str, str] = field(default_factory=dict)
    quality_codes: dict[str, list[float]] = field(default_factory=dict)  # seen in the columns of each name
    missing_codes: dict[str, list[float]] = field(default_factory=dict)  # by tag
    intervals: dict[str, int] = field(default_factory=dict)  # of each tag's averages
    analyses: dict[str, str] = field(default_factory=dict)  # each target's full name in a long lab table
    sample_points: dict[str, str] = field(default_factory=dict)  # by the column that named only the targets' own
    units: dict[str, str] = field(default_factory=dict)  # of the targets
    timed_reports: dict[str, bool] = field(default_factory=dict)  # for "process" and for "lab": more than a date
    coded_statuses: dict[str, bool] = field(default_factory=dict)  # the lab's columns that showed a --good-quality
    reported_targets: dict[str, bool] = field(default_factory=dict)  # those with report times in the process file
    batches: dict[str, Any] = field(default_factory=dict)  # the latest ones, as `BatchLog.plain` gives them
    lanes: dict[str, int] = field(default_factory=dict)  # their "count", if the batches of the fit overlapped


@dataclass(frozen=True)
class ReadingContext:
    """The options, targets and conventions by which a table's cells are interpreted."""

    options: ReadingOptions
    targets: Collection[str]
    conventions: Conventions
    fitted: bool  # the files are for a fitted sensor, which guesses nothing anew
