"""`lablag inspect`: what exports hold, before any sensor is fitted to them."""

import os
from typing import Any

from lablag.inspection.data_quality import inspect_files
from lablag.options.settings import ReadingOptions
from lablag.readers import Source
from lablag.results.display import displayed
lazy from lablag.results import InspectionResult


def inspect(
    files: Source, *, page: str | os.PathLike[str] | None = None, batch: str | None = None, **options: Any
) -> InspectionResult:
    """Say how tables are read, and list their tags, period, gaps, shutdowns, faulty instruments and duplicates.

    Parameters
    ----------
    files : DataFrame, path or list of these
        Process tables, exports or folders of exports.
    page : str or path-like, optional
        An HTML file on which to draw the tags, gaps and shutdowns.
    batch : str, optional
        The column that names each row's batch. The time between batches is then no shutdown.
    **options
        `period`, and the reading options of `SoftSensor`, such as `timezone`.

    Returns
    -------
    InspectionResult
        The dictionary that `lablag inspect --json` prints.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> found = lablag.inspect(simulate_column(days=3).process)
    >>> found["period"], len(found["tags"])
    ('5 min', 13)
    """
    found, readings = inspect_files(files, ReadingOptions.checked(options), batch)
    if page is not None:
        from lablag.report.inspection_page import write_inspection

        write_inspection(found, readings, page)
    return displayed("inspection", found)
