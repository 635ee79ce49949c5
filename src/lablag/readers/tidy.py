"""Readings handed back to the user: as a DataFrame, or as a tidy file."""

import csv
import io
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lablag._utils.files import without_formula
from lablag.options.settings import ReadingOptions
from lablag.readers.reading import Reader
from lablag.readers.series.joining import distinct_times, merged_tags, tag_series
from lablag.readers.series.segments import by_tag
from lablag.readers.sources.opening import Source
from lablag.timeline.clock import format_index, to_index
from lablag.timeline.readings import as_category


def read(files: Source, **options: Any) -> pd.DataFrame:
    """Exports as one table, indexed by time, with a column for each tag. Bad readings are NaN.

    `options` are those of docs/reading.md. The table's `attrs` hold `units`, `descriptions`, `notes` and `files`,
    which says how each was read.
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
    line = io.StringIO()
    csv.writer(line).writerow([without_formula(text)])
    return line.getvalue().removesuffix("\r\n")


def write_tidy(reader: Reader, file: BinaryIO) -> dict[str, int]:
    """Write the good readings as time,tag,value, one tag after another. Returns how many each tag has."""
    segments, counts = reader.process, {}
    times = distinct_times(segments)
    zone = next((segment.zone for segment in segments if len(segment)), None)
    stamps = pa.array(format_index(to_index(times, zone)), pa.string())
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
