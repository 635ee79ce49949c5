"""The one rule for "better". `fit`, `compare`, `tune`, `refit`, `export` and the service's health all judge by it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lablag._utils.arrays import Flags, Floats, Times, runs_of
from lablag.engine.trust.outliers import CONFIRMING_RESULTS
from lablag.evaluation.metrics import batch_ratio_range, error_ratio_range, rmse, scores
from lablag.timeline.batches import start_of

OUTCOMES = ("worse", "same", "unclear", "better")
SAME = 0.01  # a smaller relative difference in error is none
_FEWEST_TRUSTED = 3


@dataclass(frozen=True)
class Scoresheet:
    """Several runs of estimates beside the same lab results.

    Every figure comes from the same rows: the results that are trusted and that every run estimated. A distrusted
    result is left out, because one slipped decimal point would swamp every difference between the runs. So are the two
    after a long distrusted run, which a live estimate must follow as a shift while hindsight spares the baselines.
    """

    measured: Floats
    distrusted: Flags
    runs: dict[str, Floats]  # NaN where a run has no estimate
    graded: bool = False
    batches: Times | None = None  # the start of each result's batch. Luck is then judged by whole batches

    @cached_property
    def _answered(self) -> Flags:
        """The results that every run estimated."""
        return ~np.isnan(np.sum(list(self.runs.values()), axis=0))

    @cached_property
    def rows(self) -> Flags:
        """The results that are scored."""
        trusted = self._answered & ~self.distrusted
        for run in runs_of(self.distrusted):
            trusted[run.stop : run.stop + 2] &= run.stop - run.start < CONFIRMING_RESULTS
        return trusted if trusted.sum() >= _FEWEST_TRUSTED else self._answered

    @property
    def batch_count(self) -> int | None:
        """How many batches the scored results come from, if the process runs in batches."""
        return None if self.batches is None else len(np.unique(self.batches[self.rows]))

    def error(self, name: str) -> float:
        """Give the figure that runs are ranked by: the RMSE, or the share of wrong grades."""
        measured, run = self.measured[self.rows], self.runs[name][self.rows]
        return float(np.mean(run != measured)) if self.graded else rmse(measured, run)

    def scores(self, name: str) -> dict[str, float | None]:
        """Give one run's RMSE, MAE, R² and MAPE."""
        return scores(self.measured[self.rows], self.runs[name][self.rows])

    def accuracy(self, name: str) -> float | None:
        """Give the share of grades that one run got right, or None if the target is a number."""
        return 1 - self.error(name) if self.graded else None

    def coverage(self, lower: Floats, upper: Floats) -> float:
        """Give the share of the scored results that an interval held."""
        return float(((lower <= self.measured) & (self.measured <= upper))[self.rows].mean())

    def compare(self, own: str, rival: str) -> dict[str, Any]:
        """Give the ratio of two runs' errors, its 90% range, and the outcome in a word.

        A run is better only if the whole range lies below 1, so that luck is an unlikely cause.
        """
        measured, first, second = (one[self.rows] for one in (self.measured, self.runs[own], self.runs[rival]))
        tiny = 1e-9 * np.abs(measured).max() + 1e-300
        if self.graded:  # the mean square of a wrong grade's 1 is the share that were wrong
            measured, first, second = 0 * measured, 1.0 * (first != measured), 1.0 * (second != measured)
        ratio = (rmse(measured, first) + tiny) / (rmse(measured, second) + tiny)
        if self.batches is None:
            ends = error_ratio_range(measured, first, second)
        else:
            ends = batch_ratio_range(measured, first, second, self.batches[self.rows])
        ratio, low, high = (one ** (1 + self.graded) for one in (ratio, *ends))
        outcome = "same" if abs(ratio - 1) < SAME else "worse" if ratio > 1 else "better" if high < 1 else "unclear"
        return {"ratio": float(ratio), "range": [low, high], "outcome": outcome}

    def judge(self, own: str) -> dict[str, Any]:
        """Judge one run against all the others, and give the outcome with the figures that it rests on, as JSON."""
        against = {name: self.compare(own, name) for name in self.runs if name != own}
        everything, left_out = self._answered, int(self._answered.sum() - self.rows.sum())
        return {
            "outcome": worst_outcome(one["outcome"] for one in against.values()),
            "results_scored": int(self.rows.sum()),
            "distrusted": left_out,
            "scores": {name: self.scores(name) for name in self.runs},
            "against": against,
            "rmse_with_distrusted": rmse(self.measured[everything], self.runs[own][everything]) if left_out else None,
        } | ({} if self.batches is None else {"batches": self.batch_count})


def batches_of(starts: Times | None, sampled: Times) -> Times | None:
    """Give the start of each sample's batch, or None for a continuous process."""
    return None if starts is None else start_of(starts, sampled)


def worst_outcome(outcomes: Iterable[str]) -> str:
    """Pick the least favourable outcome, since a run is better only if it beats every rival."""
    return min(outcomes, key=OUTCOMES.index)
