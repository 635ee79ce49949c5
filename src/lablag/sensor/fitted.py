"""Everything that a fit leaves behind, which is what a saved sensor holds."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

from lablag._utils.arrays import Floats
from lablag.energy.plant import PlantModel
from lablag.energy.record import EnergyRecord
from lablag.engine.core import Engine
from lablag.engine.feedback import FeedbackState
from lablag.evaluation.backtest import Backtest
from lablag.inspection.reference import ReferenceModel
from lablag.preprocessing.faults import FaultCounts
from lablag.storage.stored import REPORT, STATE, Stored


@dataclass
class FittedSensor(Stored, type_id="sensor"):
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
