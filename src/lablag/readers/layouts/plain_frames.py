"""Read a DataFrame of tags under an index of times the quick way, since a live sensor gets one for each row."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeIs, cast

import numpy as np
lazy import pandas as pd

from lablag.options.settings import ReadingOptions
from lablag.readers.series.missing_codes import missing_values
from lablag.readers.series.segments import Segment
from lablag.readers.sources.cell_kinds import CellKind, kind_of
from lablag.readers.text import vocabulary as vocab
from lablag.readers.text.cells import LARGEST
from lablag.readers.text.quality import quality_ending, quality_word
from lablag.readers.timestamps.dates import from_index
from lablag.readers.timestamps.spellings import ANY_ORDER
from lablag.readers.timestamps.stamps import ResolvedTimes, resolve_times
from lablag.timeline.clock import END_OF_VALID, FIRST_VALID
from lablag.timeline.readings import Readings, Tag

type _ColumnNames = pd.Index[str]  # an alias is not evaluated, so pandas is not imported for it

_SOURCE = "the process table"


def plain_frame(frame: object, options: ReadingOptions, notes: list[str], *, fitted: bool) -> Segment | None:
    """Read a DataFrame that has only tags under an index of times, or give None if it may need the full reader.

    A `fitted` sensor knows its tags' units.
    """
    if not _is_timed(frame) or frame.index.hasnans or (tags := _tags_of(frame, options, fitted=fitted)) is None:
        return None
    if not all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in frame.dtypes.tolist()):
        return None
    values = frame.to_numpy(float, copy=True)
    if not -LARGEST < np.fmin.reduce(values, None, initial=0) <= np.fmax.reduce(values, None, initial=0) < LARGEST:
        values[np.abs(values) >= LARGEST] = np.nan
    segment = Segment(list(tags), values, np.arange(len(frame)) + 1, _SOURCE)
    stamps = _stamps(frame, options)
    segment.times, segment.zone = stamps.times, stamps.zone
    notes += [f"{segment.source}: {note}" for note in stamps.notes]
    return segment


class _IndexClock(NamedTuple):
    """A type of index, with its unit in nanoseconds and the time zone that it was read in."""

    dtype: object
    tick: int
    zone: str | None


@dataclass
class RowReader:
    """Reads a fitted sensor's next row straight into its tags, unless something in it may need the full reader."""

    tags: tuple[Tag, ...]
    options: ReadingOptions
    targets: Collection[str]
    missing_codes: dict[str, list[float]]
    _columns: _ColumnNames | None = None  # of the last row
    _places: list[int] | None = None  # of the tags among those
    _clock: _IndexClock | None = None

    @cached_property
    def _cells(self) -> list[tuple[dict[str, float], frozenset[float | str]]]:
        """Give each tag's levels with their codes, and what stands for no value in it."""
        return [
            (
                {level: float(code) for code, level in enumerate(tag.levels) if kind_of(level) == CellKind.WORD},
                missing_values(tag.name, self.options, self.missing_codes),
            )
            for tag in self.tags
        ]

    def read(self, frame: object) -> Readings | None:
        """Give the readings of a DataFrame with one row, if each cell is a plain number or a level that it knows."""
        if not _is_timed(frame) or len(frame.index) != 1 or (places := self._places_in(frame)) is None:
            return None
        cells, values = frame.to_numpy(object)[0].tolist(), []
        for tag, place, (levels, missing) in zip(self.tags, places, self._cells, strict=True):
            if isinstance(cell := cells[place], str):
                if cell not in levels or cell.casefold() in missing:
                    return None
                cell = levels[cell]
            elif (
                not isinstance(cell, (float, int))
                or cell in missing
                or abs(cell) >= LARGEST
                or (tag.levels and cell == cell)
            ):
                return None
            values.append(cell)
        if (stamps := self._stamp_of(frame)) is None:
            return None
        return Readings(stamps.times, np.array([values], float), self.tags, stamps.zone, _SOURCE)

    def _stamp_of(self, frame: pd.DataFrame) -> ResolvedTimes | None:
        """Give the row's time. If its index is of the same type as the last, that takes only a multiplication."""
        index = cast(pd.DatetimeIndex, frame.index)
        if self._clock and index.dtype == self._clock.dtype:
            time = index.asi8.item() * self._clock.tick
            return ResolvedTimes(np.array([time]), self._clock.zone) if FIRST_VALID <= time < END_OF_VALID else None
        if index.hasnans or (stamps := _stamps(frame, self.options)).notes:
            return None
        if index.tz or not self.options.timezone:  # otherwise summer time may move it
            self._clock = _IndexClock(index.dtype, pd.Timedelta(1, index.unit).value, stamps.zone)
        return stamps

    def _places_in(self, frame: pd.DataFrame) -> list[int] | None:
        """Find each tag's column, unless one is absent, or the row may also hold results or need moving in time."""
        if self._columns is None or not frame.columns.is_(self._columns):
            self._columns, options = frame.columns, self.options
            columns = {tag.name: place for place, tag in enumerate(_tags_of(frame, options, fitted=True) or ())}
            is_plain = options.averages_stamped == "end" and not options.batch_column
            is_plain &= columns.keys().isdisjoint(self.targets) and all(tag.name in columns for tag in self.tags)
            self._places = [columns[tag.name] for tag in self.tags] if is_plain else None
        return self._places


def _is_timed(frame: object) -> TypeIs[pd.DataFrame]:
    """Tell whether something is a DataFrame under an index of times."""
    if isinstance(frame, (list, tuple, str, os.PathLike)):  # asked first, so that files are read without pandas
        return False
    return isinstance(frame, pd.DataFrame) and isinstance(frame.index, pd.DatetimeIndex)


def _tags_of(frame: pd.DataFrame, options: ReadingOptions, *, fitted: bool) -> tuple[Tag, ...] | None:
    """Make a tag of each column, or give None if the options or the names give any another role."""
    names = tuple(str(name).strip() for name in frame.columns.tolist())
    if options.unit or {options.time_column, options.tag_column, options.quality_column}.intersection(names):
        return None
    return _plain_tags(names, fitted)


def _stamps(frame: pd.DataFrame, options: ReadingOptions) -> ResolvedTimes:
    """Give the times of a DataFrame's index."""

    def place(row: int) -> str:
        return f"{_SOURCE}, row {row + 1}"

    parsed = from_index(cast(pd.DatetimeIndex, frame.index), place)
    return resolve_times(parsed, parsed.by_order[ANY_ORDER], options.timezone, place)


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
