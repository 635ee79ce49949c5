"""Tables of lab results: a sample time, perhaps a report time, and a column for each target."""

from dataclasses import dataclass

import numpy as np

from lablag.arrays import Times
from lablag.errors import InputError
from lablag.readers.cells import Targets, read_results
from lablag.readers.stamps import (
    BLANK,
    REPORT_NAMES,
    Stamps,
    check_same_clock,
    looks_like_time,
    named,
    read_stamps,
    time_column,
)
from lablag.readers.tables import Source, Table, read_tables
from lablag.timeline.clock import format_time
from lablag.timeline.results import LabResults

ASK_FOR_DELAY = (
    "a result is unknown until it is reported, and a guess of zero would flatter every figure. Give --lab-delay "
    "(such as 2h), or a column of report times in the lab file, named 'reported' or with --report-column."
)


@dataclass(frozen=True)
class LabTable:
    results: dict[str, LabResults]  # for each target that has a column
    columns: list[str]  # all but the times
    zones: dict[str, str | None]
    source: str


def read_lab(
    source: Source,
    targets: Targets,
    delay: int | None,
    *,
    timezone: str | None = None,
    time_name: str | None = None,
    report_name: str | None = None,
    stamped_at_report: bool = False,
) -> LabTable:
    """Read one or several lab tables. `delay`, in nanoseconds, serves where there is no report time."""
    tables = read_tables(source, "lab table", lambda name: name in (time_name, report_name) or looks_like_time(name))
    found: dict[str, LabResults] = {}
    places: dict[str, list[tuple[Table, int]]] = {}
    columns, zones = [], {}
    for table in tables:
        clock, report_clock = time_column(table, time_name), report_name or named(table, REPORT_NAMES)
        columns += [name for name in table.names if name not in (clock, report_clock)]
        values = {
            name: read_results(table.frame[name], table.place, grades)
            for name, grades in targets.items()
            if name in table.frame
        }
        if not values:
            continue
        filled = np.any([~np.isnan(column) for column in values.values()], axis=0)
        table = Table(table.frame[filled], table.source, table.row_word)
        sampled = read_stamps(table, clock, timezone)
        only_reports = clock == report_clock
        report_clock = None if only_reports else report_clock
        if (stamped_at_report or only_reports) and delay and not report_clock:
            sampled = Stamps(sampled.times - delay, sampled.zone)
        reported = _report_times(table, sampled, report_clock, delay, timezone)
        if filled.any():
            zones[table.source] = sampled.zone
        for name, column in values.items():
            rows = np.flatnonzero(~np.isnan(column[filled]))
            found[name] = found.get(name, LabResults.none()).followed_by(
                LabResults(sampled.times, reported, column[filled])[rows]
            )
            places.setdefault(name, []).extend((table, row) for row in rows.tolist())
    zone = next(iter(zones.values()), None)
    results = {name: _without_repeats(name, events, places[name], zone) for name, events in found.items()}
    return LabTable(results, columns, zones, ", ".join(table.source for table in tables))


def _report_times(table: Table, sampled: Stamps, name: str | None, delay: int | None, timezone: str | None) -> Times:
    reported = np.full(len(sampled.times), BLANK)
    if name and len(reported):
        stamps = read_stamps(table, name, timezone, blanks=True)
        reported = stamps.times
        if (reported != BLANK).any():
            check_same_clock({f"the samples in {table.source}": sampled.zone, f"its column {name!r}": stamps.zone})
    if (blank := reported == BLANK).any():
        if delay is None:
            where = table.place(int(blank.argmax())) if name else table.source
            raise InputError(f"{where}: no report time is given, but {ASK_FOR_DELAY}")
        reported = np.where(blank, sampled.times + delay, reported)
    if (early := reported < sampled.times).any():
        row = int(early.argmax())
        raise InputError(
            f"{table.place(row)}: the report time {format_time(reported[row], sampled.zone)} is before the sample "
            f"time {format_time(sampled.times[row], sampled.zone)}. Correct one, or check that they are not swapped."
        )
    return reported


def _without_repeats(name: str, events: LabResults, places: list[tuple[Table, int]], zone: str | None) -> LabResults:
    order = np.lexsort((events.sampled, events.reported))
    events = events[order]
    repeated = np.flatnonzero((np.diff(events.sampled) == 0) & (np.diff(events.reported) == 0)) + 1
    if (clashes := repeated[events.values[repeated] != events.values[repeated - 1]]).size:
        first, second = (table.place(row) for table, row in (places[order[at]] for at in (clashes[0] - 1, clashes[0])))
        raise InputError(
            f"{second}: the sample time {format_time(events.sampled[clashes[0]], zone)} is repeated from {first}, and "
            f"{name!r} disagrees. Keep one row, or give a correction its own later report time."
        )
    return events[np.delete(np.arange(len(events)), repeated)]
