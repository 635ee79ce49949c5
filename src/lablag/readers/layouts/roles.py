"""Find whether a table is long, with a row for each reading, and what each of its columns is then for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lablag._utils.arrays import Ints
from lablag._utils.errors import InputError, listed, name_choices
from lablag.options.settings import ReadingOptions
from lablag.readers.layouts.sample_points import named_point_column
from lablag.readers.layouts.tables import Export, TableBody
from lablag.readers.sources.cell_kinds import CellKind, kind_of
from lablag.readers.text import vocabulary as vocab
from lablag.readers.text.quality import holds_quality
from lablag.readers.text.vocabulary import name_key
from lablag.readers.timestamps.dates import ParsedStamps

_MOST_COLUMNS = 60


@dataclass(frozen=True)
class ColumnRoles:
    """The columns of a long table that hold the tag's name, its value, its sample point and so on."""

    names: list[int]  # which together name the tag
    values: list[int]  # the later ones stand in where the first is empty
    point: int | None
    quality: int | None
    unit: int | None
    description: int | None

    def in_words(self, table: TableBody) -> dict[str, str]:
        """Name the column of each role, for the account of how the file was read."""
        roles = {"tag": self.names[-1], "value": self.values[0], "sample point": self.point, "quality": self.quality}
        return {role: table.name(at) or f"column {at + 1}" for role, at in roles.items() if at is not None}


def named_column(
    table: TableBody, columns: Sequence[int], usual: Sequence[str], chosen: str | None = None
) -> int | None:
    """Find the column with the `chosen` name or, failing that, with the first of the `usual` names that any has."""
    by_name = {name_key(table.name(column).partition(" (")[0]): column for column in reversed(columns)}
    found = [column for column in columns if table.name(column) == chosen]
    return next(iter(found + [by_name[name] for name in usual if name in by_name]), None)


def may_be_long(export: Export, options: ReadingOptions) -> bool:
    """Tell from its first rows whether a table may be long: it is narrow, and some column could name tags."""
    columns = export.value_columns
    if len(columns) > _MOST_COLUMNS:
        return False
    names = [export.header.headings[column].name.partition(" (")[0] for column in columns]
    cells = (row[at] for row in export.grid.head[export.header.start :] for at in columns if at < len(row))
    named = options.tag_column or any(name_key(name) in (*vocab.TAG, *vocab.SAMPLE_POINT) for name in names)
    return bool(named) or CellKind.WORD in map(kind_of, cells)


def find_roles(table: TableBody, columns: list[int], rows: Ints, stamps: ParsedStamps) -> ColumnRoles | None:
    """Find the role of each column of a long table, or give None if the table is wide."""
    options = table.context.options
    if not 2 <= len(columns) <= _MOST_COLUMNS or not len(rows):
        return None

    def is_text(column: int) -> bool:
        """Tell whether a column holds mostly words, other than those for a missing value."""
        some = table.cells(column, rows).words
        return 2 * len(some) > len(rows) and not all(map(vocab.means_no_value, some.texts))

    value = named_column(table, columns, vocab.VALUE, options.value_column)
    tag = named_column(table, columns, vocab.TAG, options.tag_column)
    has_target = any(table.name(column) in table.context.targets for column in columns)
    if has_target and tag is None:
        return None
    quality = named_column(table, columns, vocab.QUALITY, options.quality_column)
    unit, description = (named_column(table, columns, usual) for usual in (vocab.UNIT, vocab.DESCRIPTION))
    others = [column for column in columns if column not in (value, tag, quality, unit, description)]
    point = named_point_column(table, others, rows, options.sample_point)
    if point is not None and tag is not None and name_key(table.name(point)) not in vocab.SAMPLE_POINT:
        tags, places = (table.cells(at, rows).names()[0].astype(np.int64) for at in (tag, point))
        if not table.export.is_lab and len(np.unique(tags << 32 | places)) == len(np.unique(tags)):
            point = None  # it only says where each instrument is
    rest = [column for column in columns if column not in (value, tag, quality, point, unit, description)]
    if quality is None:
        # Where the names show a long table, Good and Bad count under any other name.
        others = rest if value is not None and tag is not None else [at for at in rest[1:] if not table.name(at)]
        quality = next((at for at in others if holds_quality(table.cells(at, rows), "status")), None)
        rest = [column for column in rest if column != quality]
    texts = list(filter(is_text, rest))
    numbers = [column for column in rest if column not in texts and table.cells(column).filled.any()]
    if not any(map(table.name, columns)) and len(numbers) > 1:  # an instrument may number its kind of record
        varying = [at for at in numbers if len(np.unique(table.cells(at).numbers[rows])) > 1]
        numbers = varying if texts and len(rows) > 3 and _change_rate(table, texts[0], rows) > 0.5 else numbers
    analyses = [column for column in texts if name_key(table.name(column)) in vocab.ANALYSIS]
    names = [tag] if tag is not None else analyses
    loose = named_column(table, texts, vocab.LOOSE_TAG)
    if loose is None and point is None and analyses:
        point = named_column(table, [column for column in texts if column not in analyses], ("point", "source"))
    elif loose is not None and tag is None and analyses and name_key(table.name(loose)) == "point":
        point = loose if point is None else point
    elif loose is not None and tag is None and (analyses or value is not None):
        names = [*names, loose]
    if not names and value is not None and point is not None:
        names, point = [point], None
    if not names and (len(numbers) == (value is None) or value is not None):
        # A grade changes seldom, and tags that take turns change often.
        lone = len(texts) == 1 and not numbers and not 0 < _change_rate(table, texts[0], rows) < 0.1
        names = [at for at in texts if lone or not table.name(at) or _separates_tags(table, at, rows, stamps)][:1]
    if not names:
        return None
    if value is None:
        if len(numbers) != 1:
            if tag is None or not is_text(tag) or (has_target and not _separates_tags(table, tag, rows, stamps)):
                return None
            raise InputError(
                f"{table.export.source}: {table.name(tag)!r} names the tags, but their values may be in "
                f"{listed(map(table.name, numbers or rest))}. Choose with --value-column.",
                question=f"In {table.export.source}, the column {table.name(tag)!r} names the tags. Which column holds "
                "their values?",
                answers=name_choices("value_column", map(table.name, numbers or rest)),
                option="value_column",
            )
        value = numbers[0]
        if tag is not None and not is_text(tag) and not options.tag_column:
            return None
    spares = [column for column in rest if name_key(table.name(column)) in vocab.TYPED_VALUE and column != value]
    return ColumnRoles(names, [value, *spares], point, quality, unit, description)


def _change_rate(table: TableBody, column: int, rows: Ints) -> float:
    """Give the share of rows in which a column differs from the row before."""
    return np.count_nonzero(np.diff(table.cells(column, rows).labels()[0])) / max(len(rows) - 1, 1)


def _separates_tags(table: TableBody, column: int, rows: Ints, stamps: ParsedStamps) -> bool:
    """Tell whether a column names tags: time stands still or turns back as it changes, and runs on for each word.

    A grade or a pump's state changes while time runs on. A few switching words among irregular stamps are tags too.
    """
    codes, texts = table.cells(column, rows).labels()
    pauses = np.diff(stamps.in_some_order())
    changes = np.diff(codes) != 0
    if not changes.any() or 2 * (len(texts) - 1) > len(rows):
        return False
    pauses = pauses * (-1 if (pauses[~changes] < 0).sum() > (pauses[~changes] > 0).sum() else 1)
    tag_like = all(any(map(str.isdigit, text)) and len(text) > 3 for text in texts[:-1])
    return bool((pauses[changes] <= 0).mean() >= 0.4 or (tag_like and changes.mean() > 0.4))
