"""Read files and tables into readings and lab results.

A `Reader` runs the steps. From the bottom up, `text` reads cells, `timestamps` reads times, `series` holds each tag's
readings, `sources` opens files, `lab` makes results, and `layouts` finds what a table's rows and columns are.
"""

from typing import Any

from lablag.options.settings import ReadingOptions
from lablag.readers.lab.results import LabTable
from lablag.readers.reading import Reader
from lablag.readers.series.kinds import Targets
from lablag.readers.sources.opening import Source
from lablag.timeline.readings import Readings

__all__ = ["Reader", "Source", "read_lab", "read_process"]


def read_process(source: Source, **options: Any) -> Readings:
    """Read process tables alone, and join them on time."""
    return Reader(ReadingOptions.checked(options)).read(source).readings()


def read_lab(source: Source, targets: Targets, delay: int | None, **options: Any) -> LabTable:
    """Read lab tables alone. `delay`, in nanoseconds, serves where there is no report time."""
    return Reader(ReadingOptions.checked(options), targets).read(None, source).lab_table(delay)
