"""Find each tag's present value in the last rows of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lablag._utils.errors import InputError
from lablag.historians.source import PresentValue
from lablag.options.settings import ReadingOptions
from lablag.readers.reading import Reader
from lablag.readers.series.segments import by_tag

NO_VALUE = PresentValue(fault="the source has no value of this tag")


def newest_values(
    rows: pa.Table, tags: Sequence[str], timezone: str | None, options: dict[str, Any]
) -> dict[str, PresentValue]:
    """Read rows as those of a file would be, and give each tag's last value. The rows are in order of time."""
    found = dict.fromkeys(tags, NO_VALUE)
    try:
        reader = Reader(ReadingOptions.checked(options | {"timezone": timezone, "repeats": "last"}), exact=True)
        pieces = by_tag(reader.read(rows).process) if len(rows) else {}
    except InputError as error:
        return dict.fromkeys(tags, PresentValue(fault=str(error)))
    for name in found.keys() & pieces.keys():
        segment, column = pieces[name][-1]
        values, levels = segment.values[:, column], segment.tags[column].levels
        if len(good := np.flatnonzero(~np.isnan(values))):
            value = float(values[good[-1]])
            found[name] = PresentValue(levels[int(value)] if levels else value, int(segment.times[good[-1]]))
        else:
            found[name] = PresentValue(time=int(segment.times[-1]), fault="its newest value is bad or empty")
    return found
