"""What a user may give as a source, and opening a file by the format that its first bytes show."""

import os
import re
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa
lazy import pandas as pd

from lablag._utils.errors import InputError
from lablag.options.settings import ReadingOptions
from lablag.readers.sources.files import InputFile, naming_errors
from lablag.readers.sources.frames import parquet_grid
from lablag.readers.sources.grids import Grid


@runtime_checkable
class ArrowTable(Protocol):
    """A table with the Arrow stream interface, such as a Polars DataFrame or a PyArrow Table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


@runtime_checkable
class LazyTable(Protocol):
    """A query that gives an `ArrowTable` when it is collected, such as a Polars LazyFrame."""

    def collect(self) -> ArrowTable:
        """Run the query."""


type SourcePart = pd.DataFrame | pd.Series[Any] | ArrowTable | LazyTable | str | os.PathLike[str]
type Source = SourcePart | Sequence[SourcePart]

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_FORMATS = {
    rb"\x09[\0\2\4\x08][\4-\x10]\0": "a worksheet in the format of Excel 4 or older",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table|meta|head)": "a web page or XML",
}
_MOST_EMPTY_BYTES = 64 << 20


def parts_of(source: Source | None) -> list[Any]:
    """List the files and tables of a source, which may be one of them, several or None."""
    return [] if source is None else list(source) if isinstance(source, list | tuple) else [source]


def in_pandas(source: Source | None) -> Source | None:
    """Convert each Polars or Arrow table of a source to pandas, so that one reader serves them all."""
    if isinstance(source, list | tuple):
        return list(map(_part_in_pandas, source))
    return None if source is None else _part_in_pandas(source)


def _part_in_pandas(part: Any) -> Any:
    """Convert one Polars or Arrow table to pandas, and leave anything else as it is."""
    if isinstance(part, str | os.PathLike):  # asked first, so that files are read without importing pandas
        return part
    if isinstance(part, pd.DataFrame | pd.Series) or not isinstance(part, ArrowTable | LazyTable):
        return part
    try:
        return pa.table(part.collect() if isinstance(part, LazyTable) else part).to_pandas()
    except pa.ArrowException as error:
        raise InputError(
            f"This {type(part).__name__} cannot be read as a table ({error}). Give a table with a column for each tag."
        ) from error


def open_grids(file: InputFile, options: ReadingOptions, is_lab: bool) -> list[Grid]:
    """Open a Parquet file, a workbook or a text file as a grid for each of its tables."""
    from lablag.readers.sources.delimited import HEAD_BYTES, text_grid
    from lablag.readers.sources.workbooks import sheet_grids

    with naming_errors(file.source), file.open() as stream:
        head = stream.read(HEAD_BYTES)
        if head.startswith(b"PAR1"):
            return [parquet_grid(file)]
        if head.startswith(_WORKBOOKS):
            option = "lab_sheet" if is_lab else "sheet"
            return sheet_grids(file, head + stream.read(), getattr(options, option), option)
        for start, what in _OTHER_FORMATS.items():
            if re.match(start, head):
                raise InputError(f"{file.source}: this is {what}. Open it in Excel, and save it as .xlsx or CSV.")
        while len(head) < _MOST_EMPTY_BYTES and not head[-HEAD_BYTES // 2 :].strip(b'\0\r\n\t ,;|"'):
            if not (more := stream.read(HEAD_BYTES)):
                break
            head += more
        head += stream.readline(HEAD_BYTES)
        head += stream.read(len(head) % 2 if b"\0" in head else 0)  # whole lines, and whole characters of UTF-16
        return [text_grid(file, head, options.encoding)]
