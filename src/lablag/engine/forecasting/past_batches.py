"""The latest batches as they stood at each of a fixed set of ages, and how they ended."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.engine.feedback import FeedbackState
from lablag.storage.stored import Stored
from lablag.timeline.clock import LONG_AGO

NEAR_THE_END = 0.8  # of a batch's length; a last result sampled before that says too little of its end
_LATEST = 200  # results, which are fewer than the feedback always keeps


def final_results(starts: Times, ends: Times, sampled: Times, values: Floats) -> Floats:
    """Give each batch's last result, or NaN if that was not sampled near its end. `sampled` is in order."""
    last = sampled.searchsorted(np.append(starts[1:], np.iinfo(np.int64).max))
    is_final = np.append(LONG_AGO, sampled)[last] - starts >= NEAR_THE_END * (ends - starts)
    return np.where(is_final, np.append(np.nan, values)[last], np.nan)


def newest_results(feedback: FeedbackState, times: Times, starts: Times | int) -> Floats:
    """Give the age at sampling and the value (..., 2) of the batch's newest trusted result at each time, or NaN."""
    states = feedback.state_at(times)
    ages = feedback.newest[states] - starts
    found = np.stack([ages, feedback.recent[states, -1] + feedback.level_shift[states]], axis=-1)
    return np.where(ages[..., None] >= 0, found, np.nan)


@dataclass
class PastBatches(Stored, type_id="past-batches"):
    """One row for each batch, oldest first. At an age that it has not reached, a batch stands as it was last seen."""

    starts: Times
    ends: Times  # the last step at which it ran
    times: Times  # (batches, ages): the last such step by each age
    readings: Floats  # (batches, ages, channels)
    results: Floats  # (batches, ages, 2): as `newest_results` gives them
    final: Floats  # on the internal scale, or NaN
    first_sampled: Floats  # the age at its first sample, or infinity

    @classmethod
    def begun(cls, start: int, ages: int, reading: Floats) -> Self:
        """Give one batch of which only its first working step has been seen."""
        times, results = np.full((1, ages), start), np.full((1, ages, 2), np.nan)
        outcome = np.full(1, np.nan), np.full(1, np.inf)
        return cls(np.array([start]), np.array([start]), times, np.tile(reading, (1, ages, 1)), results, *outcome)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Ints | Flags) -> PastBatches:
        return PastBatches(**{name: column[rows].copy() for name, column in vars(self).items()})

    def followed_by(self, later: PastBatches) -> PastBatches:
        """Give these batches and then some later ones."""
        return PastBatches(**{name: np.concatenate([one, vars(later)[name]]) for name, one in vars(self).items()})

    def late_errors(self, feedback: FeedbackState, now: int) -> Floats:
        """Give the estimate's errors, out of sample, in the second halves of these batches."""
        stop = int(feedback.state_at(np.array([now]))[0]) + 1
        rows, lengths = slice(max(stop - _LATEST, 0), stop), self.ends - self.starts
        sampled, errors = feedback.sampled[rows, None], feedback.value[rows] - feedback.estimate[rows]
        # A final sample may be stamped after its batch's last step.
        is_late = ((sampled >= self.starts + lengths // 2) & (sampled <= self.ends + lengths // 10)).any(axis=1)
        return errors[is_late & ~feedback.outlier[rows] & ~np.isnan(errors)]

    def look_up_results(self, feedback: FeedbackState, now: int) -> None:
        """Read each batch's results afresh, as they stand at `now`. Those that the feedback has dropped are kept."""
        known = slice(1, int(feedback.state_at(np.array([now]))[0]) + 1)
        trusted = ~feedback.outlier[known]
        sampled, values = feedback.sampled[known][trusted], feedback.measured[known][trusted]
        order = sampled.argsort()
        sampled, values = sampled[order], values[order]
        kept_since = feedback.reported[0] if feedback.dropped else LONG_AGO
        is_kept = self.times >= kept_since
        self.results[is_kept] = newest_results(feedback, self.times, self.starts[:, None])[is_kept]
        final = final_results(self.starts, self.ends, sampled, values)
        self.final = np.where((self.starts >= kept_since) | ~np.isnan(final), final, self.final)
        first = np.append(sampled, np.inf)[sampled.searchsorted(self.starts)]
        self.first_sampled = np.minimum(self.first_sampled, np.where(first <= self.ends, first - self.starts, np.inf))
