"""A table of typed arrays that grows at one end and forgets at the other."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lablag.storage.stored import Stored

Column = NDArray[Any]


@dataclass
class RollingTable(Stored):
    """Base of a dataclass whose arrays are the columns of one table, also those inside its lists and stored parts.

    Adding a row costs the same however many there are, because each column is a view of a longer buffer.
    """

    dropped: int  # how many of the oldest rows have been forgotten
    # Where each column is held, and its buffer.
    _buffers: list[tuple[Any, Any, Column]] = field(default_factory=list, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        holder, key = self._buffers[0][:2] if self._buffers else next(_places(self))
        return len(holder[key])

    def grow(self, count: int) -> slice:
        """Add `count` rows of zeros, and give their places."""
        old = len(self)
        if not self._buffers or len(self._buffers[0][2]) < old + count:
            self._buffers = []
            for holder, key in _places(self):
                buffer = np.zeros((old + count + old // 8 + 16, *holder[key].shape[1:]), holder[key].dtype)
                buffer[:old] = holder[key]
                self._buffers.append((holder, key, buffer))
        for holder, key, buffer in self._buffers:
            holder[key] = buffer[: old + count]
        return slice(old, old + count)

    def add_columns(self, **parts: Stored) -> None:
        """Fill in optional parts of the table, from ones with a single row that is repeated."""
        count, self._buffers = len(self), []
        vars(self).update(
            {name: _change_columns(one, lambda row: row.repeat(count, axis=0)) for name, one in parts.items()}
        )

    def drop_oldest(self, count: int) -> None:
        """Forget the first `count` rows."""
        if count > 0:
            for holder, key, *_ in self._buffers or _places(self):
                holder[key] = holder[key][count:]
            self._buffers = [(holder, key, buffer[count:]) for holder, key, buffer in self._buffers]
            self.dropped += count

    def drop_newest(self, count: int) -> None:
        """Forget the last `count` rows."""
        if count > 0:
            _change_columns(self, lambda column: column[:-count])
            self._buffers = []

    def remove(self, row: int) -> None:
        """Take one row out, so that the later ones move up."""
        _change_columns(self, lambda column: np.delete(column, row, axis=0))
        self._buffers = []

    def newest_rows(self, count: int) -> Self:
        """Copy the table with only its last `count` rows."""
        table = copy.deepcopy(self)
        table.drop_oldest(len(self) - count)
        return copy.deepcopy(table)  # which lets go of the dropped rows' memory


def _places(part: Stored | list[Any]) -> Iterator[tuple[Any, Any]]:
    """Give the list or the dictionary that holds each array of a table or of a part of one, with its key there."""
    holder: Any = part if isinstance(part, list) else vars(part)
    for key in range(len(part)) if isinstance(part, list) else [name for name in holder if name[0] != "_"]:
        if isinstance(holder[key], np.ndarray):
            yield holder, key
        elif isinstance(holder[key], list | Stored):
            yield from _places(holder[key])


def _change_columns[T: Stored](part: T, change: Callable[[Column], Column]) -> T:
    """Replace every array in a table, or in a part of one, by what `change` makes of it."""
    for holder, key in _places(part):
        holder[key] = change(holder[key])
    return part
