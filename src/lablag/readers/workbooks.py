"""The sheets of Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from lablag.errors import InputError, suggest
from lablag.readers.files import File
from lablag.readers.grids import FEWEST_HEAD_ROWS, HEAD_CELLS, HEAD_ROWS, Block, Grid, as_column, as_text
from lablag.readers.limits import MOST_SHEET_CELLS, check_size, check_unpacked

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c [^<>]*?\br=["']([A-Z]{1,7})(\d{1,10})["'][^<>]*(?<!/)>""")
_PIECE = 8 << 20


def sheet_grids(file: File, content: bytes, chosen: list[str]) -> list[Grid]:
    """The sheets so named, or all that are visible."""
    if content.startswith(b"PK"):
        _check_extent(file.source, content)
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            names = [name for name in book.sheet_names if name in chosen] or [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
            ]
            if chosen and not set(chosen) & set(names):
                raise InputError(f"{file.source}: there is no sheet {chosen[0]!r}. {suggest(chosen[0], names)}")
            grids = []
            for name in names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                alone = len(book.sheet_names) == 1
                source = file.source if alone else f"{file.source}, sheet {name!r}"
                check_size(source, sheet.height, sheet.width, MOST_SHEET_CELLS)
                if sheet.start:
                    rows = sheet.to_python(empty_as_none=True)
                    grids.append(_grid(source, file.name.stem if alone else name, name, rows, sheet.start[0] + 1))
    except (CalamineError, OverflowError) as error:
        raise InputError(f"{file.source}: cannot be read as a workbook ({error}). Save it again.") from error
    if not grids:
        raise InputError(f"{file.source}: the workbook is empty. Export it again.")
    return grids


def _check_extent(source: str, content: bytes) -> None:
    """Calamine sets aside memory for the whole rectangle round a sheet's cells, however few they are."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_unpacked(source, sum(member.file_size for member in archive.infolist()), len(content))
        if not all(0 <= member.header_offset < len(content) for member in archive.infolist()):
            raise zipfile.BadZipFile("its parts are out of place")
        for name in filter(re.compile(r"worksheets/[^/]*\.xml$").search, archive.namelist()):
            with archive.open(name) as sheet:
                height = width = 0
                while piece := sheet.read(_PIECE):
                    cells = _FILLED_CELL.findall(piece) or [(b"", b"0")]
                    height = max(height, *map(int, {row for _, row in cells}))
                    width = max(width, *map(_column_number, {letters for letters, _ in cells}))
                    check_size(source, height, width, MOST_SHEET_CELLS)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _grid(source: str, name: str, sheet: str, rows: list[list[Any]], top: int) -> Grid:
    count = min(HEAD_ROWS, max(FEWEST_HEAD_ROWS, HEAD_CELLS // len(rows[0])))
    head = [list(map(as_text, row)) for row in rows[:count]]

    def block(body: list[list[Any]], width: int) -> Block:
        return Block(
            [as_column([row[place] for row in body]) for place in range(width)], np.arange(len(body)), len(body)
        )

    def blocks(first_line: int, width: int) -> Generator[Callable[[], Block]]:
        yield partial(block, rows[first_line - top :], width)

    return Grid(source, name, f"workbook, sheet {sheet!r}", head, range(top, top + count + 1), len(rows), blocks)
