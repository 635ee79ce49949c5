"""Sort rows by day in bounded memory, so that one scan of a table in any order can fill many files."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from lablag._utils.arrays import Times
from lablag._utils.errors import InputError
from lablag.historians.tables import joined
from lablag.timeline.clock import DAY

_MOST_BYTES = 96 << 20


class _Spilled(NamedTuple):
    """Where a piece of a day's rows lies in the temporary file."""

    start: int
    size: int
    schema: pa.Schema


class DaySpool:
    """Rows that wait to be written, by the time at which their day starts. What memory cannot hold goes to `folder`."""

    def __init__(self, folder: Path) -> None:
        self.counts = Counter[int]()
        self._folder, self._bytes = folder, 0
        self._held: dict[int, list[pa.Table]] = defaultdict(list)
        self._spilled: dict[int, list[_Spilled]] = defaultdict(list)

    def __enter__(self) -> Self:
        self._file = tempfile.TemporaryFile(dir=self._folder, prefix=".")
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, rows: pa.Table, times: Times) -> None:
        """Add rows. Those of one day keep their order."""
        days = times // DAY
        if (np.diff(days) < 0).any():
            order = np.argsort(days, kind="stable")
            rows, days = rows.take(order), days[order]
        for start, end in pairwise([0, *(np.flatnonzero(np.diff(days)) + 1).tolist(), len(days)] if len(days) else ()):
            day = int(days[start]) * DAY
            self._held[day].append(piece := rows[start:end])
            self.counts[day] += end - start
            self._bytes += piece.nbytes
        if self._bytes > _MOST_BYTES:
            self._spill()

    def schemas(self, day: int) -> list[pa.Schema]:
        """List the schemas of a day's pieces."""
        return [piece.schema for piece in (*self._spilled.get(day, ()), *self._held.get(day, ()))]

    def take(self, day: int) -> Iterator[pa.Table]:
        """Yield a day's rows in pieces of bounded size, and forget them."""
        del self.counts[day]
        for start, size, _ in self._spilled.pop(day, ()):
            self._file.seek(start)
            yield pa.ipc.open_stream(self._file.read(size)).read_all()
        if held := self._held.pop(day, None):
            self._bytes -= sum(piece.nbytes for piece in held)
            yield joined(held)

    def _spill(self) -> None:
        """Move all that is in memory to the temporary file."""
        try:
            for day, pieces in self._held.items():
                rows, start = joined(pieces), self._file.seek(0, 2)
                with pa.ipc.new_stream(self._file, rows.schema) as stream:
                    stream.write_table(rows.combine_chunks())
                self._spilled[day].append(_Spilled(start, self._file.tell() - start, rows.schema))
        except OSError as error:
            raise InputError(f"{self._folder}: cannot be written ({error}). Make room, and pull again.") from error
        self._held.clear()
        self._bytes = 0
