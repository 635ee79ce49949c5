"""Keep the last few things that were slow to compute, since a user looks at the same ones again and again."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, cast

_MOST = 24  # each is at most a few columns


class RecentValues:
    """A small cache that several threads may share. What it gives must not be written to."""

    def __init__(self) -> None:
        self._values, self._lock = OrderedDict[Hashable, Any](), Lock()

    def get[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Give the value for a key, and compute it only if it is not among the recent ones."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return cast(T, self._values[key])
        value = compute()
        with self._lock:
            self._values[key] = value
            if len(self._values) > _MOST:
                self._values.popitem(last=False)
        return value
