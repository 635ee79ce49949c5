"""Everything that a fit leaves behind, which is what a saved sensor holds."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from lablag._utils.arrays import Floats
from lablag.energy.plant import PlantModel
from lablag.energy.record import EnergyRecord
from lablag.engine.core import Engine
from lablag.engine.estimates import Estimates
from lablag.engine.feedback import FeedbackState
from lablag.engine.status import Reason
from lablag.evaluation.backtest import Backtest
from lablag.inspection.envelope import BatchEnvelope
from lablag.inspection.reference import ReferenceModel
from lablag.preprocessing.faults import Fault, FaultCounts
from lablag.preprocessing.health import ShownFaults
from lablag.storage.stored import REPORT, STATE, Stored


@dataclass
class FittedSensor(Stored, type_id="sensor", version=3):
    """A sensor's model, its present state, and the data for its report."""

    settings: dict[str, Any]
    conventions: dict[str, Any]  # what the files of the fit settled about their format
    zone: str | None
    trained_from: int
    trained_until: int
    engine: Engine
    training_feedback: list[FeedbackState]  # each target's as training left it, for explanations and resets
    operating_points: Floats | None  # with a flowsheet: the windows that its estimates are explained against
    plant: PlantModel | None  # with a flowsheet whose manipulated variables moved
    # For each target in the process table: what a held column last showed, or None if it is sparse.
    held: dict[str, float | None] = field(metadata=STATE)
    backtests: list[Backtest] = field(metadata=REPORT)  # one for each target
    dropped: dict[str, str] = field(metadata=REPORT)  # tag: why
    faults: FaultCounts = field(metadata=REPORT)  # in the training period
    notes: list[str] = field(metadata=REPORT)
    record: EnergyRecord | None = field(metadata=REPORT)  # with a flowsheet
    fault_periods: dict[str, list[dict[str, Any]]] = field(default_factory=dict, metadata=REPORT)  # by tag
    files: dict[str, str] = field(default_factory=dict, metadata=REPORT)  # of the "process" and of any "lab"
    shutdowns: list[tuple[int, int]] = field(default_factory=list, metadata=REPORT)  # each one's first and last step
    envelopes: list[BatchEnvelope] = field(default_factory=list, metadata=REPORT)  # by target, for batches
    shown: ShownFaults | None = field(default=None, metadata=STATE)  # None until it has made a step
    _references: dict[int, ReferenceModel] = field(default_factory=dict, init=False, repr=False, compare=False)

    def moving_copy(self) -> Self:
        """Give a copy whose engine can move on without this one's."""
        return replace(self, engine=copy.deepcopy(self.engine))

    def reference(self, place: int) -> ReferenceModel:
        """Give one target's estimator as training left it."""
        if place not in self._references:
            self._references[place] = ReferenceModel.of(
                self.engine.estimators[place], self.training_feedback[place], self.engine.inputs, self.operating_points
            )
        return self._references[place]

    def reset_feedback(self) -> None:
        """Forget every lab result since the fit."""
        for estimator, feedback in zip(self.engine.estimators, self.training_feedback, strict=True):
            estimator.reset(feedback, self.engine.clock)
        for forecaster, estimator in zip(self.engine.forecasters, self.engine.estimators, strict=False):
            forecaster.reset(estimator, self.engine.clock)


def shown_faults(engine: Engine, known: ShownFaults | None) -> ShownFaults:
    """Give the record of what an engine's reasons say of each tag. Before its first step, that is training's."""
    if known:
        return known
    inputs, checked_until = engine.inputs, min(one.feedback.newest[-1] for one in engine.estimators)
    is_cleared = (inputs.faults == Fault.JUMPED) & (inputs.since <= checked_until)
    return ShownFaults(np.where(is_cleared, np.int8(0), inputs.faults), inputs.since.copy())


def shown_after(shown: ShownFaults, runs: Sequence[Estimates]) -> ShownFaults:
    """Move that record on through each target's estimates. A remark counts if any target makes it."""
    faults = runs[0].faults if len(runs) == 1 else np.max([run.faults for run in runs], axis=0)
    if faults.tobytes() == shown.faults.tobytes():  # one step, at which nothing has changed
        return shown
    is_checked = runs[0].reasons != Reason.CONDITION_NOT_MET.value
    return shown.after(runs[0].times[is_checked], faults[is_checked])
