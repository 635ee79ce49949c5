"""Which columns of a table give the quality of which, and leaving out the readings that they call bad."""

from collections.abc import Collection

import numpy as np

from lablag.arrays import Ints
from lablag.readers import vocabulary as words
from lablag.readers.conventions import Conventions
from lablag.readers.quality import bad_rows, holds_quality, quality_word
from lablag.readers.tables import Table
from lablag.readers.vocabulary import plain
from lablag.settings import ReadingOptions


def quality_columns(
    table: Table, options: ReadingOptions, targets: Collection[str], columns: list[int], rows: Ints
) -> dict[int, list[int]]:
    """Each quality column of a wide table, and the columns that it speaks for."""
    judged = {}
    by_name = {plain(table.name(column)): column for column in columns}
    per_tag = len(columns) <= 4 and plain(table.name(columns[0])) in ("", *words.VALUE) if columns else False
    for place, column in enumerate(columns):
        name = table.name(column)
        if name in targets:
            continue
        before = [one for one in columns[max(place - 3, 0) : place] if one not in judged][-1:]
        ending = next((one for one in words.QUALITY if plain(name).endswith(one)), None)
        owner = by_name.get(plain(name).removesuffix(ending)) if ending and plain(name) != ending else None
        owners = before if owner is None else [owner]
        word = quality_word(name, table.name(owners[0]) if owners else "")
        if not name and before and table.export.how["layout"] != "wide":
            word = "status"
        chosen = name == options.quality_column
        if table.export.is_lab and word and word == plain(name) and not chosen:
            judged[column] = columns
        elif chosen or (word and ((per_tag and name) or holds_quality(table.cells(column).at(rows), word))):
            judged[column] = owners
    bare = [
        column for column in judged if quality_word(table.name(column)) or table.name(column) == options.quality_column
    ]
    return judged | ({bare[0]: columns} if len(bare) == 1 == len(judged) else {})


def blank_bad(
    table: Table, options: ReadingOptions, conventions: Conventions, quality: int, columns: list[int], rows: Ints
) -> None:
    export = table.export
    name, cells = table.name(quality), table.cells(quality).at(rows)
    if export.is_lab and not options.good_quality and not holds_quality(cells, plain(name)):
        codes, texts = cells.labels()  # a result that is off its specification is still a result
        bad = np.array([bool(words.REJECTED.fullmatch(plain(text))) for text in texts])[codes]
    else:
        valued = np.zeros(len(rows), bool)
        for column in columns:
            valued |= ~np.isnan(table.cells(column).numbers[rows]) | (len(table.cells(column).words) > len(rows) / 2)
        seen = conventions.quality_codes.get(plain(name), [])
        bad = bad_rows(cells, valued, name, options.good_quality, seen, export.source)
    dropped = np.zeros(len(table), bool)
    dropped[rows[bad]] = True
    for column in columns:
        table.numbers[dropped, table.slots[column]] = np.nan
        if column in table.words:
            table.words[column] = table.words[column].without(dropped)
    if len(columns) > 1 and bad.any() and not export.is_lab:
        export.note(f"{name!r} is taken for the quality of whole rows, and {bad.sum():,} bad one(s) are left out.")
    export.how["bad_quality"] = export.how.get("bad_quality", 0) + int(bad.sum())


def note_quality_codes(tables: list[Table], conventions: Conventions) -> None:
    """A file in which every quality is 0 is all bad if others show 192, and all good if they show -1."""
    for table in tables:
        for column in table.slots:
            if (name := plain(table.name(column))) in words.QUALITY:
                numbers = table.cells(column).numbers
                seen = {*np.unique(numbers[~np.isnan(numbers)]).tolist(), *conventions.quality_codes.get(name, [])}
                if 0 < len(seen) <= 256:
                    conventions.quality_codes[name] = sorted(seen)
