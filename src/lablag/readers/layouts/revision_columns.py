"""Read the columns of a lab sheet that number its revisions and replicates, or mark its corrections."""

import re

import numpy as np

from lablag._utils.arrays import Ints
from lablag.readers.layouts.roles import named_column
from lablag.readers.layouts.tables import TableBody
from lablag.readers.series.segments import Revision
from lablag.readers.text import vocabulary as vocab
from lablag.readers.text.vocabulary import name_key


def read_revisions(table: TableBody, columns: list[int], rows: Ints) -> list[Revision] | None:
    """Give each row's revision from `columns`, or None if they show no revision or correction at all."""
    corrected = np.zeros(len(rows), bool)
    for column in table.words.keys() & columns:
        corrected |= table.cells(column, rows).where(lambda text: vocab.CORRECTED.match(name_key(text)))
    revision, replicate = (named_column(table, columns, usual) for usual in (vocab.REVISION, vocab.REPLICATE))
    if revision is None and not corrected.any():
        return None

    def labels(column: int | None) -> list[str]:
        """Give a column's cells as text, or empty texts if there is no such column."""
        return [""] * len(rows) if column is None else table.cells(column, rows).texts()

    return list(map(Revision, map(_rank, labels(revision)), corrected.tolist(), labels(replicate), strict=True))


def _rank(revision: str) -> tuple[int, ...]:
    """Turn a revision such as 2, Rev 2 or B into a key for sorting. One without a number or letter is the original."""
    if re.fullmatch("[A-Za-z]", revision):
        return (ord(revision.upper()),)
    return tuple(map(int, re.findall("[0-9]{1,18}", revision)))
