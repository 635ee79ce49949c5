"""Run whole models in parallel threads, and keep numerical libraries to one thread each.

Their matrices here are small, so more threads gain little, and their waiting threads spin: with one core busy
elsewhere, a fit took 30 times as long. One thread also makes results the same on any number of cores.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from threading import Lock
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _controller(scipy_loaded: bool) -> ThreadpoolController:
    """Find the loaded thread pools. That is slow, so it is repeated only once SciPy has loaded its own BLAS."""
    # Freeing one large block teaches glibc to keep freed memory. Otherwise page faults double the time of a fit.
    np.empty(30_000_000, np.uint8)
    return ThreadpoolController()


class _BlasLimit:
    """The limit on BLAS threads. It is the whole process's, so it lasts until the last thread that wants it is done."""

    def __init__(self) -> None:
        self._lock, self._users = Lock(), 0
        self._limits: dict[bool, Any] = {}

    def enter(self) -> None:
        with self._lock:
            self._users += 1
            if (scipy_loaded := "scipy.linalg" in sys.modules) not in self._limits:
                self._limits[scipy_loaded] = _controller(scipy_loaded).limit(limits=1, user_api="blas")

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            while self._limits and not self._users:
                self._limits.popitem()[1].restore_original_limits()


_BLAS_LIMIT = _BlasLimit()


@contextmanager
def one_blas_thread(*, with_scipy: bool = False) -> Iterator[None]:
    """Limit BLAS to one thread inside a `with` block.

    Only a loaded library can be limited, so work that will import SciPy must pass `with_scipy`.
    """
    if with_scipy:
        import_module("scipy.linalg")
    _BLAS_LIMIT.enter()
    try:
        yield
    finally:
        _BLAS_LIMIT.leave()


def thread_map[T, R](work: Callable[[T], R], items: Sequence[T], *, worthwhile: bool = True) -> list[R]:
    """Apply `work` to each item in parallel threads, or serially if threads are not `worthwhile`.

    NumPy releases the interpreter lock while it computes, so processes are not needed.
    """
    if len(items) < 2 or not worthwhile:
        return [work(item) for item in items]
    with ThreadPoolExecutor(min(len(items), os.cpu_count() or 1)) as pool:
        return list(pool.map(work, items))
