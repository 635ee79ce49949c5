"""A file or DataFrame as named columns that remember where they came from."""

import csv
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes

from lablag.errors import InputError, listed, suggest

One: TypeAlias = "pd.DataFrame | pd.Series[Any] | str | os.PathLike[str]"
Source: TypeAlias = "One | Sequence[One]"

MOST_COLUMNS = 20_000
_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 20


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame  # its index is each row's number in the source
    source: str
    row_word: str = "row"

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def place(self, row: int) -> str:
        return f"{self.source}, {self.row_word} {self.frame.index[row]}"

    def column(self, name: str, role: str) -> "pd.Series[Any]":
        if name not in self.frame:
            raise InputError(f"{self.source}: there is no column {name!r} for {role}. {suggest(name, self.names)}")
        return self.frame[name]


def read_tables(source: Source, what: str, holds_times: Callable[[str], bool]) -> list[Table]:
    """Each part of `source`. The first column of a text file, and those that `holds_times`, are left as text."""
    parts = list(source) if isinstance(source, list | tuple) else [source]
    if not parts:
        raise InputError(f"No {what} was given. Name at least one file.")
    return [_read(part, what, holds_times) for part in parts]


def _read(part: object, what: str, holds_times: Callable[[str], bool]) -> Table:
    if isinstance(part, pd.DataFrame | pd.Series):
        return _tidy(pd.DataFrame(part), f"the {what}", "row", 1)
    if not isinstance(part, str | os.PathLike):
        raise InputError(f"The {what} must be a pandas DataFrame or a file's path, not {type(part).__name__}.")
    path = Path(part)
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES) + file.readline(_HEAD_BYTES)
            head += file.read(len(head) % 2)  # whole lines, and whole characters of UTF-16
        if head.startswith(b"PAR1"):
            table = _tidy(pd.read_parquet(path), str(path), "row", 1)
        else:
            table = _tidy(_read_text(path, head, holds_times), str(path), "line", 2)
    except (pa.ArrowException, UnicodeError, csv.Error) as error:
        raise InputError(f"{path}: cannot be read ({str(error)[:200]}). Export it again as CSV or Parquet.") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror or error}). Check the path.") from error
    return table


def _read_text(path: Path, head: bytes, holds_times: Callable[[str], bool]) -> pd.DataFrame:
    from pyarrow import csv as arrow_csv

    if not head.strip(b"\xef\xbb\xbf \t\r\n"):
        raise InputError(f"{path}: the file is empty. Export it again, with a header line and rows below it.")
    text = from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path}: this is neither CSV text nor Parquet. Save it as CSV in UTF-8.")
    header = str(text).lstrip("\ufeff").splitlines()[0]
    separator = max(_SEPARATORS, key=lambda mark: len(next(csv.reader([header], delimiter=mark), [])))
    names = next(csv.reader([header], delimiter=separator), [])
    if not 1 < len(names) <= MOST_COLUMNS:
        raise InputError(
            f"{path}, line 1: found {len(names):,} column(s). The first line must name the time column and from 1 to "
            f"{MOST_COLUMNS:,} others, with no title above it."
        )
    ragged: list[Any] = []

    def refuse(row: Any) -> str:
        if not row.text.strip():
            return "skip"
        ragged.append(row)
        return "error"

    def parse(*, threads: bool) -> pa.Table:
        as_text = [names[0], *filter(holds_times, names)]
        return arrow_csv.read_csv(
            path,
            arrow_csv.ReadOptions(encoding=text.encoding, use_threads=threads, block_size=4 * _HEAD_BYTES),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=refuse),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(as_text, pa.string()), strings_can_be_null=True),
        )

    try:
        table = parse(threads=len(head) >= _HEAD_BYTES)
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise InputError(
            f"{path}, {f'line {row.number}' if row.number else f'at {row.text[:40]!r}'}: {row.actual_columns} "
            f"cell(s) where the header has {row.expected_columns}. Mend or remove that line."
        ) from None
    return (
        table.rename_columns([str(place) for place in range(table.num_columns)])
        .to_pandas()
        .set_axis(table.column_names, axis=1)
    )


def _tidy(frame: pd.DataFrame, source: str, row_word: str, first_row: int) -> Table:
    if not pd.api.types.is_numeric_dtype(frame.index):
        stamps = [] if frame.index.name in frame else [frame.iloc[:, :0].reset_index(allow_duplicates=True)]
        frame = pd.concat([*stamps, frame.reset_index(drop=True)], axis=1)
    names = [str(name).strip() for name in frame.columns]
    frame = frame.set_axis(names, axis=1).set_axis(np.arange(len(frame)) + first_row)
    filled = frame.notna().to_numpy()
    # Spreadsheets leave empty rows, and empty columns without a name.
    kept = [bool(name) or column.any() for name, column in zip(names, filled.T, strict=True)]
    if not (all(kept) and filled.any(axis=1).all()):
        frame = frame.take(np.flatnonzero(filled.any(axis=1))).take(np.flatnonzero(np.array(kept)), axis=1)
    if repeated := [name for name, count in Counter(frame.columns).items() if count > 1]:
        raise InputError(
            f"{source}: more than one column is named {listed(repeated)}. "
            "Give each its own name, in one header line with no title above it."
        )
    if frame.columns.empty:
        frame = frame.assign(time=pd.Series(dtype=str))
    return Table(frame, source, row_word)
