"""Reduce a long series to the few points that a chart can show, without losing a spike or bridging a gap."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from lablag._utils.arrays import Floats, Ints, Times
from lablag._utils.errors import InputError
from lablag.exploration.moments import Moment, to_nanoseconds
from lablag.timeline.clock import to_index
from lablag.timeline.steps import Sampling

_MOST_PAUSES = 5000  # that the usual one is judged from
_IRREGULAR = 0.25  # of the pauses, if so many are far from the usual one
_LONGEST_REST = 5  # of a sparse tag, in its own gaps


class TrendLine(NamedTuple):
    """A series without its missing values, and the rows after which its line breaks."""

    times: Times
    values: Floats
    breaks: Ints

    @classmethod
    def of(cls, times: Times, values: Floats) -> TrendLine:
        """Make the line of one column of a record."""
        own, values = present(times, values)
        return cls(own, values, _breaks_in(own, times))


def thin(
    series: "pd.Series[float]", points: int, since: Moment | None = None, until: Moment | None = None
) -> "pd.Series[float]":
    """Keep only as much of a series as a chart of it can show.

    Parameters
    ----------
    series : pandas.Series
        Numbers, indexed by time, oldest first.
    points : int
        About the most rows to give. A series with no more keeps all its values.
    since, until : pandas.Timestamp, str or int, optional
        The span to show, as times, ISO 8601 text, or milliseconds since 1970.

    Returns
    -------
    pandas.Series
        The lowest and the highest value in each short stretch, at their own times, and one value beyond each end of the
        span. A row of NaN marks where a line should break, at a gap or a long run of missing values.

    Examples
    --------
    >>> import lablag, pandas as pd
    >>> flow = pd.Series(1.0, pd.date_range("2025-01-01", periods=100_000, freq="min"))
    >>> flow["2025-02-01 12:34"] = 9.0
    >>> few = lablag.thin(flow, 200)
    >>> len(few) <= 200, few.idxmax()
    (True, Timestamp('2025-02-01 12:34:00'))
    """
    index = series.index
    if not isinstance(index, pd.DatetimeIndex) or not index.is_monotonic_increasing:
        raise InputError("Only a series that is indexed by time, oldest first, can be thinned. Sort it by its times.")
    span = to_nanoseconds(since, index.tz), to_nanoseconds(until, index.tz)
    line = TrendLine.of(index.as_unit("ns").to_numpy("int64"), series.to_numpy(float, na_value=np.nan))
    times, values = thinned(line, points, *span)
    kept = to_index(times, "UTC" if index.tz else None).rename(index.name)
    return pd.Series(values, kept.tz_convert(index.tz) if index.tz else kept, name=series.name)


def thinned(line: TrendLine, points: int, since: int | None, until: int | None) -> tuple[Times, Floats]:
    """Do the work of `thin` on a line."""
    if points < 2:
        raise InputError(f"A line needs at least 2 points, not {points}. Ask for more.")
    if since is not None and until is not None and since > until:
        raise InputError("The span ends before it starts. Give the earlier time as `since`.")
    own, values, breaks = line
    first = 0 if since is None else int(own.searchsorted(since))
    stop = len(own) if until is None else int(own.searchsorted(until, "right"))
    low, high = max(first - 1, 0), min(stop + 1, len(own))
    breaks = breaks[(low <= breaks) & (breaks < high - 1)]
    if stop - first <= points:
        rows = np.arange(low, high)
    else:
        width = int(own[stop - 1] - own[first]) // (buckets := points // 2) + 1
        edges = own[:stop].searchsorted(own[first] + width * np.arange(buckets + 1))
        # A break inside a bucket could not be seen, but one that leads to a reading beyond the span must stay.
        breaks = breaks[(own[breaks + 1] - own[breaks] > width) | (breaks < first) | (breaks >= stop - 1)]
        extremes = _extremes(values, np.unique(edges.clip(first)))
        rows = np.unique(np.concatenate([[low, first, stop - 1, high - 1], extremes, breaks, breaks + 1]))
    places, middles = rows.searchsorted(breaks, "right"), own[breaks] + (own[breaks + 1] - own[breaks]) // 2
    return np.insert(own[rows], places, middles), np.insert(values[rows].astype(float), places, np.nan)


def present(times: Times, values: Floats) -> tuple[Times, Floats]:
    """Give the times and values of only those rows that have a reading."""
    known = ~np.isnan(values)
    return (times, values) if known.all() else (times[known], values[known])


def _breaks_in(own: Times, record: Times) -> Ints:
    """Find the readings after which a tag is unknown for long, given its `own` times and those of the whole record.

    A tag with irregular stamps, or with few, may be stored only when it changes, so it may rest far longer.
    """
    if len(own) < 2:
        return np.empty(0, np.int64)
    pauses = np.diff(own)
    some = pauses[:: len(pauses) // _MOST_PAUSES + 1]
    usual = Sampling.of(np.cumsum(np.append(0, some)))
    is_irregular = (np.abs(some - usual.period) > usual.period // 2).mean() > _IRREGULAR
    gap = max(usual.gap, 2 * np.quantile(some, 0.99, method="lower") * is_irregular)
    long = np.flatnonzero(pauses > gap)
    if 2 * len(own) > len(record):
        return long
    stops = own.searchsorted(record[:-1][np.diff(record) > gap], "right") - 1
    return long[(pauses[long] > _LONGEST_REST * gap) | np.isin(long, stops)]


def _extremes(values: Floats, edges: Ints) -> Ints:
    """Find the rows of the lowest and the highest value between each edge and the next."""
    buckets = ((start, values[start:stop]) for start, stop in pairwise(edges.tolist()))
    return np.array([(start + one.argmin(), start + one.argmax()) for start, one in buckets]).ravel()
