"""Read a table's body block by block: stamps stay as written, and all else goes into one array of numbers."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lablag._utils.arrays import Flags, Floats, Ints
from lablag.readers.conventions import ReadingContext
from lablag.readers.layouts.headers import Heading, TableHeader
from lablag.readers.layouts.time_columns import TimeColumn
from lablag.readers.limits import MOST_CELLS, check_size
from lablag.readers.series.segments import Segment
from lablag.readers.sources.files import naming_errors
from lablag.readers.sources.grids import Grid, RowBlock
from lablag.readers.text.cells import LARGEST, NO_TEXT, ColumnCells, TextCells
from lablag.readers.text.numerals import matching, read_numbers
from lablag.readers.text.vocabulary import EVENT_LOG, VALUE, name_key
from lablag.timeline.readings import Tag

LIMIT_SIGNS = frozenset(("<", ">", "<=", ">=", "≤", "≥"))
_PREFIXED_DATE = r"^\pL{1,8}[-_:]?(\d+[-/.]\d+[-/.]\d)"  # as in D-25/1/25
_COLUMNS_AT_ONCE = 32  # a word among them sends only these the slower way
_MOST_THREADS = 4
_HARMLESS_ROUNDING = 0.05  # of a tag's usual change from one reading to the next
_FEWEST_RISES = 10  # of a counter, in a block of rows
_RISING = 0.9  # of its changes, since it may be reset


@dataclass
class Export:
    """An opened file, sheet or DataFrame, with its header, its time columns and the account of how it is read."""

    grid: Grid
    header: TableHeader
    time_columns: list[TimeColumn]
    is_lab: bool
    shares_a_file: bool = False
    mark: str = "."
    left_out: Collection[int] = ()  # lines that an earlier try could not read
    account: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)  # in its column of units, if one is chosen
    rounded_counters: set[str] = field(default_factory=set)  # that lost digits to single precision

    @property
    def source(self) -> str:
        """The name of the file or sheet, for messages."""
        return self.grid.source

    @property
    def role(self) -> str:
        """The key of its conventions: "lab" or "process"."""
        return "lab" if self.is_lab else "process"

    @property
    def first_line(self) -> int:
        """The line of the file on which its data start."""
        return self.grid.head_lines[self.header.start]

    @property
    def value_columns(self) -> list[int]:
        """The columns that hold no part of a time."""
        stamped = {column for timing in self.time_columns for column in timing.columns}
        return [column for column in range(len(self.header.headings)) if column not in stamped]

    @property
    def is_sheet_of_events(self) -> bool:
        """Whether it is a sheet whose name, or that of a column, speaks of events or alarms."""
        names = (self.grid.name, *(heading.name for heading in self.header.headings))
        return bool(self.grid.workbook) and any(EVENT_LOG.search(name_key(name)) for name in names)

    def is_tag_name(self, heading: Heading) -> bool:
        """Tell whether a heading's name will be that of its tag, as it is unless it is blank, generic or repeated."""
        is_alone = sum(one.name == heading.name for one in self.header.headings) == 1
        return is_alone and bool(heading.name) and name_key(heading.name) not in VALUE

    def blocks(self) -> Any:
        """Open its rows of data as a context that yields a function to parse each block."""
        return closing(self.grid.blocks(self.first_line, len(self.header.headings)))

    def place(self, line: int | np.integer) -> str:
        """Name a line of the file, for a message."""
        return f"{self.source}, {self.grid.row_word} {line}"

    def note(self, text: str) -> None:
        """Add a note for the user about this file, unless it is there already."""
        if (note := f"{self.source}: {text}") not in self.notes:
            self.notes.append(note)


@dataclass
class TableBody:
    """The cells below an export's header: its stamps as written, its numbers in one array, and its words."""

    export: Export
    context: ReadingContext
    lines: Ints
    stamps: dict[int, pa.Array]  # by column
    slots: dict[int, int]  # each other column's place in `numbers`
    numbers: Floats  # (rows, slots), each column in one piece
    words: dict[int, TextCells]  # by column
    ragged: dict[int, int]  # row: its count of cells
    numbered: Flags  # the rows that hold a number
    remarks: list[int] = field(default_factory=list)  # the rows that are only a remark
    rejected: dict[int, dict[int, str]] = field(default_factory=dict)  # by column and row: what a rejected cell held

    def __len__(self) -> int:
        return len(self.lines)

    def name(self, column: int) -> str:
        """Give the name in a column's heading."""
        return self.export.header.headings[column].name

    def cells(self, column: int, rows: Ints | None = None) -> ColumnCells:
        """Give a column's cells, in all rows or in some."""
        cells = ColumnCells(self.numbers[:, self.slots[column]], self.words.get(column, NO_TEXT))
        return (
            cells if rows is None or len(rows) == len(self) else ColumnCells(cells.numbers[rows], cells.words.at(rows))
        )

    def place(self, row: int) -> str:
        """Name the file and line of a row, for a message."""
        return self.export.place(self.lines[row])

    def segment(self, tags: list[Tag], columns: list[int], rows: Ints) -> Segment:
        """Make a segment of some columns and rows, with a tag for each column."""
        grid = self.export.grid
        slots = [self.slots[column] for column in columns]
        # A plain table is not copied.
        top: Ints | slice = slice(0, len(rows)) if not len(rows) or rows[-1] == len(rows) - 1 else rows
        if isinstance(top, slice) and slots and slots == list(range(slots[0], slots[-1] + 1)):
            values = self.numbers[top, slots[0] : slots[-1] + 1]
        else:
            values = np.empty((len(rows), len(slots)), self.numbers.dtype, order="F")
            for place, slot in enumerate(slots):
                values[:, place] = self.numbers[top, slot]
        found = {place: self.words[column].at(top) for place, column in enumerate(columns) if column in self.words}
        declared = frozenset(tag.name for tag, at in zip(tags, columns, strict=True) if at in grid.categories)
        if grid.pulled and (known := grid.pulled.tags):
            declared |= {tag.name for tag in tags if tag.name in known and known[tag.name].states}
            tags = [known[tag.name].describing(tag) if tag.name in known else tag for tag in tags]
        segment = Segment(tags, values, self.lines[rows], grid.source, grid.row_word, found, declared, self.export.mark)
        segment.workbook, segment.sheet = grid.workbook, grid.name
        for place, column in enumerate(columns):
            if held := self.rejected.get(column):
                segment.rejected[place] = {at: held[row] for at, row in enumerate(rows.tolist()) if row in held}
        return segment

    def fill_from(self, column: int, spare: int) -> None:
        """Fill a column's empty cells from a spare one, as where a historian keeps integers, floats and text apart."""
        own, other = self.cells(column), self.cells(spare)
        filled = own.filled
        own.numbers[~filled] = other.numbers[~filled]
        self._add_words(column, other.words.without(filled))

    def put_signs(self, column: int, signs: int) -> None:
        """Turn numbers into texts such as "<0.5", where a lab system keeps the sign in a column of its own."""
        numbers, found = self.cells(column).numbers, self.cells(signs).words
        limits = {
            row: found.texts[code] + np.format_float_positional(numbers[row], trim="-").replace(".", self.export.mark)
            for row, code in zip(found.rows.tolist(), found.codes.tolist(), strict=True)
            if found.texts[code] in LIMIT_SIGNS and not np.isnan(numbers[row])
        }
        if limits:
            rows = np.array(list(limits))
            numbers[rows] = np.nan
            self._add_words(column, TextCells.of([(rows, pa.array(limits.values()).dictionary_encode())]))

    def _add_words(self, column: int, added: TextCells) -> None:
        """Add text cells to a column, in rows that had none."""
        if len(added):
            own = self.cells(column).words
            rows = np.concatenate([own.rows, added.rows])
            codes, order = np.concatenate([own.codes, added.codes + len(own.texts)]), np.argsort(rows)
            self.words[column] = TextCells(rows[order], codes[order], own.texts + added.texts)


@dataclass(frozen=True)
class _ConvertedBlock:
    """A block of rows whose cells have been sorted into numbers, stamps and words."""

    block: RowBlock
    numbers: Floats  # (columns, rows)
    numbered: Flags
    stamps: dict[int, pa.Array]
    words: dict[int, tuple[Ints, pa.DictionaryArray]]
    blurred: dict[int, bool]  # the slots that single precision would blur, and whether each is a counter


def read_table(
    export: Export, context: ReadingContext, *, single: bool, needs_digits: Callable[[Heading], bool] = lambda _: True
) -> TableBody:
    """Read an export's body. With `single`, numbers are in single precision unless some column would lose by it.

    A counter counts as such a column only if it `needs_digits`.
    """
    if export.grid.pulled:
        context = replace(context, options=export.grid.pulled.applied_to(context.options))
    columns, width = export.value_columns, len(export.header.headings)
    capacity = min(export.grid.rows + export.grid.rows // 8, MOST_CELLS // max(width, 1))
    if export.grid.rows * width > 2 * MOST_CELLS:
        check_size(export.source, export.grid.rows, width)
    # Memory that is never written costs nothing, so the array is made ample and not copied at the end.
    numbers: Floats = np.empty((len(columns), capacity), np.float32 if single else np.float64)
    stamps: dict[int, list[pa.Array]] = {column: [] for column in set(range(width)) - set(columns)}
    words = defaultdict(list)
    lines: list[Ints] = [np.empty(0, np.int64)]
    numbered: list[Flags] = [np.empty(0, bool)]
    ragged: dict[int, int] = {}
    count, line = 0, export.first_line
    with naming_errors(export.source), export.blocks() as blocks:
        for part in _in_parallel(lambda block: _convert(block, columns, export.mark, single), blocks):
            end = count + len(part.block.lines)
            check_size(export.source, end, width)
            blurred = {export.header.headings[columns[slot]]: counts for slot, counts in part.blurred.items()}
            is_lossy = not all(
                is_counter and export.is_tag_name(heading) and not needs_digits(heading)
                for heading, is_counter in blurred.items()
            )
            kind = np.float64 if is_lossy else numbers.dtype
            if kind == np.float32:
                export.rounded_counters.update(heading.name for heading in blurred)
            if end > numbers.shape[1] or kind != numbers.dtype:
                larger = np.empty((len(columns), numbers.shape[1] if end <= numbers.shape[1] else 2 * end), kind)
                larger[:, :count] = numbers[:, :count]
                numbers = larger
            numbers[:, count:end] = part.numbers
            for column, text in part.stamps.items():
                stamps[column].append(text)
            for column, (rows, text) in part.words.items():
                words[column].append((rows + count, text))
            lines.append(line + part.block.lines)
            numbered.append(part.numbered)
            ragged |= {count + row: cells for row, cells in part.block.ragged.items()}
            count, line = end, line + part.block.span
        whole = {
            column: pa.chunked_array(parts or [pa.array([], pa.string()).dictionary_encode()]).combine_chunks()
            for column, parts in stamps.items()
        }
    slots = {column: slot for slot, column in enumerate(columns)}
    found = {column: TextCells.of(parts) for column, parts in words.items()}
    body = numbers[:, :count].T
    return TableBody(
        export, context, np.concatenate(lines), whole, slots, body, found, ragged, np.concatenate(numbered)
    )


def _in_parallel(
    convert: Callable[[RowBlock], _ConvertedBlock], blocks: Iterator[Callable[[], RowBlock]]
) -> Iterator[_ConvertedBlock]:
    """Parse and convert blocks in threads, in order and with few in memory. A table of one block starts no thread."""
    if first := next(blocks, None):
        yield convert(first())
    threads = min(_MOST_THREADS, os.cpu_count() or 1)
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[_ConvertedBlock]] = deque()
        for parse in blocks:
            waiting.append(pool.submit(lambda parse: convert(parse()), parse))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _convert(block: RowBlock, columns: list[int], mark: str, single: bool) -> _ConvertedBlock:
    """Sort a block's cells into numbers, stamps and words, and blank the huge numbers that mark failed readings."""
    count = len(block.lines)
    numbers, texts = np.empty((len(columns), count)), []
    words: dict[int, tuple[Ints, pa.DictionaryArray]] = {}
    for slot, column in enumerate(columns):
        cells = block.columns[column]
        if cells.type == pa.string():
            texts.append(slot)
        else:
            numbers[slot] = np.nan if pa.types.is_timestamp(cells.type) else cells.to_numpy(zero_copy_only=False)
    at_once = _COLUMNS_AT_ONCE if len(texts) > _COLUMNS_AT_ONCE else 1
    for first in range(0, len(texts), at_once):
        slots = texts[first : first + at_once]
        found, others = read_numbers(pa.concat_arrays([block.columns[columns[slot]] for slot in slots]), mark)
        numbers[slots] = found.reshape(len(slots), count)
        for slot, worded in zip(slots, () if others is None else others.reshape(len(slots), count), strict=False):
            if len(rows := np.flatnonzero(worded)):
                text = pc.utf8_trim_whitespace(block.columns[columns[slot]].take(rows))
                words[columns[slot]] = rows, text.dictionary_encode()
    low, high = _extremes(numbers)
    for slot in np.flatnonzero((low <= -LARGEST) | (high >= LARGEST)).tolist():
        numbers[slot, np.abs(numbers[slot]) >= LARGEST] = np.nan
        low[slot] = high[slot] = np.nan
    stamps = {column: _as_stamps(block.columns[column]) for column in set(range(len(block.columns))) - set(columns)}
    numbered = ~np.isnan(np.fmax.reduce(numbers, axis=0, initial=np.nan))
    lean = RowBlock([], block.lines, block.span, block.ragged)
    return _ConvertedBlock(lean, numbers, numbered, stamps, words, _blurred(numbers, low, high) if single else {})


def _as_stamps(cells: pa.Array) -> pa.Array:
    """Trim a column of stamps, drop any prefix before their dates, and encode equal texts once."""
    if pa.types.is_timestamp(cells.type):
        return cells
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    if matching(text[:10], _PREFIXED_DATE).any():
        text = pc.replace_substring_regex(text, _PREFIXED_DATE, r"\1")
    return pc.if_else(pc.equal(text, ""), None, text).dictionary_encode()


def _extremes(numbers: Floats) -> tuple[Floats, Floats]:
    """Give the lowest and the highest number in each row of an array, ignoring NaN."""
    return np.fmin.reduce(numbers, axis=1, initial=np.inf), np.fmax.reduce(numbers, axis=1, initial=-np.inf)


def use_single_precision(segments: list[Segment]) -> None:
    """Put segments in single precision, unless some tag would lose by it."""
    if not any(_blurred(one.values.T, *_extremes(one.values.T)) for one in segments):
        for segment in segments:
            segment.values = segment.values.astype(np.float32, copy=False)


def _blurred(numbers: Floats, low: Floats, high: Floats) -> dict[int, bool]:
    """Find the columns whose changes single precision would blur, and tell whether each rises as a counter does."""
    rounding = np.maximum(np.abs(low), np.abs(high)) * np.finfo(np.float32).eps / 2
    # The mean change is at least the range shared among the rows, which clears most columns at once.
    cleared = (high <= low) | (rounding * numbers.shape[1] <= _HARMLESS_ROUNDING * (high - low))
    found = {}
    for slot in np.flatnonzero(~cleared).tolist():
        values = numbers[slot][~np.isnan(numbers[slot])]
        changes = np.diff(values)
        changes = changes[changes != 0]
        error = np.abs(values - values.astype(np.float32)).max(initial=0)
        if len(changes) and error > _HARMLESS_ROUNDING * np.abs(changes).mean():
            rises = int(max((changes > 0).sum(), (changes < 0).sum()))  # the newest row may come first
            found[slot] = rises >= max(_FEWEST_RISES, _RISING * len(changes))
    return found
