"""The connection to a Dask scheduler. The scheduler sees only bytes, so it needs no lablag of its own."""

import asyncio
import hashlib
import operator
import pickle
import pkgutil
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any
from uuid import uuid4

import cloudpickle  # type: ignore[import-untyped]
import dask.config
import distributed
from distributed.comm.addressing import get_address_host_port

from lablag._utils.errors import InputError
from lablag._utils.version import __version__

_FIRST_WAIT = 5  # seconds, for the scheduler and then for a worker
_LATER_WAIT = 120  # seconds, for a worker once all are lost: long enough for a restart
_POLL = 1  # seconds

_dask: Any = distributed  # most of it is untyped


class DaskConnection:
    """A client of a Dask scheduler, which maps work over items and reports a cluster's failures plainly."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._sent: tuple[bytes, Any] = b"", None  # the latest work's digest and future
        self._client = _connect(address)
        try:
            with self._reporting_lost_scheduler():
                self._wait_for_threads(_FIRST_WAIT)
                self._check_versions()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._client.close()

    def map[T, R](
        self, work: Callable[[bytes], R], items: Iterable[T], if_lost: Callable[[T], R] | None
    ) -> Iterator[R]:
        """Yield the result of `work` on each item's pickle, in order, submitting only what the workers can start."""
        shared, items = self._send(work), iter(items)
        queue: deque[tuple[T, Any]] = deque()
        try:
            while True:
                with self._reporting_lost_scheduler():
                    # Dask blames a worker's death on every task that waits there, so submit only what can start.
                    running = [future for _, future in queue if not future.done()]
                    for item in islice(items, max(self._wait_for_threads(_LATER_WAIT) - len(running), 0)):
                        running.append(self._submit(operator.call, shared, cloudpickle.dumps(item)))
                        queue.append((item, running[-1]))
                    if not queue:
                        return
                    if not queue[0][1].done():
                        with self._client.as_current(), suppress(TimeoutError):
                            _dask.wait(running or [queue[0][1]], _POLL, "FIRST_COMPLETED")
                        continue
                yield self._result(*queue.popleft(), if_lost)
        finally:
            for _, future in queue:
                self._release(future)

    def _send[R](self, work: Callable[[bytes], R]) -> Any:
        """Send `work` to the cluster as a task, which can be run again. Scattered data would die with its worker."""
        packed = cloudpickle.dumps(work)
        if (digest := hashlib.sha256(packed).digest()) != self._sent[0]:
            with self._reporting_lost_scheduler():
                self._sent = digest, self._submit(pickle.loads, packed)
        return self._sent[1]

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Submit a call under a new key, without Dask's warning about large arguments."""
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            return self._client.submit(function, *arguments, key=f"lablag-{function.__name__}-{uuid4().hex}")

    def _result[T, R](self, item: T, future: Any, if_lost: Callable[[T], R] | None) -> R:
        """Fetch a finished task's result, or raise its error, or call `if_lost` if it kept killing its workers."""
        try:
            with self._reporting_lost_scheduler():
                if (error := future.exception()) is None:
                    return future.result()
                if isinstance(error, ImportError):  # perhaps on a worker that joined after the first check
                    self._check_versions()
        finally:
            self._release(future)
        if not isinstance(error, _dask.KilledWorker):
            raise error
        if if_lost:
            return if_lost(item)
        raise InputError(
            f"One worker after another at {self._address} died on the same piece of work. The usual cause is too "
            "little memory: see their logs, and give each more."
        ) from error

    def _release(self, future: Any) -> None:
        """Tell the cluster to drop a task's result, or not to start it."""
        if self._client.status == "running":
            future.release()

    def _wait_for_threads(self, timeout: float) -> int:
        """Count the workers' threads, waiting up to `timeout` seconds for there to be any."""
        end = time.monotonic() + timeout
        while not (threads := sum(self._client.nthreads().values())):
            if time.monotonic() > end:
                raise InputError(
                    f"The scheduler at {self._address} has no workers. Start some with: dask worker {self._address}"
                )
            time.sleep(_POLL / 10)
        return threads

    def _check_versions(self) -> None:
        """Check that every worker has this version of lablag."""
        for worker, version in self._client.run(pkgutil.resolve_name, "lablag:__version__", on_error="return").items():
            if version != __version__ and not isinstance(version, OSError):  # one that has just died does not count
                has = f"lablag {version}" if isinstance(version, str) else "no lablag"
                raise InputError(f"The worker {worker} has {has}. Install lablag {__version__} on every worker.")

    @contextmanager
    def _reporting_lost_scheduler(self) -> Iterator[None]:
        """Turn the errors that a lost scheduler causes inside the block into an `InputError`."""
        try:
            yield
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise InputError(
                f"The connection to the scheduler at {self._address} was lost. Check that it runs, and try again."
            ) from error


async def _probe(address: str) -> None:
    """Check that a scheduler answers at `address`. Dask's client would hang on a silent port, such as a dashboard's."""
    async with _dask.rpc(address, connection_args=_dask.Security().get_connection_args("client")) as other:
        if (kind := (await asyncio.wait_for(other.identity(), _FIRST_WAIT))["type"]) != "Scheduler":
            raise OSError(f"it is a {kind}")


def _connect(address: str) -> Any:
    """Open a Dask client, or raise an `InputError` that says what is wrong with the address."""
    try:
        host, port = get_address_host_port(address)
    except ValueError, TypeError, AttributeError, NotImplementedError:
        host, port = "", 0
    if not (host and 0 < port < 2**16):
        raise InputError(f"{address!r} is not a scheduler's address. Write it as tcp://HOST:8786 or tls://HOST:8786.")
    try:
        with ThreadPoolExecutor(1) as executor:  # a notebook's thread has an event loop already
            executor.submit(asyncio.run, _probe(address)).result()
        return _dask.Client(address, timeout=_FIRST_WAIT, set_as_default=False)
    except Exception as error:  # whatever else listens there may answer anything
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(
            f"No Dask scheduler answers at {address} ({cause}). Check that it runs, that the port is not its "
            "dashboard's and, for tls://, the certificates in Dask's configuration."
        ) from error
