"""Run whole models in parallel threads, and keep numerical libraries to one thread each.

Their matrices here are small, so more threads gain little, and their waiting threads spin: with one core busy
elsewhere, a fit took 30 times as long. One thread also makes results the same on any number of cores.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import lru_cache
from importlib import import_module
from threading import Lock
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _libraries(scipy_loaded: bool) -> list[Any]:
    """Find the loaded BLAS libraries. That is slow, so it is repeated only once SciPy has loaded its own."""
    # Freeing one large block teaches glibc to keep freed memory. Otherwise page faults double the time of a fit.
    np.empty(30_000_000, np.uint8)
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """The limit on BLAS threads. It is the whole process's, so it lasts until the last thread that wants it is done."""

    def __init__(self) -> None:
        self._lock, self._users = Lock(), 0
        self._before: dict[str, tuple[Any, int]] = {}  # each library and its threads, by its file

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            for library in _libraries("scipy.linalg" in sys.modules):
                if library.filepath not in self._before:
                    self._before[library.filepath] = library, library.num_threads
                    library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            while self._before and not self._users:
                library, threads = self._before.popitem()[1]
                library.set_num_threads(threads)


_BLAS_LIMIT = _BlasLimit()


def one_blas_thread(*, with_scipy: bool = False) -> AbstractContextManager[None]:
    """Limit BLAS to one thread inside a `with` block.

    Only a loaded library can be limited, so work that will import SciPy must pass `with_scipy`.
    """
    if with_scipy:
        import_module("scipy.linalg")
    return _BLAS_LIMIT


def thread_map[T, R](work: Callable[[T], R], items: Sequence[T], *, worthwhile: bool = True) -> list[R]:
    """Apply `work` to each item in parallel threads, or serially if threads are not `worthwhile`.

    NumPy releases the interpreter lock while it computes, so processes are not needed.
    """
    if len(items) < 2 or not worthwhile:
        return [work(item) for item in items]
    with ThreadPoolExecutor(min(len(items), os.process_cpu_count() or 1)) as pool:
        return list(pool.map(work, items))


def worked_ahead[T](items: Iterator[T], most: int) -> Iterator[T]:
    """Yield the items, none of which may be None, and work out up to `most` more in another thread meanwhile.

    The first is worked out here, so that two threads do not import the same libraries at once.
    """
    item, pool = next(items, None), ThreadPoolExecutor(1, "lablag-ahead")
    coming = deque[Future[T | None]]()
    try:
        while item is not None:
            coming.extend(pool.submit(next, items, None) for _ in range(most - len(coming)))
            yield item
            del item
            item = coming.popleft().result() if coming else next(items, None)
    finally:
        pool.shutdown(cancel_futures=True)
