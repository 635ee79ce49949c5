"""The functions of a formula that remember earlier steps: a dead time, a filter of first order, and a total."""

from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.storage.stored import Stored
from lablag.timeline.clock import HOUR, SECOND

_JITTER = SECOND // 2  # a stamp that is early by less still counts as on time


@dataclass(frozen=True)
class EarlierValues(Stored, type_id="earlier-values"):
    """What one such function keeps from a block of steps for the next."""

    times: Times = field(default_factory=lambda: np.empty(0, np.int64))
    values: Floats = field(default_factory=lambda: np.empty(0))


def lagged(times: Times, values: Floats, duration: int, gap: int, kept: EarlierValues) -> tuple[Floats, EarlierValues]:
    """Give a series as it was `duration` earlier, or NaN if that was in a gap or before the record.

    As in a window, a step stands for the time since the one before it.
    """
    known, series = np.concatenate([kept.times, times]), np.concatenate([kept.values, values])
    places = known.searchsorted(times - duration - min(duration // 1000, _JITTER))
    first = places.max(initial=0)
    return np.where(known[places] - times + duration > gap, np.nan, series[places]), EarlierValues(
        known[first:], series[first:]
    )


def filtered(times: Times, values: Floats, duration: int, kept: EarlierValues) -> tuple[Floats, EarlierValues]:
    """Pass a series through a filter with this time constant. It starts at its first value, and skips missing ones."""
    present, output = np.isfinite(values), np.full(len(values), np.nan)
    known, series = np.concatenate([kept.times, times[present]]), np.concatenate([kept.values, values[present]])
    if not present.any():
        return output, kept
    moves = zip((-np.expm1(-np.diff(known) / duration)).tolist(), series[1:].tolist(), strict=True)
    states = np.array([*accumulate(moves, lambda old, move: old + move[0] * (move[1] - old), initial=series[0])])
    output[present] = states[len(kept.times) :]
    return output, EarlierValues(known[-1:], states[-1:])


def totalled(
    times: Times, values: Floats, is_first: Flags, elapsed: Ints, kept: EarlierValues
) -> tuple[Floats, EarlierValues]:
    """Integrate a series in hours, from zero at each step that `is_first`. A missing value adds nothing."""
    areas = np.nan_to_num(values) * (elapsed / HOUR)
    # Each batch is summed in step order, so that the size of a block changes no bit of its totals.
    runs = np.split(np.append(kept.values.sum(), areas), np.flatnonzero(is_first) + 1)
    totals = np.concatenate([run.cumsum() for run in runs])[1:]
    return totals, EarlierValues(times[-1:], totals[-1:])
