"""Find the tags that repeat another tag, exactly or in other units. Two instruments at one place are no such pair."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from lablag._utils.arrays import Floats, evenly
from lablag._utils.threads import thread_map
from lablag.timeline.readings import Readings

_SLICES = 256  # of the record
_ALIKE, _MOST_CANDIDATES = 0.9, 3  # the least correlation of two tags' means in those slices
_SHARED = 0.9  # of a duplicate's readings, at which its original has one too
_FEWEST = 20  # changes or values; two pumps or set points may have moved together a few times
_FIRST_LOOK, _AT_ONCE = 1000, 500_000  # rows
_WORTH_THREADS = 100_000  # rows
_BEND = 1e-3  # of a standard deviation, beyond rounding


class Duplicate(NamedTuple):
    """The tag that another repeats, which reads `gain` times this one plus `offset`."""

    original: str
    gain: float = 1.0
    offset: float = 0.0

    @property
    def words(self) -> str:
        """What it is, for a message."""
        return f"a copy of {self.original!r}{' in other units' * ((self.gain, self.offset) != (1, 0))}"


def find_duplicates(readings: Readings, names: Sequence[str], preferred: Collection[str] = ()) -> dict[str, Duplicate]:
    """Find the duplicates among the named tags, which must vary.

    Of tags that repeat each other, the original is one that is `preferred`, then the fullest, and then the first.
    """
    places = {name: place for place, name in enumerate(readings.names)}
    columns = {name: readings.values[:, places[name]] for name in names}
    counts = {name: np.count_nonzero(~np.isnan(column)) for name, column in columns.items()}
    originals: list[str] = []
    outlines, found = np.empty((len(names), min(_SLICES, len(readings))), np.float32), {}
    ranked = sorted(names, key=lambda name: (name not in preferred, -counts[name]))
    drawn = thread_map(_outline, [columns[name] for name in ranked], worthwhile=len(readings) > _WORTH_THREADS)
    for name, outline in zip(ranked, drawn, strict=True):
        outlines[len(originals)] = outline
        likeness, levels = np.abs(outlines[: len(originals)] @ outline), readings.tags[places[name]].levels
        alike = np.flatnonzero(likeness > _ALIKE)
        for other in (originals[at] for at in alike[np.argsort(-likeness[alike])[:_MOST_CANDIDATES]]):
            is_same_kind = readings.tags[places[other]].levels == levels
            if is_same_kind and (line := _conversion(columns[other], columns[name])):
                found[name] = Duplicate(other, *line)
                break
        else:
            originals.append(name)
    return {name: found[name] for name in names if name in found}


def _outline(column: Floats) -> Floats:
    """Give a tag's means in equal slices of the record, centred and of length 1, which no change of unit alters."""
    present, slices = ~np.isnan(column), min(_SLICES, len(column))
    starts = np.arange(slices) * len(column) // slices
    sums = np.add.reduceat(np.where(present, column, 0), starts, dtype=float)
    counts = np.diff(starts, append=len(column)) - np.diff(
        np.flatnonzero(~present).searchsorted([*starts, len(column)])
    )
    means = (sums - counts * sums.sum() / counts.sum()) / counts.clip(1)
    means /= np.abs(means).max() or 1
    return (means / (np.linalg.norm(means) or 1)).astype(np.float32)


def _conversion(original: Floats, copy: Floats) -> tuple[float, float] | None:
    """Give the gain and offset that turn one tag into another, or None if the second has readings of its own."""
    some = evenly(len(copy), _FIRST_LOOK)
    some = some[~np.isnan(original[some] + copy[some])]
    if not _keep_order(original[some], copy[some]):  # this clears nearly every pair, without a pass over all rows
        return None
    present = ~np.isnan(copy)
    shared = present & ~np.isnan(original)
    if np.count_nonzero(shared) < max(_SHARED * np.count_nonzero(present), _FEWEST):
        return None
    x, y = original[shared], copy[shared]
    if np.array_equal(x, y):
        return (1.0, 0.0) if np.count_nonzero(np.diff(x)) >= _FEWEST else None
    x, y = x[rows := evenly(len(x), _AT_ONCE)].astype(float), y[rows].astype(float)
    x_gaps, y_gaps = np.diff(np.unique(x)), np.diff(np.unique(y))
    if min(len(x_gaps), len(y_gaps)) < _FEWEST or not _keep_order(x, y):
        return None
    gain = float(np.mean((x - x.mean()) * (y - y.mean())) / x.var())
    rounding, offset = (abs(gain) * x_gaps.min() + y_gaps.min()) / 2, float(y.mean() - gain * x.mean())
    if np.std(y - gain * x) > rounding + _BEND * y.std():
        return None
    is_same_unit = np.abs(y - x).max() <= 1.01 * rounding + _BEND * y.std()
    return (1.0, 0.0) if is_same_unit else (gain, offset)


def _keep_order(x: Floats, y: Floats) -> bool:
    """Tell whether one tag never falls, or never rises, as another rises.

    A conversion keeps that order however it is rounded, and the least noise of a second instrument breaks it.
    """
    return any((np.diff(own[np.lexsort((own, x))]) >= 0).all() for own in (y, -y))
