"""Tell a table's rows of readings from empty rows, repeated headers, remarks and footers, and read their stamps."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lablag._utils.arrays import Flags, Ints
from lablag._utils.errors import InputError
from lablag.readers.layouts.tables import TableBody
from lablag.readers.layouts.time_columns import TimeColumn
from lablag.readers.text import vocabulary as vocab
from lablag.readers.text.numerals import matching
from lablag.readers.text.vocabulary import name_key
from lablag.readers.timestamps.dates import BLANK, ParsedStamps, parse_stamps, read_times_of_day
from lablag.readers.timestamps.spellings import DATE

_LONGEST_FOOTER = 100  # rows
_REMARK = re.compile(r"^[#*]|[:\uff1a](?!\d)")
_STAMP_LIKE = rf"{DATE}|^\d[\d.,:/ eE+-]*$"


def _stamp_flags(table: TableBody, column: int) -> tuple[Flags, Flags]:
    """Flag the rows in which a time column is filled, and those in which it holds something like a stamp."""
    cells = table.stamps[column]
    filled = np.asarray(cells.is_valid())
    if not pa.types.is_dictionary(cells.type):
        return filled, filled
    like, entries = matching(cells.dictionary, _STAMP_LIKE), np.asarray(cells.indices.fill_null(-1))
    stamped = np.append(like, False)[entries]
    if table.export.grid.separator and (whole := matching(cells.dictionary, r"^\d+$")).sum() < like.sum() / 2:
        stamped &= table.numbered | ~np.append(whole, False)[entries]  # a count of the rows, below their dates
    return filled, stamped


def _text(table: TableBody, row: int) -> dict[int, str]:
    """Give the cells of a row that are neither numbers nor empty, by column."""
    found = {column: str(cells[row].as_py()) for column, cells in table.stamps.items() if cells[row].is_valid}
    for column, some in table.words.items():
        if (place := int(np.searchsorted(some.rows, row))) < len(some) and some.rows[place] == row:
            found[column] = some.texts[some.codes[place]]
    return dict(sorted(found.items()))


def _repeats_header(table: TableBody, row: int) -> bool:
    """Tell whether a row repeats a header row, as where exports are pasted together or a report has pages."""
    text, export = _text(table, row), table.export
    return bool(text) and any(
        all(cells[column : column + 1] == [word] for column, word in text.items())
        and len(text) == sum(map(bool, cells))
        for cells in export.grid.head[: export.header.start]
    )


def data_rows(
    table: TableBody, timing: TimeColumn | None, columns: list[int], *, alone: bool, naming: int | None = None
) -> Ints:
    """Find the rows of readings of a time column and its value columns. Unless `alone`, tables stand beside it.

    A row needs no time if it names its batch in the column `naming`.
    """
    numbered = table.numbered
    if not alone:
        numbered = np.logical_or.reduce([~np.isnan(table.cells(column).numbers) for column in columns])
    valued = numbered.copy()
    for column in table.words.keys() & columns:
        valued[table.words[column].rows] = True
    if timing is None:
        return _untimed_rows(table, valued)
    filled, stamped = _stamp_flags(table, timing.column)
    if timing.time_of_day is not None:  # a date may be written only on its first row
        timed = np.asarray(table.stamps[timing.time_of_day].is_valid())
        stamped = stamped | (timed & ~filled & (stamped.cumsum() > 0))
    if naming is not None:
        stamped = stamped | (table.cells(naming).filled & ~filled)
    ignored = np.isin(table.lines, list(table.export.left_out)) | _logger_marks(table)
    stamped = stamped & ~ignored
    complete = np.flatnonzero(stamped & (numbered if (stamped & numbered).any() else valued))
    last = int(complete[-1]) if len(complete) else -1
    odd = np.flatnonzero(~stamped & ~ignored & (filled | valued))
    end = _footer_start(table, odd[odd > last], filled, numbered) if len(complete) else len(table)
    for row in odd[odd < end].tolist():
        text = [one for at, one in _text(table, row).items() if alone or at in (*timing.columns, *columns)]
        if not numbered[row] and (_repeats_header(table, row) or all(map(vocab.means_no_value, text))):
            continue
        if not numbered[row] and len(text) > 1 and (row - 1 in table.remarks or any(map(vocab.is_time_name, text))):
            raise stacked_tables(table, row)
        if not numbered[row] and (
            len(text) == 1 or _REMARK.search(text[0]) or (table.export.is_lab and not filled[row])
        ):
            table.remarks.append(row)
            table.export.note(f"{table.export.grid.row_word} {table.lines[row]} is a remark, and is not read.")
        elif filled[row] and not _repeats_header(table, row):
            stamped[row] = True  # to be refused as a time that cannot be read
            break
        elif not filled[row]:
            raise InputError(f"{table.place(row)}: {timing.name or 'the time'!r} is empty. Give the row its time.")
    rows = np.flatnonzero((stamped & (valued | (table.export.grid.names is not None) | alone))[:end])
    if alone:
        _check_lengths(table, rows)
    return rows


def _logger_marks(table: TableBody) -> Flags:
    """Flag the rows in which WinCC notes its own stops and counts, under names such as $RT_OFF$."""
    marked = np.zeros(len(table), bool)
    if some := table.words.get(0):
        marked[some.rows] = matching(pa.array(some.texts), r"^\$RT_\w+\$$")[some.codes]
    return marked


def stacked_tables(table: TableBody, row: int) -> InputError:
    """Make the error for a row that begins a second table below the first."""
    first = next(iter(_text(table, row).values()))
    return InputError(
        f"{table.place(row)}: {first[:40]!r} begins another table below the first. Save each table as a file or sheet "
        "of its own."
    )


def check_remarks(table: TableBody, rows: Ints, stamps: ParsedStamps) -> None:
    """Refuse a remark below which time starts again: it is the title of another table, as for a second sample point."""
    for row in table.remarks:
        if 0 < (below := int(np.searchsorted(rows, row))) < len(rows):
            halves = (np.split(stamps.times(order), [below]) for order in stamps.by_order)
            if all(one.min() < other.max() and other.min() < one.max() for one, other in halves):
                raise stacked_tables(table, row)
    table.remarks.clear()


def _footer_start(table: TableBody, odd: Ints, filled: Flags, numbered: Flags) -> int:
    """Find the row at which a footer starts, or the table's length. `odd` are the unstamped rows below the readings."""
    if not 0 < len(odd) <= _LONGEST_FOOTER or table.export.grid.names is not None:
        return len(table)
    row = int(odd[0])
    text = list(_text(table, row).values())
    apart = table.lines[row] - table.lines[row - 1] > 1 or not (filled[row - 1] or numbered[row - 1])
    labelled = bool(text) and (
        bool(vocab.SUMMARY.fullmatch(name_key(text[0]))) or (filled[row] and not text[0][0].isdigit())
    )
    if numbered[row] and not (apart or labelled):
        return len(table)
    table.export.account["footer_from"] = int(table.lines[row])
    if numbered[odd].any() or (table.export.is_lab and not filled[row]):
        table.export.note(
            f"from {table.export.grid.row_word} {table.lines[row]} on there is a footer, which is not read."
        )
    return row


def _untimed_rows(table: TableBody, valued: Flags) -> Ints:
    """Find the rows of readings in a table without times, leaving out repeated headers and a footer."""
    if table.export.grid.names is not None:
        return np.arange(len(table))
    numeric = {column for column, some in table.words.items() if 2 * len(some) < len(table)}
    rows = np.flatnonzero(valued)
    worded = {row for column in numeric for row in table.words[column].rows.tolist()}
    rows = np.setdiff1d(rows, [row for row in worded if not table.numbered[row] and _repeats_header(table, row)])
    for place in range(max(1, len(rows) - _LONGEST_FOOTER), len(rows)):
        text = [word for column, word in _text(table, rows[place]).items() if column in numeric]
        summary = text and vocab.SUMMARY.fullmatch(name_key(text[0]))
        if summary or (text and not vocab.means_no_value(text[0]) and not table.numbered[rows[place] :].any()):
            table.export.account["footer_from"] = int(table.lines[rows[place]])
            rows = rows[:place]
            break
    _check_lengths(table, rows)
    return rows


def _check_lengths(table: TableBody, rows: Ints) -> None:
    """Refuse lines with too many or too few cells, unless the writer just leaves off empty cells at the end.

    One short line alone has more likely been damaged.
    """
    if not table.ragged:
        return
    export = table.export
    width = len(export.header.headings)
    named = max((place + 1 for place in range(width) if table.name(place)), default=width)
    ragged = [
        row for row in np.intersect1d(list(table.ragged), rows).tolist() if not named <= table.ragged[row] <= width
    ]
    last_is_sparse = named - 1 not in table.slots or 2 * table.cells(named - 1).filled[rows].sum() < len(rows)
    if len(ragged) == len(rows) > 1 and (count := min(table.ragged[row] for row in ragged)) > width:
        raise InputError(
            f"{export.source}: every line has {count} cells, but the header has only {width}, so it is not clear which "
            "name belongs to which column. Give the header a cell for each column, even for one that is empty."
        )
    for row in ragged:
        if table.ragged[row] > width or export.grid.separator == "spaces" or (len(ragged) == 1 and not last_is_sparse):
            raise InputError(
                f"{table.place(row)}: {table.ragged[row]} cell(s) where the header has {width}. "
                "Mend or remove that line."
            )
    if ragged:
        export.note(
            f"{len(ragged):,} line(s) end early, from line {table.lines[ragged[0]]}. Their last cells count as empty."
        )


def read_time_column(table: TableBody, timing: TimeColumn, rows: Ints, *, blanks: bool = False) -> ParsedStamps:
    """Parse the stamps of some rows, joining a date to its time of day and other parts. `blanks` allows empty ones."""

    def place(row: int) -> str:
        """Name the file and line of one of the rows, for a message."""
        return table.place(int(rows[row]))

    def stamps(column: int, some: Ints) -> pa.Array:
        """Give a column's cells in some rows, joined to any columns of month, day, or AM and PM that complete them."""
        cells = table.stamps[column].take(some)
        if timing.parts and column == timing.column:
            year, month, day, *time = (table.stamps[at].take(some).cast(pa.string()) for at in (column, *timing.parts))
            cells = pc.binary_join_element_wise(pc.replace_substring_regex(year, r"^(\d\d)$", r"20\1"), month, day, "-")
            time = pc.binary_join_element_wise(*(one.fill_null("?") for one in time), *["0"] * (3 - len(time)), ":")
            return (pc.binary_join_element_wise(cells, time, " ") if timing.parts[2:] else cells).fill_null("?")
        if timing.half_of_day != column + 1:
            return cells
        halves = table.stamps[column + 1].take(some).cast(pa.string())
        return pc.binary_join_element_wise(cells.cast(pa.string()), halves, " ")

    dated = rows
    if timing.time_of_day is not None and not blanks:
        filled = np.asarray(table.stamps[timing.column].is_valid())[rows]
        dated = rows[np.maximum.accumulate(np.where(filled, np.arange(len(rows)), 0))]
    parsed = parse_stamps(stamps(timing.column, dated), timing.name, place)
    if timing.time_of_day is not None:
        name, cells = table.name(timing.time_of_day), stamps(timing.time_of_day, rows)
        nanos, zone = read_times_of_day(cells, name, place, hours=name_key(name) in vocab.HOUR)
        if not blanks and (nanos == BLANK).any():
            raise InputError(f"{place(int(nanos.argmin()))}: {name!r} is empty. Give the row its time.")
        parsed = replace(parsed.plus(nanos), zone=zone or parsed.zone)
    if timing.milliseconds is not None:
        cells = table.stamps[timing.milliseconds].take(rows).cast(pa.string()).fill_null("0")
        if (unread := ~matching(cells, r"^\d{1,3}$")).any():
            raise InputError(f"{place(int(unread.argmax()))}: this is no count of milliseconds. Correct it.")
        parsed = parsed.plus(np.asarray(cells.cast(pa.int64())) * 10**6)
    return replace(parsed, in_utc=True) if name_key(timing.name).endswith(("utc", "gmt")) else parsed
