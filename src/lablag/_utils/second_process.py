"""A second Python process that gets ready on another core, while this one imports and reads.

It only ever saves time: whatever it cannot do is done here. Unlike multiprocessing, it never imports `__main__`.
"""

import gc
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pkgutil import resolve_name
from subprocess import DEVNULL, PIPE, Popen
from threading import Lock

_PROGRAM = f"from {__name__} import serve; serve()"
_open: list[Popen[bytes] | None] = [None]  # the last is the one that takes calls, from any thread
_one_call = Lock()


@contextmanager
def second_process(prepare: str, *arguments: str) -> Iterator[Popen[bytes] | None]:
    """Call the function named `prepare`, as "module:name", in a process that is ended with the `with` block.

    There is no process on a single core, or where the system refuses one.
    """
    process = None
    if (os.process_cpu_count() or 1) > 1:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        with suppress(OSError):
            command = [sys.executable, "-P", "-c", _PROGRAM, prepare, *arguments]
            process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)
    try:
        yield process
    finally:
        if process:
            process.kill()
            process.communicate()


@contextmanager
def ready_for_calls(prepare: str) -> Iterator[None]:
    """Open a second process, to which `call_where_ready` sends its calls inside the `with` block."""
    with second_process(prepare) as process:
        _open.append(process)
        try:
            yield
        finally:
            _open.pop()


def call_where_ready[**P, R](function: Callable[P, R], *arguments: P.args, **named: P.kwargs) -> R:
    """Call a function that changes none of its arguments: in the second process if one is open, and otherwise here."""
    if (process := _open[-1]) and process.stdin and process.stdout:
        with _one_call:
            try:
                pickle.dump((function, arguments, named), process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)
            except Exception:  # if it was the function that failed there, it will fail here too
                process.kill()
    return function(*arguments, **named)


def serve() -> None:
    """Be the second process: prepare, and then answer calls until the first one has gone."""
    gc.set_threshold(1_000_000)  # imports make many lasting objects, and one search of them takes a tenth of a start
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    resolve_name(sys.argv[1])(*sys.argv[2:])
    while True:
        try:
            function, arguments, named = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        pickle.dump(function(*arguments, **named), answers)
        answers.flush()
