"""Sources that are a table, whose rows may be added late, changed or deleted, and so are compared day by day."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from lablag._utils.arrays import Flags, Times
from lablag._utils.errors import InputError, suggest
from lablag.historians.source import DataSource, SourceTag, is_match
from lablag.timeline.clock import DAY
from lablag.timeline.valid_times import EARLIEST, LATEST


class Span(NamedTuple):
    """The time from `since` to just before `until`, in nanoseconds on a source's own clock."""

    since: int
    until: int


ALL_TIME = Span(EARLIEST.value, LATEST.value)


class DayDigest(NamedTuple):
    """The count of one day's rows, and a checksum that any change to them alters."""

    rows: int
    checksum: str


class TableSource(DataSource):
    """A source whose rows come in columns of its own. No `tags` means all of them.

    Its own clock is UTC if its stamps have a zone, and otherwise the stamps as they are written.
    """

    @property
    @abstractmethod
    def is_long(self) -> bool:
        """Whether a tag is some of its rows, and not one of its columns."""

    @property
    @abstractmethod
    def is_zoned(self) -> bool:
        """Whether its stamps have a zone."""

    @abstractmethod
    def all_tags(self) -> list[SourceTag]:
        """List every tag."""

    @abstractmethod
    def own_time(self, moment: pd.Timestamp) -> int:
        """Put a time, with or without a zone, on its own clock."""

    @abstractmethod
    def stamps(self, rows: pa.Table) -> Times:
        """Give the times of some of its rows, on its own clock."""

    @abstractmethod
    def rows(self, tags: Sequence[str], scope: Span, spans: Sequence[Span]) -> Generator[pa.Table]:
        """Yield the rows in some parts of `scope`, which is the whole time of interest, in tables of bounded size."""

    def digests(self, tags: Sequence[str], scope: Span) -> dict[int, DayDigest]:
        """Digest the rows of each day that has any, by the time at which that day starts."""
        counts, sums = Counter[int](), Counter[int]()
        for rows in self.rows(tags, scope, [scope]):
            days, hashes = self.stamps(rows) // DAY * DAY, _row_hashes(rows)
            by_day = (
                pa.table({"day": days, "hash": hashes}).group_by("day").aggregate([("hash", "sum"), ("hash", "count")])
            )
            for one in by_day.to_pylist():
                counts[one["day"]] += one["hash_count"]
                sums[one["day"]] = (sums[one["day"]] + one["hash_sum"]) % 2**64
        return {day: DayDigest(count, str(sums[day])) for day, count in counts.items()}

    def remarks(self, scope: Span) -> list[str]:
        """Say what the user should know of how it was read."""
        return []

    def read(self, tags: Sequence[str], since: pd.Timestamp, until: pd.Timestamp) -> Iterator[pa.Table]:
        scope = Span(self.own_time(since), self.own_time(until))
        yield from self.rows(tags, scope, [scope])

    def search(self, words: str = "", most: int = 1000) -> list[SourceTag]:
        return [tag for tag in self.all_tags() if is_match(words, tag.name, tag.description)][:most]

    def describe(self, tags: Sequence[str]) -> list[SourceTag]:
        known = {tag.name: tag for tag in self.all_tags()}
        for name in (name for name in tags if name not in known):
            raise InputError(f"The source has no tag {name!r}. {suggest(name, known)}")
        return [known[name] for name in tags or known]


def on_clock(moment: pd.Timestamp, zone: str | None, *, zoned: bool) -> int:
    """Count a time in UTC if `zoned`, and otherwise as clocks in `zone` show it. With no `zone`, those show UTC."""
    if not zoned:
        return (moment.tz_convert(zone or "UTC").tz_localize(None) if moment.tz else moment).value
    return (moment if moment.tz else moment.tz_localize(zone or "UTC", True, "shift_forward")).value


def within(times: Times, spans: Sequence[Span]) -> Flags:
    """Flag the times that lie in any of some spans, which are in order and apart."""
    return np.searchsorted(np.ravel(spans), times, side="right") % 2 == 1


def _row_hashes(rows: pa.Table) -> np.typing.NDArray[np.uint64]:
    """Hash each row, with its columns' names."""
    hashes = np.zeros(len(rows), np.uint64)
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        # As text, a cell hashes alike whatever type its neighbours have given the column.
        texts = column.combine_chunks().cast(pa.string()).fill_null("\0").dictionary_encode()
        own = pd.util.hash_array(name + texts.dictionary.to_numpy(zero_copy_only=False), categorize=False)
        hashes = pd.util.hash_array(hashes ^ own[texts.indices.to_numpy()])
    return hashes


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Find the columns that hold the rows of all these. One whose types cannot be merged, as in SQLite, is text."""
    fields: dict[str, list[pa.Schema]] = {}
    for schema in dict.fromkeys(schemas):
        for field in schema:
            fields.setdefault(field.name, []).append(pa.schema([field]))
    merged = []
    for name, kinds in fields.items():
        try:
            merged.append(pa.unify_schemas(kinds, promote_options="permissive").field(0))
        except pa.ArrowTypeError:
            merged.append(pa.field(name, pa.string()))
    return pa.schema(merged)


def in_schema(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Give rows the columns and types of a `common_schema`."""
    if rows.schema == schema:
        return rows
    present = set(rows.column_names)
    columns = [rows[name] if name in present else pa.nulls(len(rows)) for name in schema.names]
    return pa.table(columns, names=schema.names).cast(schema, safe=False)


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """Put tables one below the other."""
    schema = common_schema(table.schema for table in tables)
    return pa.concat_tables([in_schema(table, schema) for table in tables])
