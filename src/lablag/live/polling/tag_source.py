"""Give a source's rows as readings, under the names that the sensors know their tags by."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence

import pandas as pd
import pyarrow as pa

from lablag.historians.source import PresentValue
from lablag.historians.sql.source import SqlSource
from lablag.historians.tables import joined
from lablag.journal.entries import Reading, Value
from lablag.live.lab.reading import name_rows_by_stamp, read_around_bad_rows
from lablag.live.lab.results import MOST_CHARACTERS
from lablag.live.polling.settings import CheckedTable, PollSection
from lablag.options.settings import ReadingOptions
from lablag.readers import Reader
from lablag.readers.conventions import Conventions
from lablag.readers.reading import Resume
from lablag.timeline.clock import DAY

type _Recorded = tuple[int, str, Value]  # under the source's name for the tag


def moment(stamp: int) -> pd.Timestamp:
    """Convert nanoseconds since 1970 to the form in which sources take a time."""
    return pd.Timestamp(stamp, tz="UTC")


def recorded_values(rows: pa.Table) -> Iterator[_Recorded]:
    """Yield the rows of a source that has tags and no tables. A value that is not good is None."""
    columns = (rows[name].to_pylist() for name in ("tag", "value", "state", "good"))
    for stamp, tag, number, state, good in zip(rows["time"].cast(pa.int64()).to_pylist(), *columns, strict=True):
        yield stamp, tag, (state if number is None else number) if good else None


def column_options(source: SqlSource) -> dict[str, str | None]:
    """Give the reading options that say where a table's times and tags are, and in which zone."""
    return {"time_column": source.layout.time, "tag_column": source.layout.tag, "timezone": source.settings.timezone}


class TagSource:
    """The source of one `[[poll]]` table. A table's rows are read as those of a file would be."""

    def __init__(self, table: CheckedTable[PollSection]) -> None:
        self._table, self._source, self._names = table, table.open_source(), table.own.tags or {}
        self.conventions = Conventions()  # a few rows cannot show what quality codes mean
        self.faults: list[str] = []  # of the rows that were left out since it was last cleared

    @property
    def holds_values(self) -> bool:
        """Whether it stores only changes. Unless the settings say, all but a wide table do."""
        given = self._table.own.only_changes
        return (not isinstance(self._source, SqlSource) or self._source.is_long) if given is None else given

    def present(self, tags: Sequence[str]) -> dict[str, PresentValue]:
        """Give each tag's newest value. One that the source does not have has no time."""
        source, named = self._source, {tag: self._names.get(tag, tag) for tag in tags}
        if not isinstance(source, SqlSource):
            present = source.present(self._own(tags))
            return {tag: present[name] for tag, name in named.items()}
        known = [tag for tag, name in named.items() if source.is_long or name in source.layout.columns]
        found = dict.fromkeys(tags, PresentValue(fault="the source has no value of this tag"))
        for one in self.standing(known, time.time_ns() + DAY):
            found[one.tag] = PresentValue(one.value, one.time, "its newest value is bad" if one.value is None else None)
        return found

    def standing(self, tags: Sequence[str], at: int) -> list[Reading]:
        """Give each tag's last reading before a time."""
        found = self._readings(tags, [self._source.standing(self._own(tags), moment(at))]) if tags else []
        return list({one.tag: one for one in found if one.time < at}.values())

    def read(self, tags: Sequence[str], since: int, until: int) -> list[Reading]:
        """Give the readings from `since` to just before `until`, in order of time."""
        found = self._readings(tags, self._source.read(self._own(tags), moment(since), moment(until)))
        return [one for one in found if since <= one.time < until]  # a local time that is repeated may mean another

    def close(self) -> None:
        """Disconnect."""
        self._source.close()

    def _own(self, tags: Sequence[str]) -> list[str]:
        """Give the source's names for some tags."""
        return list(dict.fromkeys(self._names.get(tag, tag) for tag in tags))

    def _readings(self, tags: Sequence[str], tables: Iterable[pa.Table]) -> list[Reading]:
        """Convert rows to readings of these tags, in order of time. Of those that share a stamp, the last stands."""
        if not (parts := list(filter(len, tables))):
            return []
        source, rows = self._source, joined(parts)
        values = self._table_values(source, rows) if isinstance(source, SqlSource) else recorded_values(rows)
        by_name: dict[str, list[str]] = {}
        for tag in tags:
            by_name.setdefault(self._names.get(tag, tag), []).append(tag)
        found = {
            (stamp, tag): value[:MOST_CHARACTERS] if isinstance(value, str) else value
            for stamp, name, value in values
            for tag in by_name.get(name, ())
        }
        held_by = self._table.name if self.holds_values else None
        return [Reading(*key, found[key], held_by) for key in sorted(found)]

    def _table_values(self, source: SqlSource, rows: pa.Table) -> Iterator[_Recorded]:
        """Yield the cells of a table, wide or long. One that is empty or of bad quality is None."""
        frame = rows.take(source.stamps(rows).argsort(kind="stable")).to_pandas()
        options = ReadingOptions(repeats="last").model_copy(update=self._table.reading | column_options(source))

        def read(left_out: set[str]) -> Reader:
            """Read all other rows as a fitted sensor would, which guesses no codes for missing values."""
            resume = Resume(0, None, options.timezone)
            return Reader(options, {}, self.conventions, resume, exact=True, left_out=left_out).read(frame)

        reader, faults, _ = read_around_bad_rows(read, frame)
        self.faults += name_rows_by_stamp(faults, frame[source.layout.time])
        for segment in reader.process:
            for tag, values in zip(segment.tags, segment.values.T.tolist(), strict=True):
                for stamp, value in zip(segment.times.tolist(), values, strict=True):
                    yield (
                        stamp,
                        tag.name,
                        None if math.isnan(value) else tag.levels[int(value)] if tag.levels else value,
                    )
