"""A table that grows at one end and forgets at the other."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lablag.storage.stored import Stored


@dataclass
class Columns(Stored, type_id="columns"):
    """Named arrays of one length. Adding a row costs the same however many there are."""

    arrays: dict[str, NDArray[Any]]
    dropped: int = 0  # rows forgotten so far
    _room: dict[str, NDArray[Any]] = field(default_factory=dict, init=False, repr=False)  # each array and what follows

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name]

    def append(self, count: int, values: dict[str, Any]) -> None:
        """Add `count` rows. A column that `values` does not name gets zeros."""
        old = len(self)
        for name, array in self.arrays.items():
            if len(self._room.get(name, ())) < old + count or name not in self._room:
                self._room[name] = np.empty((old + count + old // 4 + 16, *array.shape[1:]), array.dtype)
                self._room[name][:old] = array
            self._room[name][old : old + count] = values.get(name, 0)
            self.arrays[name] = self._room[name][: old + count]

    def drop_oldest(self, count: int) -> None:
        if count > 0:
            self.arrays = {name: array[count:] for name, array in self.arrays.items()}
            self._room = {name: array[count:] for name, array in self._room.items()}
            self.dropped += count

    def remove(self, row: int) -> None:
        self.arrays = {name: np.delete(array, row, axis=0) for name, array in self.arrays.items()}
        self._room = {}
