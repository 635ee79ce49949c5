"""Exports and journals as a source, through the reader."""

from collections.abc import Generator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from lablag._utils.arrays import Ints, Times
from lablag.historians.newest import NO_VALUE
from lablag.historians.source import RECORDED, PresentValue, SourceTag
from lablag.historians.tables import ALL_TIME, Span, TableSource, joined, on_clock, within
from lablag.options.connections import RelativePath
from lablag.options.settings import ReadingOptions
from lablag.readers.reading import Reader
from lablag.readers.series.joining import merged_tags
from lablag.readers.series.segments import Segment, by_tag
from lablag.readers.sources.journals import split_journals

_ROWS_AT_ONCE = 500_000


class FileSettings(ReadingOptions):
    """The path of a file, a folder, an archive or a journal, and any options for reading it."""

    url: RelativePath


class FileSource(TableSource):
    """Whatever the reader reads. It gives the columns of `RECORDED`, on the files' own clock, and any report times."""

    settings_type = FileSettings

    def __init__(self, settings: FileSettings) -> None:
        self.settings = settings

    @property
    def is_long(self) -> bool:
        return True

    @property
    def is_zoned(self) -> bool:
        return self._zone is not None

    def own_time(self, moment: pd.Timestamp) -> int:
        return on_clock(moment, self._zone, zoned=self.is_zoned)

    def stamps(self, rows: pa.Table) -> Times:
        return rows["time"].to_numpy().view(np.int64)

    def all_tags(self) -> list[SourceTag]:
        return [SourceTag(tag.name, tag.unit, tag.description, tag.levels) for tag in merged_tags(self._segments)]

    def remarks(self, scope: Span) -> list[str]:
        return self._reader.notes

    def rows(self, tags: Sequence[str], scope: Span, spans: Sequence[Span]) -> Generator[pa.Table]:
        for segment in self._segments:
            columns = [at for at, tag in enumerate(segment.tags) if not tags or tag.name in tags]
            wanted, size = np.flatnonzero(within(segment.times, spans)), _ROWS_AT_ONCE // (len(columns) or 1)
            for first in range(0, len(wanted) if columns else 0, size):
                rows = wanted[first : first + size]
                # A row that has only bad values is still a step.
                empty = np.isnan(segment.values[rows]).all(axis=1)
                parts = (self._cells(segment, at, rows[empty | ~np.isnan(segment.values[rows, at])]) for at in columns)
                yield from filter(len, [pa.concat_tables(parts)])

    def standing(self, tags: Sequence[str], at: pd.Timestamp) -> pa.Table:
        return self._last_rows(tags, self.own_time(at))

    def present(self, tags: Sequence[str]) -> dict[str, PresentValue]:
        found = dict.fromkeys(tags, NO_VALUE)
        last = self._last_rows(tags, ALL_TIME.until)
        for row, time in zip(last.drop_columns("time").to_pylist(), self.stamps(last).tolist(), strict=True):
            found[row["tag"]] = PresentValue(row["state"] or row["value"], time)
        return found

    def close(self) -> None:
        """There is nothing to disconnect from."""

    @cached_property
    def _reader(self) -> Reader:
        """The reader, once it has read the files. Of a journal it also reads the lab's results."""
        journals = split_journals([self.settings.url], ())[1]
        targets = {name: grades for one in journals for name, grades in one.entry.grades.items()}
        return Reader(self.settings, targets, exact=True).read(self.settings.url)

    @property
    def _segments(self) -> list[Segment]:
        """The readings and the results."""
        return self._reader.process + self._reader.lab

    @cached_property
    def _zone(self) -> str | None:
        """The time zone of the files' stamps, if they have one."""
        return next((one.zone for one in self._segments if len(one)), None)

    def _cells(self, segment: Segment, column: int, rows: Ints) -> pa.Table:
        """Give some of one tag's values as rows."""
        tag, values, clock = segment.tags[column], segment.values[rows, column], pa.timestamp("ns", self._zone)
        numbers, states = pa.array(values, pa.float64(), from_pandas=True), pa.nulls(len(rows), pa.string())
        grades = self._reader.targets.get(tag.name)
        if words := ["", *grades] if grades else tag.levels:  # grades are counted from 1
            numbers, states = pa.nulls(len(rows), pa.float64()), pa.array(words).take(numbers.cast(pa.int64()))
        columns = [pa.array(segment.times[rows], clock), pa.repeat(tag.name, len(rows)), numbers, states]
        table = pa.table([*columns, ~np.isnan(values)], names=RECORDED.names)
        if segment.reported is None:
            return table
        return table.append_column("reported", pa.array(segment.reported[rows].view("datetime64[ns]")).cast(clock))

    def _last_rows(self, tags: Sequence[str], before: int) -> pa.Table:
        """Give each tag's last good value before a time."""
        last = [RECORDED.set(0, pa.field("time", pa.timestamp("ns", self._zone))).empty_table()]
        for name, pieces in by_tag(self._segments).items():
            candidates = [
                (segment.times[rows].max(), order, rows[[segment.times[rows].argmax()]])
                for order, (segment, at) in enumerate(pieces if name in tags or not tags else ())
                if len(rows := np.flatnonzero((segment.times < before) & ~np.isnan(segment.values[:, at])))
            ]
            if candidates:
                _, order, rows = max(candidates)
                last.append(self._cells(*pieces[order], rows))
        return joined(last)
