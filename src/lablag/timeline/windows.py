"""The one way to window: each channel's mean over bands of lag, built only at the steps asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.storage.stored import Stored
from lablag.timeline.batches import start_of
from lablag.timeline.steps import Sampling, covered
from lablag.timeline.table import RollingTable
lazy from lablag.timeline.band_means import fill_windows

_MOST_BATCHES = 10_000  # more than the results in any memory or horizon come from


@dataclass(frozen=True)
class LagSpec(Stored, type_id="lag-spec"):
    """The channels and lags that a model sees. Band i covers the lags from `edges[i]` up to `edges[i + 1]` periods."""

    edges: tuple[int, ...]
    channels: tuple[int, ...]  # one comes again for each long dead time that it has
    delays: tuple[int, ...] = ()  # periods that each channel's lags start from; none if empty
    bands: tuple[int, ...] = ()  # how many of each channel's newest bands are seen, the rest being 0; all if empty

    @property
    def reach(self) -> int:
        """How many periods its oldest band reaches back."""
        return self.edges[-1] + max(self.delays, default=0)

    @property
    def visible(self) -> Flags:
        """Which (bands, channels) a model may see, oldest band first."""
        return np.arange(len(self.edges) - 1)[::-1, None] < (self.bands or [len(self.edges)] * len(self.channels))

    @cached_property
    def table(self) -> tuple[Ints, Ints]:
        """The edges, oldest first, and a row for each column: its channel, its delay and how many bands are seen."""
        count = len(self.channels)
        bands = (self.delays and self.bands) or [len(self.edges)] * count
        columns = np.array([self.channels, self.delays or [0] * count, bands], np.int64)
        return np.array(self.edges[::-1], np.int64), columns.T.copy()


_NO_STEPS, _NO_LAGS = np.empty(0, np.int64), LagSpec((0, 1), ())


@dataclass
class StepTable(RollingTable, type_id="step-table"):
    """The recent steps, as models see them."""

    times: Times
    values: Floats  # (steps, channels), in single precision
    working: Flags  # most tags were working


@dataclass
class RefusedReadings(RollingTable, type_id="refused-readings"):
    """The steps at which some tag was out of range, and so was replaced by a stand-in."""

    times: Times
    values: Floats  # (steps, channels): as read and scaled, or NaN for a tag that was not replaced


@dataclass
class _Integrals(RollingTable):
    """Each channel's running integral at each step, from which the mean over any band of lag follows."""

    sums: Floats


@dataclass
class History(Stored, type_id="history", version=3):
    """The recent steps, from which windows are built.

    A step stands for the time since the one before it, so a lag is a duration and not a count of rows. A window that
    reaches into a gap, or back before the first step, sees the step that ended the gap. One that
    reaches back before its batch sees that batch's first step.
    """

    sampling: Sampling
    steps: StepTable
    origin: Floats  # the running integral at the oldest step kept
    starts: Times | None = None  # of the latest batches, if the process runs in batches
    refused: RefusedReadings | None = None  # kept for batches, whose true excursions may be out of range

    def __post_init__(self) -> None:
        self._integrals = _Integrals(0, self.origin[None].copy())  # they catch up when a window is asked for

    @classmethod
    def of(cls, sampling: Sampling, times: Times, values: Floats, working: Flags | bool = True) -> Self:
        """Start a history with these steps."""
        steps = StepTable(0, times[:0], values[:0].astype(np.float32), np.empty(0, bool))
        history = cls(sampling, steps, np.zeros(values.shape[1]))
        history.append(times, values, working)
        return history

    def __len__(self) -> int:
        return len(self.steps.times)

    @property
    def times(self) -> Times:
        return self.steps.times

    @property
    def channels(self) -> int:
        """How many channels a step has."""
        return len(self.origin)

    def append(self, times: Times, values: Floats, working: Flags | bool = True) -> slice:
        """Add steps after the newest, and give their places."""
        steps, rows = self.steps, self.steps.grow(len(times))
        steps.times[rows], steps.values[rows], steps.working[rows] = times, values, working
        return rows

    def begin_batches(self, starts: Times) -> None:
        """Take note of the first steps of more batches."""
        self.starts = starts if self.starts is None else np.append(self.starts, starts)[-_MOST_BATCHES:]

    def replace_starts(self, since: int, starts: Times) -> None:
        """Put these starts in the place of those from a time on."""
        if self.starts is not None:
            self.starts = np.append(self.starts[self.starts < since], starts)

    def keep_refused(self, times: Times, values: Floats) -> None:
        """Keep the readings (steps, channels) that were out of range at the newest steps. All others are NaN."""
        if (kept := ~np.isnan(values).all(axis=1)).any():
            if self.refused is None:
                self.refused = RefusedReadings(0, times[:0], values[:0].astype(np.float32))
            rows = self.refused.grow(int(kept.sum()))
            self.refused.times[rows], self.refused.values[rows] = times[kept], values[kept]

    def as_read(self, steps: Ints) -> Floats:
        """Give some steps' values, with any reading that was out of range in the place of its stand-in."""
        values = self.steps.values[steps]
        if refused := self.refused:
            _, rows, own = np.intersect1d(self.times[steps], refused.times, assume_unique=True, return_indices=True)
            values[rows] = np.where(np.isnan(refused.values[own]), values[rows], refused.values[own])
        return values

    def last_working(self, starts: Times) -> Times:
        """Give the last working step before each next one of these batches' starts, or its own start if later."""
        working = np.append(starts[0], self.times[self.steps.working])
        return np.maximum(working[working[1:].searchsorted(np.append(starts[1:], self.times[-1] + 1))], starts)

    def rewrite(self, rows: slice, channels: Flags, values: Floats) -> None:
        """Put other values in some channels of earlier steps."""
        self.steps.values[rows, channels] = values
        self._integrals.sums = self._integrals.sums[: max(rows.start, 1)]

    def forget_before(self, time: int) -> None:
        """Drop the steps that no window reaching back to `time` needs."""
        count = int(self.step_at(np.int64(time)))
        if count > 0:
            self.windows(_NO_STEPS, _NO_LAGS)
            self.steps.drop_oldest(count)
            self._integrals.drop_oldest(count)
            self.origin = self._integrals.sums[0].copy()
            if self.refused:
                self.refused.drop_oldest(int(self.refused.times.searchsorted(self.times[0])))

    def step_at(self, times: Times | np.int64) -> Ints:
        """Find the last step at or before each time, or -1."""
        return np.asarray(np.searchsorted(self.times, times, "right") - 1)

    def covers(self, sampled: Times) -> Flags:
        """Tell which samples were taken while the process was on record, and most of its tags were working."""
        return covered(sampled, self.times, self.sampling) & self.steps.working[self.step_at(sampled)]

    def windows(self, steps: Ints, lag_spec: LagSpec, ahead: Times | int | None = None) -> Floats:
        """Build windows (steps, bands, channels) in single precision. The last band is the step's own reading.

        With `ahead`, they are as they will be that much later if every channel holds the step's own reading.
        """
        times, integrals, (edges, columns) = self.steps.times, self._integrals, lag_spec.table
        if (done := len(integrals.sums)) < len(times):
            integrals.grow(len(times) - done)
        firsts = _NO_STEPS if self.starts is None else times.searchsorted(start_of(self.starts, times[steps]))
        ends = _NO_STEPS if ahead is None else times[steps] + ahead
        windows = np.empty((len(steps), len(edges) - 1, len(columns)), np.float32)
        history = times, self.steps.values, integrals.sums, done, self.sampling.period
        fill_windows(history, lag_spec.table, np.ascontiguousarray(steps), ends, firsts, windows)
        return windows

    def sample_windows(self, sampled: Times, span: int, lag_spec: LagSpec) -> Floats:
        """Build the window that each sample saw: at its time or, for a composite, averaged over the `span` before."""
        last = self.step_at(sampled)
        windows = self.windows(last, lag_spec)
        if span:
            for row, first in enumerate(np.minimum(self.step_at(sampled - span) + 1, last)):
                windows[row] = self.windows(np.arange(first, last[row] + 1), lag_spec).mean(axis=0, dtype=np.float64)
        return windows
