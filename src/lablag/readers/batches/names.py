"""Find each row's batch in the process files, and refuse an overlap that cannot be sorted out."""

from pathlib import PurePath

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag._utils.errors import InputError
from lablag.readers.series.joining import distinct_times, tag_series
from lablag.readers.series.segments import Segment, by_tag
from lablag.timeline.batches import is_named
from lablag.timeline.clock import format_time
from lablag.timeline.readings import new_level

_MOST_TURNS = 20  # stamps that pass while the other units have their rows
_MOST_PAUSES = 10  # in one batch; more are the rows of an idle unit
_LARGEST_NUMBER = 1e15  # of which every digit is kept


def overlap_error(where: str, one: str, other: str) -> InputError:
    """Make the error for two batches that run at the same time, and cannot be told apart."""
    return InputError(
        f"{where}: the batches {one!r} and {other!r} overlap. If they ran on parallel units, name the batch in every "
        "row, or choose one unit's rows with --unit COLUMN=VALUE. Otherwise correct the names or times."
    )


def declare_names(segments: list[Segment], column: str) -> None:
    """Have the column of batches read as names, even if they are numbers."""
    for segment, place in by_tag(segments).get(column, []):
        segment.categories |= {column}
        if (long := np.abs(segment.values[:, place]) >= _LARGEST_NUMBER).any():
            raise InputError(
                f"{segment.place(int(long.argmax()))}: a batch's number may have at most 15 digits. Shorten the "
                f"numbers in {column!r}, or put a letter before each."
            )


def level_codes(levels: tuple[str, ...], places: Floats) -> Floats:
    """Turn places among the names of batches into the codes of those names."""
    return np.array([*map(new_level, levels), np.nan])[np.nan_to_num(places, nan=-1).astype(int)]


def named_rows(segments: list[Segment], column: str) -> tuple[Times, Floats, bool]:
    """Give the times of rows, the codes of their batches, and whether a name is stored only when it changes."""
    pieces = by_tag(segments)[column]
    levels = pieces[0][0].tags[pieces[0][1]].levels
    # A journal has another name than an export for the same batch, with the same code.
    by_level = level_codes(levels, np.arange(len(levels), dtype=float))
    _, firsts, alike = np.unique(by_level, return_index=True, return_inverse=True)
    for segment, place in pieces:
        own = segment.values[:, place]
        own[:] = np.append(firsts[alike], np.nan)[np.nan_to_num(own, nan=-1).astype(int)]
    _check_one_at_a_time(segments, pieces, levels)
    named, places = tag_series(pieces, "last")
    holds = 2 * np.count_nonzero(np.diff(places)) > len(places)
    times = distinct_times(segments if holds else [one for one, _ in pieces])
    codes = np.full(len(times), np.nan)
    codes[times.searchsorted(named)] = level_codes(levels, places)
    return times, codes, bool(holds)


def _check_one_at_a_time(segments: list[Segment], pieces: list[tuple[Segment, int]], levels: tuple[str, ...]) -> None:
    """Refuse batches whose rows take turns. Where one ends at the stamp at which the next begins, the later stands."""
    times = np.concatenate([one.times for one, _ in pieces])
    places = np.concatenate([one.values[:, at] for one, at in pieces])
    is_batch = is_named(level_codes(levels, places))
    if not is_batch.any():
        return
    places = np.nan_to_num(places, nan=-1).astype(int)
    began = np.full(len(levels) + 1, np.iinfo(np.int64).max)
    np.minimum.at(began, places[is_batch], times[is_batch])
    order = np.lexsort((places, began[places], times))
    times, places, is_batch = times[order], places[order], is_batch[order]
    named, names = times[is_batch], places[is_batch]
    firsts = np.flatnonzero(np.diff(names, prepend=-1))
    ends, turns = np.append(firsts[1:], len(names)) - 1, distinct_times(segments).searchsorted(named)
    source, zone, left = pieces[0][0].source, pieces[0][0].zone, dict[int, int]()
    for first, last in zip(firsts.tolist(), ends.tolist(), strict=True):
        name = int(names[first])
        if name in left and turns[first] - turns[left[name]] <= _MOST_TURNS:
            where = f"{source}, at {format_time(named[first], zone)}"
            raise overlap_error(where, levels[name], levels[names[first - 1]])
        left[name] = last
    # An idle unit's rows have a word for no batch, or no name at a stamp that has one in another row.
    told = is_batch | (places >= 0) | np.isin(times, named)
    resumed = np.flatnonzero(np.diff(is_batch[told].astype(int)) > 0) + 1
    if (pauses := np.bincount(places[told][resumed], minlength=1)).max() > max(
        _MOST_PAUSES, np.count_nonzero(places == pauses.argmax()) / 4
    ):
        raise InputError(
            f"{source}: the rows of the batch {levels[pauses.argmax()]!r} take turns with rows of no batch, as those "
            "of parallel units do. Leave out the rows of idle units, or choose one with --unit COLUMN=VALUE."
        )
    for first in firsts[1:][named[firsts[1:]] == named[firsts[1:] - 1]]:
        for segment, column in pieces:
            segment.values[(segment.times == named[first]) & (segment.values[:, column] == names[first - 1])] = np.nan


def file_names(segments: list[Segment], column: str) -> list[str | None]:
    """Name each segment's batch after its file or sheet, or a DataFrame's after its start, unless its rows do."""
    named = {one.source for one, _ in by_tag(segments).get(column, [])}  # as a journal's rows are

    def name(segment: Segment) -> str:
        if segment.source == "the process table":
            return format_time(segment.times.min(), segment.zone)
        return segment.sheet if segment.workbook else PurePath(segment.source.removesuffix(".gz")).stem

    return [name(one) if len(one) and one.source not in named else None for one in segments]


def file_spans(segments: list[Segment], column: str) -> list[tuple[str, int, int]]:
    """List the name, the first time and the last time of each file, sheet or DataFrame."""
    files: dict[tuple[str, str | int], list[Segment]] = {}
    for place, (segment, name) in enumerate(zip(segments, file_names(segments, column), strict=True)):
        if name is not None:
            origin = place if segment.source == "the process table" else segment.source
            files.setdefault((name, origin), []).append(segment)
    stamps = [(name, distinct_times(own)) for (name, _), own in files.items()]
    return [(name, int(times[0]), int(times[-1])) for name, times in stamps]
