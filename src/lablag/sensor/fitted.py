"""Everything that fitting leaves behind, which is what a saved sensor holds."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from lablag._utils.threads import one_blas_thread
from lablag.energy.plant import PlantModel
from lablag.energy.record import EnergyRecord
from lablag.engine.core import HORIZON_STEPS, Engine
from lablag.engine.feedback import FeedbackState
from lablag.evaluation.backtest import Backtest, Progress, backtest_and_train
from lablag.evaluation.duty_backtest import backtest_duties
from lablag.inspection.reference import ReferenceModel, training_feedback_of
from lablag.options.settings import Settings
from lablag.preprocessing.checks import FaultCounts
from lablag.preprocessing.preparation import TrainingData
from lablag.storage.stored import Stored
from lablag.timeline.conditions import RunConditions
from lablag.timeline.results import LabResults
from lablag.training.shortlist import is_large


@dataclass
class FittedSensor(Stored, type_id="sensor"):
    settings: dict[str, Any]
    engine: Engine
    backtests: list[Backtest]  # one a target
    zone: str | None
    trained_from: int
    trained_until: int
    held: dict[str, float | None]  # for each target in the process table: what a held column last showed, or None
    dropped: dict[str, str]  # tag: why
    faults: FaultCounts  # in the training period
    notes: list[str]
    training_feedback: list[FeedbackState] = field(default_factory=list)  # one a target, for explanations
    plant: PlantModel | None = None  # with a flowsheet whose handles moved
    record: EnergyRecord | None = None  # with a flowsheet
    conventions: dict[str, Any] = field(default_factory=dict)  # what the files of the fit settled about their format
    _references: dict[int, ReferenceModel] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.training_feedback = self.training_feedback or list(map(training_feedback_of, self.engine.estimators))

    def moving_copy(self) -> Self:
        """One whose engine can move on without this one's."""
        return replace(self, engine=copy.deepcopy(self.engine))

    def reference(self, place: int) -> ReferenceModel:
        """That target's tracker as training left it."""
        if place not in self._references:
            self._references[place] = ReferenceModel.of(
                self.engine.estimators[place], self.training_feedback[place], self.engine.inputs
            )
        return self._references[place]

    @classmethod
    def train(cls, data: TrainingData, settings: Settings, progress: Progress) -> Self:
        plant, record = None, None
        with one_blas_thread(with_scipy=True):
            if settings.flowsheet:
                trained, backtests = backtest_duties(data.steps, data.sampling, data.now, settings, progress)
                engine, faults = trained.engine, trained.faults
                plant = PlantModel.learn(data.steps, data.sampling, settings, engine.estimators[0].lag_specs[0].edges)
                record = EnergyRecord.of(data.steps, settings.flowsheet)
            else:
                engine, backtests, faults = backtest_and_train(
                    data.steps, data.sampling, data.results, data.now, settings, progress
                )
        for estimator in engine.estimators:
            estimator.inbox.ignore(data.interpolated.get(estimator.target.name, LabResults.none()))
            estimator.horizon_steps = HORIZON_STEPS
            estimator.forget(engine.history, data.now)
        engine.forget()
        if resampler := data.resampler:
            used = np.isin(data.steps.names, [tag.name for tag in engine.inputs.measured])
            engine.resampler = replace(
                resampler, is_category=resampler.is_category[used], values=resampler.values[:, used]
            )
        if data.conditions:
            engine.conditions = replace(
                RunConditions.of(settings.keep_when, engine.inputs.measured), holds=data.conditions.holds
            )
        notes = data.notes + [
            f"The chain for {name} is poor ({'; '.join(chain['problems'])}), so the variational fit is used."
            for name, backtest in zip(settings.target, backtests, strict=True)
            for learned in backtest.diagnostics.values()
            if (chain := learned.get("chain")) and not chain["converged"]
        ]
        if (kept := len(engine.inputs.measured)) < len(data.steps.tags) and is_large(data.steps):
            notes.append(
                f"The table is large, so only the {kept} most telling of its {len(data.steps.tags):,} tags are used."
            )
        start = int(data.steps.times[0])
        return cls(
            settings.model_dump(),
            engine,
            backtests,
            data.steps.zone,
            start,
            data.now,
            data.held,
            data.dropped,
            faults,
            notes,
            plant=plant,
            record=record,
        )
