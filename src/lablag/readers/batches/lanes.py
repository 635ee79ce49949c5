"""Sort batches that ran side by side into lanes, in each of which one batch follows another."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lablag._utils.arrays import Flags, Floats, Times
from lablag.readers.batches.names import file_names, level_codes, overlap_error
from lablag.readers.series.segments import Segment
from lablag.timeline.batches import is_named
from lablag.timeline.readings import new_level

_LONGEST_PAUSE = 20  # of a batch's own steps; after a longer one, its name has been used again
_FEWEST_ROWS = 3  # fewer, amid another batch, are a mistyped name


class _Run(NamedTuple):
    """An unbroken run of rows with one name."""

    first: int
    last: int
    code: float
    rows: int


class Lanes:
    """The lane of each batch in some process files. Where no batches overlap, or rows have no names, there is one.

    A fitted sensor stands in lane 0. So the batches that it has `followed` stay there, and no other that began by its
    `clock` is put there.
    """

    def __init__(self, segments: list[Segment], column: str, *, per_file: bool) -> None:
        self._segments = [one for one in segments if len(one)]
        self._names: dict[float, str] = {}
        files = file_names(self._segments, column) if per_file else [None] * len(self._segments)
        self._codes = [self._codes_of(one, column, name) for one, name in zip(self._segments, files, strict=True)]
        self.by_code: dict[float, int] = {}

    @property
    def count(self) -> int:
        """How many lanes there are."""
        return max(self.by_code.values(), default=0) + 1

    def _codes_of(self, segment: Segment, column: str, file_name: str | None) -> Floats:
        """Give the code of each row's batch, and NaN where it has none."""
        if file_name is not None:
            self._names[new_level(file_name)] = file_name
            return np.full(len(segment), new_level(file_name))
        for place, tag in enumerate(segment.tags):
            if tag.name == column:
                self._names |= {new_level(name): name for name in tag.levels}
                codes = level_codes(tag.levels, segment.values[:, place])
                return np.where(is_named(codes), codes, np.nan)
        return np.empty(0)

    def _runs(self) -> list[_Run]:
        """List the runs in the order of their starts, or none if the rows do not each tell their batch."""
        if not self._segments or not all(map(len, self._codes)):
            return []
        times, codes = np.concatenate([one.times for one in self._segments]), np.concatenate(self._codes)
        order = np.lexsort((times, codes))[: np.count_nonzero(~np.isnan(codes))]
        times, codes, pauses = times[order], codes[order], np.diff(times[order])
        steps = pauses[(is_same := np.diff(codes) == 0) & (pauses > 0)]
        if 2 * is_same.sum() <= len(codes) or not len(steps):  # a name is stored only when it changes
            return []
        firsts = np.flatnonzero(np.append(True, ~is_same | (pauses > _LONGEST_PAUSE * np.median(steps))))
        lasts = np.append(firsts[1:], len(times)) - 1
        columns = times[firsts], times[lasts], codes[firsts], lasts + 1 - firsts
        return sorted(map(_Run, *(column.tolist() for column in columns), strict=True))

    def assign(self, clock: int | None = None, followed: Collection[float] = ()) -> None:
        """Give each name the first lane that is free, taking the batches in the order of their starts."""
        if not (runs := self._runs()):
            return
        busy_until = np.maximum.accumulate([one.last for one in runs])
        overlaps = any(one.first < last for one, last in zip(runs[1:], busy_until, strict=False))
        if not overlaps and clock is None:
            return
        self._check_no_slip(runs)
        by_name: dict[float, list[_Run]] = {}
        for run in runs:
            by_name.setdefault(run.code, []).append(run)
        lanes: list[list[_Run]] = [[]]

        def is_free(lane: list[_Run], run: _Run) -> bool:
            # On one unit, a batch may end at the very stamp at which the next begins.
            return all(min(one.last, run.last) - max(one.first, run.first) + overlaps <= 0 for one in lane)

        for code, own in sorted(by_name.items(), key=lambda item: item[0] not in followed):
            lowest = int(clock is not None and own[0].first <= clock and code not in followed)
            free = (at for at in range(lowest, len(lanes)) if all(is_free(lanes[at], run) for run in own))
            self.by_code[code] = lane = next(free, len(lanes))
            lanes += [[]] * (lane == len(lanes))
            lanes[lane] += own

    def _check_no_slip(self, runs: list[_Run]) -> None:
        """Refuse a row or two that have another name than the batch around them."""
        begin, end = runs[0].first, max(one.last for one in runs)
        for slip in (one for one in runs if one.rows < _FEWEST_ROWS and begin < one.first and one.last < end):
            for around in (one for one in runs if one.first < slip.first and slip.last < one.last):
                raise overlap_error(self._segments[0].source, self._names[around.code], self._names[slip.code])

    def _is_in(self, codes: Floats, lane: int) -> Flags:
        """Flag the rows of one lane."""
        return np.isin(codes, [code for code, own in self.by_code.items() if own == lane])

    def rows_in(self, lane: int) -> list[Segment]:
        """Give the segments with only the rows of one lane. A row that names no batch is in none."""
        kept = ((one, self._is_in(codes, lane)) for one, codes in zip(self._segments, self._codes, strict=True))
        segments = [_some_rows(one, rows) for one, rows in kept]
        return [one for one in segments if len(one)] or segments[:1]

    def after_its_end(self, lane: int) -> Times:
        """Give a time at which a lane's last batch had ended, if the other lanes show that it has."""
        times, codes = np.concatenate([one.times for one in self._segments]), np.concatenate(self._codes)
        own = np.unique(times[self._is_in(codes, lane)])
        return times[times > own[-1] + 2 * (own[-1] - own[-2])][:1] if len(own) > 1 else times[:0]

    def blank_others(self, results: Segment, lane: int) -> None:
        """Blank the results that name the batches of other lanes. Lane 0 keeps those of unknown batches."""
        for row, name in enumerate(results.batches or ()):
            if self.by_code.get(new_level(name), 0) != lane:
                results.blank_row(row)


def _some_rows(segment: Segment, kept: Flags) -> Segment:
    """Copy a segment of process readings, whose cells are all numbers by now, with only some of its rows."""
    places, reported = kept.cumsum() - 1, segment.reported
    return replace(
        segment,
        values=segment.values[kept],
        lines=segment.lines[kept],
        times=segment.times[kept],
        reported=None if reported is None else reported[kept],
        revisions=segment.revisions and [segment.revisions[row] for row in np.flatnonzero(kept)],
        rejected={},
        withdrawn={at: [int(places[row]) for row in rows if kept[row]] for at, rows in segment.withdrawn.items()},
    )
