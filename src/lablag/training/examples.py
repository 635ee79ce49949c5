"""One target's training data, as each kind of model needs it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times, evenly
from lablag.engine.bias import BiasFilter, Residuals
from lablag.engine.feedback import RECENT, latest_results
from lablag.engine.grades import IntervalCensoredRegression
from lablag.engine.members import with_lab_inputs
from lablag.engine.target import Target
from lablag.engine.trust.outliers import is_absurd
from lablag.models.predictors import LinearPredictor
from lablag.models.registry import BANDS, MOST_TAGS
from lablag.selection.screening import strongest_channels
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.results import LabResults
from lablag.timeline.windows import History, LagSpec
from lablag.training.bias_tuning import tune_bias_filter
from lablag.training.grades import fit_censored_regression
from lablag.training.knowledge import ProcessKnowledge, signed_gains
from lablag.training.outliers import training_outliers

MOST_LABELLED = 10_000
_MOST_UNLABELLED = 2000
_FARTHEST_LAG = 4096  # steps


def widened(edges: tuple[int, ...], steps_between_samples: int) -> tuple[int, ...]:
    """Add wider bands of lag until they reach back to the sample before, where readings are far faster than the lab."""
    while BANDS[-1] <= edges[-1] < min(steps_between_samples, _FARTHEST_LAG):
        edges = (*edges, 2 * edges[-1])
    return edges


@dataclass
class Examples:
    """One target's training results beside the process, from which each member's training table is built."""

    history: History
    target: Target
    knowledge: ProcessKnowledge
    results: LabResults  # those standing at the end of training, in report order
    values: Floats  # on the internal scale, less the signed effect
    outlier: Flags
    rows: Ints  # the results that models are fitted to
    signed: LinearPredictor | None = None
    censored_fit: IntervalCensoredRegression | None = None
    shared_lag_spec: LagSpec = field(init=False)  # the windows that those two see
    compressions: dict[LagSpec, Floats] = field(default_factory=dict)  # (channels, components), where there is one
    _windows: dict[LagSpec, Floats] = field(default_factory=dict)
    _screens: dict[tuple[LagSpec, int, int], tuple[int, ...]] = field(default_factory=dict)
    _trials: dict[tuple[LagSpec, bool], tuple[BiasFilter, float]] = field(default_factory=dict)

    @classmethod
    def gather(cls, history: History, target: Target, knowledge: ProcessKnowledge, results: LabResults) -> Self:
        """Put results on the internal scale, find their outliers, and take out the effect of tags with a given sign."""
        count = len(results)
        values, outlier, rows = target.transform(results.values), np.zeros(count, bool), evenly(count, MOST_LABELLED)
        examples = cls(history, target, knowledge, results, values, outlier, rows)
        lag_spec = examples.lag_spec(BANDS, MOST_TAGS, signed_too=True)
        examples.shared_lag_spec = lag_spec
        if target.grades:  # no grade is far enough from the others to be a slip, so none is an outlier
            examples.censored_fit = fit_censored_regression(
                examples.windows(lag_spec), results.values[rows], len(target.grades)
            )
            windows = history.sample_windows(results.sampled, target.sample_span, lag_spec)
            values[:] = target.transform(examples.censored_fit.values(windows, results.values))
        elif history.starts is not None:  # a result far from its neighbours is usual where a batch begins
            outlier[:] = is_absurd(values)
        else:
            outlier[rows] = training_outliers(values[rows], examples.windows(lag_spec))
        if knowledge.is_linear.any():
            at, unit = list(lag_spec.channels), target.unit
            limits = knowledge.signs[at], knowledge.gains[:, at] / unit
            gains = signed_gains(examples.windows(lag_spec), examples.times, examples.labels, *limits)
            examples.signed = gains
            values -= gains.predict(history.sample_windows(results.sampled, target.sample_span, lag_spec))
        return examples

    @property
    def labels(self) -> Floats:
        """The values that models are fitted to, with NaN for an outlier."""
        return np.where(self.outlier, np.nan, self.values)[self.rows]

    @property
    def origin(self) -> int:
        """The first sample's time, from which a Gaussian process counts."""
        return int(self.results.sampled[0])

    @property
    def times(self) -> Floats:
        """The sample times of the labels, in lab intervals from `origin`."""
        return (self.results.sampled[self.rows] - self.origin) / self.target.interval

    def windows(self, lag_spec: LagSpec) -> Floats:
        """Build the labelled samples' windows, once for each lag specification."""
        if lag_spec not in self._windows:
            sampled = self.results.sampled[self.rows]
            windows = self.history.sample_windows(sampled, self.target.sample_span, lag_spec)
            self._windows[lag_spec] = self._compressed(windows, lag_spec)
        return self._windows[lag_spec]

    def _compressed(self, windows: Floats, lag_spec: LagSpec) -> Floats:
        """Give windows as a model of this lag specification sees them."""
        return windows @ self.compressions[lag_spec] if lag_spec in self.compressions else windows

    def lag_spec(
        self,
        edges: tuple[int, ...],
        most: int,
        kept: Sequence[int] = (),
        *,
        signed_too: bool = False,
        seen: slice = slice(None),
    ) -> LagSpec:
        """Choose channels: those `kept`, the strongest others on the labels `seen` up to `most`, and any named."""
        edges = widened(edges, self.target.interval // self.history.sampling.period)
        everything = self.knowledge.lag_spec(edges, tuple(range(self.history.channels)), signed_too=signed_too)
        if self.history.channels <= most:
            return everything
        channels = {*kept, *np.flatnonzero(self.knowledge.named).tolist()}
        if most > len(kept):
            rows = np.flatnonzero(~np.isnan(self.labels[seen]))
            if (key := (everything, most, len(rows))) not in self._screens:
                windows = self.windows(everything)[rows, :, : self.history.channels]
                self._screens[key] = strongest_channels(windows, self.labels[rows].clip(-5, 5), most)
            strongest = self._screens[key]
            channels.update([channel for channel in strongest if channel not in kept][: most - len(kept)])
        return self.knowledge.lag_spec(edges, tuple(sorted(channels)), signed_too=signed_too)

    def _recent(self, times: Times, known_at_most: Ints | int) -> Floats:
        """Give the latest results as the engine would have held them at each time."""
        after, _ = latest_results(self.results.sampled, self.values, self.outlier, np.zeros(RECENT), LONG_AGO)
        known = np.minimum(np.searchsorted(self.results.reported, times, "right"), known_at_most)
        return np.concatenate([np.zeros((1, RECENT)), after])[known]

    def labelled(self, lag_spec: LagSpec, *, lab_inputs: bool) -> tuple[Floats, Floats]:
        """Give the windows and labels to fit a model to."""
        windows = self.windows(lag_spec)
        if lab_inputs:
            windows = with_lab_inputs(windows, self._recent(self.results.sampled[self.rows], self.rows))
        return windows, self.labels

    def with_unlabelled(self, lag_spec: LagSpec, *, lab_inputs: bool) -> tuple[Floats, Floats]:
        """Give the labelled windows and a sample of all others, in time order."""
        sampled = self.results.sampled[self.rows]
        others = np.setdiff1d(np.arange(len(self.history)), self.history.step_at(sampled))
        others = others[evenly(len(others), _MOST_UNLABELLED)]
        windows, times = self._compressed(self.history.windows(others, lag_spec), lag_spec), self.history.times[others]
        if lab_inputs:
            windows = with_lab_inputs(windows, self._recent(times, len(self.results)))
        order = np.argsort(np.concatenate([sampled, times]), kind="stable")
        labelled, labels = self.labelled(lag_spec, lab_inputs=lab_inputs)
        return np.concatenate([labelled, windows])[order], np.concatenate([labels, np.full(len(others), np.nan)])[order]

    def quick_error(self, lag_spec: LagSpec | None = None) -> float:
        """Give the mean square error of `ridge_trial`, by default on the usual lags of the strongest tags."""
        lag_spec = lag_spec or self.lag_spec(BANDS, MOST_TAGS, seen=slice(len(self.rows) // 2))
        return self.ridge_trial(lag_spec, lab_inputs=False)[1]

    def ridge_trial(self, lag_spec: LagSpec, *, lab_inputs: bool) -> tuple[BiasFilter, float]:
        """Fit ridge to the first half, and give the bias filter that suits it on the second, with their error."""
        from lablag.models import Ridge

        if (lag_spec, lab_inputs) not in self._trials:
            (windows, labels), half = self.labelled(lag_spec, lab_inputs=lab_inputs), len(self.rows) // 2
            errors = labels[half:] - Ridge().fit(windows[:half], labels[:half]).predict(windows[half:])
            later = self.rows[half:]
            residuals = Residuals(self.results.sampled[later], errors, self.outlier[later])
            self._trials[lag_spec, lab_inputs] = tune_bias_filter(
                residuals, self.results.reported[later], self.target.interval
            )
        return self._trials[lag_spec, lab_inputs]
