"""Keep the rows of one of several parallel units."""

import numpy as np

from lablag._utils.arrays import Ints
from lablag._utils.errors import InputError, suggest
from lablag.options.values import split_unit
from lablag.readers.layouts.roles import named_column
from lablag.readers.layouts.tables import TableBody
from lablag.readers.text.vocabulary import name_key
from lablag.timeline.readings import grade_key


def rows_of_unit(table: TableBody, rows: Ints, columns: list[int]) -> tuple[Ints, list[int]]:
    """Give the rows of the chosen unit, and the columns but that of units. A table without that column stays whole."""
    if not (unit := table.context.options.unit):
        return rows, columns
    name, value = split_unit(unit)
    if (column := named_column(table, columns, [name_key(name)], name)) is None:
        return rows, columns
    cells = table.cells(column, rows)
    is_batch, filled = name == table.context.options.batch_column, cells.filled
    if not (is_batch or (filled := filled | ~np.any([table.cells(at).filled[rows] for at in columns], axis=0)).all()):
        raise InputError(f"{table.place(rows[filled.argmin()])}: {name!r} is empty. Give the row its unit.")
    table.export.units = [*table.export.units, *filter(None, cells.labels()[1])]
    # A sensor that has learned from several units may read their column as a tag.
    if not (is_batch or (table.context.conventions.lanes and not table.export.is_lab)):
        columns = [at for at in columns if at != column]
    return rows[cells.where(lambda text: grade_key(text) == grade_key(value))], columns


def check_unit(unit: str, seen: list[str], source: str) -> None:
    """Refuse a unit that is none of those `seen` in the files."""
    name, value = split_unit(unit)
    if not seen:
        raise InputError(f"{source}: there is no column {name!r} of units. Correct --unit.")
    if grade_key(value) not in map(grade_key, seen):
        raise InputError(f"{source}: {name!r} is never {value!r}. {suggest(value, dict.fromkeys(seen))}")
