"""Open the sheets of Excel and OpenDocument workbooks as grids."""

import io
import re
import zipfile
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from lablag._utils.errors import InputError, name_choices, suggest
from lablag.readers.limits import MOST_SHEET_CELLS, check_size, check_unpacked
from lablag.readers.sources.files import InputFile
from lablag.readers.sources.grids import Grid, RowBlock, as_column, as_text, head_of

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c [^<>]*?\br=["']([A-Z]{1,7})(\d{1,10})["'][^<>]*(?<!/)>""")
_NEEDED_PART = re.compile(r"(?i)(\.xml|\.rels|\.bin|^mimetype)$")
_PIECE = 8 << 20


def sheet_grids(file: InputFile, content: bytes, chosen: list[str], option: str) -> list[Grid]:
    """Open the sheets of a workbook that are `chosen` with `option` as grids, or else all that are visible."""
    if content.startswith(b"PK"):
        content = _unpacked(file.source, content)
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            worksheets = (sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet)
            visible = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
            names = [name for name in book.sheet_names if name in chosen] or visible
            if chosen and not set(chosen) & set(names):
                raise InputError(
                    f"{file.source}: there is no sheet {chosen[0]!r}. {suggest(chosen[0], names)}",
                    question=f"{file.source} has no sheet {chosen[0]!r}. Which of its sheets is to be read?",
                    answers=name_choices(option, names, in_list=True),
                    option=option,
                )
            grids = []
            for name in names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                alone = len(book.sheet_names) == 1
                source = file.source if alone else f"{file.source}, sheet {name!r}"
                check_size(source, sheet.height, sheet.width, MOST_SHEET_CELLS)
                if sheet.start:
                    rows = sheet.to_python(empty_as_none=True)
                    grid = _grid(source, file.name.stem if alone else name, name, rows, sheet.start[0] + 1)
                    grids.append(grid if alone else replace(grid, workbook=file.source))
    except (CalamineError, OverflowError) as error:
        raise InputError(f"{file.source}: cannot be read as a workbook ({error}). Save it again.") from error
    if not grids:
        raise InputError(f"{file.source}: the workbook is empty. Export it again.")
    return grids


def _unpacked(source: str, content: bytes) -> bytes:
    """Copy a workbook into a fresh zip, and refuse it if the extent of a sheet is too large.

    Calamine refuses a zip whose two headers for a part disagree, as they do after SharePoint has touched it. It also
    sets aside memory for the whole rectangle round a sheet's cells, however few they are.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(fresh := io.BytesIO(), "w") as copy:
        check_unpacked(source, sum(member.file_size for member in archive.infolist()), len(content))
        if not all(0 <= member.header_offset < len(content) for member in archive.infolist()):
            raise zipfile.BadZipFile("its parts are out of place")
        for name in filter(_NEEDED_PART.search, dict.fromkeys(archive.namelist())):
            with archive.open(name) as part, copy.open(name, "w", force_zip64=True) as stored:
                height = width = 0
                while piece := part.read(_PIECE):
                    stored.write(piece)
                    if "worksheets/" in name and (cells := _FILLED_CELL.findall(piece)):
                        height = max(height, *map(int, {row for _, row in cells}))
                        width = max(width, *map(_column_number, {letters for letters, _ in cells}))
                        check_size(source, height, width, MOST_SHEET_CELLS)
    return fresh.getvalue()


def _column_number(letters: bytes) -> int:
    """Turn a sheet's column letters, such as AB, into a number from 1."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _grid(source: str, name: str, sheet: str, rows: list[list[Any]], top: int) -> Grid:
    """Make a grid of a sheet's rows, the first of which is row number `top`."""
    head, lines = head_of(((list(map(as_text, row)), line) for line, row in enumerate(rows, top + 1)), top)

    def block(body: list[list[Any]], width: int) -> RowBlock:
        """Convert rows of the sheet to a block."""
        columns = [as_column([row[place] for row in body]) for place in range(width)]
        return RowBlock(columns, np.arange(len(body)), len(body))

    def blocks(first_line: int, width: int) -> Generator[Callable[[], RowBlock]]:
        """Yield a function to convert the sheet from `first_line` on, as one block."""
        yield partial(block, rows[first_line - top :], width)

    return Grid(source, name, f"workbook, sheet {sheet!r}", head, lines, len(rows), blocks)
