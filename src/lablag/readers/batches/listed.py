"""Batches that a table lists or that are a file each, and the columns that they add to the readings."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from lablag._utils.arrays import Floats, Ints, Times
from lablag._utils.errors import InputError, listed
from lablag.options.settings import ReadingOptions
from lablag.readers.batches.names import level_codes, overlap_error
from lablag.readers.conventions import ReadingContext
from lablag.readers.layouts.ambiguities import settle_marks, settle_orders
from lablag.readers.layouts.exports import open_exports
from lablag.readers.layouts.naming import column_tag
from lablag.readers.layouts.roles import named_column
from lablag.readers.layouts.rows import data_rows, read_time_column
from lablag.readers.layouts.tables import TableBody, read_table
from lablag.readers.layouts.time_columns import TimeColumn
from lablag.readers.layouts.units import rows_of_unit
from lablag.readers.series.kinds import settle_kinds
from lablag.readers.text import vocabulary as vocab
from lablag.readers.timestamps.dates import BLANK
from lablag.readers.timestamps.stamps import check_same_clock, resolve_times
from lablag.timeline.batches import IDLE_WORD, is_named
from lablag.timeline.readings import Readings, Tag, new_level
from lablag.timeline.steps import natural_period

_OPEN = np.iinfo(np.int64).max  # the end of a batch that still runs


@dataclass(frozen=True)
class BatchList:
    """The names of batches, with their starts and ends if those are given, and their initial conditions."""

    names: list[str]
    starts: Times | None
    ends: Times | None
    tags: list[Tag] = field(default_factory=list)
    values: Floats = field(default_factory=lambda: np.empty((0, 0)))  # (batches, tags)
    units: list[str] = field(default_factory=list)  # in the table's column of units, if one is chosen
    source: str = "The process files"

    @classmethod
    def of_files(cls, spans: list[tuple[str, int, int]]) -> Self:
        """List each file's name, first time and last time as a batch."""
        starts, ends = np.array([span[1:] for span in spans], np.int64).reshape(-1, 2).T
        return cls([span[0] for span in spans], starts, ends).checked()

    def checked(self) -> Self:
        """Refuse a name that comes twice, a batch that ends before it starts, and batches that overlap."""
        names, starts, ends, source = self.names, self.starts, self.ends, self.source
        for name in pd.Index(names)[pd.Index(names).duplicated()]:
            raise InputError(f"{source}: two batches are called {name!r}. Give each a name of its own.")
        if starts is not None and ends is not None:
            for row in np.flatnonzero(ends < starts):
                raise InputError(f"{source}: the batch {names[row]!r} ends before it starts. Correct its times.")
            for one, other in pairwise(starts.argsort(kind="stable")):
                if starts[other] < ends[one] or starts[other] == starts[one]:
                    raise overlap_error(source, names[one], names[other])
        return self

    def rows_at(self, times: Times, *, or_last: bool = False) -> Ints:
        """Give the row of the batch that runs at each time, `or_last` ran, and else -1."""
        if self.starts is None or self.ends is None or not self.names:
            return np.full(len(times), -1)
        order = self.starts.argsort()
        rows = np.append(-1, order)[self.starts[order].searchsorted(times, "right")]
        return np.where(or_last | (times <= self.ends[rows]), rows, -1)

    def codes_at(self, times: Times) -> Floats:
        """Give the code of the name of the batch that runs at each time."""
        return np.array([*map(new_level, (*self.names, IDLE_WORD))])[self.rows_at(times)]

    def added_to(self, readings: Readings, column: str, *, fitted: bool) -> Readings:
        """Give the readings a column of batches, where they have no name yet, and the initial conditions."""
        if not fitted and (clashes := [tag.name for tag in self.tags if tag.name in readings.names]):
            raise InputError(
                f"{readings.source} and the table of batches both have {listed(clashes)}. Rename it in one of them."
            )
        # The conditions hold on through a pause, in which they would otherwise count as failed tags.
        rows, levels = self.rows_at(readings.times, or_last=True), (*self.names, IDLE_WORD)
        places = self.rows_at(readings.times) % len(levels)
        if column in readings.names:
            own = readings.only([column])
            codes = level_codes(own.tags[0].levels, own.values[:, 0])
            listed_codes = pd.Series(range(len(self.names)), list(map(new_level, self.names)))
            found = listed_codes.groupby(level=0).first().reindex(codes).fillna(-1).to_numpy(int)
            is_filled = np.isnan(codes) & (self.starts is not None)
            rows = np.where(is_filled, rows, found[np.maximum.accumulate(is_named(codes) * np.arange(len(codes)))])
            places = np.where(is_filled, places, own.values[:, 0] + len(levels))
            levels += own.tags[0].levels
        conditions = np.vstack([self.values.reshape(len(self.names), len(self.tags)), np.full(len(self.tags), np.nan)])
        added, values = (Tag(column, levels), *self.tags), np.column_stack([places, conditions[rows]])
        for place, tag in enumerate(added[1:], 1):
            if tag.name in readings.names:  # a journal has them too
                values[:, place] = np.where(rows < 0, readings.as_tags([tag])[:, 0], values[:, place])
        others = readings.only([name for name in readings.names if name not in [tag.name for tag in added]])
        # The new columns are full, and must not hide that the tags have stamps of their own.
        period = readings.period if fitted else natural_period(others)
        return replace(others, values=np.hstack([others.values, values]), tags=(*others.tags, *added), period=period)


def read_batch_table(given: str | dict[str, Any], context: ReadingContext, zone: str | None) -> BatchList:
    """Read a table with a row for each batch. `zone` is that of the process files."""
    options = ReadingOptions().model_copy(
        update={name: getattr(context.options, name) for name in ("timezone", "date_order", "decimal", "encoding")}
    )
    export, *others = open_exports(given if isinstance(given, str) else pd.DataFrame(given), options, is_lab=True)
    if not isinstance(given, str):
        export.grid = replace(export.grid, source="the table of batches")
    if others:
        raise InputError(f"{given}: it holds several tables. Save the table of batches as a file of its own.")
    settle_marks([export], context)
    table = read_table(export, context, single=False)
    start, end = _start_and_end(table)
    columns = [at for at in table.slots if table.name(at)]
    rows, columns = rows_of_unit(table, data_rows(table, start, columns, alone=True), columns)
    if (naming := named_column(table, columns, vocab.BATCH, context.options.batch_column)) is None:
        raise InputError(f"{export.source}: no column names the batches. Call it 'batch', or name it with --batch.")
    names = table.cells(naming, rows).texts()
    if "" in names:
        raise InputError(f"{table.place(rows[names.index('')])}: the batch has no name. Give it one.")
    columns.remove(naming)
    segment = table.segment([column_tag(table, at, None, lone=False) for at in columns], columns, rows)
    settle_kinds([segment], {}, context.options)
    if not (start and end):
        return BatchList(names, None, None, segment.tags, segment.values, export.units, export.source)
    parsed = [read_time_column(table, one, rows, blanks=one is end) for one in (start, end)]
    [order] = settle_orders([export], [parsed], context)
    starts, ends = (
        resolve_times(one, one.times(order), options.timezone, segment.place, in_order=False) for one in parsed
    )
    check_same_clock({"the process files": zone, export.source: starts.zone})
    last = np.where(ends.times == BLANK, _OPEN, ends.times)
    return BatchList(names, starts.times, last, segment.tags, segment.values, export.units, export.source)


def _start_and_end(table: TableBody) -> tuple[TimeColumn | None, TimeColumn | None]:
    """Find the columns of starts and of ends: by their names, or else as the only two columns of times."""
    export = table.export
    timings = [one for one in export.time_columns if not one.counts]
    empty = [at for at in table.slots if not table.cells(at).filled.any()]
    for column in (at for at in empty if vocab.BATCH_END.search(vocab.name_key(table.name(at)))):
        del table.slots[column]
        table.stamps[column] = pa.nulls(len(table), pa.string()).dictionary_encode()
        timings.append(TimeColumn(column, table.name(column)))
    if not timings:
        return None, None
    ends = [one for one in timings if vocab.BATCH_END.search(vocab.name_key(one.name))]
    starts = [one for one in timings if one not in ends]
    if len(timings) == 2:
        return (starts[0], ends[0]) if len(ends) == 1 else (timings[0], timings[1])
    raise InputError(
        f"{export.source}: a table of batches needs two columns of times, 'start' and 'end', and this has "
        f"{listed(one.name for one in timings)}. An end may be empty."
    )
