"""Open DataFrames and Parquet files, whose columns come with names and types, as grids."""

import io
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pandas as pd
lazy from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from lablag.readers.limits import check_size
from lablag.readers.sources.files import InputFile
from lablag.readers.sources.grids import Grid, RowBlock, as_column, as_text
from lablag.readers.sources.pulled import PulledDetails
from lablag.readers.text.vocabulary import is_time_name

_HEAD_ROWS = 30
_BLOCK_CELLS = 2_000_000


def frame_grid(frame: pd.DataFrame, source: str) -> Grid:
    """Open a DataFrame as a grid."""
    frame = _with_index(frame)
    size = max(1, _BLOCK_CELLS // max(frame.shape[1], 1))
    return _grid(
        source, "", "DataFrame", frame, len(frame), lambda: (frame[at : at + size] for at in range(0, len(frame), size))
    )


def parquet_grid(file: InputFile) -> Grid:
    """Open a Parquet file as a grid."""
    from pyarrow import parquet

    def batches(size: int) -> Generator[pd.DataFrame]:
        """Yield an empty frame with the file's columns and its count of rows, and then its rows in batches."""
        with (
            file.open() as stream,
            parquet.ParquetFile(stream if stream.seekable() else io.BytesIO(stream.read())) as table,
        ):
            check_size(file.source, table.metadata.num_rows, table.metadata.num_columns)
            empty = _with_index(table.schema_arrow.empty_table().to_pandas())
            empty.attrs = {"rows": table.metadata.num_rows, "pulled": PulledDetails.of(table.schema_arrow, file.source)}
            yield empty
            yield from (_with_index(batch.to_pandas()) for batch in table.iter_batches(size))

    reader = batches(_HEAD_ROWS)
    empty = next(reader)
    size = max(1, _BLOCK_CELLS // max(empty.shape[1], 1))
    head = next(reader, empty)
    reader.close()
    grid = _grid(file.source, file.name.stem, "Parquet", head, empty.attrs["rows"], lambda: filter(len, batches(size)))
    return replace(grid, pulled=empty.attrs["pulled"])


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn a frame's index into a column, unless it only numbers the rows."""
    if (is_numeric_dtype(frame.index) and not is_time_name(str(frame.index.name))) or frame.index.name in frame:
        return frame
    return frame.reset_index(allow_duplicates=True)


def _grid(
    source: str, name: str, form: str, head: pd.DataFrame, rows: int, parts: Callable[[], Iterator[pd.DataFrame]]
) -> Grid:
    """Make a grid from a frame's first rows, and a function that yields all its rows in parts."""

    def block(part: pd.DataFrame) -> RowBlock:
        """Convert a part of the frame to a block."""
        return RowBlock([_column(cells) for _, cells in part.items()], np.arange(len(part)), len(part))

    def blocks(_first_line: int, _width: int) -> Generator[Callable[[], RowBlock]]:
        """Yield a function to convert each part of the frame."""
        yield from (partial(block, part) for part in parts())

    cells = [list(map(as_text, row)) for row in head[:_HEAD_ROWS].to_numpy(object)]
    names = [str(name).strip() for name in head.columns]
    categories = frozenset(place for place, kind in enumerate(head.dtypes) if isinstance(kind, pd.CategoricalDtype))
    return Grid(source, name, form, cells, range(1, _HEAD_ROWS + 2), rows, blocks, "", names, categories)


def _column(cells: "pd.Series[Any]") -> pa.Array:
    """Convert a pandas column to an Arrow array of stamps, numbers or text."""
    if is_datetime64_any_dtype(cells) or cells.dtype == np.int64:  # epoch nanoseconds do not fit a float
        column = pa.array(cells)
    elif is_numeric_dtype(cells):
        column = pa.array(cells.to_numpy(float, na_value=np.nan), from_pandas=True)
    elif isinstance(cells.dtype, pd.StringDtype):
        column = pa.array(cells).cast(pa.string())
    else:
        column = as_column(cells.tolist())
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
