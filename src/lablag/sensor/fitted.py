"""Everything that fitting leaves behind, which is what a saved sensor holds."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from lablag.energy.plant import Plant
from lablag.energy.record import EnergyRecord
from lablag.engine.checks import FaultCounts
from lablag.engine.core import HORIZON_STEPS, Engine
from lablag.engine.ledger import Ledger
from lablag.engine.shortlist import is_large
from lablag.evaluation.backtest import Backtest, Progress, backtest_and_train
from lablag.evaluation.duty_backtest import backtest_duties
from lablag.evaluation.reference import Reference, training_ledger
from lablag.sensor.preparation import TrainingData
from lablag.settings import Settings
from lablag.stored import Stored
from lablag.threads import one_blas_thread
from lablag.timeline.conditions import Gate
from lablag.timeline.results import LabResults


@dataclass
class Fitted(Stored):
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
    training_ledgers: list[Ledger] = field(default_factory=list)  # one a target, for explanations
    plant: Plant | None = None  # with a flowsheet whose handles moved
    record: EnergyRecord | None = None  # with a flowsheet
    conventions: dict[str, Any] = field(default_factory=dict)  # what the files of the fit settled about their format
    _references: dict[int, Reference] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.training_ledgers = self.training_ledgers or list(map(training_ledger, self.engine.trackers))

    def moving_copy(self) -> Self:
        """One whose engine can move on without this one's."""
        return replace(self, engine=copy.deepcopy(self.engine))

    def reference(self, place: int) -> Reference:
        """That target's tracker as training left it."""
        if place not in self._references:
            self._references[place] = Reference.of(
                self.engine.trackers[place], self.training_ledgers[place], self.engine.inputs
            )
        return self._references[place]

    @classmethod
    def train(cls, data: TrainingData, settings: Settings, progress: Progress) -> Self:
        plant, record = None, None
        with one_blas_thread(with_scipy=True):
            if settings.flowsheet:
                trained, backtests = backtest_duties(data.steps, data.pace, data.now, settings, progress)
                engine, faults = trained.engine, trained.faults
                plant = Plant.learn(data.steps, data.pace, settings, engine.trackers[0].views[0].edges)
                record = EnergyRecord.of(data.steps, settings.flowsheet)
            else:
                engine, backtests, faults = backtest_and_train(
                    data.steps, data.pace, data.results, data.now, settings, progress
                )
        for tracker in engine.trackers:
            tracker.inbox.ignore(data.interpolated.get(tracker.target.name, LabResults.none()))
            tracker.horizon_steps = HORIZON_STEPS
            tracker.forget(engine.history, data.now)
        engine.forget()
        if gatherer := data.gatherer:
            used = np.isin(data.steps.names, [tag.name for tag in engine.inputs.measured])
            engine.gatherer = replace(gatherer, is_category=gatherer.is_category[used], values=gatherer.values[:, used])
        if data.gate:
            engine.gate = replace(Gate.of(settings.keep_when, engine.inputs.measured), holds=data.gate.holds)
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
