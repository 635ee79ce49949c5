"""Find which columns of a table give the quality of which, and blank the readings that they call bad."""

import re

import numpy as np

from lablag._utils.arrays import Flags, Ints
from lablag._utils.errors import listed
from lablag.readers.conventions import Conventions, ReadingContext
from lablag.readers.layouts.tables import TableBody
from lablag.readers.text import vocabulary as vocab
from lablag.readers.text.cells import ColumnCells
from lablag.readers.text.quality import bad_rows, holds_quality, quality_ending, quality_word
from lablag.readers.text.vocabulary import name_key
from lablag.timeline.readings import grade_key


def quality_columns(table: TableBody, columns: list[int], rows: Ints) -> dict[int, list[int]]:
    """Map each quality column of a wide table to the columns whose quality it gives."""
    judged, options = {}, table.context.options
    by_name = {name_key(table.name(column)): column for column in columns}
    per_tag = len(columns) <= 4 and name_key(table.name(columns[0])) in ("", *vocab.VALUE) if columns else False
    for place, column in enumerate(columns):
        name = table.name(column)
        if name in table.context.targets:
            continue
        before = [one for one in columns[max(place - 3, 0) : place] if one not in judged][-1:]
        stem, ending = quality_ending(name)
        owner = by_name.get(stem) if stem and ending else None
        owners = before if owner is None else [owner]
        word = quality_word(name, table.name(owners[0]) if owners else "")
        if not name and before and table.export.account["layout"] != "wide":
            word = "status"
        chosen = name == options.quality_column
        if table.export.is_lab and word and word == name_key(name) and not chosen:
            judged[column] = columns
        elif chosen or (word and ((per_tag and name) or holds_quality(table.cells(column, rows), word))):
            judged[column] = owners
    bare = [at for at in judged if quality_word(table.name(at)) or table.name(at) == options.quality_column]
    return judged | ({bare[0]: columns} if len(bare) == 1 == len(judged) else {})


def blank_bad(table: TableBody, quality: int, columns: list[int], rows: Ints) -> None:
    """Blank the cells of `columns` in the rows that a quality or status column calls bad, and note it."""
    export, options = table.export, table.context.options
    name, cells = table.name(quality), table.cells(quality, rows)
    good = options.good_quality if not export.is_lab or _has_good_codes(cells, name, table.context) else []
    if export.is_lab and not good and not holds_quality(cells, name_key(name)):
        bad = _matching_status(cells, vocab.REJECTED)
    else:
        valued = np.zeros(len(rows), bool)
        for column in columns:
            valued |= ~np.isnan(table.cells(column).numbers[rows]) | (len(table.cells(column).words) > len(rows) / 2)
        seen = table.context.conventions.quality_codes.get(name_key(name), [])
        bad = bad_rows(cells, valued, name, good, seen, export.source)
        if export.is_lab and not (good and name == options.quality_column):
            bad &= ~_matching_status(cells, vocab.OFF_SPEC)  # a result that is off its specification is still a result
    dropped = np.zeros(len(table), bool)
    dropped[rows[bad]] = True
    is_result = export.is_lab or any(vocab.REPORTED.search(name_key(timing.name)) for timing in export.time_columns)
    if is_result and len(rejected := rows[bad & _matching_status(cells, vocab.REJECTED)]):
        _keep_rejected(table, columns, rejected)
    for column in columns:
        table.numbers[dropped, table.slots[column]] = np.nan
        if column in table.words:
            table.words[column] = table.words[column].without(dropped)
    if export.is_lab and bad.any():
        codes, texts = cells.labels()
        statuses = listed(texts[at] for at in np.unique(codes[bad]))
        export.note(f"{bad.sum():,} row(s) with {statuses} as {name!r} are left out.")
    elif len(columns) > 1 and bad.any():
        export.note(f"{name!r} is taken for the quality of whole rows, and {bad.sum():,} bad one(s) are left out.")
    export.account["bad_quality"] = export.account.get("bad_quality", 0) + int(bad.sum())


def _keep_rejected(table: TableBody, columns: list[int], rows: Ints) -> None:
    """Remember what rejected rows held, before they are blanked. A row with no number left rejects every column."""
    for column in columns:
        for row, text in zip(rows.tolist(), table.cells(column, rows).texts(), strict=True):
            if text or np.isnan([table.cells(at).numbers[row] for at in columns]).all():
                table.rejected.setdefault(column, {}).setdefault(row, text)


def _matching_status(cells: ColumnCells, pattern: re.Pattern[str]) -> Flags:
    """Flag the cells whose text, without case or punctuation, matches a pattern of statuses."""
    return cells.where(lambda text: pattern.fullmatch(name_key(text)))


def _has_good_codes(cells: ColumnCells, name: str, context: ReadingContext) -> bool:
    """Tell whether --good-quality is meant for this column of a lab table, and not only for the historian."""
    options, conventions = context.options, context.conventions
    if set(map(grade_key, options.good_quality)) & set(map(grade_key, cells.labels()[1])):
        conventions.coded_statuses[name_key(name)] = True
    return name == options.quality_column or name_key(name) in conventions.coded_statuses


def note_quality_codes(tables: list[TableBody], conventions: Conventions) -> None:
    """Record the codes in every file's quality columns, since a code's meaning depends on the others.

    A file in which every quality is 0 is all bad if others show 192, and all good if they show -1.
    """
    for table in tables:
        for column in table.slots:
            if (name := name_key(table.name(column))) in vocab.QUALITY:
                numbers = table.cells(column).numbers
                seen = {*np.unique(numbers[~np.isnan(numbers)]).tolist(), *conventions.quality_codes.get(name, [])}
                if 0 < len(seen) <= 256:
                    conventions.quality_codes[name] = sorted(seen)
