"""Find from a table's first rows, as the reader would, which columns hold its times and its tags."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lablag._utils.errors import InputError, name_choices, suggest
from lablag.options.settings import ReadingOptions
from lablag.readers.conventions import Conventions, ReadingContext
from lablag.readers.layouts.exports import open_exports
from lablag.readers.layouts.roles import find_roles, named_column
from lablag.readers.layouts.rows import read_time_column
from lablag.readers.layouts.tables import read_table
from lablag.readers.layouts.time_columns import sample_and_report
from lablag.readers.text import vocabulary as vocab
from lablag.readers.text.quality import quality_ending

_ABOUT_A_ROW = (*vocab.QUALITY, *vocab.SAMPLE_POINT, *vocab.REPLICATE, *vocab.REVISION, *vocab.UNIT)


@dataclass(frozen=True)
class TableLayout:
    """The names of a table's columns, and which of them have a role. A wide table has no `tag`."""

    columns: list[str]
    time: str
    times: list[str]  # all that hold a part of any time, such as that of a report
    tag: str | None
    unit: str | None
    description: str | None

    @property
    def wide_tags(self) -> list[str]:
        """The columns of a wide table that are tags, and do not only say something of a row or of another tag."""
        keys = set(map(vocab.name_key, self.columns))
        return [
            name
            for name in self.columns
            if name not in self.times and vocab.name_key(name) not in _ABOUT_A_ROW and _owner(name) not in keys
        ]

    def columns_for(self, tags: list[str]) -> list[str]:
        """Choose the columns that are needed to read some tags: in a wide table, all but those of other tags."""
        if self.tag or not tags:
            return self.columns
        others = set(self.wide_tags) - set(tags)
        keys = set(map(vocab.name_key, others))
        return [name for name in self.columns if name in tags or not (name in others or _owner(name) in keys)]


def _owner(name: str) -> str | None:
    """Give the key of the tag whose quality a column's name speaks of, if it does."""
    stem, ending = quality_ending(name)
    return stem if stem and len(ending) > 1 else None


def find_layout(head: pa.Table, source: str, time_column: str | None, tag_column: str | None) -> TableLayout:
    """Find the layout of the table that begins with these rows."""
    names = head.column_names
    for name in (name for name in (time_column, tag_column) if name and name not in names):
        raise InputError(f"{source}: there is no column {name!r}. {suggest(name, names)}")
    options = ReadingOptions.checked({"time_column": time_column, "tag_column": tag_column})
    export = open_exports(head.to_pandas(), options, is_lab=False)[0]
    timing, _ = sample_and_report(export.time_columns, names, options)
    typed = [field.name for field in head.schema if pa.types.is_timestamp(field.type)]
    if not (time := time_column or (names[timing.column] if timing else next(iter(typed), None))):
        raise InputError(
            f"{source}: no column of times was found. Name it with --time-column.",
            question=f"Which column of {source} holds the times?",
            answers=name_choices("time_column", names),
        )
    table, columns = (
        read_table(export, ReadingContext(options, {}, Conventions(), fitted=False), single=False),
        export.value_columns,
    )
    tag = named_column(table, columns, (*vocab.TAG, *vocab.ANALYSIS), tag_column)
    if timing and len(rows := np.flatnonzero(head[time].is_valid())) and not tag_column:
        with suppress(InputError):  # reading the pulled files will ask, where the user can answer
            roles = find_roles(table, columns, rows, read_time_column(table, timing, rows))
            tag = roles.names[-1] if roles else None
    unit, description = (named_column(table, columns, usual) for usual in (vocab.UNIT, vocab.DESCRIPTION))
    times = [name for at, name in enumerate(names) if at not in columns or name == time]
    return TableLayout(names, time, times, *(None if at is None else names[at] for at in (tag, unit, description)))
