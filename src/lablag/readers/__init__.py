"""Files and DataFrames in, timeline out."""

from typing import Any

from lablag.options.settings import ReadingOptions
from lablag.readers.lab.results import LabTable
from lablag.readers.reading import Reader
from lablag.readers.series.kinds import Targets
from lablag.readers.sources.opening import Source
from lablag.timeline.readings import Readings

__all__ = ["Reader", "Source", "read_lab", "read_process"]


def read_process(source: Source, **options: Any) -> Readings:
    """Process tables alone, joined on time."""
    return Reader(ReadingOptions.checked(options)).read(source).readings()


def read_lab(source: Source, targets: Targets, delay: int | None, **options: Any) -> LabTable:
    """Lab tables alone. `delay`, in nanoseconds, serves where there is no report time."""
    return Reader(ReadingOptions.checked(options), targets).read(None, source).lab_table(delay)
