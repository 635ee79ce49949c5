"""Wide tables of process readings, joined on time."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from lablag.arrays import Floats, Ints, Times
from lablag.errors import InputError
from lablag.readers.cells import Targets, read_results, read_tag
from lablag.readers.stamps import check_same_clock, looks_like_time, read_stamps, time_column
from lablag.readers.tables import Source, read_tables
from lablag.timeline.clock import format_time
from lablag.timeline.readings import Readings, Tag


def read_process(
    source: Source, *, timezone: str | None = None, time_name: str | None = None, results: Targets | None = None
) -> Readings:
    """Read one or several wide tables. Columns named in `results` hold lab values, which are numbers or grades."""
    tables = read_tables(source, "process table", lambda name: name == time_name or looks_like_time(name))
    for table in tables:
        if table.frame.empty and table.row_word == "line":
            raise InputError(f"{table.source}: the file has a header but no rows. Export it again.")
    clocks = [time_column(table, time_name) for table in tables]
    stamps = [read_stamps(table, clock, timezone) for table, clock in zip(tables, clocks, strict=True)]
    check_same_clock({table.source: part.zone for table, part in zip(tables, stamps, strict=True)})
    frames = [table.frame.drop(columns=clock) for table, clock in zip(tables, clocks, strict=True)]
    frame = pd.concat(frames, ignore_index=True) if len(frames) > 1 else frames[0]
    starts = np.cumsum([0, *map(len, frames)])

    def place(row: int) -> str:
        part = int(np.searchsorted(starts, row, "right")) - 1
        return tables[part].place(row - starts[part])

    values, tags, notes = np.empty(frame.shape), [], []
    for column, (name, cells) in enumerate(frame.items()):
        tag, values[:, column], note = (
            (Tag(str(name)), read_results(cells, place, results[str(name)]), None)
            if results and name in results
            else read_tag(cells, place)
        )
        tags.append(tag)
        notes += [note] if note else []
    zone = stamps[0].zone
    times, merged = _one_row_a_stamp(np.concatenate([part.times for part in stamps]), values, tags, zone, place)
    sources = tables[0].source + (f" and {len(tables) - 1} more" if len(tables) > 1 else "")
    return Readings(times, merged, tuple(tags), zone, sources, tuple(notes))


def _one_row_a_stamp(
    times: Times, values: Floats, tags: list[Tag], zone: str | None, place: Callable[[int], str]
) -> tuple[Times, Floats]:
    """Sort by time, and merge rows that share a stamp and do not contradict each other."""
    if (np.diff(times) > 0).all():
        return times, values
    order: Ints = np.argsort(times, kind="stable")
    stamps, starts = np.unique(times[order], return_index=True)
    values = values[order]
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    if (clashes := np.argwhere(low < high)).size:
        group, column = clashes[0]
        shared = np.flatnonzero(times[order] == stamps[group])
        first, second = sorted(order[shared[pick(values[shared, column])]] for pick in (np.nanargmin, np.nanargmax))
        raise InputError(
            f"{place(second)}: the stamp {format_time(stamps[group], zone)} is repeated from {place(first)}, and "
            f"{tags[column].name!r} disagrees. Remove one of the rows or, if summer time ended here, give --timezone."
        )
    return stamps, low
