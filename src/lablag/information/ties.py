"""Keep the rounding, clipping and holding of a historian's readings from passing for information."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from lablag._utils.arrays import Flags, Floats
from lablag._utils.compiled import kernel
from lablag.information.axis import SortedAxis
from lablag.information.variables import Variable

_JITTER = 1e-9  # standard deviations
_JITTER_OF_TIES = 1e-5  # a million equal values must land far enough apart that rounding ties no two distances
_BINS = 16
_LEAST_WIDTH = 2.0  # standard deviations; a normal column's is 3.3, and a log-normal one's 1.5 at a sigma of 1
_CLIP_DEVIATIONS = 1e3  # beyond this the jitter would be lost in rounding
_HEAVIEST_TAILS = 1.5  # a standard deviation beyond this many times the central 80% is the work of a few outliers
_CHANCE = 0.01  # that independent rows would show one run that counts as held


@lru_cache(maxsize=16)
def _noise(count: int, stream: int) -> Floats:
    """Give uniform noise between -0.5 and 0.5, which is always the same for one `stream`."""
    return np.random.default_rng([stream, 7919]).random(count) - 0.5


def scale_of(values: Floats) -> tuple[float, float]:
    """Give the median and a standard deviation that outliers cannot inflate, which is 0 for a constant."""
    return _scale_of_sorted(np.sort(values))


def standard_axis(values: Floats, stream: int) -> SortedAxis | None:
    """Standardise a column and break its ties with the noise of `stream`, or give None if it is constant.

    The estimators take the density to be even within a neighbourhood. That fails where a long tail or a distant mode
    sets the scale, and crowds most rows into a small part of it. Such a column is replaced by its normal scores,
    which hold the same information.
    """
    standard = np.sort(values)
    if _is_crowded(standard):
        _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
        scores = ndtri((counts.cumsum() - counts / 2) / len(values))
        values, standard = scores[level], scores.repeat(counts)
    return SortedAxis.of(standard) if _standardise(values, _noise(len(values), stream), standard) else None


@kernel
def _is_crowded(ordered: Floats) -> bool:
    """Tell whether a long tail or a distant mode crowds most of a sorted column into a small part of its scale.

    The measure is the width that it would have if it were everywhere as dense as it typically is between quantiles.
    """
    logs, bins = 0.0, 0
    for at in range(1, _BINS - 1):
        width = ordered[len(ordered) * (at + 1) // _BINS] - ordered[len(ordered) * at // _BINS]
        if width > 0:
            logs, bins = logs + np.log(width), bins + 1
    return bins > 0 and np.exp(logs / bins) * (bins + 2) < _LEAST_WIDTH * _scale_of_sorted(ordered)[1]


@kernel
def _scale_of_sorted(ordered: Floats) -> tuple[float, float]:
    """Give the median and standard deviation of sorted values, the latter capped by their central 80%."""
    count = len(ordered)
    centre, central = ordered[count // 2], ordered[count * 9 // 10] - ordered[count // 10]
    unit, total, squares = max(ordered[-1] - centre, centre - ordered[0], 1e-300), 0.0, 0.0
    for value in ordered:
        departure = (value - centre) * (1 / unit)
        total, squares = total + departure, squares + departure * departure
    deviation = unit * max(squares / count - (total / count) ** 2, 0.0) ** 0.5
    return centre, min(deviation, _HEAVIEST_TAILS * central) if central else deviation


@kernel
def _standardise(values: Floats, noise: Floats, out: Floats) -> bool:
    """Write the standardised and jittered values into `out`, and tell whether they vary.

    `out` must come in holding the sorted values.
    """
    centre, scale = _scale_of_sorted(out)
    ties = 0
    for row in range(1, len(out)):
        ties += out[row] == out[row - 1]
    jitter = _JITTER_OF_TIES if ties else _JITTER
    for row in range(len(values) if scale else 0):
        out[row] = min(max((values[row] - centre) / scale, -_CLIP_DEVIATIONS), _CLIP_DEVIATIONS) + jitter * noise[row]
    return scale > 0


def dithered(values: Floats, stream: int) -> Floats:
    """Undo rounding by spreading each repeated value evenly over the step to the nearest other one."""
    levels, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) < 2:
        return values
    steps = np.diff(levels, prepend=-np.inf, append=np.inf)
    return values + (np.minimum(steps[1:], steps[:-1]) * (counts > 1))[level] * _noise(len(values), stream)


def held_rows(variable: Variable) -> Flags:
    """Mark the rows in which a column only repeats the row before, in a run too long for chance."""
    held = np.zeros(len(variable), bool)
    for values in variable.columns:
        if not (repeats := values[1:] == values[:-1]).any():
            continue
        starts = np.flatnonzero(np.concatenate([[True], ~repeats]))
        lengths, level = np.diff(starts, append=len(values)), np.unique(values[starts], return_inverse=True)[1]
        elsewhere = (np.bincount(level, lengths)[level] - lengths) / np.maximum(len(values) - lengths, 1)
        # If many rows repeat and values seldom recur, even a pair is a hold.
        chance = np.where(repeats.mean() > 10 * (elsewhere.mean() + 1 / len(values)), 0, len(values))
        suspect = chance * np.maximum(elsewhere, 1 / len(values)) ** (lengths - 1) < _CHANCE
        held[1:] |= repeats & np.repeat(suspect & (len(starts) > 1), lengths)[1:]
    return held


def shared_holds(x: Variable, y: Variable, y_held: Flags) -> Flags | None:
    """Mark the held rows to leave out if both variables hold their values, and otherwise give None.

    Copies of a row would be its neighbours. The rows are those of one variable alone, so leaving them out cannot make
    independent variables dependent.
    """
    if not np.count_nonzero(y_held) or not (x_held := held_rows(x)).any():
        return None
    return min((held for one, held in ((x, x_held), (y, y_held)) if one.numbers), key=np.count_nonzero, default=None)
