"""How wide an interval usually is at each age of a batch, which begins less sure than it goes on.

That width is no cause for doubt, as long as the results that came first in their batches have borne it out.
Where they have not, it is widened.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times, evenly
from lablag.engine.blend import Blend
from lablag.engine.feedback import FeedbackState
from lablag.storage.stored import Stored
from lablag.timeline.batches import start_of
from lablag.timeline.windows import History

_BATCHES = 11  # that are remembered beside the present one
_SPANS, _SPANS_A_DOUBLING = 128, 6  # of age
_MOST_STEPS = 2000  # of training, at which the deviation is looked up
_MEMORY, _FEWEST = 200, 2  # results; the first is less than the feedback always keeps
_MOST_WIDENING = 4.0
_SHORTFALL = 0.15  # of the coverage, which a few results may show by chance


@dataclass
class DeviationsByAge(Stored, type_id="deviations-by-age"):
    """The largest deviation that one target's estimate had in each span of age, in each of the latest batches."""

    coverage: float  # of its interval
    starts: Times
    deviations: Floats  # (batches, spans); 0 where the batch did not run
    is_borne_out: bool = False  # as the latest batch began

    @classmethod
    def of(
        cls, feedback: FeedbackState, coverage: float, history: History, blend_at: Callable[[History, Ints], Blend]
    ) -> Self:
        """Begin with the last batches of training, as the fitted models would have estimated them."""
        record, starts = cls(coverage, np.empty(0, np.int64), np.empty((0, _SPANS))), cast(Times, history.starts)
        steps = np.flatnonzero(history.steps.working & (history.times >= starts[-_BATCHES - 1 :][0]))
        enters_span = np.diff(_spans(history, steps), prepend=-1) != 0
        if len(steps := np.union1d(steps[enters_span], steps[evenly(len(steps), _MOST_STEPS)])):
            record.advance(feedback, history, steps, blend_at(history, steps).deviation)
        return record

    def advance(self, feedback: FeedbackState, history: History, steps: Ints, deviations: Floats) -> Floats:
        """Record the deviations at the newest steps, and give the median of earlier batches at those ages, or 0."""
        began, spans = start_of(cast(Times, history.starts), history.times[steps]), _spans(history, steps)
        usual, deviations = np.zeros(len(steps)), np.nan_to_num(deviations) * history.steps.working[steps]
        for start in np.unique(began).tolist():
            if start not in self.starts[-1:]:
                self.starts = np.append(self.starts[-_BATCHES:], start)
                self.deviations = np.vstack([self.deviations[-_BATCHES:], np.zeros(_SPANS)])
                self.is_borne_out = _covers_first_results(feedback, self.coverage, cast(Times, history.starts), start)
            own = began == start
            np.maximum.at(self.deviations[-1], spans[own], deviations[own])
            ranked = np.sort(self.deviations[:-1, spans[own]], axis=0)[::-1]
            if len(ranked) and self.is_borne_out:
                usual[own] = np.take_along_axis(ranked, np.count_nonzero(ranked, axis=0)[None] // 2, axis=0)[0]
        return usual

    def forget_since(self, time: int) -> None:
        """Forget the batches that began at or after a time."""
        self.starts, self.deviations = self.starts[kept := self.starts < time], self.deviations[kept]


def _covers_first_results(feedback: FeedbackState, coverage: float, starts: Times, now: int) -> bool:
    """Tell whether the interval has held the results that were sampled before their batch had any."""
    scores, multiples = _first_scores(feedback, starts, int(feedback.state_at(np.array([now]))[0]))
    held = scores <= multiples
    return len(held) >= _FEWEST and bool(held.mean() >= coverage - _SHORTFALL)


def _first_scores(feedback: FeedbackState, starts: Times, state: int) -> tuple[Floats, Floats]:
    """Give the scores of the results that were sampled before their batch had any, and the multiples of their time."""
    before = feedback.state_before(rows := slice(max(state + 1 - _MEMORY, 1), state + 1))
    is_first = (feedback.newest[before] < start_of(starts, feedback.sampled[rows])) & ~np.isnan(feedback.score[rows])
    return feedback.score[rows][is_first], feedback.multiple[before][is_first]


def early_widening(feedback: FeedbackState, coverage: float, starts: Times, times: Times, states: Ints) -> Floats:
    """Give the factor by which the interval must widen to hold a batch's first results, at steps before it has one.

    Those are few, so the multiple that all results set says little of them.
    """
    factors, is_early = np.ones(len(times)), feedback.newest[states] < start_of(starts, times)
    for state in np.unique(states[is_early]).tolist():
        if len(scores := np.sort(_first_scores(feedback, starts, state)[0])) >= _FEWEST:
            quantile = scores[min(int(coverage * (len(scores) + 1)), len(scores)) - 1]
            factors[is_early & (states == state)] = np.clip(quantile / feedback.multiple[state], 1, _MOST_WIDENING)
    return factors


def _spans(history: History, steps: Ints) -> Ints:
    """Give each step's span of age. They grow with age, so that they need no batch's length."""
    times = history.times[steps]
    periods = (times - start_of(cast(Times, history.starts), times)) / history.sampling.period
    return np.minimum(_SPANS_A_DOUBLING * np.log2(1 + periods), _SPANS - 1).astype(np.int64)
