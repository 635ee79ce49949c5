"""Tags that share their stamps, as one file gave them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag.readers.text.cells import NO_WORDS, Cells, Words
from lablag.timeline.readings import Tag


class Version(NamedTuple):
    """What a lab sheet says of a row, among those of one sample."""

    revision: tuple[int, ...] = ()
    corrected: bool = False
    replicate: str = ""


@dataclass
class Stretch:
    tags: list[Tag]
    values: Floats  # (rows, tags)
    lines: Ints
    source: str
    row_word: str = "row"
    words: dict[int, Words] = field(default_factory=dict)  # by column, until each tag's kind is known
    categories: frozenset[str] = frozenset()  # the tags that the source declares so
    mark: str = "."
    times: Times = field(default_factory=lambda: np.empty(0, np.int64))  # in the file's order
    zone: str | None = None
    reported: Times | None = None  # of lab results; BLANK where none is given
    only_reported: bool = False  # its only stamps are report times
    repeats: str | None = None  # "mean" if the table numbers its replicates
    versions: list[Version] | None = None  # of each row, if the table has revisions or corrections
    rejected: dict[int, dict[int, str]] = field(default_factory=dict)  # by column and row: what a rejected cell held
    withdrawn: dict[int, list[int]] = field(default_factory=dict)  # by column: the rows that withdraw a result
    workbook: str = ""  # if it has other sheets too
    sheet: str = ""

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        return f"{self.source}, {self.row_word} {self.lines[row]}"

    def cells(self, column: int) -> Cells:
        return Cells(self.values[:, column], self.words.get(column, NO_WORDS))

    def blank(self, row: int, column: int) -> None:
        self.values[row, column] = np.nan
        if column in self.words:
            self.words[column] = self.words[column].without(np.arange(len(self)) == row)


def by_tag(stretches: list[Stretch]) -> dict[str, list[tuple[Stretch, int]]]:
    """Where each tag's readings are, in the order in which tags first appear."""
    found: dict[str, list[tuple[Stretch, int]]] = {}
    for stretch in stretches:
        for column, tag in enumerate(stretch.tags):
            found.setdefault(tag.name, []).append((stretch, column))
    return found
