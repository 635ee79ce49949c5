"""Find when each batch ran, keep one lane of those that overlap, and move the lab's results into their batches."""

import copy
from dataclasses import dataclass, field, replace

import numpy as np

from lablag._utils.errors import InputError, listed
from lablag.options.settings import Settings
from lablag.readers.batches.lanes import Lanes
from lablag.readers.batches.listed import BatchList, read_batch_table
from lablag.readers.batches.names import file_spans, named_rows
from lablag.readers.batches.results import place_results, unplaced_notes
from lablag.readers.conventions import ReadingContext
from lablag.readers.layouts.tables import Export
from lablag.readers.layouts.units import check_unit
from lablag.readers.series.joining import distinct_times
from lablag.readers.series.segments import Segment, by_tag
from lablag.readers.timestamps.dates import BLANK
from lablag.timeline.batch_log import BatchLog
from lablag.timeline.batches import no_batch_column


@dataclass
class BatchFinder:
    """What one command's files say of their batches."""

    log: BatchLog | None = None  # by default, as the conventions and the process files have it
    lane: int = 0  # the one to read, if batches overlap
    lanes: Lanes | None = None  # only if they do
    listed: list[BatchList] = field(default_factory=list)
    waits: bool = False  # for a batch to end

    @property
    def lane_count(self) -> int:
        """How many batches ran side by side."""
        return self.lanes.count if self.lanes else 1

    def find(
        self, process: list[Segment], context: ReadingContext, source: str, zone: str | None, clock: int | None
    ) -> list[Segment]:
        """Log when each batch ran: by the files that they fill, their table and their column. Give the lane's rows."""
        options, conventions, column = context.options, context.conventions, str(context.options.batch_column)
        self.log = log = self.log or BatchLog.from_plain(conventions.batches)
        if not (isinstance(options, Settings) and any(map(len, process))):
            return process
        lanes = Lanes(process, column, per_file=bool(options.batch_per_file))
        lanes.assign(*((clock, log.spans) if conventions.lanes else ()))
        if lanes.count > 1:
            self.lanes, process, log = lanes, lanes.rows_in(self.lane), BatchLog() if self.lane else log
            if not context.fitted:
                conventions.lanes = {"count": lanes.count}
        if options.batch_per_file:
            self.listed.append(BatchList.of_files(file_spans(process, column)))
        if options.batch_table:  # it may be written otherwise than the lab's files, and must not speak for them
            table = read_batch_table(
                options.batch_table, replace(context, conventions=copy.deepcopy(conventions)), zone
            )
            # Where batches overlap, only a row's own name tells which it is of.
            self.listed.append((replace(table, starts=None, ends=None) if lanes.by_code else table).checked())
        for batches in (one for one in self.listed if one.starts is not None):
            log = log.extended(times := distinct_times(process), batches.codes_at(times))
        if column in by_tag(process):
            times, codes, holds = named_rows(process, column)
            log = (log if context.fitted else replace(log, holds=holds)).extended(times, codes)
        elif not (len(log.times) or self.lanes):
            raise no_batch_column(source, column, list(by_tag(process)))
        if self.lanes:
            log = log.extended(after := lanes.after_its_end(self.lane), np.full(len(after), np.nan))
        self.log, conventions.batches = log, log.plain()
        return process

    def place_results(
        self, lab: list[Segment], zone: str | None, *, stamped_at_report: bool, fitting: str | None
    ) -> list[str]:
        """Move each result that names its batch into that batch, and give notes on those that cannot be.

        `fitting` names the process files, if they are read for a fit.
        """
        notes, strangers = list[str](), list[str]()
        for segment in lab:
            if self.lanes:
                _check_named(segment)
                self.lanes.blank_others(segment, self.lane)
            is_untimed = bool((segment.times == BLANK).all())
            # An analyzer's stamp is no sample time to move, and it does not mark the end.
            if self.log and segment.batches is not None and (is_untimed or not stamped_at_report):
                if is_untimed and (segment.reported is None or (segment.reported == BLANK).all()):
                    segment.zone = zone
                unknown, running = place_results(segment, self.log)
                self.waits |= bool(running)
                notes += unplaced_notes(segment.source, unknown, running)
                strangers += unknown
        if strangers and fitting and not any(one.has_value(row) for one in lab for row in range(len(one))):
            raise InputError(
                f"{lab[0].source}: it names the batches {listed(dict.fromkeys(strangers), 3)}, and {fitting} "
                "has readings of none of them. Write their names alike in both."
            )
        return list(dict.fromkeys(notes))

    def check_unit(self, unit: str, exports: list[Export], lab: list[Segment], source: str) -> list[str]:
        """Refuse a unit that no table has, and give a note on results of which it is not clear that they are its."""
        seen = [name for one in exports if not one.is_lab for name in one.units]
        seen += [name for one in self.listed for name in one.units]
        check_unit(unit, seen or [name for one in exports for name in one.units], source)
        return [
            f"{export.source}: it names no unit and no batch, so all its results count for {unit}."
            for export in exports
            if export.is_lab and not export.units
            if any(one.source == export.source and len(one) and one.batches is None for one in lab)
        ]


def _check_named(results: Segment) -> None:
    """Refuse a result that does not name its batch, where its time does not tell."""
    for row, name in enumerate(results.batches or [""] * len(results)):
        if not name and results.has_value(row):
            raise InputError(
                f"{results.place(row)}: the result names no batch, and several ran at once. Give the lab's table a "
                "column 'batch', or read one unit with --unit COLUMN=VALUE."
            )
