"""Let the lab decide between a suspect tag's readings and what sensor validation put in their place.

No check on the tags alone can tell a failing instrument from every true move, such as a new ratio of steam to feed. So
each episode of overridden readings is a trial. If its first results fit the readings clearly better, those are restored
and used for the rest of the episode.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.engine.estimator import TargetEstimator
from lablag.engine.trust.outliers import is_absurd
from lablag.preprocessing.prepared import PreparedSteps
from lablag.storage.stored import Stored
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.windows import History

_EPISODE_ENDS = 50  # steps without an override
_MOST_RESULTS, _MOST_STEPS = 8, 10_000  # of a trial
_LEAST_SENSITIVITY = 0.02  # of the target's standard deviation; a tag with less cannot be tried
_EVIDENCE, _CLEARLY_BETTER = 9.0, 0.75  # a fall in the squared errors: in variances of the estimate, and as a share


@dataclass
class OverrideTrials(Stored, type_id="override-trials"):
    """The state of each channel's latest episode, and the readings that were overridden in the trials still open."""

    began: Times  # (channels,): of the open trial, or LONG_AGO
    steps_since: Ints  # the last override
    is_overruled: Flags
    times: Times  # of each reading that is kept
    channels: Ints
    readings: Floats

    @classmethod
    def start(cls, channels: int) -> Self:
        """Give the state before any override."""
        idle = np.full(channels, LONG_AGO), np.full(channels, _EPISODE_ENDS), np.zeros(channels, bool)
        return cls(*idle, np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))

    @property
    def is_open(self) -> Flags:
        """Which channels are on trial."""
        return self.began > LONG_AGO

    @property
    def is_idle(self) -> bool:
        """Whether no channel is on trial."""
        return max(self.began.tolist()) <= LONG_AGO

    def pass_steps(self, count: int) -> None:
        """Count steps without an override."""
        if min(self.steps_since.tolist()) < _EPISODE_ENDS:
            self.steps_since = np.minimum(self.steps_since + count, _EPISODE_ENDS)

    def onsets(self, is_overridden: Flags) -> Flags:
        """Flag the cells (steps, channels) of a new block at which an episode begins."""
        if not is_overridden.any():
            self.pass_steps(len(is_overridden))
            return is_overridden
        rows = np.arange(len(is_overridden))[:, None]
        last = np.maximum.accumulate(np.vstack([-1 - self.steps_since, np.where(is_overridden, rows, -(2**62))]))
        self.steps_since = np.minimum(len(rows) - 1 - last[-1], _EPISODE_ENDS)
        return is_overridden & (rows - last[:-1] > _EPISODE_ENDS)

    def open(self, channels: Flags, time: int, estimators: list[TargetEstimator]) -> None:
        """Begin an episode of these channels, and a trial of those that some estimate with lab feedback leans on."""
        self.is_overruled &= ~channels
        for estimator in estimators:
            is_tried = (estimator.sensitivity.max(axis=0) > _LEAST_SENSITIVITY) & (len(estimator.feedback) > 1)
            self.began[channels & is_tried & ~self.is_open] = time

    def keep(self, times: Times, as_read: Floats) -> None:
        """Keep the overridden readings (steps, channels) of the channels on trial. The other cells are NaN."""
        if not self.is_idle:
            rows, channels = np.nonzero(self.is_open & ~np.isnan(as_read))
            self.times, self.channels = np.append(self.times, times[rows]), np.append(self.channels, channels)
            self.readings = np.append(self.readings, as_read[rows, channels].astype(np.float32))
            np.minimum.at(self.began, channels, times[rows])

    def applied(self, steps: PreparedSteps) -> PreparedSteps:
        """Give steps in which each overruled channel has its readings back, and no fault."""
        if not self.is_overruled.any():
            return steps
        cells, faults = self.is_overruled & ~np.isnan(steps.as_read), steps.faults.copy()
        rows, channels = cells.nonzero()
        faults[rows, steps.channel_tags[channels]] = 0
        doubts = {
            name: getattr(steps, name) * ~cells for name in ("imputation_variance", "lasting_variance", "departures")
        }
        return replace(steps, values=np.where(cells, steps.as_read, steps.values), faults=faults, **doubts)

    def decide(self, history: History, estimators: list[TargetEstimator]) -> None:
        """After the newest step, overrule each override that the results speak against, and close finished trials."""
        if self.is_idle or not (any(one.feedback.reported[-1] > history.times[-2] for one in estimators)):
            return
        for channel in np.flatnonzero(self.is_open).tolist():
            began, own = int(self.began[channel]), self.channels == channel
            first = int(history.step_at(np.int64(began)))
            heard = [np.flatnonzero(one.feedback.sampled >= began) for one in estimators]
            if len(history) - first <= _MOST_STEPS:
                values = history.steps.values[first:, channel].copy()
                # A reading that was overridden twice was kept twice, and the first is the instrument's.
                values[history.step_at(self.times[own][::-1]) - first] = self.readings[own][::-1]
                trials = zip(estimators, heard, strict=True)
                if any(_favours(one, rows, history, channel, values) for one, rows in trials if len(rows)):
                    self.is_overruled[channel] = True
                    history.rewrite(slice(first, None), np.arange(history.channels) == channel, values[:, None])
                    for estimator in estimators:
                        estimator.reenter(history, began)
                elif max(map(len, heard)) < _MOST_RESULTS:
                    continue
            self._close(channel)

    def close_stale(self, history: History) -> None:
        """Close the trials that no result can decide any more, so that a silent lab fills no memory."""
        is_stale = self.is_open & (len(history) - history.step_at(self.began) > _MOST_STEPS)
        for channel in np.flatnonzero(is_stale).tolist():
            self._close(channel)

    def _close(self, channel: int) -> None:
        """End a channel's trial, and let go of its readings."""
        self.began[channel], others = LONG_AGO, self.channels != channel
        self.times, self.channels, self.readings = self.times[others], self.channels[others], self.readings[others]


def _favours(estimator: TargetEstimator, rows: Ints, history: History, channel: int, values: Floats) -> bool:
    """Tell whether these results fit a channel's newest `values` clearly better than those that the engine used.

    Both are judged by the estimator as it stood before the episode, since lab feedback has made up for either since.
    """
    feedback, target, first = estimator.feedback, estimator.target, len(history) - len(values)
    rows = rows[~is_absurd(feedback.measured[rows])]
    if not len(rows):
        return False
    start = max(int(history.step_at(history.times[first] - target.sample_span)) - estimator.reach - 1, 0)
    changed = history.steps.values[start:].copy()
    changed[first - start :, channel] = values
    other, sampled = History.of(history.sampling, history.times[start:], changed), feedback.sampled[rows]
    as_read = [other.sample_windows(sampled, target.sample_span, spec) for spec in estimator.lag_specs]
    states = feedback.state_at(history.times[first:][:1] - 1).repeat(len(rows))
    results = feedback.measured[rows] + feedback.signed_effect[rows]
    deviation = feedback.usual_deviation[states[0]] or 1.0
    used, read = (
        float(np.sum((results - estimator.internal_estimate(windows, sampled, states)) ** 2)) / deviation**2
        for windows in ([column[rows] for column in feedback.windows], as_read)
    )
    return used - read > _EVIDENCE and read < _CLEARLY_BETTER * used
