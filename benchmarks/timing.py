"""Time calls and whole processes, in turns, and print the figures as Markdown.

Nothing heavy is imported here, because a child process starts with its parent's memory counted in its peak.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple

type Figures = dict[str, float]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float  # at the peak
    output: str

    def figures(self) -> Figures:
        return {"seconds": self.seconds, "gigabytes": self.gigabytes}


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def best_of(work: Callable[[], object], repeats: int = 6) -> float:
    return min(seconds(work) for _ in range(repeats))


def caches_in(folder: Path | str) -> dict[str, str]:
    """The variables that keep compiled code in a folder. The first run with a new folder is cold."""
    return {"JAX_COMPILATION_CACHE_DIR": f"{folder}/jax", "NUMBA_CACHE_DIR": f"{folder}/numba"}


def run_python(*words: str | Path, folder: Path | str | None = None, variables: Mapping[str, str] = {}) -> Cost:
    """Run Python to its end. If it fails, stop with what it said."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, command = time.perf_counter(), [sys.executable, *words]
        with subprocess.Popen(command, cwd=folder, env=os.environ | variables, stdout=output, stderr=errors) as child:
            _, status, used = os.wait4(child.pid, 0)
            taken = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"`python {' '.join(map(str, words))}` failed with status {status}:\n{errors.read()}")
        return Cost(taken, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9, output.read())


def in_turns(trials: Mapping[str, Callable[[], Figures]], repeats: int, budget: float) -> dict[str, Figures]:
    """Run the trials in turn, so that a slow minute falls on all alike, and give the median of each figure.

    A trial is not repeated once it has taken `budget` seconds in all.
    """
    found, spent = {name: [] for name in trials}, dict.fromkeys(trials, 0.0)
    for _ in range(repeats):
        for name, trial in trials.items():
            if spent[name] <= budget:
                start = time.perf_counter()
                found[name].append(trial())
                spent[name] += time.perf_counter() - start
    return {name: {key: median(run[key] for run in runs) for key in runs[0]} for name, runs in found.items()}


def duration(taken: float | None) -> str:
    """Seconds to about three digits, in the unit that suits them."""
    if taken is None:
        return ""
    scale, unit = (1, "s") if taken >= 0.1 else (1e3, "ms") if taken >= 1e-3 else (1e6, "µs")
    value = scale * taken
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def time_and_memory(figures: Figures | None) -> str:
    return f"{duration(figures['seconds'])}, {figures['gigabytes']:.2f} GB" if figures else ""


def print_row(cells: Iterable[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles: str) -> None:
    """Start a Markdown table with one column of names, and then figures."""
    print()
    print_row(titles)
    print("|---|" + "---:|" * (len(titles) - 1))
