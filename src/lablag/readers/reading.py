"""Run the steps from one command's files to readings and results, in the order of docs/reference/reading.md."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from lablag._utils.arrays import Times
from lablag._utils.errors import InputError, choices, listed
from lablag.options.settings import ReadingOptions, Settings
from lablag.readers.batches.finding import BatchFinder
from lablag.readers.batches.names import declare_names
from lablag.readers.conventions import Conventions, ReadingContext
from lablag.readers.interpolation import check_results, is_interpolated
from lablag.readers.lab.results import LabTable, lab_results, rejected_results
from lablag.readers.lab.revisions import blank_replaced, withdraw_rejected
from lablag.readers.layouts.ambiguities import settle_marks, settle_orders
from lablag.readers.layouts.exports import open_exports
from lablag.readers.layouts.headers import Heading
from lablag.readers.layouts.plain_frames import plain_frame
from lablag.readers.layouts.quality_columns import note_quality_codes
from lablag.readers.layouts.roles import may_be_long
from lablag.readers.layouts.splitting import TableSection, split_table
from lablag.readers.layouts.tables import Export, read_table, use_single_precision
from lablag.readers.series.joining import check_no_stray_stamp, condense, distinct_times, is_sparse, join, merged_tags
from lablag.readers.series.kinds import Targets, settle_kinds
from lablag.readers.series.missing_codes import blank_codes
from lablag.readers.series.segments import Segment, by_tag
from lablag.readers.series.sheets import keep_sheets_apart
from lablag.readers.sources.journals import JournalRecord, split_journals
from lablag.readers.sources.opening import Source, in_pandas, parts_of
from lablag.readers.text.vocabulary import normalize_spaces
from lablag.readers.timestamps.dates import BLANK, ParsedStamps
from lablag.readers.timestamps.stamps import check_same_clock, resolve_times
from lablag.timeline.clock import DAY, END_OF_VALID, SECOND, format_duration, to_index
from lablag.timeline.readings import Readings, Tag
from lablag.timeline.results import LabResults

SINGLE_PRECISION_ABOVE = 20_000_000  # cells
_FIRST_UNTIMED = int(np.datetime64("2000-01-01", "ns").astype(np.int64))
_MOST_NOTES_OF_A_KIND = 5
_USUAL_PERIODS = {"1 minute": "1min", "5 minutes": "5min", "10 minutes": "10min", "1 hour": "1h"}


@dataclass(frozen=True)
class Resume:
    """The point at which a fitted sensor stands, for reading files that continue its record."""

    clock: int
    period: int | None  # at which it gathers readings
    zone: str | None
    tags: tuple[Tag, ...] = ()  # that it reads


@dataclass
class Reader:
    """Reads one command's process and lab files together, and then gives their readings and their results."""

    options: ReadingOptions
    targets: Targets = field(default_factory=dict)
    conventions: Conventions = field(default_factory=Conventions)
    resume: Resume | None = None
    exact: bool = False  # keep double precision however large the files are
    left_out: set[str] = field(default_factory=set)  # the places of rows, as messages give them
    exports: list[Export] = field(default_factory=list)
    process: list[Segment] = field(default_factory=list)
    lab: list[Segment] = field(default_factory=list)
    lab_columns: list[str] = field(default_factory=list)
    withdrawn: dict[str, list[int]] = field(default_factory=dict)  # by target: the samples that a journal withdraws
    notes: list[str] = field(default_factory=list)
    batches: BatchFinder = field(default_factory=BatchFinder)

    @property
    def _graded(self) -> set[str]:
        """The names of the targets that have grades."""
        return {name for name, grades in self.targets.items() if grades}

    @property
    def _resumed_at(self) -> int | None:
        """The time of the fitted sensor's clock, or None at a fit."""
        return self.resume.clock if self.resume else None

    @property
    def _process_targets(self) -> Targets:
        """The targets that no lab table holds, and that must therefore be in the process table."""
        in_lab = {tag.name for segment in self.lab for tag in segment.tags}
        return {name: grades for name, grades in self.targets.items() if name not in in_lab}

    @property
    def source(self) -> str:
        """The name of the process files, for messages."""
        first, *others = [export.source for export in self.exports if not export.is_lab] or ["the process table"]
        return first + (f" and {len(others)} more" if others else "")

    @property
    def accounts(self) -> list[dict[str, Any]]:
        """The account of how each file was read."""
        return [export.account for export in self.exports]

    def read(self, process: Source | None, lab: Source | None = None) -> Reader:
        """Fill `process` and `lab` with segments whose times are settled and whose cells are all numbers."""
        process, lab = in_pandas(process), in_pandas(lab)
        others, journals = split_journals(parts_of(process), self.targets)
        for name, sampled in (item for one in journals for item in one.withdrawn.items()):
            self.withdrawn.setdefault(name, []).extend(sampled)
        if journals:
            process = others + [steps for one in journals for steps in one.process]
            lab = parts_of(lab) + [results for one in journals for results in one.lab] or None
        options = self.options
        context = ReadingContext(options, self.targets, self.conventions, fitted=self.resume is not None)
        if plain := plain_frame(process, options, self.notes, fitted=context.fitted):
            self.process, process = [plain], None
        if process is not None:
            lab_paths = {Path(part).resolve() for part in parts_of(lab) if isinstance(part, str | os.PathLike)}
            self.exports += open_exports(process, options, is_lab=False, lab_paths=lab_paths)
        if lab is not None:
            self.exports += open_exports(lab, options, is_lab=True)
        if self.exports:
            self._read_exports(context)
            self._settle_names()
        if len(journals) == 1 and not options.timezone:
            self._move_exports(journals[0])
        if options.batch_column:
            declare_names(self.process, options.batch_column)
        self._settle_cells(self.process, self._process_targets, context)
        check_no_stray_stamp(self.process)
        if options.averages_stamped == "start":
            self._move_averages()
        if options.batch_column:
            self.process = self.batches.find(self.process, context, self.source, self._zone, self._resumed_at)
            is_late = isinstance(options, Settings) and options.stamped_at == "report"
            fitting = self.source if self.process and not self.resume else None
            self.notes += self.batches.place_results(self.lab, self._zone, stamped_at_report=is_late, fitting=fitting)
        if options.unit and self.process and not context.fitted:
            self.notes += self.batches.check_unit(options.unit, self.exports, self.lab, self.source)
        self._settle_cells(self.lab, self.targets, context)
        check_same_clock({one.source: one.zone for one in (*self.process, *self.lab) if len(one)})
        return self

    def _settle_cells(self, segments: list[Segment], targets: Targets, context: ReadingContext) -> None:
        """Turn the words of the process or the lab into numbers, and blank what is missing, rejected or replaced."""
        if segments:
            withdraw_rejected(segments, self._resumed_at)
            self.notes += _abridged(settle_kinds(segments, targets, self.options))
            self.notes += blank_codes(segments, self._graded & targets.keys(), context)
            self.notes += _abridged(blank_replaced(segments))

    @property
    def _zone(self) -> str | None:
        """The time zone of the process files or, without any, that of the sensor."""
        otherwise = self.options.timezone or (self.resume.zone if self.resume else None)
        return next((one.zone for one in self.process if len(one)), otherwise)

    def _read_exports(self, context: ReadingContext) -> None:
        """Read the opened files into segments, settling their decimal marks and date orders on the way."""
        exports, options, conventions = self.exports, self.options, self.conventions
        for export in exports:
            lines = {int(place.rpartition(" ")[2]) for place in self.left_out}
            export.left_out = [line for line in lines if export.place(line) in self.left_out]
        settle_marks(exports, context)
        cells = sum(one.grid.rows * len(one.header.headings) for one in exports if one.grid.form != "DataFrame")
        single = cells > SINGLE_PRECISION_ABOVE and not (self.exact or options.batch_column)  # it may be long numbers
        # A long table has all its tags in one column, so what rounding does to each shows only once it is cut.
        narrow_later = [single and not one.is_lab and may_be_long(one, options) for one in exports]
        tables = [
            read_table(one, context, single=single and not one.is_lab and not later, needs_digits=self._needs_digits)
            for one, later in zip(exports, narrow_later, strict=True)
        ]
        note_quality_codes(tables, conventions)
        split = []
        for later in narrow_later:  # each table is let go once it is split, since its segments may be copies
            split.append(split_table(tables.pop(0)))
            if later:
                use_single_precision([segment for section in split[-1] for segment, _ in section.segments])
        parsed = [[one for part in parts for one in (part.sampled, part.reported) if one] for parts in split]
        orders = settle_orders(exports, parsed, context)
        for export, sections, order in zip(exports, split, orders, strict=True):
            for section in sections:
                self._add_section(export, section, order)
        self.notes += _abridged([note for export in exports for note in export.notes])

    def _needs_digits(self, counter: Heading) -> bool:
        """Tell whether a large counter is worth double precision: if an option names it, or the sensor reads it."""
        if not isinstance(self.options, Settings) or self.options.flowsheet or (self.resume and not self.resume.tags):
            return True
        wanted = {*self.options.named_tags, *(tag.name for tag in (self.resume.tags if self.resume else ()))}
        return not {counter.name, counter.description}.isdisjoint(map(normalize_spaces, wanted))

    def _settle_names(self) -> None:
        """Rename the tags that several sheets share, and those that a fitted sensor knows by another name."""
        options, fitted = self.options, [tag.name for tag in self.resume.tags] if self.resume else []
        option, lab_option = None if options.sheet else "sheet", None if options.lab_sheet else "lab_sheet"
        self.notes += keep_sheets_apart(self.process, self._process_targets, option, fitted)
        keep_sheets_apart(self.lab, self.targets, lab_option)
        # A sensor may know a tag by another spelling, or by what is now its description.
        present = by_tag(self.process)
        absent = {normalize_spaces(name): name for name in fitted if name not in present}
        for segment in self.process if absent else ():
            for column, tag in enumerate(segment.tags):
                if tag.name not in fitted and (name := absent.get(tag.name) or absent.get(tag.description)):
                    segment.tags[column] = replace(tag, name=name)

    def _add_section(self, export: Export, section: TableSection, order: str) -> None:
        """Give a section's segments their times in the settled date order, and add them to `process` or `lab`."""
        sampled, reported = (one.times(order) if one else None for one in (section.sampled, section.reported))
        only_reported = export.is_lab and any(one.only_reported for one, _ in section.segments)
        if section.reported and reported is not None:
            reported = self._report_times(export, section.reported, reported)
        elif section.sampled and sampled is not None and only_reported:
            sampled = self._report_times(export, section.sampled, sampled)
        segments = [one.only(self.targets) if export.is_lab else one for one, _ in section.segments]
        for segment, (_, rows) in zip(segments, section.segments, strict=True):
            if not segment.tags and export.is_lab:
                continue
            if section.sampled is None and segment.batches is not None:
                segment.times = np.full(len(segment), BLANK)
            elif section.sampled is None or sampled is None:
                self._count_rows(export, segment)
            else:
                self._add_times(export, section, segment, sampled[rows])
            if reported is not None:
                self._add_reports(export, section, segment, reported[rows])
            (self.lab if export.is_lab else self.process).append(segment)
        # A workbook may hold the process on one sheet and the lab on another.
        if export.is_lab and (not export.shares_a_file or any(one.tags for one in segments)):
            self.lab_columns += [*section.other_names, *(tag.name for one in segments for tag in one.tags)]

    def _report_times(self, export: Export, parsed: ParsedStamps, clock: Times) -> Times:
        """Move report times that are only dates to the end of their day. Most formats write a date as its midnight."""
        stamps, timed = clock[clock != BLANK], self.conventions.timed_reports
        if not len(stamps):
            return clock
        wall = to_index(stamps, parsed.zone).tz_localize(None) if parsed.zone else to_index(stamps, None)
        if not wall.is_normalized:
            timed[export.role] = True
            return clock
        # A sensor in service gets its reports one by one, and now and then one does come at midnight.
        if self.resume and timed.get(export.role) and not parsed.dates_only and not np.ptp(stamps):
            return clock
        export.note(
            "reports have only a date, or all fall on midnight, so each counts from the end of that day. "
            "If they truly came at midnight, that is late but cannot leak."
        )
        return np.where(clock == BLANK, BLANK, clock + DAY - SECOND)

    def _add_times(self, export: Export, section: TableSection, segment: Segment, clock: Times) -> None:
        """Give a segment the times of its rows, and add their form and direction to the file's account."""
        assert section.sampled
        in_order = not export.is_lab or not (section.reported or segment.batches)
        stamps = resolve_times(section.sampled, clock, self.options.timezone, segment.place, in_order=in_order)
        segment.times, segment.zone = stamps.times, stamps.zone
        for note in stamps.notes:
            export.note(note)
        if section.sampled.form:
            export.account["stamps"] = section.sampled.form
        if len(segment) > 1 and segment.times[0] > segment.times[-1]:
            export.account["newest_first"] = True

    def _add_reports(self, export: Export, section: TableSection, segment: Segment, clock: Times) -> None:
        """Give a segment its report times, which must have a zone just if its sample times do."""
        assert section.reported
        stamps = resolve_times(section.reported, clock, self.options.timezone, segment.place, in_order=False)
        if segment.batches is not None and (segment.times == BLANK).all():
            segment.zone = stamps.zone
        if (stamps.times != BLANK).any():
            check_same_clock({f"the samples in {export.source}": segment.zone, "its reports": stamps.zone})
        segment.reported = stamps.times

    def _count_rows(self, export: Export, segment: Segment) -> None:
        """Give times to a segment without any: a row each period, after the rows of these tags that came before."""
        if not len(segment):
            return
        if self.options.period is None:
            raise UntimedError(
                f"{export.source}: no column of times was found. Name it with --time-column or, if the rows are "
                "evenly spaced and have none, give the time between them with --period, such as 1min.",
                question=f"No column of times was found in {export.source}. If its rows are evenly spaced, how long "
                "is it from one to the next?",
                answers=choices("period", _USUAL_PERIODS),
                option="period",
            )
        period, names = self.options.period.value, {tag.name for tag in segment.tags}
        pieces = by_tag(self.lab if export.is_lab else self.process)
        ends = [int(one.times.max()) for name in names for one, _ in pieces.get(name, ()) if len(one)]
        last = max(ends, default=self.resume.clock if self.resume else _FIRST_UNTIMED - 1)
        if (last // period + 1 + len(segment)) * period >= END_OF_VALID:
            raise InputError(f"{export.source}: so many rows of that period run past the year 2150. Correct --period.")
        if export.is_lab and len(segment) not in map(len, self.process):
            raise InputError(
                f"{export.source}: results without times need a row for each row of the process table. Add their times."
            )
        segment.times = (last // period + 1 + np.arange(len(segment))) * period
        segment.zone = self.resume.zone if self.resume else self.options.timezone
        export.account["stamps"] = f"none: a row every {format_duration(period)}"
        export.note(f"there are no times, so the rows count as {format_duration(period)} apart.")

    def _move_exports(self, journal: JournalRecord) -> None:
        """Move the segments of exports from local time onto a journal's clock. The journal's own segments come last."""
        for segment in (*self.process[: -len(journal.process)], *self.lab[: len(self.lab) - len(journal.lab)]):
            lead = journal.clock_offset(segment.times)
            segment.times = segment.times + lead
            if segment.reported is not None:
                segment.reported = np.where(segment.reported == BLANK, BLANK, segment.reported + lead)

    def _move_averages(self) -> None:
        """Move the stamps of averages from the start of their interval to its end, when they become known."""
        intervals = self.conventions.intervals
        averaged = [(one, [tag.name for tag in one.tags if tag.name not in self.targets]) for one in self.process]
        pauses = [np.diff(distinct_times([one])) for one in self.process]
        for (_, names), own in zip(averaged, pauses, strict=True):
            for name in names if len(own) else ():
                intervals.setdefault(name, int(np.quantile(own, 0.5, method="lower")))
        for (segment, names), own in zip(averaged, pauses, strict=True):
            if names and len(segment):
                if not (known := [intervals[name] for name in names if name in intervals]):
                    raise InputError(f"{segment.source}: one row does not show how long its averages are. Export more.")
                # A short file takes the interval that its tags have in the others.
                interval = int(np.quantile(own, 0.5, method="lower")) if len(own) > 10 else known[0]
                segment.times = segment.times + interval

    def interpolated(self) -> list[str]:
        """Find and note the tags that a historian interpolated, and refuse a target that it did."""
        found, targets = [], self._process_targets
        for name, pieces in by_tag(self.process).items():
            segment, column = max(pieces, key=lambda piece: len(piece[0]))
            if name in (*self.options.not_interpolated, *self._graded) or segment.tags[column].levels:
                continue
            turn = -1 if len(segment) and segment.times[0] > segment.times[-1] else 1
            times, values = segment.times[::turn], segment.values[::turn, column]
            if name in targets:
                found += [name] * check_results(name, times, values, segment.source)
            elif self.resume is None and is_interpolated(times, values):
                found.append(name)
        if found:
            self.notes.append(
                f"{listed(found)} seem{'s' * (len(found) == 1)} interpolated, so a reading leaks the next "
                "stored value, and a backtest may flatter. Export recorded or previous values instead."
            )
        return found

    def readings(self) -> Readings:
        """Join the process segments on time, into one table of readings."""
        segments, period, repeats = self.process, None, self.options.repeats
        interpolated = self.interpolated() if sum(map(len, segments)) > 1 else []
        if len(segments) > 1 and (self.resume is None or self.resume.period) and is_sparse(segments):
            given = self.resume.period if self.resume else self.options.period.value if self.options.period else None
            segments, period = condense(segments, given, self._resumed_at, self.targets, repeats)
            self.notes.append(f"The tags have stamps of their own, and are condensed to {format_duration(period)}.")
        segments = segments + self._resting_tags()
        times, values = join(segments, repeats, self.source)
        tags = segments[0].tags if len(segments) == 1 else merged_tags(segments)
        zone = next((one.zone for one in self.process if len(one)), self.options.timezone)
        found = Readings(times, values, tuple(tags), zone, self.source, tuple(self.notes), period, tuple(interpolated))
        found = replace(found, rounded_counters=frozenset().union(*(one.rounded_counters for one in self.exports)))
        for batches in self.batches.listed:
            found = batches.added_to(found, str(self.options.batch_column), fitted=self.resume is not None)
        return found

    def _resting_tags(self) -> list[Segment]:
        """Make an empty segment of the sensor's tags that a long table lacks, as it does those that did not change."""
        if not self.resume or not any(one.account["layout"] == "long" and not one.is_lab for one in self.exports):
            return []
        present = by_tag(self.process)
        absent = [tag for tag in self.resume.tags if tag.name not in present]
        if len(absent) in (0, len(self.resume.tags)):
            return []
        self.notes.append(f"{self.source}: there is no reading of {listed(tag.name for tag in absent)}.")
        return [Segment(absent, np.empty((0, len(absent)), np.float32), np.empty(0, np.int64), self.source)]

    def lab_table(self, delay: int | None, *, stamped_at_report: bool = False) -> LabTable:
        """Give the results of the lab files. `delay`, in nanoseconds, serves where there is no report time."""
        results, errors, notes = lab_results(
            self.lab, self._graded, self.options, delay, stamped_at_report=stamped_at_report
        )
        self.notes += notes
        zones = {one.source: one.zone for one in self.lab if len(one)}
        source = ", ".join(export.source for export in self.exports if export.is_lab)
        rejected = rejected_results(self.lab, delay, stamped_at_report=stamped_at_report)
        return LabTable(
            results, list(dict.fromkeys(self.lab_columns)), zones, source, errors, rejected, self.batches.waits
        )

    def process_results(self, names: list[str], delay: int | None, *, stamped_at_report: bool) -> dict[str, LabResults]:
        """Give the results in columns of the process table that have report times, read as a lab table's are."""
        segments = [one.only(names) for one in self.process]
        results, _, notes = lab_results(
            segments, self._graded, self.options, delay, stamped_at_report=stamped_at_report
        )
        self.notes += notes
        return results


class UntimedError(InputError):
    """A table has no times, and no period was given."""


def _abridged(notes: list[str]) -> list[str]:
    """Keep only a few notes of each kind, since five hundred tags with the same remark would bury the others."""
    kinds: dict[str, list[str]] = {}
    for note in notes:
        kinds.setdefault(note[-20:], []).append(note)
    for alike in kinds.values():
        if (surplus := len(alike) - _MOST_NOTES_OF_A_KIND) > 1:
            alike[-surplus:] = [f"The like holds for {surplus:,} more."]
    return [note for alike in kinds.values() for note in alike]
