"""The one way to window: each channel's mean over bands of lag, built only at the steps asked for."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.storage.stored import Stored
from lablag.timeline.columns import Columns
from lablag.timeline.steps import Sampling, covered


@dataclass(frozen=True)
class LagSpec(Stored, type_id="lag-spec"):
    """What a model sees. Band i covers lags from `edges[i]` up to `edges[i + 1]` periods; edges start 0, 1."""

    edges: tuple[int, ...]
    channels: tuple[int, ...]
    delays: tuple[int, ...] = ()  # periods that each channel's lags start from; none if empty
    bands: tuple[int, ...] = ()  # how many of each channel's newest bands are seen, the rest being 0; all if empty

    @property
    def reach(self) -> int:
        return self.edges[-1] + max(self.delays, default=0)

    @property
    def visible(self) -> Flags:
        """(bands, channels), oldest band first."""
        return np.arange(len(self.edges) - 1)[::-1, None] < (self.bands or [len(self.edges)] * len(self.channels))


@dataclass
class History(Stored, type_id="history"):
    """Recent steps. A step stands for the time since the one before it, so a lag is a duration and not a row count.

    A window that reaches into a gap, or back before the first step, sees the step that ended the gap.
    """

    sampling: Sampling
    steps: Columns  # time, values (channels,), working: most tags were
    origin: Floats  # the running integral at the oldest step kept
    _integrals: Columns = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._integrals = Columns({"sum": self.origin[None][: len(self.steps)]})
        self._integrate()

    @classmethod
    def of(cls, sampling: Sampling, times: Times, values: Floats, working: Flags | bool = True) -> Self:
        steps = Columns({"time": times[:0], "values": values[:0].astype(np.float32), "working": np.empty(0, bool)})
        history = cls(sampling, steps, np.zeros(values.shape[1]))
        history.append(times, values, working)
        return history

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def times(self) -> Times:
        return self.steps["time"]

    @property
    def channels(self) -> int:
        return len(self.origin)

    def append(self, times: Times, values: Floats, working: Flags | bool = True) -> None:
        self.steps.append(len(times), {"time": times, "values": values, "working": working})
        self._integrate()

    def _integrate(self) -> None:
        """Sums run in step order, so they are the same to the last bit whatever the size of the blocks."""
        if not len(self):
            return
        if not len(self._integrals):
            self._integrals.append(1, {"sum": self.origin})
        done = len(self._integrals)
        areas = self.steps["values"][done - 1 :].astype(np.float64)
        areas[1:] *= ((self.times[done:] - self.times[done - 1 : -1]) / self.sampling.period)[:, None]
        areas[0] = self._integrals["sum"][-1]
        self._integrals.append(len(areas) - 1, {"sum": areas.cumsum(axis=0)[1:]})

    def forget_before(self, time: int) -> None:
        """Drop the steps that no window reaching back to `time` needs."""
        count = int(self.step_at(np.int64(time)))
        if count > 0:
            self.steps.drop_oldest(count)
            self._integrals.drop_oldest(count)
            self.origin = self._integrals["sum"][0].copy()

    def step_at(self, times: Times | np.int64) -> Ints:
        """The last step at or before each time, or -1."""
        return np.asarray(np.searchsorted(self.times, times, "right") - 1)

    def covers(self, sampled: Times) -> Flags:
        """Which samples were taken while the process was on record, and most of its tags working."""
        return covered(sampled, self.times, self.sampling) & self.steps["working"][self.step_at(sampled)]

    def windows(self, steps: Ints, lag_spec: LagSpec) -> Floats:
        """(steps, bands, channels) in single precision, oldest band first. The last is the step's own reading."""
        times, channels = self.times[steps], np.array(lag_spec.channels)
        if not lag_spec.delays:
            return self._band_means(times, lag_spec.edges, channels)
        windows = np.empty((len(steps), len(lag_spec.edges) - 1, len(channels)), np.float32)
        for delay in set(lag_spec.delays):
            group = np.equal(lag_spec.delays, delay)
            windows[..., group] = self._band_means(
                times - delay * self.sampling.period, lag_spec.edges, channels[group]
            )
        return windows * lag_spec.visible

    def _band_means(self, times: Times, edges: tuple[int, ...], channels: Ints) -> Floats:
        lags = np.array(edges[::-1])
        bounds = times[:, None] - lags * self.sampling.period
        covering = self.times.searchsorted(bounds)
        cells = covering if len(channels) == self.channels else (covering[..., None], channels)
        values, overshoot = self.steps["values"][cells], (self.times[covering] - bounds) / self.sampling.period
        sums = self._integrals["sum"][cells] - values * overshoot[..., None]
        values[:, -2] = values[:, -1]
        values[:, :-2] = (sums[:, 1:-1] - sums[:, :-2]) / (lags[:-2] - lags[1:-1])[:, None]
        return values[:, :-1]

    def sample_windows(self, sampled: Times, span: int, lag_spec: LagSpec) -> Floats:
        """The process as each sample saw it: at its time or, for a composite, averaged over the `span` before."""
        last = self.step_at(sampled)
        windows = self.windows(last, lag_spec)
        if span:
            for row, first in enumerate(np.minimum(self.step_at(sampled - span) + 1, last)):
                windows[row] = self.windows(np.arange(first, last[row] + 1), lag_spec).mean(axis=0, dtype=np.float64)
        return windows
