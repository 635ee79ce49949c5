"""Open text files: find their encoding and separator, and parse their lines in blocks."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile, zip_longest
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv
lazy from charset_normalizer import from_bytes

from lablag._utils.errors import InputError
from lablag.readers.limits import LONGEST_LINE, MOST_SHEET_CELLS, check_size
from lablag.readers.sources.cell_kinds import CellKind, kind_of
from lablag.readers.sources.files import InputFile
from lablag.readers.sources.grids import HEAD_ROWS, Grid, RowBlock, head_of

HEAD_BYTES = 1 << 20
SPACES = "spaces"
_BLOCK_BYTES = 8 << 20
_UTF_16, _OTHER_SCRIPTS = ["utf_16", "utf_16_le"], ["cp1251", "gb18030", "cp932"]
_NOT_LATIN = re.compile(rb"[\x80-\xff]{3}|(?<![A-Za-z])[\x80-\xff]{2}(?![A-Za-z])|[\x81\x8d\x8f\x90\x9d]")
# Columns that are lined up, and columns parted by any space, with or without that between a date and its time.
_GAPS = (r"  +", r" +(?! |\d\d?:\d\d|[AP]M\b)", r" +")
_AT_PLACES, _WIDEST_FIXED = "(?m) (?:", 2000
_MOST_LINES_IN_A_CELL = 100


def text_grid(file: InputFile, head: bytes, encoding: str | None) -> Grid:
    """Open a text file as a grid, finding its encoding and separator from `head`, its first bytes."""
    if not head.strip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"):
        raise InputError(f"{file.source}: the file is empty. Export it again, with a header line and rows below it.")
    encoding = codecs.lookup(encoding or _encoding(head, file.source)).name
    text = codecs.getincrementaldecoder(encoding)().decode(head).lstrip("\ufeff")
    if "\0" in text:
        raise InputError(f"{file.source}: this is not text, Excel or Parquet. Save it as CSV in UTF-8.")
    lines = io.StringIO(text, newline=None).readlines()
    declared = re.match(r'"?sep=([\t -~])', text, re.IGNORECASE)
    filled = list(islice((line for line in lines if line.strip(' \t\n,;|"')), HEAD_ROWS))
    separator, gap = (declared[1], "") if declared and declared[1] != '"' else _separator(filled)
    gap = (gap and _fixed_gaps(lines[:HEAD_ROWS], gap)) or gap
    reader = csv.reader((_with_tabs(line, gap) for line in lines), delimiter=separator, skipinitialspace=True)

    def numbered_rows() -> Iterator[tuple[list[str], int]]:
        """Yield the cells of each of the first rows, with the number of the line that follows it."""
        line = 1
        for row in reader:
            check_size(f"{file.source}, line {line}", 1, len(row))
            yield [] if declared and line == 1 else [cell.strip() for cell in row], (line := reader.line_num + 1)

    rows, starts = head_of(numbered_rows(), 1)
    as_is = encoding == "utf-8" and text.count("\r") <= text.count("\r\n") + text.endswith("\r")

    def blocks(first_line: int, width: int) -> Generator[Callable[[], RowBlock]]:
        """Yield a function to parse each block of lines, from `first_line` on."""
        with file.open() as stream:
            lines: IO[Any] = stream if as_is else io.TextIOWrapper(stream, encoding)
            with lines:
                for chunk in _chunks(lines, first_line, file.source):
                    yield partial(_parse, chunk, separator, gap, width, file.source)

    form = f"text in {encoding}, separated by {SPACES if gap else 'tabs' if separator == chr(9) else repr(separator)}"
    estimate = len(lines) * max(file.size, len(head)) // len(head)
    return Grid(file.source, file.name.stem, form, rows, starts, estimate, blocks, SPACES if gap else separator)


def _encoding(head: bytes, source: str) -> str:
    """Detect a file's encoding from its first bytes."""
    with suppress(UnicodeDecodeError):
        if "\0" not in codecs.getincrementaldecoder("utf-8")().decode(head):
            return "utf-8"
    # Numbers would drown the few words in another script, and a lone ° or é shows no language at all.
    words = b" ".join(cell for cell in dict.fromkeys(re.split(rb"[\t\r\n,;]", head)) if not cell.isascii())
    words, pages = (
        (head, _UTF_16) if b"\0" in head else (words, _OTHER_SCRIPTS if _NOT_LATIN.search(words) else ["cp1252"])
    )
    if found := from_bytes(words, cp_isolation=pages, threshold=1.0, preemptive_behaviour=False).best():
        return found.encoding
    raise InputError(
        f"{source}: this is not text, Excel or Parquet. Save it as CSV in UTF-8, or give --encoding.",
        question=f"{source} does not look like text, Excel or Parquet. If it is text, which encoding was it saved in?",
        option="encoding",
    )


def _fixed_gaps(lines: list[str], gap: str) -> str | None:
    """Make a pattern of the positions at which fixed-width columns part, if `gap` alone cannot find them.

    Each cuts only at a space, so a later line that is out of step comes out short and is refused.
    """
    cells = [_with_tabs(line.rstrip("\n"), gap).split("\t") for line in lines]
    dated = [row for row, some in enumerate(cells) if kind_of(some[0]) == CellKind.DATE and "\t" not in lines[row]]
    if len({len(cells[row]) for row in dated}) < 2 or max(len(lines[row]) for row in dated) > _WIDEST_FIXED:
        return None
    named = takewhile(lambda row: len(cells[row]) > 1, range(dated[0] - 1, -1, -1))
    table = [lines[row].rstrip("\n") for row in (*named, *dated)]
    count = max(len(re.split("  +", line.strip())) for line in table)
    # The space within a stamp, or between two words, parts nothing.
    table = [re.sub(r"(?<=\d) (?=\d\d?:\d\d|[AP]M\b)|(?<=[A-Za-z]) (?=[A-Za-z])", "_", line) for line in table]
    shape = "".join("x" if "".join(column).strip() else " " for column in zip_longest(*table, fillvalue=" "))
    places = [found.start() for found in re.finditer("(?<=x) (?= *x)", shape)]
    if not places or len(places) + 1 != count:
        return None
    return _AT_PLACES + "|".join(f"(?<=^.{{{place + 1}}})" for place in places) + ")"


def _with_tabs(text: str, gap: str) -> str:
    """Replace the spaces between columns, which the pattern `gap` matches, with tabs."""
    if gap.startswith(_AT_PLACES):
        return re.sub(gap, "\t", text)
    return re.sub(gap, "\t", re.sub(r"(?m)^ +|(?<! ) +(?=\r?$)", "", text)) if gap else text


def _separator(lines: list[str]) -> tuple[str, str]:
    """Choose the separator, and any pattern of spaces, that splits the lines alike and into numbers and times."""
    filled = [line[:2000] for line in lines]
    sample = filled[:5] + filled[5:][-25:]
    whole = [len(line) < 2000 for line in sample]

    def score(choice: tuple[str, str]) -> float:
        """Rate a separator by how alike the rows' widths are, and by how many of their cells are values."""
        separator, gap = choice
        rows = [
            next(csv.reader([_with_tabs(line, gap)], delimiter=separator, skipinitialspace=True)) for line in sample
        ]
        parted = [row for row in rows if len(row) > 1]
        if not parted:
            return 0
        widths = Counter(len(row) * complete for row, complete in zip(rows, whole, strict=True) if len(row) > 1)
        cells = [cell.strip() for row in parted for cell in row[:40] if cell.strip()]
        values = sum(kind_of(cell) != CellKind.WORD and not re.search("[;\t|]", cell) for cell in cells)
        alike = (len(parted) + max(widths.values())) / len(rows)
        return alike + values / max(len(cells), 1) - 0.3 * bool(gap)

    return max([*((separator, "") for separator in "\t;|,"), *(("\t", gap) for gap in _GAPS)], key=score)


def _chunks(stream: IO[Any], first_line: int, source: str) -> Iterator[bytes]:
    """Yield a file's bytes from a line on, in large pieces that end neither within a line nor within quotes."""

    def encoded(part: str | bytes) -> bytes:
        """Give text as UTF-8, and bytes as they are."""
        return part.encode() if isinstance(part, str) else part

    def line() -> bytes:
        """Read up to the end of the line, and refuse one that is too long."""
        if len(rest := stream.readline(LONGEST_LINE)) >= LONGEST_LINE:
            raise InputError(f"{source}: a line is past the limit of {LONGEST_LINE >> 20} MiB. Export fewer tags.")
        return encoded(rest)

    for _ in range(first_line - 1):
        line()
    while chunk := encoded(stream.read(_BLOCK_BYTES)):
        parts = [chunk, line()]
        quotes = sum(part.count(b'"') for part in parts if b'"' in part)
        while quotes % 2 and len(parts) < _MOST_LINES_IN_A_CELL:
            parts.append(line())
            quotes += parts[-1].count(b'"')
        yield b"".join(parts)


def _parse(chunk: bytes, separator: str, gap: str, width: int, source: str) -> RowBlock:
    """Parse a piece of a file into columns of text, with PyArrow where every line has the table's width."""
    chunk = _with_tabs(chunk.decode("utf-8-sig"), gap).encode() if gap else chunk
    count = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))) + (not chunk.endswith(b"\n"))
    names = list(map(str, range(width)))
    if count * width <= 2 * len(chunk):  # else most lines are blank or short
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(chunk),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(chunk) + 1),
                arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            pass
        else:
            if table.num_rows == count and b', "' not in chunk[:HEAD_BYTES]:
                columns = [one.chunk(0) if one.num_chunks == 1 else one.combine_chunks() for one in table.columns]
                return RowBlock(columns, np.arange(count), count)
    return _parse_ragged(chunk.decode("utf-8-sig"), separator, width, source)


def _parse_ragged(text: str, separator: str, width: int, source: str) -> RowBlock:
    """Parse a piece of a file that has lines of other lengths, such as footers, which PyArrow does not take."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    lines, ragged, line = [], {}, 0
    for row in reader:
        if reader.line_num - line > 1 and max(cell.count(separator) for cell in row) >= max(width - 1, 2):
            raise InputError(f"{source}: a quote is left open at {separator.join(row)[:60]!r}. Close or remove it.")
        if any(row):
            if len(row) < width or any(map(str.strip, row[width:])):
                ragged[len(rows)] = len(row)
            rows.append(row[:width] + [""] * (width - len(row)))
            lines.append(line)
            if len(rows) * width > MOST_SHEET_CELLS // 4:
                check_size(source, len(rows), width, MOST_SHEET_CELLS // 4)
        line = reader.line_num
    columns = [pa.array([row[place] or None for row in rows], pa.string()) for place in range(width)]
    return RowBlock(columns, np.array(lines, np.int64), line, ragged)
