"""Hand readings back to the user, as a DataFrame or as a tidy CSV file."""

import csv
import io
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from lablag._utils.files import without_formula
from lablag.options.settings import ReadingOptions
from lablag.readers.reading import Reader
from lablag.readers.series.joining import distinct_times, merged_tags, tag_series
from lablag.readers.series.segments import by_tag
from lablag.readers.sources.opening import Source
from lablag.timeline.clock import format_times, to_index
from lablag.timeline.readings import as_category


def read(files: Source, **options: Any) -> pd.DataFrame:
    """Read a historian's exports into one table, indexed by time, with a column for each tag.

    The layout, encoding, decimal mark and order of dates are found from the files. Readings of bad quality, status
    words and missing codes become NaN.

    Parameters
    ----------
    files : path, table or list of these
        Files, folders or archives, a service's journal, or tables of pandas, Polars or Arrow.
    **options
        The reading options of the command line, with underscores, such as `timezone="Europe/Berlin"`,
        `date_order="dmy"` or `missing=[-1]`. They are needed only where the files can be read in two ways.

    Returns
    -------
    pandas.DataFrame
        A row for each stamp, oldest first. Numbers are in double precision, and a tag of words is categorical. Its
        `attrs` hold the tags' `units` and `descriptions`, the `notes` on what was assumed or left out, and `files`,
        which says how each was read.

    Raises
    ------
    InputError
        If a file cannot be read, or is ambiguous. The message names the place, and the option that settles it.

    Examples
    --------
    >>> import lablag
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> lines = ["Zeit;TI-101 [K];Pump", "31.01.2025 08:00;351,5;on", "31.01.2025 08:10;Bad;off"]
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "export.csv").write_text("\\n".join(lines))
    ...     table = lablag.read(folder)
    >>> table.index[0]
    Timestamp('2025-01-31 08:00:00')
    >>> table["TI-101 [K]"].tolist(), table["Pump"].tolist()
    ([351.5, nan], ['on', 'off'])
    >>> table.attrs["units"]
    {'TI-101 [K]': 'K'}
    """
    reader = Reader(ReadingOptions.checked(options), exact=True).read(files)
    readings = reader.readings()
    table = pd.DataFrame(readings.values, to_index(readings.times, readings.zone), readings.names, copy=False)
    for tag in readings.tags:
        if tag.levels:
            table[tag.name] = as_category(table[tag.name].to_numpy(), tag.levels)
    table.attrs = {
        "units": {tag.name: tag.unit for tag in readings.tags if tag.unit},
        "descriptions": {tag.name: tag.description for tag in readings.tags if tag.description},
        "notes": list(readings.notes),
        "files": reader.accounts,
    }
    return table


def _cell(text: str) -> str:
    """Quote a text as one cell of a CSV file, which a spreadsheet will not take for a formula."""
    line = io.StringIO()
    csv.writer(line).writerow([without_formula(text)])
    return line.getvalue().removesuffix("\r\n")


def write_tidy(reader: Reader, file: BinaryIO) -> dict[str, int]:
    """Write the good readings as time,tag,value, one tag after another, and count those of each tag."""
    segments, counts = reader.process, {}
    times = distinct_times(segments)
    zone = next((segment.zone for segment in segments if len(segment)), None)
    stamps = pa.array(format_times(times, zone), pa.string())
    file.write(b"time,tag,value\n")
    for tag, pieces in zip(merged_tags(segments), by_tag(segments).values(), strict=True):
        own_times, values = tag_series(pieces, reader.options.repeats)
        counts[tag.name] = len(values)
        cells = (
            pa.array(map(_cell, tag.levels)).take(values.astype(int)) if tag.levels else pa.array(values).cast("string")
        )
        if len(values):
            starts = stamps.take(np.searchsorted(times, own_times))
            lines = pc.binary_join_element_wise(starts, f",{_cell(tag.name)},", cells, "\n", "")
            file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
    return counts
