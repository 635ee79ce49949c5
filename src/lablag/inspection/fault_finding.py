"""Learn the input checks and the instrument monitor from a record, and find its faults with them.

This is all that `lablag inspect` needs Numba for. It runs in a second process, so nothing here may import pandas.
"""

import numpy as np

from lablag._utils.arrays import Flags, Ints
from lablag._utils.imports import as_if_not_installed
from lablag.inspection.fault_history import faults_in
from lablag.preprocessing.checks import InputChecks
from lablag.preprocessing.limits import TagLimits
from lablag.preprocessing.monitoring.monitor import LEARNED_CELLS, InstrumentMonitor, stretches
from lablag.timeline.clock import SECOND
from lablag.timeline.readings import Readings, Tag
from lablag.timeline.steps import Sampling


def find_faults(steps: Readings, sampling: Sampling, is_running: Flags | None) -> Ints:
    """Give each tag's `Fault` at each step (steps, tags). Without `is_running`, only single readings are checked."""
    limits = TagLimits.learn(steps, sampling, {}, {}, {})
    monitor = None if is_running is None else _learn_monitor(steps, limits, sampling.gap, is_running)
    return faults_in(steps, InputChecks.start(limits, sampling.gap), monitor)


def start_numba(*, monitored: bool = False) -> None:
    """Start Numba and load the kernels of the checks, and perhaps of the monitor, by using them on made-up steps."""
    counts = np.arange(10)
    steps = Readings(times=counts * SECOND, values=np.sin(counts)[:, None], tags=(Tag("wave"),))
    find_faults(steps, Sampling.of(steps.times), np.ones(len(steps), bool) if monitored else None)


def start_numba_alone() -> None:
    """Start Numba in a process that only finds faults, without the optional libraries that those kernels never use."""
    with as_if_not_installed("scipy", "cffi", "coverage", "yaml"):
        start_numba()


def _learn_monitor(steps: Readings, limits: TagLimits, gap: int, is_running: Flags) -> InstrumentMonitor | None:
    """Learn what is normal for some tags, from the whole record or, if that is long, from stretches of it."""
    if not (is_number := np.array([not tag.levels for tag in steps.tags])).any():
        return None
    rows: Ints = np.arange(len(steps))
    if steps.values.size > LEARNED_CELLS:
        rows = stretches(rows[is_running], LEARNED_CELLS // len(steps.tags))
    values = steps.values[rows]
    checked = InputChecks.start(limits, gap).push(steps.times[rows], values)
    return InstrumentMonitor.learn(values, checked, limits, is_number, is_running[rows])
