"""Fit the members of a batch process's blend."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag.engine.batches.members import (
    BatchCorrectedModel,
    BatchProcess,
    ChangeModel,
    ChangeProcess,
    batch_times,
    change_inputs,
)
from lablag.engine.members import FilteredLab, Member
from lablag.models.gp.relearning import Relearner
from lablag.models.registry import BATCH_METHODS, METHODS, Method, find_method, method_name
from lablag.options.settings import Settings
from lablag.timeline.batches import start_of
from lablag.timeline.windows import LagSpec
from lablag.training.engine_strategy import Diagnostics
from lablag.training.examples import Examples
from lablag.training.members import trained_model

_MOST_CHANNELS = 120
_FEWEST_CHANGES = 8
_MARGIN = 0.25  # of the range of an input
_LAG_SHARES = (1 / 30, 1 / 8)  # of the usual batch; its totals tell of all that lies further back


def fit_batch_members(
    examples: Examples, settings: Settings, *, final: bool
) -> tuple[list[LagSpec], list[Member], Diagnostics]:
    """Fit the members of a method to batches, and give their lag specifications, the members and their diagnostics."""
    chosen = find_method(settings.method)
    methods = BATCH_METHODS if chosen.members else {method_name(settings.method): chosen}
    fits = BatchFits(examples, settings, final)
    lag_specs = [fits.lag_spec(method) for method in methods.values()]
    members, learned = zip(*map(fits.member, methods, methods.values(), strict=True), strict=True)
    distinct = list(dict.fromkeys(lag_specs))
    for place, (member, lag_spec) in enumerate(zip(members, lag_specs, strict=True)):
        member.place, member.lag_spec = place, distinct.index(lag_spec)
    return distinct, list(members), dict(zip(methods, learned, strict=True))


@dataclass
class BatchFits:
    """Fits each kind of member to one target's results, which it knows by their batches."""

    examples: Examples
    settings: Settings
    final: bool
    _levels: dict[str, Any] = field(default_factory=dict)  # the fitted models of the level, by their class

    @cached_property
    def _starts(self) -> Times:
        """When each batch began."""
        return cast(Times, self.examples.history.starts)

    @cached_property
    def _sampled(self) -> Times:
        """The sample time of each labelled row."""
        return self.examples.results.sampled[self.examples.rows]

    @cached_property
    def _anchors(self) -> Ints:
        """For each labelled row, that of the newest trusted result that was known as it was sampled, or -1."""
        examples, rows = self.examples, np.arange(len(self._sampled))
        sampled = np.where(examples.outlier[examples.rows], self._sampled.min() - 1, self._sampled)
        is_newest = ~examples.outlier[examples.rows] & (sampled == np.maximum.accumulate(sampled))
        newest = np.append(-1, np.maximum.accumulate(np.where(is_newest, rows, -1)))
        return newest[np.minimum(examples.results.reported[examples.rows].searchsorted(self._sampled, "right"), rows)]

    @cached_property
    def _is_anchored(self) -> Flags:
        """Whether that result is of the row's own batch."""
        return (self._anchors >= 0) & (self._sampled[self._anchors] >= start_of(self._starts, self._sampled))

    def lag_spec(self, method: Method) -> LagSpec:
        """Choose a method's windows: a few short bands, unless its model needs every step."""
        history = self.examples.history
        length = np.median(np.diff(history.times.searchsorted(self._starts), append=len(history)))
        edges = tuple(sorted({0, 1, *(max(round(share * length), 2) for share in _LAG_SHARES)}))
        if method.uses_unlabelled and method.feedback != "by mode":
            return self.examples.lag_spec(method.edges, method.most_tags)
        return self.examples.lag_spec(edges, _MOST_CHANNELS)

    def member(self, name: str, method: Method) -> tuple[Member, dict[str, Any]]:
        """Fit one member, and give what its training found."""
        examples, lag_spec = self.examples, self.lag_spec(method)
        if method.feedback == "lab only":
            return FilteredLab(name, 0, 0), {}
        windows, labels = examples.labelled(lag_spec, lab_inputs=False)
        data: Any = (
            examples.with_unlabelled(lag_spec, lab_inputs=False) if method.uses_unlabelled else (windows, labels)
        )
        member: Member
        if method.feedback == "conditioning":
            model = self._process(method, windows, labels, self._sampled)
            member = BatchProcess(name, 0, 0, *self._process_parts(model), starts=self._starts)
        elif method.feedback == "change":
            member, model = self._change_member(name, method, windows, labels)
        else:
            model = self._trained(method, data)
            correction = self._correction(labels - model.predictor_.predict(windows))
            member = BatchCorrectedModel(name, 0, 0, model.predictor_, *correction, starts=self._starts)
        inputs = examples.knowledge.column_labels(lag_spec)
        return member, {"lab_inputs": False, "selected": [], "inputs": inputs, "stages": None, **model.diagnostics_}

    def _trained(self, method: Method, data: Any) -> Any:
        """Fit a method's model. A network is not pruned, since that would go by rows and not by batches."""
        return trained_model(replace(method, selects="never"), data, [], self.settings, final=self.final)[0]

    def _process(self, method: Method, windows: Floats, labels: Floats, sampled: Times) -> Any:
        """Fit a Gaussian process that knows the batch of each row."""
        method = replace(method, settings={"baseline": False, "smooth_lags": False, **method.settings})
        times = batch_times(sampled, self._starts, self.examples.origin, self.examples.target.interval)
        return self._trained(method, (windows, labels, times))

    def _process_parts(self, model: Any) -> tuple[Any, ...]:
        """Give what a member needs to run a fitted Gaussian process."""
        process, relearner = model.predictor_, Relearner(model.learning_settings) if self.settings.relearn else None
        clock = self.examples.origin, self.examples.target.interval
        return process.kernel, process.warp, process.memory, 0.0, *clock, relearner

    def _change_member(self, name: str, method: Method, windows: Floats, labels: Floats) -> tuple[Member, Any]:
        """Regress the change since a batch's last result, and give the member with the model of its level."""
        is_process = method.model == BATCH_METHODS["gp"].model
        # The blend already has a process of the level, so that of the change begins a batch as the trees do.
        of_level = BATCH_METHODS["change-trees"] if is_process else method
        level = self._levels.get(of_level.model) or self._trained(of_level, (windows, labels))
        self._levels[of_level.model] = level
        anchors, rows = self._anchors, self._is_anchored & ~np.isnan(labels)
        inputs = change_inputs(windows, windows[anchors, -1], np.nan_to_num(labels)[anchors])
        changes = labels - labels[anchors]
        if rows.sum() < _FEWEST_CHANGES:  # too few to learn any from
            method, rows, changes, is_process = METHODS["arx"], np.ones(len(rows), bool), np.zeros(len(rows)), False
        pauses = np.maximum(self._sampled - self._sampled[anchors], 1)[rows]
        low, high = inputs[rows].min(axis=0), inputs[rows].max(axis=0)
        shared: dict[str, Any] = {
            "starts": self._starts,
            "level": level.predictor_,
            "bounds": np.array([low - _MARGIN * (high - low), high + _MARGIN * (high - low)]),
            "pauses": (int(pauses.min()), int(pauses.max())),
            "channels": windows.shape[2],
        }
        data = inputs[rows, None], changes[rows]
        if is_process:
            model = self._process(method, *data, self._sampled[rows])
            return ChangeProcess(name, 0, 0, *self._process_parts(model), **shared), level
        return ChangeModel(name, 0, 0, self._trained(method, data).predictor_, **shared), level

    def _correction(self, errors: Floats) -> tuple[Floats, Floats]:
        """Give the share of the newest error that lasts, and the variance left: into a new batch, and within one."""
        earlier, shares, variances = errors[self._anchors], [], []
        for is_within, (least, most) in enumerate(((0.0, 0.5), (0.5, 1.0))):
            rows = (self._is_anchored == is_within) & (self._anchors >= 0) & ~np.isnan(errors)
            slope = errors[rows] @ earlier[rows] / (earlier[rows] @ earlier[rows] + 1e-12)
            shares.append(np.clip(slope, least, most))
            left = errors[rows] - shares[-1] * earlier[rows]
            variances.append((left @ left + np.nanmean(errors**2) + 1e-4) / (len(left) + 1))
        return np.array(shares), np.array(variances)
