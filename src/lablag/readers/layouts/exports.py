"""Open what the user names, and keep the files and sheets that hold a table of readings."""

import os
import re
from collections.abc import Collection
from pathlib import Path

lazy import pandas as pd

from lablag._utils.errors import InputError, listed, name_choices
from lablag.options.settings import ReadingOptions
from lablag.readers.layouts.headers import NoTableError, find_header
from lablag.readers.layouts.tables import Export
from lablag.readers.layouts.time_columns import find_time_columns
from lablag.readers.limits import check_size
from lablag.readers.sources.cell_kinds import CellKind, kind_of
from lablag.readers.sources.files import InputFile, files_at
from lablag.readers.sources.frames import frame_grid
from lablag.readers.sources.grids import Grid
from lablag.readers.sources.opening import Source, open_grids, parts_of
from lablag.readers.text import vocabulary as vocab


def open_exports(
    source: Source, options: ReadingOptions, *, is_lab: bool, lab_paths: Collection[Path] = ()
) -> list[Export]:
    """Open each file, sheet and DataFrame of a source, and read its header.

    `lab_paths` are passed over where a folder holds them.
    """
    what = "lab table" if is_lab else "process table"
    if not (parts := parts_of(source)):
        raise InputError(f"No {what} was given. Name at least one file.")
    exports = []
    for part in parts:
        if isinstance(part, str | os.PathLike):
            files = files_at(Path(part))
            files = [file for file in files if file.named or Path(file.source).resolve() not in lab_paths] or files
            exports += _tables_among(files, options, is_lab)
        elif isinstance(part, pd.DataFrame | pd.Series):
            frame = pd.DataFrame(part)
            if options.batch_column and frame.index.name == options.batch_column not in frame:  # it may be of numbers
                frame = frame.reset_index()
            exports.append(_open_export(frame_grid(frame, f"the {what}"), options, is_lab))
        else:
            raise InputError(
                f"The {what} must be a pandas, Polars or Arrow table or a file's path, not {type(part).__name__}."
            )
    return exports


def _open_export(grid: Grid, options: ReadingOptions, is_lab: bool) -> Export:
    """Find a grid's header and time columns, and begin the account of how it is read."""
    options = grid.pulled.applied_to(options) if grid.pulled else options
    option = "lab_header" if is_lab else "header"
    header = find_header(grid, getattr(options, option), option)
    if header.start == len(grid.head) and grid.names is None and not is_lab:  # a lab may have nothing to report
        raise NoTableError(f"{grid.source}: the file has a header but no rows. Export it again.")
    check_size(grid.source, 0, len(header.headings))
    export = Export(grid, header, find_time_columns(grid, header, options), is_lab)
    export.account = {"file": grid.source, "form": grid.form, "header": header.lines, "first_row": export.first_line}
    for note in header.notes:
        export.note(note)
    if not options.encoding and (page := re.match(r"text in (?!utf|cp1252)(\w+)", grid.form)):
        export.note(f"it is not in UTF-8, and is read as {page[1]}. If its words come out garbled, give --encoding.")
    if is_lab and header.lines:
        for row, line in zip(grid.head[: header.start], grid.head_lines, strict=False):
            if line > header.lines["names"] and CellKind.NUMBER in (kind_of(cell.lstrip("<> ")) for cell in row):
                export.note(f"{grid.row_word} {line} has no time that can be read, and is not read.")
    return export


def _tables_among(files: list[InputFile], options: ReadingOptions, is_lab: bool) -> list[Export]:
    """Open the tables in some files. Sheets of notes and files such as a read-me are passed over, with a note."""
    grids = [grid for file in files for grid in open_grids(file, options, is_lab)]
    exports, failures = [], []
    for grid in grids:
        try:
            exports.append(_open_export(grid, options, is_lab))
        except NoTableError as error:
            failures.append(error)
    if not exports:
        raise failures[0]
    kept = [export for export in exports if _is_record(export)] or exports
    if not (is_lab or options.sheet):
        kept = [export for export in kept if not _lists_events(export)] or kept
    chosen = options.lab_sheet if is_lab else options.sheet
    if len(kept) > 1 and not any(one.time_columns for one in kept) and not chosen:
        sheets = [export.source for export in kept if export.grid.form.startswith("workbook")]
        if len(sheets) > 1:
            option, names = "lab_sheet" if is_lab else "sheet", (one.grid.name for one in kept if one.grid.workbook)
            raise InputError(
                f"{listed(sheets)} each hold a table without times. Choose with --{option.replace('_', '-')}.",
                question=f"{listed(sheets)} each hold a table without times. Which sheet is to be read?",
                answers=name_choices(option, names, in_list=True),
                option=option,
            )
    sources = {export.source for export in kept}
    if passed := [grid.source for grid in grids if grid.source not in sources]:
        kept[0].notes.append(f"Passed over, as holding no table of readings with times: {', '.join(passed[:10])}.")
    for export in kept:
        export.shares_a_file = len(grids) > 1
    return kept


def _lists_events(export: Export) -> bool:
    """Tell whether a sheet is named as a list of events or alarms, and has only words beside its times."""
    names = [vocab.name_key(heading.name) for heading in export.header.headings]
    rows = export.grid.head[export.header.start :]
    kinds = (kind_of(row[at]) for row in rows for at in export.value_columns)
    return export.is_sheet_of_events and set(names).isdisjoint(vocab.VALUE) and CellKind.NUMBER not in kinds


def _is_record(export: Export) -> bool:
    """Tell whether a sheet has times with values beside them, unlike one that only says when the export ends."""
    rows = export.grid.head[export.header.start :]
    time_columns = [timing for timing in export.time_columns if not timing.counts]
    if not time_columns or any(timing.name for timing in time_columns):
        return bool(time_columns)
    first = time_columns[0].column
    stamped = [row for row in rows if len(row) > first and kind_of(row[first]) != CellKind.WORD]
    return len(stamped) > 4 or any(kind_of(cell) == CellKind.NUMBER for row in stamped for cell in row[first + 1 :])
