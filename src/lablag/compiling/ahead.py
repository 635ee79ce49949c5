"""Compile the listed kernels into Numba's cache on disk: in this process, or in a second one while this one works."""

import re
from ast import literal_eval
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, Literal

import numba
import numpy as np
from numba.core import event

from lablag._utils.second_process import second_process
from lablag.compiling.signatures import KERNELS
lazy from lablag.inspection.fault_finding import start_numba

type Work = Literal["estimating", "selecting"]
_type_of: Callable[[Any], Any] = numba.typeof


def listed_kernels(work: Work) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Give each kernel that some work needs, with Numba's types of its arguments."""
    for name, signature in KERNELS[work]:
        words = literal_eval(re.sub(r"[\w:]+", r"'\g<0>'", signature))
        yield resolve_name(f"lablag.{name}"), tuple(_type_of(_example(one)) for one in words)


def _example(word: str | tuple[Any, ...]) -> Any:
    """Make a value of the type that a word of a signature, or a tuple of them, stands for."""
    if isinstance(word, tuple):
        return tuple(map(_example, word))
    kind, _, axes = word.partition(":")
    return np.zeros((1,) * int(axes or 0), kind)[()]


def compile_kernels(work: Work, should_stop: Callable[[], bool] = bool) -> None:
    """Compile the kernels of some work, or load them if that has been done, for as long as nothing is more urgent."""
    for kernel, types in listed_kernels(work):
        if should_stop():
            return
        kernel.compile(types)


class _FirstCompilation(event.Listener):
    """Starts the second process when Numba first finds a kernel missing from its cache."""

    def __init__(self, work: Work, stack: ExitStack) -> None:
        self._work, self._stack, self._has_started = work, stack, False

    def on_start(self, _: Any) -> None:
        if not self._has_started:
            self._has_started = True
            self._stack.enter_context(second_process(f"{__name__}:compile_kernels", self._work))

    def on_end(self, _: Any) -> None:
        """Do nothing."""


@contextmanager
def compiling_ahead(work: Work) -> Iterator[None]:
    """If the `with` block has to compile a kernel, compile its later ones on another core meanwhile."""
    with ExitStack() as stack, event.install_listener("numba:compile", _FirstCompilation(work, stack)):
        yield


def prepare_live_step() -> None:
    """Compile or load every kernel of a live step, so that none is compiled when a step is due."""
    with compiling_ahead("estimating"):
        start_numba(monitored=True)
        compile_kernels("estimating")


def prepare_to_help_fit() -> None:
    """In a second process, load what the parts of a fit that it takes over need, while the first reads the files."""
    for module in ("lablag.training.lab_strategy", "lablag.models.mixture.regressor", "scipy.fft"):
        import_module(module)
    compile_kernels("estimating")  # if any are missing, the first process meanwhile compiles those of the checks
    start_numba(monitored=True)
