"""The grid: a file, sheet or DataFrame as rows of cells, before anything is known of what they mean."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from lablag._utils.arrays import Ints
from lablag.readers.sources.pulled import PulledDetails
from lablag.readers.text.numerals import without_mark

HEAD_ROWS, HEAD_CELLS, FEWEST_HEAD_ROWS = 600, 40_000, 20


@dataclass(frozen=True)
class RowBlock:
    """A run of a grid's rows, held as one Arrow array for each column."""

    columns: list[pa.Array]  # text, or numbers or stamps where the source has types
    lines: Ints  # of each row, counted from the block's first
    span: int  # in lines, blank ones included
    ragged: dict[int, int] = field(default_factory=dict)  # row: its count of cells, where that is not the table's


@dataclass(frozen=True)
class Grid:
    """A file, sheet or DataFrame as plain cells: its first rows as text, and a way to read the rest in blocks."""

    source: str
    name: str  # of the file or sheet, which may be its only tag's
    form: str  # such as "Parquet"
    head: list[list[str]]  # the first rows
    head_lines: Sequence[int]
    rows: int  # an estimate
    # From a line on, and so many columns wide. Each block is parsed by calling it, which threads may do side by side.
    blocks: Callable[[int, int], Generator[Callable[[], RowBlock]]]
    separator: str = ""  # of text
    names: list[str] | None = None  # where the source keeps them apart from its cells
    categories: frozenset[int] = frozenset()  # the columns that the source declares so
    workbook: str = ""  # the file, if it has other sheets too
    pulled: PulledDetails | None = None

    @property
    def row_word(self) -> str:
        """What messages call a row: a "line" in a text file, and otherwise a "row"."""
        return "line" if self.separator else "row"


def head_of(rows: Iterable[tuple[list[str], int]], first_line: int) -> tuple[list[list[str]], list[int]]:
    """Take a grid's first rows, and the line on which each starts. `rows` come with the line that follows them.

    A run of empty rows counts as one, since a logger may set thousands aside before its first reading.
    """
    head: list[list[str]] = []
    lines, cells = [first_line], 0
    for row, following in rows:
        if head and not any(row) and not any(head[-1]):
            lines[-1] = following
            continue
        head.append(row)
        lines.append(following)
        cells += len(row)
        if len(head) >= (FEWEST_HEAD_ROWS if cells > HEAD_CELLS else HEAD_ROWS):
            break
    return head, lines


def as_text(cell: Any) -> str:
    """Spell a cell of any type as text that reads the same whatever the table's decimal mark is."""
    if isinstance(cell, float | np.floating | Decimal):
        return without_mark(float(cell))
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, timedelta):  # a time of day in a cell that is formatted as a duration
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell).strip()


def as_column(cells: Sequence[Any]) -> pa.Array:
    """Convert cells of any types, as a sheet or a column of objects holds them, to an array of numbers or of text."""
    if set(map(type, cells)) <= {float, type(None)}:
        return pa.array(cells, pa.float64())
    return pa.array([as_text(cell) or None for cell in cells], pa.string())
