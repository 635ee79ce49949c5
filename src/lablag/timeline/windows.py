"""The one way to window: each channel's mean over bands of lag, built only at the steps asked for."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from lablag.arrays import Floats, Ints, Times
from lablag.stored import Stored
from lablag.timeline.columns import Columns
from lablag.timeline.steps import Pace


@dataclass(frozen=True)
class View(Stored):
    """What a model sees. Band i covers lags from `edges[i]` up to `edges[i + 1]` periods; edges start 0, 1."""

    edges: tuple[int, ...]
    channels: tuple[int, ...]


@dataclass
class History(Stored):
    """Recent steps. A step stands for the time since the one before it, so a lag is a duration and not a row count.

    A window that reaches into a gap, or back before the first step, sees the step that ended the gap.
    """

    pace: Pace
    steps: Columns  # time, values (channels,)
    origin: Floats  # the running integral at the oldest step kept
    _integrals: Columns = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._integrals = Columns({"sum": self.origin[None][: len(self.steps)]})
        self._integrate()

    @classmethod
    def empty(cls, pace: Pace, channels: int) -> Self:
        steps = Columns({"time": np.empty(0, np.int64), "values": np.empty((0, channels), np.float32)})
        return cls(pace, steps, np.zeros(channels))

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def times(self) -> Times:
        return self.steps["time"]

    @property
    def channels(self) -> int:
        return len(self.origin)

    def append(self, times: Times, values: Floats) -> None:
        self.steps.append(len(times), {"time": times, "values": values})
        self._integrate()

    def _integrate(self) -> None:
        """Sums run in step order, so they are the same to the last bit whatever the size of the blocks."""
        if not len(self):
            return
        if not len(self._integrals):
            self._integrals.append(1, {"sum": self.origin})
        done = len(self._integrals)
        areas = self.steps["values"][done - 1 :].astype(np.float64)
        areas[1:] *= ((self.times[done:] - self.times[done - 1 : -1]) / self.pace.period)[:, None]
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

    def windows(self, steps: Ints, view: View) -> Floats:
        """(steps, bands, channels) in single precision, oldest band first. The last is the step's own reading."""
        values, period = self.steps["values"], self.pace.period
        channels = slice(None) if len(view.channels) == values.shape[1] else list(view.channels)
        edges = np.array(view.edges[:0:-1])
        bounds = self.times[steps, None] - edges * period
        covering = np.searchsorted(self.times, bounds)
        overshoot = (self.times[covering] - bounds) / period
        sums = self._integrals["sum"][covering][..., channels] - values[covering][..., channels] * overshoot[..., None]
        windows = np.empty((len(steps), len(edges), len(view.channels)), np.float32)
        windows[:, :-1] = (sums[:, 1:] - sums[:, :-1]) / (edges[:-1] - edges[1:])[:, None]
        windows[:, -1] = values[steps][:, channels]
        return windows

    def sample_windows(self, sampled: Times, span: int, view: View) -> Floats:
        """The process as each sample saw it: at its time or, for a composite, averaged over the `span` before."""
        last = self.step_at(sampled)
        windows = self.windows(last, view)
        if span:
            for row, first in enumerate(np.minimum(self.step_at(sampled - span) + 1, last)):
                windows[row] = self.windows(np.arange(first, last[row] + 1), view).mean(axis=0, dtype=np.float64)
        return windows
