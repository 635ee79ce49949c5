"""Forecast how the running batch will end, and learn from each batch that has ended."""

from dataclasses import dataclass, field
from typing import Self, cast

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times
from lablag._utils.threads import one_blas_thread
from lablag.engine.estimator import TargetEstimator
from lablag.engine.forecasting.end_model import EndModel
from lablag.engine.forecasting.forecaster import Forecast, TargetForecaster
from lablag.engine.forecasting.past_batches import PastBatches, newest_results
from lablag.storage.stored import STATE
from lablag.timeline.batches import start_of
from lablag.timeline.windows import History, LagSpec

_MOST_BATCHES = 100
_AGES = 24
_SMOOTHING = 1 / 30  # of the usual length
_RELEARN_AFTER = 16  # the batches in memory, over those between two relearnings
_EARLY = 0.1  # of the usual length, before the earliest age at which a batch was ever sampled
_STEPS_AT_ONCE = 2048  # which bounds the memory that windows take


@dataclass
class EndForecaster(TargetForecaster, type_id="end-forecaster"):
    """Forecasts one target's final result in the running batch. Its model changes only as a batch begins."""

    ahead = 0  # the end has no known time

    lag_spec: LagSpec
    ages: Times  # at which batches are compared
    trained_on: PastBatches | None = None  # as training left them, for a reset
    batches: PastBatches | None = field(default=None, metadata=STATE)
    model: EndModel | None = field(default=None, metadata=STATE)  # None until some batch has had a final result
    checked_from: float = field(default=0.0, metadata=STATE)  # the age from which results have tested the estimate
    relearn_in: int = field(default=0, metadata=STATE)  # batches

    @classmethod
    def trained(cls, estimator: TargetEstimator, history: History, until: int) -> Self:
        """Learn from the batches of a history that ends by `until`."""
        starts, period = cast(Times, history.starts)[-_MOST_BATCHES:], history.sampling.period
        lengths = history.last_working(starts) - starts + period
        longest = np.quantile(lengths, 0.9)
        ages = np.unique(np.append(np.linspace(0, longest, _AGES), longest * np.array([1.1, 1.5, 3])) // period)
        channels = tuple(sorted({channel for spec in estimator.lag_specs for channel in spec.channels}))
        edges = 0, 1, max(round(_SMOOTHING * np.median(lengths) / period), 2)
        forecaster = cls(LagSpec(edges, channels), ages.astype(np.int64) * period)
        for start, steps in _by_batch(history, np.arange(history.times.searchsorted(starts[0]), len(history))):
            forecaster._keep(history, start, steps)
        forecaster._relearn(estimator, until, history.sampling.gap)
        forecaster.trained_on = forecaster.batches and forecaster.batches[:]
        return forecaster

    def forecast(self, estimator: TargetEstimator, history: History, present: Floats, states: Ints) -> Forecast:
        """Forecast from the newest steps. Where no batch runs, or most tags have failed, there is no forecast."""
        first = len(history) - len(present)
        found, is_early = np.full((2, len(present)), np.nan), np.zeros(len(present), bool)
        for start, steps in _by_batch(history, np.arange(first, len(history))):
            if self._keep(history, start, steps):
                self.relearn_in -= 1
                if self.relearn_in <= 0:
                    self._relearn(estimator, int(history.times[steps[0]]))
            is_early[steps - first] = history.times[steps] - start < self.checked_from
            if self.model and self.batches:
                times, trajectory = history.times[steps], self.batches.readings[-1]
                known = self._readings(history, steps), trajectory, newest_results(estimator.feedback, times, start)
                found[:, steps - first] = self.model.forecast(self.ages, times - start, present[steps - first], *known)
        return Forecast(found[0], found[1], is_early)

    def _readings(self, history: History, steps: Ints) -> Floats:
        """Give each channel at these steps, averaged with its recent past."""
        return history.windows(steps, self.lag_spec).mean(axis=1)

    def _keep(self, history: History, start: int, steps: Ints) -> bool:
        """Record some more working steps of one batch. Tell whether they are its first."""
        batches = self.batches
        if batches is None or batches.starts[-1] != start:
            begun = PastBatches.begun(start, len(self.ages), self._readings(history, steps[:1])[0])
            batches = batches[1 - _MOST_BATCHES :].followed_by(begun) if batches else begun
        is_new, self.batches = batches is not self.batches, batches
        latest = history.times[steps].searchsorted(start + self.ages, "right") - 1
        if len(seen := steps[latest[latest >= 0]]):
            batches.times[-1, latest >= 0] = history.times[seen]
            batches.readings[-1, latest >= 0] = self._readings(history, seen)
        batches.ends[-1] = history.times[steps[-1]]
        return is_new

    def _relearn(self, estimator: TargetEstimator, now: int, gap: int = 0) -> None:
        """Fit the model to the batches that had ended by `now`, and whose last result had had time to come."""
        batches, target = cast(PastBatches, self.batches), estimator.target
        batches.look_up_results(estimator.feedback, now)
        has_ended = batches.ends + gap < now
        has_ended[:-1] = True
        # A sample from the very end needs no waiting for a later one.
        newest = estimator.feedback.newest[estimator.feedback.state_at(np.array([now]))]
        is_complete = has_ended & ((batches.ends + target.delay <= now) | (batches.ends <= newest))
        examples = batches[is_complete & ~np.isnan(batches.final)]
        self.relearn_in = len(examples) // _RELEARN_AFTER
        if has_ended.any():
            lengths = (batches.ends - batches.starts)[has_ended]
            self.checked_from = float(batches.first_sampled[has_ended].min() - _EARLY * np.median(lengths))
        if examples:
            with one_blas_thread():
                self.model = EndModel.fit(
                    self.ages, examples, examples.late_errors(estimator.feedback, now), target.coverage
                )

    def forget_since(self, since: int) -> None:
        if self.batches:
            self.batches = self.batches[self.batches.starts < since] or None

    def reset(self, estimator: TargetEstimator, now: int) -> None:
        """Forget every batch since training, but for the readings of the newest."""
        if self.trained_on and self.batches:
            newest = self.batches[-1:]
            self.batches = self.trained_on[self.trained_on.starts < newest.starts[0]].followed_by(newest)
            self.model = None
            self._relearn(estimator, now)


def _by_batch(history: History, steps: Ints) -> list[tuple[int, Ints]]:
    """Split the working ones of some steps into runs within one batch, each with that batch's start."""
    steps = steps[history.steps.working[steps]]
    starts = start_of(cast(Times, history.starts), history.times[steps])
    firsts = np.union1d(np.flatnonzero(np.diff(starts)) + 1, np.arange(0, len(steps), _STEPS_AT_ONCE))
    return [(int(starts[first]), run) for first, run in zip(firsts, np.split(steps, firsts[1:]), strict=False)]
