"""Queue jobs, and run them one at a time, each in a process of its own."""

import json
import multiprocessing
import threading
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from lablag.workbench.worker import Job, work

_GRACE_S = 5


@dataclass
class _Worker:
    """A process that waits for a job."""

    process: BaseProcess
    pipe: Connection

    @classmethod
    def start(cls) -> _Worker:
        """Start a fresh process. A fork would copy the server's threads and locks."""
        context = multiprocessing.get_context("spawn")
        own, other = context.Pipe()
        process = context.Process(target=work, args=(other,), daemon=True)
        process.start()
        other.close()
        return cls(process, own)

    def stop(self) -> None:
        """Ask the process to end, and make it if it does not."""
        self.process.terminate()
        timer = threading.Timer(_GRACE_S, self.process.kill)
        timer.daemon = True
        timer.start()


class WorkerPool:
    """Keeps one worker ready, so that a job does not wait for Python's imports."""

    def __init__(self) -> None:
        self._lock, self._spare = threading.Lock(), _Worker.start()

    def take(self) -> _Worker:
        """Give the waiting worker, and start the next."""
        with self._lock:
            taken, self._spare = self._spare, _Worker.start()
        return taken if taken.process.is_alive() else _Worker.start()

    def close(self) -> None:
        """Stop the waiting worker."""
        self._spare.process.kill()
        self._spare.process.join()
        self._spare.pipe.close()


@dataclass
class _Ticket:
    """A job's place in a queue."""

    job: Job
    purpose: Hashable | None  # if the page asked for it by itself
    worker: _Worker | None = None
    is_stopped: bool = False
    progress: dict[str, Any] = field(default_factory=dict)


class JobQueue:
    """Runs jobs in turn. Those that a person started come before those that the page asked for by itself."""

    def __init__(self, pool: WorkerPool) -> None:
        self._pool, self._changed, self._is_closed = pool, threading.Condition(), False
        self._tickets: list[_Ticket] = []
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def state(self, job: Job) -> dict[str, Any]:
        """Say how a job stands: absent, waiting, running, done, failed or cancelled, with its progress or result."""
        with self._changed:
            ticket = self._ticket(job)
            with suppress(FileNotFoundError):
                return json.loads(job.outcome.read_bytes())
            if ticket is None:
                return {"state": "absent"}
            return {"state": "running" if ticket.worker else "waiting", **ticket.progress}

    def start(self, job: Job) -> None:
        """Run a job that a person asked for, anew if it has ended."""
        with self._changed:
            if self._ticket(job) and not job.outcome.exists():
                return
            job.outcome.unlink(missing_ok=True)
            for ticket in [one for one in self._tickets if one.purpose is not None]:
                self._stop(ticket)  # the page will ask for it again
            self._tickets.append(_Ticket(job, None))
            self._changed.notify()

    def need(self, job: Job, purpose: Hashable) -> dict[str, Any]:
        """Give a job's state, and queue it if it has not run. It replaces an older job with the same `purpose`."""
        with self._changed:
            for ticket in [one for one in self._tickets if one.purpose == purpose and one.job.outcome != job.outcome]:
                self._stop(ticket)
            if not job.outcome.exists() and not self._ticket(job):
                self._tickets.append(_Ticket(job, purpose))
                self._changed.notify()
        return self.state(job)

    def cancel(self, job: Job) -> None:
        """Stop a job that waits or runs, and record that it was cancelled."""
        with self._changed:
            if (ticket := self._ticket(job)) and not job.outcome.exists():
                self._stop(ticket)
                job.end("cancelled")

    def clear(self) -> None:
        """Stop every job, and record nothing."""
        with self._changed:
            for ticket in list(self._tickets):
                self._stop(ticket)

    def close(self) -> None:
        """Stop every job, and wait until its process has gone."""
        with self._changed:
            self._is_closed = True
            self.clear()
            self._changed.notify()
        self._thread.join()

    def _ticket(self, job: Job) -> _Ticket | None:
        """Find a job in the queue."""
        return next((one for one in self._tickets if one.job.outcome == job.outcome), None)

    def _stop(self, ticket: _Ticket) -> None:
        """Take a ticket out of the queue, and stop its process."""
        self._tickets.remove(ticket)
        ticket.is_stopped = True
        if ticket.worker:
            ticket.worker.stop()

    def _serve(self) -> None:
        """Run the first job of the queue, again and again."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._tickets or self._is_closed)
                if self._is_closed:
                    return
                ticket = self._tickets[0]
                worker = ticket.worker = self._pool.take()
            with worker.pipe, suppress(EOFError, OSError):
                worker.pipe.send(ticket.job)
                while True:
                    ticket.progress = worker.pipe.recv()
            worker.process.join()
            with self._changed, suppress(OSError, ValueError):  # a full disk must not end the queue
                if not ticket.is_stopped:
                    self._tickets.remove(ticket)
                    if not ticket.job.outcome.exists():
                        ticket.job.end("failed", error=_crash_in_words(worker.process.exitcode))


def _crash_in_words(code: int | None) -> str:
    """Say that a process ended without an outcome."""
    return f"It stopped unexpectedly, with code {code}. The computer may have run out of memory. Try again."
