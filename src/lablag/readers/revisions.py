"""Rows of a lab sheet that replace others with the same sample time and report time."""

import re

import numpy as np

from lablag.arrays import Ints
from lablag.readers import vocabulary as words
from lablag.readers.dates import BLANK
from lablag.readers.roles import named_column
from lablag.readers.stretches import Stretch, Version, by_tag
from lablag.readers.tables import Table
from lablag.readers.vocabulary import plain


def read_versions(table: Table, columns: list[int], rows: Ints) -> list[Version] | None:
    """What `columns` say of each row, if they show any revision or correction."""
    corrected = np.zeros(len(rows), bool)
    for column in columns:
        found = table.cells(column).words.at(rows)
        marks = np.array([bool(words.CORRECTED.match(plain(text))) for text in found.texts], bool)
        corrected[found.rows[marks[found.codes]]] = True
    revision, replicate = (named_column(table, columns, usual) for usual in (words.REVISION, words.REPLICATE))
    if revision is None and not corrected.any():
        return None

    def labels(column: int | None) -> list[str]:
        if column is None:
            return [""] * len(rows)
        codes, texts = table.cells(column).at(rows).labels()
        return [texts[code] for code in codes]

    return list(map(Version, map(_rank, labels(revision)), corrected.tolist(), labels(replicate)))


def _rank(revision: str) -> tuple[int, ...]:
    """Revisions run as 1, 2, as Rev 1, Rev 2 or as A, B. One without a number or letter is the original."""
    if re.fullmatch("[A-Za-z]", revision):
        return (ord(revision.upper()),)
    return tuple(map(int, re.findall("[0-9]{1,18}", revision)))


def blank_replaced(stretches: list[Stretch]) -> list[str]:
    """Leave the highest revision, and let a correction replace its replicate, or all if it names none. Gives notes."""
    notes = []
    for name, pieces in by_tag(stretches).items() if any(one.versions for one in stretches) else ():
        reports: dict[tuple[int, int], list[tuple[Version, Stretch, tuple[int, int]]]] = {}
        for stretch, column in pieces:
            for row in np.flatnonzero(~np.isnan(stretch.values[:, column])).tolist():
                key = stretch.times[row], BLANK if stretch.reported is None else stretch.reported[row]
                version = stretch.versions[row] if stretch.versions else Version()
                reports.setdefault(key, []).append((version, stretch, (row, column)))
        count = 0
        for results in reports.values():
            highest = max(one.revision for one, _, _ in results)
            redone = {one.replicate for one, _, _ in results if one.corrected and one.revision == highest}
            for one, stretch, cell in results:
                if one.revision < highest or (not one.corrected and redone & {"", one.replicate}):
                    stretch.values[cell] = np.nan
                    count += 1
        if count:
            notes.append(f"{name}: {count:,} result(s) are replaced by a higher revision or a marked correction.")
    return notes
