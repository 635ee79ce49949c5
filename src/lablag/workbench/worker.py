"""The process in which one job runs, so that a crash or a cancel takes nothing else with it."""

import gc
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from lablag._utils.errors import InputError
from lablag._utils.files import write_bytes
lazy from lablag.compiling.ahead import compile_kernels
lazy from lablag.inspection.fault_finding import start_numba

log = logging.getLogger("lablag")

_NICENESS = 5  # the server and the browser come first


@dataclass(frozen=True)
class JobContext:
    """What a task is given: the folder for its files, and a way to tell the page how it is getting on."""

    folder: Path
    report: Callable[[dict[str, Any]], None]

    def progress(self, done: int, total: int, stage: str) -> None:
        """Report the stages done, their total, and the name of the next."""
        self.report({"done": done, "total": total, "stage": stage})


@dataclass(frozen=True)
class Job:
    """A task with its arguments. How it ended is a file, so that a new server finds it."""

    task: Callable[..., Any]
    outcome: Path
    arguments: tuple[Any, ...] = ()

    def end(self, state: str, **more: Any) -> None:
        """Record how the job ended."""
        self.outcome.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(self.outcome, to_json({"state": state, **more}, inf_nan_mode="null"))


def described(error: InputError) -> dict[str, Any]:
    """Give an error's message, with any question that it asks."""
    return {"error": str(error), "question": error.question, "answers": error.answers, "option": error.option}


def work(pipe: Connection) -> None:
    """Get ready, wait for one job, and run it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then stops its workers
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    gc.set_threshold(100_000)  # imports make many lasting objects, which the collector would search again and again
    import_module("lablag.sensor.soft_sensor")
    _prepare_kernels(pipe.poll)
    try:
        job: Job = pipe.recv()
    except EOFError:
        return
    job.outcome.parent.mkdir(parents=True, exist_ok=True)
    try:
        job.end("done", result=job.task(JobContext(job.outcome.parent, pipe.send), *job.arguments))
    except InputError as error:
        job.end("failed", **described(error))
    except MemoryError:
        job.end("failed", error="It ran out of memory. Use fewer tags or a shorter record, or close other programs.")
    except Exception as error:
        log.exception("workbench: a job failed")
        job.end("failed", error=f"This is a fault in lablag ({error!r:.200}). The terminal has the details.")


def _prepare_kernels(has_job: Callable[[], bool]) -> None:
    """Compile or load Numba's kernels while there is no job, so that one does not wait for them."""
    with suppress(OSError):  # on Windows, asking a pipe that the server has closed
        if not has_job():
            start_numba(monitored=True)
            compile_kernels("estimating", has_job)
            compile_kernels("selecting", has_job)


def _stop_with_parent() -> None:
    """Stop once the server has gone, since a new one starts unfinished runs again."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
