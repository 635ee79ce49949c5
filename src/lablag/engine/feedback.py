"""The state of one target's lab feedback: its recent results in report order, each with the state that it left.

Row k of every column depends only on rows up to k. So the state at any moment is one row, a block of steps is estimated
by looking rows up, and a correction changes one value and computes the later rows again.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.storage.stored import Stored
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.table import RollingTable
from lablag.timeline.windows import LagSpec

RECENT = 16  # how many of the latest results a model may have as inputs
SISTER_TERMS = 3  # fading sums of another target's errors


def _unused() -> Floats:
    """Give a column of one row and no width."""
    return np.empty((1, 0))


@dataclass
class MemberState(Stored, type_id="member-state"):
    """The columns that one member of a blend keeps for itself. Those that it has no use for have no width."""

    bias: Floats = field(default_factory=_unused)  # (rows, 7): the Kalman state of a bias update
    trust: Floats = field(default_factory=_unused)  # (rows, 3): how a Gaussian process weighed each result
    mode_gains: Floats = field(default_factory=_unused)  # (rows, modes, features): a mixture's regression for each mode
    mode_moments: Floats = field(default_factory=_unused)  # (rows, modes, features, features)
    mode_noise_ratio: Floats = field(default_factory=_unused)  # (rows, modes): recent squared errors over the usual
    means: Floats = field(default_factory=_unused)  # (rows, states): of a compact or a batch model's own filter
    learned: Floats = field(default_factory=_unused)  # (rows, pairs of states): its covariance, less the prior's
    surprise: Floats = field(default_factory=_unused)  # (rows, 1): its last error if that was large, or 0


@dataclass
class SisterState(Stored, type_id="sister-state"):
    """The columns that say what other targets' results tell of this one's errors."""

    correction: Floats  # what they had added to the estimate for the result
    products: Floats  # (rows, sisters, terms + 1, terms + 1): fading sums of products of their news and the error
    count: Floats
    squares: Floats  # (rows, 2): fading sums of squared errors, before and after the correction
    gains: Floats  # (rows, sisters, terms)

    @classmethod
    def start(cls, sisters: int) -> Self:
        """Give the state before any result."""
        shapes = (), (sisters, SISTER_TERMS + 1, SISTER_TERMS + 1), (), (2,), (sisters, SISTER_TERMS)
        return cls(*(np.zeros((1, *shape)) for shape in shapes))


@dataclass
class AnalyzerState(Stored, type_id="analyzer-state"):
    """The columns that compare an analyzer with the lab."""

    forecast: Floats  # what it had forecast for the result, or NaN if it had failed
    filters: Floats  # (rows, 6, filters): the Kalman states of its bias
    checked: Times  # the newest sample that it has been compared with
    scatter: Floats  # the variance of results about its forecast
    sums: Floats  # (rows, 5): fading sums that set its weight and the interval


@dataclass
class NewLevelState(Stored, type_id="new-level-state"):
    """The columns that hold the effects of levels which training never saw."""

    keys: Ints  # (rows, campaigns): of the levels that acted at the sample time
    shares: Floats  # of their effects
    known: Ints  # (rows, slots): the keys of the levels that have had a result
    effects: Floats
    variances: Floats
    counts: Floats  # of the results that each was learned from


@dataclass
class FeedbackState(RollingTable, type_id="feedback-state"):
    """One row for each recent result of a target. Row 0 of a new table is no result, but the state before the first."""

    # The result itself.
    sampled: Times
    reported: Times
    measured: Floats  # on the internal scale, less the signed effect
    value: Floats  # that, less the level shift and any new level's effect: what the members learn from
    signed_effect: Floats  # of the tags whose gain has a given sign
    windows: list[Floats]  # the process at the sample time, one array for each lag specification
    in_training: Flags  # the models were fitted to it, so its errors come from the backtest
    outlier: Flags  # it is distrusted, and no model learns from it
    confirmed: Flags  # an operator vouched for it
    # What the members know.
    recent: Floats  # (rows, RECENT): the latest trusted values, oldest first
    newest: Times  # the sample time of the last of those
    members: list[MemberState]
    # The blend.
    member_means: Floats  # (rows, members): what each had estimated for the result
    member_variances: Floats
    error_products: Floats  # (rows, members, members): fading sums of products of their errors
    error_count: Floats  # the fading count of those errors
    weights: Floats  # (rows, members)
    # The interval.
    estimate: Floats  # what the blend had estimated for the result
    model_deviation: Floats  # the standard deviation that the models gave that estimate
    score: Floats  # the conformity score: the error over the deviation and the level of its time
    mean_squares: Floats  # (rows, 2): a fast and a slow average of squared errors over their model deviation
    level: Floats  # the factor by which recent errors scale the model deviation
    scored: Ints  # how many results have a score
    multiple: Floats  # the quantile of the scores that gives the wanted coverage
    usual_deviation: Floats  # the slowly fading geometric mean of the estimates' deviations, or 0 before any
    # Wrong results and real shifts.
    lowest: Floats  # of the trusted results, each less the level shift of its time
    highest: Floats
    distrusted_run: Ints  # how many results in a row have been distrusted
    level_shift: Floats  # the sum of the confirmed shifts, which is added to what the members estimate
    # The states of the process that results have confirmed.
    process: Floats  # (rows, 2, channels): at the sample time, as `process_states` describes it
    familiar_low: Floats
    familiar_high: Floats
    familiar_spectrum: Floats | None = None  # (rows, 2): the highest T² and Q, if there is a spectrum
    # Columns that only some sensors have.
    new_levels: NewLevelState | None = None
    sisters: SisterState | None = None
    analyzer: AnalyzerState | None = None
    # A controller keeps few rows, so a compact sensor looks no further back for the state at a sample. 0 is no limit.
    lookback: int = 0

    @classmethod
    def start(cls, lag_specs: list[LagSpec], members: list[MemberState], multiple: float, channels: int) -> Self:
        """Give the state before any result. `multiple` is the interval's first half-width, in deviations."""

        def row(value: Any, *shape: int) -> Any:
            return np.full((1, *shape), value)

        count = len(members)
        return cls(
            dropped=0,
            sampled=row(LONG_AGO),
            reported=row(LONG_AGO),
            measured=row(0.0),
            value=row(0.0),
            signed_effect=row(0.0),
            windows=[row(np.float32(0), len(spec.edges) - 1, len(spec.channels)) for spec in lag_specs],
            in_training=row(True),
            outlier=row(False),
            confirmed=row(False),
            recent=row(0.0, RECENT),
            newest=row(LONG_AGO),
            members=members,
            member_means=row(np.nan, count),
            member_variances=row(np.nan, count),
            error_products=row(0.0, count, count),
            error_count=row(0.0),
            weights=row(1 / count, count),
            estimate=row(np.nan),
            model_deviation=row(np.nan),
            score=row(np.nan),
            mean_squares=row(1.0, 2),
            level=row(1.0),
            scored=row(0),
            multiple=row(multiple),
            usual_deviation=row(0.0),
            lowest=row(np.inf),
            highest=row(-np.inf),
            distrusted_run=row(0),
            level_shift=row(0.0),
            process=row(np.float32(0), 2, channels),
            familiar_low=row(np.float32(np.inf), 2, channels),
            familiar_high=row(np.float32(-np.inf), 2, channels),
        )

    @property
    def is_compact(self) -> bool:
        """Whether a controller must be able to keep it. The interval's multiple then stays as training left it."""
        return self.lookback > 0

    @property
    def outlier_samples(self) -> Times:
        """The sample times of the distrusted results, but for those that turned out to begin a real shift."""
        outlier = self.outlier.copy()
        for last in np.flatnonzero(np.diff(self.level_shift)).tolist():
            outlier[max(last + 1 - self.distrusted_run[last], 0) : last + 1] = False
        return self.sampled[outlier]

    def state_at(self, times: Times) -> Ints:
        """Find the row that holds the state at each time."""
        return self.reported[1:].searchsorted(times, "right")

    def state_before(self, rows: slice) -> Ints:
        """Find the row that held the state as each of `rows` was sampled. It is always an earlier one."""
        own = np.arange(rows.start, rows.stop)
        return self.state_at(self.sampled[rows]).clip(own - (self.lookback or rows.stop), own - 1)

    def deviations(self, rows: slice) -> Floats:
        """Give the standard deviation that the estimate had as each of `rows` was sampled."""
        return self.model_deviation[rows] * self.level[self.state_before(rows)]


def latest_results(sampled: Times, values: Floats, outlier: Flags, recent: Floats, newest: int) -> tuple[Floats, Times]:
    """Compute `recent` and `newest` after each result. A late result of an older sample is not among the latest."""
    newest_after = np.maximum.accumulate(np.concatenate([[newest], np.where(outlier, newest, sampled)]))
    fresh = newest_after[1:] > newest_after[:-1]
    series = np.concatenate([recent, values[fresh]])
    return sliding_window_view(series, RECENT)[fresh.cumsum()], newest_after[1:]
