"""The segment, in which a file's readings are held from when its table is split until the tags are joined."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag.readers.text.cells import NO_TEXT, ColumnCells, TextCells
from lablag.timeline.readings import Tag


class Revision(NamedTuple):
    """What a lab sheet says of a row among those of one sample: its revision, its replicate, and if it corrects."""

    revision: tuple[int, ...] = ()
    corrected: bool = False
    replicate: str = ""


@dataclass
class Segment:
    """The readings of one or more tags that share their stamps, as one file gave them."""

    tags: list[Tag]
    values: Floats  # (rows, tags)
    lines: Ints
    source: str
    row_word: str = "row"
    words: dict[int, TextCells] = field(default_factory=dict)  # by column, until each tag's kind is known
    categories: frozenset[str] = frozenset()  # the tags that the source declares so
    mark: str = "."
    times: Times = field(default_factory=lambda: np.empty(0, np.int64))  # in the file's order
    zone: str | None = None
    reported: Times | None = None  # of lab results; BLANK where none is given
    only_reported: bool = False  # its only stamps are report times
    repeats: str | None = None  # "mean" if the table numbers its replicates
    revisions: list[Revision] | None = None  # of each row, if the table has revisions or corrections
    rejected: dict[int, dict[int, str]] = field(default_factory=dict)  # by column and row: what a rejected cell held
    withdrawn: dict[int, list[int]] = field(default_factory=dict)  # by column: the rows that withdraw a result
    workbook: str = ""  # if it has other sheets too
    sheet: str = ""
    batches: list[str] | None = None  # of lab results: the name in each row, if the table has a column of them
    stamped: Times | None = None  # the sample times as given, if results were moved into their batches

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        """Name the file and line of a row, for a message."""
        return f"{self.source}, {self.row_word} {self.lines[row]}"

    def cells(self, column: int) -> ColumnCells:
        """Give a column's numbers together with its words."""
        return ColumnCells(self.values[:, column], self.words.get(column, NO_TEXT))

    def only(self, names: Collection[str]) -> Segment:
        """Copy the segment with only the tags that have these names."""
        columns = [column for column, tag in enumerate(self.tags) if tag.name in names]
        kept = replace(self, tags=[self.tags[column] for column in columns], values=self.values[:, columns])
        kept.words, kept.rejected = _renumbered(self.words, columns), _renumbered(self.rejected, columns)
        kept.withdrawn = _renumbered(self.withdrawn, columns)
        return kept

    def blank(self, row: int, column: int) -> None:
        """Empty one cell, whether it holds a number or a word."""
        self.values[row, column] = np.nan
        if column in self.words:
            self.words[column] = self.words[column].without(np.arange(len(self)) == row)

    def has_value(self, row: int) -> bool:
        """Tell whether any cell of a row holds a number or a word."""
        return not np.isnan(self.values[row]).all() or any(row in some.rows for some in self.words.values())

    def blank_row(self, row: int) -> None:
        """Empty a row, and forget what it rejects."""
        for column in range(len(self.tags)):
            self.blank(row, column)
            self.rejected.get(column, {}).pop(row, None)


def by_tag(segments: list[Segment]) -> dict[str, list[tuple[Segment, int]]]:
    """Map each tag's name to the segments and columns that hold it, in the order in which tags first appear."""
    found: dict[str, list[tuple[Segment, int]]] = {}
    for segment in segments:
        for column, tag in enumerate(segment.tags):
            found.setdefault(tag.name, []).append((segment, column))
    return found


def _renumbered(by_column: dict[int, Any], columns: list[int]) -> dict[int, Any]:
    """Key a mapping by position among the kept `columns`, in place of the original column."""
    return {place: by_column[column] for place, column in enumerate(columns) if column in by_column}
