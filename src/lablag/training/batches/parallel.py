"""Lay the batches of parallel units before a sensor's own, so that one model learns from them all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lablag.preprocessing.preparation import TrainingData
from lablag.timeline.batches import BatchClock
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Sampling


def with_parallel_batches(
    steps: Readings, results: dict[str, LabResults], lanes: Sequence[TrainingData], column: str, until: int
) -> tuple[Readings, dict[str, LabResults]]:
    """Put the other lanes' batches end to end before the first step, with their results.

    Only batches that had ended by `until` are taken, and only results that had been reported by then.
    """
    if not lanes:
        return steps, results
    sampling, ended = Sampling.of(steps.times), []
    for lane in lanes:
        own = lane.steps
        batches = BatchClock.of(own, column, sampling.period).push(own.times, own.values)[0]
        rows = np.flatnonzero(batches.is_running)
        for batch in np.split(rows, np.flatnonzero(batches.is_first[rows]))[1:]:
            if own.times[batch[-1]] + sampling.gap < until:
                ended.append((own.times[batch], own.values[batch], lane))
    times, values, results = [steps.times], [steps.values], dict(results)
    for own_times, own_values, lane in sorted(ended, key=lambda batch: -batch[0][-1]):
        shift = times[-1][0] - sampling.period - own_times[-1]
        times.append(own_times + shift)
        values.append(own_values)
        for name, events in lane.results.items():
            known = events.standing_at(until)
            known = known[(known.sampled >= own_times[0]) & (known.sampled < own_times[-1] + sampling.period)]
            results[name] = results[name].followed_by(known.shifted(shift))
    together = replace(steps, times=np.concatenate(times[::-1]), values=np.concatenate(values[::-1]))
    return together, {name: one.in_report_order() for name, one in results.items()}
