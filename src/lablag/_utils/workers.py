"""Run independent pieces of work here or, given a scheduler's address, on a Dask cluster. The code is the same."""

import pickle
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from lablag._utils.errors import InputError
from lablag._utils.threads import one_blas_thread
from lablag._utils.version import __version__

if TYPE_CHECKING:
    from lablag._utils.dask_connection import DaskConnection


_connection: "ContextVar[DaskConnection | None]" = ContextVar("connection", default=None)


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Run the folds, trials, tag scores and fleets inside this context on a Dask cluster.

    Parameters
    ----------
    scheduler : str or None
        The scheduler's address, such as "tcp://HOST:8786". With None, the work stays on this machine.

    Yields
    ------
    None
        The connection lasts until the block ends.

    Raises
    ------
    InputError
        If no scheduler answers, it has no workers, or they have another version of lablag.

    Examples
    --------
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=12, faults=False)
    >>> scheduler = None  # or the address of your site's
    >>> with lablag.cluster(scheduler):
    ...     sensor = lablag.SoftSensor("C4", "2h", "pls", select=False, folds=1).fit(plant.process, plant.lab)
    """
    if scheduler is None:
        yield
        return
    if not find_spec("distributed"):
        raise InputError('A scheduler needs Dask. In lablag\'s folder, run: pip install ".[dask]"')
    from lablag._utils.dask_connection import DaskConnection

    with closing(DaskConnection(scheduler)) as connection:
        token = _connection.set(connection)
        try:
            yield
        finally:
            _connection.reset(token)


def on_cluster() -> bool:
    """Tell whether the caller is inside `cluster`, with a scheduler."""
    return _connection.get() is not None


def cluster_map[T, R](
    work: Callable[[T], R], items: Iterable[T], if_lost: Callable[[T], R] | None = None
) -> Generator[R]:
    """Yield `work(item)` for each item in order, computed on the current cluster if there is one.

    An item is drawn only when a worker is free or, with no cluster, when its result is asked for. `work` is sent once,
    so it should hold what is large. It and the items must pickle. `if_lost` gives the result for an item whose workers
    keep dying, which is otherwise an error.
    """
    if (connection := _connection.get()) is None:
        yield from map(work, items)
    else:
        yield from connection.map(partial(_on_a_worker, __version__, work), items, if_lost)


def _on_a_worker[T, R](version: str, work: Callable[[T], R], item: bytes) -> R:
    """Run one pickled item on a worker, after checking that the worker has the same version of lablag."""
    if version != __version__:
        raise ImportError(f"this worker has lablag {__version__}")
    with one_blas_thread(with_scipy=True):
        return work(pickle.loads(item))
