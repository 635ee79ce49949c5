"""Read a DataFrame of tags under an index of times the quick way, since a live sensor gets one for each row."""

from functools import lru_cache

import numpy as np
import pandas as pd

from lablag.options.settings import ReadingOptions
from lablag.readers.series.segments import Segment
from lablag.readers.sources.cell_kinds import CellKind, kind_of
from lablag.readers.text import vocabulary as vocab
from lablag.readers.text.cells import LARGEST, TextCells
from lablag.readers.text.quality import quality_ending, quality_word
from lablag.readers.timestamps.dates import from_index
from lablag.readers.timestamps.spellings import ANY_ORDER
from lablag.readers.timestamps.stamps import resolve_times
from lablag.timeline.readings import Tag


def plain_frame(frame: object, options: ReadingOptions, notes: list[str], *, fitted: bool) -> Segment | None:
    """Read a DataFrame that has only tags under an index of times, or give None if it may need the full reader.

    A `fitted` sensor knows its tags' units, and which of them hold words.
    """
    if not isinstance(frame, pd.DataFrame) or not isinstance(frame.index, pd.DatetimeIndex) or frame.index.hasnans:
        return None
    if options.unit:
        return None
    names = tuple(str(name).strip() for name in frame.columns.tolist())
    tags = _plain_tags(names, fitted)
    if tags is None or options.time_column in names or options.tag_column in names or options.quality_column in names:
        return None
    kinds = frame.dtypes.tolist()
    worded = [at for at, kind in enumerate(kinds) if not (isinstance(kind, np.dtype) and kind.kind in "fiub")]
    found = {}
    if not worded:
        values = frame.to_numpy(float, copy=True)
    elif fitted and len(frame) == 1:
        cells = frame.to_numpy(object, copy=True)
        for column in worded:
            word, cells[0, column] = cells[0, column], np.nan
            if not isinstance(word, str) or kind_of(word.strip()) != CellKind.WORD:
                return None
            found[column] = TextCells(np.zeros(1, np.int64), np.zeros(1, np.int64), [word.strip()])
        values = cells.astype(float)
    else:
        return None
    if not -LARGEST < np.fmin.reduce(values, None, initial=0) <= np.fmax.reduce(values, None, initial=0) < LARGEST:
        values[np.abs(values) >= LARGEST] = np.nan
    segment = Segment(list(tags), values, np.arange(len(frame)) + 1, "the process table", words=found)
    parsed = from_index(frame.index, segment.place)
    stamps = resolve_times(parsed, parsed.by_order[ANY_ORDER], options.timezone, segment.place)
    segment.times, segment.zone = stamps.times, stamps.zone
    notes += [f"{segment.source}: {note}" for note in stamps.notes]
    return segment


@lru_cache(maxsize=64)
def _plain_tags(names: tuple[str, ...], fitted: bool) -> tuple[Tag, ...] | None:
    """Make a tag of each column name, or give None if any may be a time, a quality or a part of a long table."""
    keys = set(map(vocab.name_key, names))
    for name, before in zip(names, ("", *names), strict=False):
        own = vocab.name_key(name)
        owner, ending = quality_ending(name)
        judges = quality_word(name, before) or (ending and owner in keys)
        if not name or judges or own in (*vocab.TAG, *vocab.VALUE) or vocab.is_time_name(name):
            return None
        if name.endswith(("]", ")")) and not fitted:
            return None
    return tuple(map(Tag, names)) if len(set(names)) == len(names) else None
