"""Run the input checks and the instrument monitor over a record, and sum up each tag's faults with their periods."""

from typing import Any, NamedTuple

import numpy as np

from lablag._utils.arrays import Ints, Times
from lablag.preprocessing.checks import InputChecks
from lablag.preprocessing.faults import Fault
from lablag.preprocessing.monitoring.monitor import InstrumentMonitor
from lablag.timeline.clock import format_time
from lablag.timeline.readings import Readings

_CELLS_AT_ONCE = 100_000
_MOST_PERIODS = 10  # of one tag


class TagFaults(NamedTuple):
    """One tag's steps with each kind of fault, and its longest periods at fault, as JSON. A jump counts once."""

    counts: dict[str, int]
    periods: list[dict[str, Any]]


def faults_in(steps: Readings, checks: InputChecks, monitor: InstrumentMonitor | None) -> Ints:
    """Give each tag's `Fault` at each step (steps, tags). The checks and the monitor move on to the end."""
    faults, size = np.empty(steps.values.shape, np.int8, "F"), _CELLS_AT_ONCE // len(steps.tags) + 1
    for rows in (slice(start, start + size) for start in range(0, len(steps), size)):
        checked = checks.push(steps.times[rows], values := steps.values[rows])
        if monitor:
            monitor.push(values, checked, np.empty(values.shape))
        faults[rows] = checked.faults
    return faults


def without_skipped_steps(faults: Ints) -> Ints:
    """Clear one tag's faults where `skip` took it out of service, and the jump with which it came back."""
    if not (skipped := faults == Fault.OUT_OF_SERVICE).any():
        return faults
    before_jump = np.maximum.accumulate(np.where(faults == Fault.JUMPED, 0, np.arange(len(faults))))
    return np.where(skipped[before_jump], 0, faults)


def summed_up(faults: Ints, times: Times, zone: str | None) -> TagFaults:
    """Sum up one tag's faults at each step. Only a sound reading ends a period, and spikes have none."""
    if not faults.any():
        return TagFaults({}, [])
    counts, periods, sound_so_far = {}, [], np.cumsum(faults == 0)
    for fault in map(Fault, np.flatnonzero(np.bincount(faults)).tolist()):
        if fault in (Fault.NONE, Fault.OUTSIDE_THE_TRAINING_REGION):  # a suspect that was never named is no fault
            continue
        rows = np.flatnonzero(faults == fault)
        starts = np.flatnonzero(np.diff(sound_so_far[rows], prepend=-1))
        lengths = np.ones_like(starts) if fault == Fault.JUMPED else np.diff(starts, append=len(rows))
        counts[fault.words] = int(lengths.sum())
        for at in np.argsort(-lengths, kind="stable")[: _MOST_PERIODS * (fault != Fault.SPIKING)]:
            periods.append((rows[starts[at]], rows[starts[at] + lengths[at] - 1], int(lengths[at]), fault.words))
    longest = sorted(sorted(periods, key=lambda period: -period[2])[:_MOST_PERIODS])
    described = [
        {"fault": words, "start": format_time(times[first], zone), "end": format_time(times[last], zone), "steps": size}
        for first, last, size, words in longest
    ]
    return TagFaults(counts, described)
