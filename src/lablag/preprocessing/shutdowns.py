"""Find the shutdowns in a record, so that what is normal for a tag is learned from the plant while it ran."""

import numpy as np

from lablag._utils.arrays import Flags, Floats, Times, evenly, runs_of
from lablag.timeline.readings import Readings

_WITNESSES = 100  # tags
_FAR, _LEAST_FALL, _COLLAPSE = 6.0, 0.2, 0.75  # in robust standard deviations; then in shares of the usual level
_MANY = 0.3  # of the tags
_SHORTEST = 5  # steps
_STILL_SAMPLED = 0.3  # of the lab's usual rate


def find_shutdowns(readings: Readings, sampled: Times | None = None) -> list[slice]:
    """Find the runs of rows in which many tags stand far below their usual level together, with their ramps.

    A run in which the lab went on taking the samples `sampled` is a mode of operation, unless most of the tags that
    fell lost three quarters of their level.
    """
    fallen, collapsed, witnesses = _count_fallen(readings)
    many = max(2, _MANY * witnesses)
    shutdowns = []
    for rows in runs_of(fallen >= max(2, many / 3)):
        if (deep := fallen[rows] >= many).sum() < _SHORTEST:
            continue
        if sampled is not None and 2 * collapsed[rows][deep].sum() < fallen[rows][deep].sum():
            steps = np.searchsorted(readings.times, sampled)
            during = ((rows.start <= steps) & (steps < rows.stop)).sum() / (rows.stop - rows.start)
            if during > _STILL_SAMPLED * len(sampled) / len(readings):
                continue
        shutdowns.append(rows)
    return shutdowns


def running(readings: Readings, sampled: Times) -> Flags:
    """Flag the rows that lie outside every shutdown."""
    rows = np.ones(len(readings), bool)
    for shutdown in find_shutdowns(readings, sampled):
        rows[shutdown] = False
    return rows if 2 * rows.sum() > len(rows) else np.ones(len(rows), bool)


def _count_fallen(readings: Readings) -> tuple[Floats, Floats, int]:
    """Count, on each row, the tags that have fallen and those that have collapsed; and count the tags watched."""
    counts, witnesses = np.zeros((2, len(readings)), np.float32), 0
    numeric = [column for column, tag in enumerate(readings.tags) if not tag.levels]
    for column in (readings.values[:, numeric[at]] for at in evenly(len(numeric), _WITNESSES)):
        rows = np.flatnonzero(~np.isnan(column))
        if len(rows) < 2 * _SHORTEST:
            continue
        usual = np.median(some := column[rows[evenly(len(rows), 10_000)]])
        if deviation := 1.4826 * np.median(np.abs(some - usual)):
            witnesses += 1
            fall = usual - column[rows]
            if (fallen := fall > max(_FAR * deviation, _LEAST_FALL * abs(usual))).any():
                flags = np.stack([fallen, fallen & (fall > _COLLAPSE * abs(usual))])
                counts[:, rows[0] :] += flags.repeat(np.diff(rows, append=len(column)), axis=1)  # held until the next
    return counts[0], counts[1], witnesses
