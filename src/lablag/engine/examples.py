"""One target's training data, and the members fitted to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lablag.arrays import Flags, Floats, Times, evenly
from lablag.engine.bias import BiasFilter, Misses
from lablag.engine.ledger import RECENT, latest_results
from lablag.engine.members import CorrectedModel, Member, with_lab_inputs
from lablag.engine.target import Target
from lablag.engine.wild import wild_in_hindsight
from lablag.errors import InputError
from lablag.methods import BANDS, Method
from lablag.selection import strongest_channels
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.results import LabResults
from lablag.timeline.windows import History, View

MOST_LABELLED = 10_000
_MOST_UNLABELLED = 2000
_SCOUT_TAGS = 60
_LAB_INPUTS_MUST_REACH = 0.8  # of the mean square error without them: they make a model lean on timely results


@dataclass
class Examples:
    history: History
    target: Target
    results: LabResults  # those standing at the end of training, in report order
    _windows: dict[View, Floats] = field(default_factory=dict)
    _trials: dict[tuple[View, bool], tuple[BiasFilter, float]] = field(default_factory=dict)

    @cached_property
    def values(self) -> Floats:
        return self.target.inward(self.results.values)

    @cached_property
    def rows(self) -> np.ndarray:
        """The results that models are fitted to."""
        return evenly(len(self.results), MOST_LABELLED)

    @cached_property
    def wild(self) -> Flags:
        wild = np.zeros(len(self.results), bool)
        scout = self._strongest(BANDS, _SCOUT_TAGS, self.values[self.rows].clip(-5, 5))
        wild[self.rows] = wild_in_hindsight(self.values[self.rows], self.windows(scout))
        return wild

    @cached_property
    def labels(self) -> Floats:
        return np.where(self.wild, np.nan, self.values)[self.rows]

    def windows(self, view: View) -> Floats:
        if view not in self._windows:
            sampled = self.results.sampled[self.rows]
            self._windows[view] = self.history.sample_windows(sampled, self.target.sample_window, view)
        return self._windows[view]

    def view_for(self, method: Method) -> View:
        return self._strongest(method.edges, method.most_tags, self.labels)

    def _strongest(self, edges: tuple[int, ...], most: int, labels: Floats) -> View:
        everything = View(edges, tuple(range(self.history.channels)))
        if len(everything.channels) <= most:
            return everything
        labelled = ~np.isnan(labels)
        return View(edges, strongest_channels(self.windows(everything)[labelled], labels[labelled], most))

    def _recent(self, times: Times, known_at_most: Any) -> Floats:
        """The latest results as the engine would have held them at each time."""
        after, _ = latest_results(self.results.sampled, self.values, self.wild, np.zeros(RECENT), LONG_AGO)
        known = np.minimum(np.searchsorted(self.results.reported, times, "right"), known_at_most)
        return np.concatenate([np.zeros((1, RECENT)), after])[known]

    def _labelled(self, view: View, *, lab_inputs: bool) -> Floats:
        windows = self.windows(view)
        return (
            with_lab_inputs(windows, self._recent(self.results.sampled[self.rows], self.rows))
            if lab_inputs
            else windows
        )

    def _with_unlabelled(self, view: View, *, lab_inputs: bool) -> tuple[Floats, Floats]:
        """Labelled windows and a sample of all others, in time order."""
        sampled = self.results.sampled[self.rows]
        others = np.setdiff1d(np.arange(len(self.history)), self.history.step_at(sampled))
        others = others[evenly(len(others), _MOST_UNLABELLED)]
        windows, times = self.history.windows(others, view), self.history.times[others]
        if lab_inputs:
            windows = with_lab_inputs(windows, self._recent(times, len(self.results)))
        order = np.argsort(np.concatenate([sampled, times]), kind="stable")
        labels = np.concatenate([self.labels, np.full(len(others), np.nan)])
        return np.concatenate([self._labelled(view, lab_inputs=lab_inputs), windows])[order], labels[order]

    def _trial(self, view: View, *, lab_inputs: bool) -> tuple[BiasFilter, float]:
        """The bias filter that suits a quick ridge fit on results it has not seen, and the error of the pair."""
        from lablag.models import Ridge

        if (view, lab_inputs) not in self._trials:
            windows, half = self._labelled(view, lab_inputs=lab_inputs), len(self.rows) // 2
            missed = self.labels[half:] - Ridge().fit(windows[:half], self.labels[:half]).predict(windows[half:])
            later = self.rows[half:]
            misses = Misses(self.results.sampled[later], missed, self.wild[later])
            self._trials[view, lab_inputs] = BiasFilter.tuned(
                misses, self.results.reported[later], self.target.interval
            )
        return self._trials[view, lab_inputs]

    def fit_member(
        self, name: str, method: Method, views: list[View], model: Mapping[str, Any], lab_inputs: bool | None, seed: int
    ) -> tuple[Member, dict[str, Any]]:
        """A member, whose view is added to `views` if it is new, and what the report shows of its training."""
        view = self.view_for(method)
        if view not in views:
            views.append(view)
        if not method.takes_lab_inputs:
            lab_inputs = False
        elif lab_inputs is None:
            with_them, without = (self._trial(view, lab_inputs=flag)[1] for flag in (True, False))
            lab_inputs = with_them < _LAB_INPUTS_MUST_REACH * without
        if method.uses_unlabelled:
            windows, labels = self._with_unlabelled(view, lab_inputs=lab_inputs)
        else:
            windows, labels = self._labelled(view, lab_inputs=lab_inputs), self.labels
        estimator = method.build(model, seed)
        try:
            estimator.fit(windows, labels)
        except (ValueError, TypeError, ArithmeticError, LookupError) as error:
            if not model:
                raise
            raise InputError(f"The model settings {dict(model)} do not work: {str(error).splitlines()[0]}") from error
        bias = self._trial(view, lab_inputs=lab_inputs)[0]
        usual_age = self.target.interval + self.target.delay
        member = CorrectedModel(name, views.index(view), estimator.predictor_, lab_inputs, bias, usual_age)
        return member, {"lab_inputs": lab_inputs, **estimator.diagnostics_}
