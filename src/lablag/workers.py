"""Run independent pieces of work here or, given a scheduler's address, on a Dask cluster. The code is the same."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from lablag.errors import InputError
from lablag.threads import one_blas_thread

T = TypeVar("T")
R = TypeVar("R")

_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Inside this, `spread` sends its work to that Dask scheduler. None leaves things as they are."""
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('A scheduler needs Dask. In lablag\'s folder, run: pip install ".[dask]"') from None
    with Client(scheduler, set_as_default=False) as client:
        token = _client.set(client)
        try:
            yield
        finally:
            _client.reset(token)


def spread(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """The results in order. Here each is worked out only when asked for. `work` and the items must pickle."""
    if (client := _client.get()) is None:
        yield from map(work, items)
        return
    for future in [client.submit(_on_a_worker, work, item, pure=False) for item in items]:
        yield future.result()


def on_a_cluster() -> bool:
    return _client.get() is not None


def _on_a_worker(work: Callable[[T], R], item: T) -> R:
    with one_blas_thread():
        return work(item)
