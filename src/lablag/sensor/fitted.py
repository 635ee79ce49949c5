"""Everything that fitting leaves behind, which is what a saved sensor holds."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lablag.engine.checks import FaultCounts
from lablag.engine.core import HORIZON_STEPS, Engine
from lablag.evaluation.backtest import Backtest, Progress, backtest_and_train
from lablag.sensor.preparation import TrainingData
from lablag.settings import Settings
from lablag.stored import Stored
from lablag.threads import one_blas_thread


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

    @classmethod
    def train(cls, data: TrainingData, settings: Settings, progress: Progress) -> Self:
        import scipy.linalg  # noqa: F401  (so that its BLAS is among those limited)

        with one_blas_thread():
            engine, backtests, faults = backtest_and_train(
                data.steps, data.pace, data.results, data.now, settings, progress
            )
        for tracker in engine.trackers:
            tracker.horizon_steps = HORIZON_STEPS
            tracker.forget(engine.history, data.now)
        engine.forget()
        if gatherer := data.gatherer:
            used = np.isin(data.steps.names, [tag.name for tag in engine.inputs.measured])
            engine.gatherer = replace(gatherer, is_category=gatherer.is_category[used], values=gatherer.values[:, used])
        notes = data.notes + [
            f"The chain for {name} is poor ({'; '.join(chain['problems'])}), so the variational fit is used."
            for name, backtest in zip(settings.target, backtests, strict=True)
            for learned in backtest.diagnostics.values()
            if (chain := learned.get("chain")) and not chain["converged"]
        ]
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
        )
