"""What the strategies that train an engine have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from lablag._utils.arrays import Flags, Floats, Times
from lablag.engine.core import Engine
from lablag.engine.estimates import Estimates
from lablag.options.settings import Settings
from lablag.preprocessing.faults import FaultCounts
from lablag.preprocessing.preparation import TrainingData
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Sampling
from lablag.training.walk_forward import Strategy

Diagnostics = dict[str, dict[str, Any]]
"""For each member of a blend, by name, what the report shows of its training."""


@dataclass(frozen=True)
class TrainedEngine:
    """An engine whose clock stands at the end of its training, with what that training found."""

    engine: Engine
    faults: FaultCounts
    diagnostics: list[Diagnostics]  # one for each target
    operating_points: Floats | None = None  # windows to explain estimates against, where no lab results supply them
    examples: tuple[Floats, Floats] | None = None  # windows and targets, for a baseline that is fitted to the same


@dataclass(frozen=True)
class Fold:
    """What an engine and its baseline model estimated from one cut to the next. Each list has one entry a target."""

    cut: int
    end: int
    scored: bool
    estimates: list[Estimates]
    baselines: list[Floats]  # at the same steps; empty if no baseline was run

    @classmethod
    def joined(cls, folds: Sequence[Self]) -> Self:
        """Join folds that follow each other into one."""
        estimates = [Estimates.joined(parts) for parts in zip(*(fold.estimates for fold in folds), strict=True)]
        baselines = [np.concatenate(parts) for parts in zip(*(fold.baselines for fold in folds), strict=True)]
        return cls(folds[0].cut, folds[-1].end, True, estimates, baselines)


@dataclass
class EngineStrategy(Strategy[TrainedEngine, Fold]):
    """Trains an engine on a record of steps and measured targets, and runs it through the folds."""

    steps: Readings
    sampling: Sampling
    results: dict[str, LabResults]
    settings: Settings
    with_baseline: bool
    parallel: Sequence[TrainingData] = ()  # other lanes of batches, which are learned from and not run through

    baseline: ClassVar[str]  # the name of the model that runs beside the engine
    has_feedback: ClassVar[bool]  # whether measurements reach the engine, whose estimates then rest on earlier folds

    @abstractmethod
    def cuts(self, until: int) -> list[int]:
        """Choose where the warm-up fold and each scored fold start."""

    @abstractmethod
    def scorable(self, until: int, engine: Engine | None = None) -> list[tuple[LabResults, Flags]]:
        """Give each target's measurements that can be scored, in order of sampling, and which of them are outliers.

        `engine` is the final one, if there is one to say which steps it could use.
        """

    @abstractmethod
    def _record(self, trained: TrainedEngine, runs: list[Estimates], ahead: Readings, *, scored: bool) -> list[Floats]:
        """Keep a fold's errors for later folds, and give the baseline model's estimates in it."""

    def member_estimates(self, place: int, engine: Engine, sampled: Times) -> dict[str, Floats]:
        """Give what each member of one target's blend estimated for these samples, out of sample."""
        return {}

    def run(self, model: TrainedEngine, cut: int, end: int, *, scored: bool) -> Fold:
        ahead = self.steps.between(cut, end)
        runs = model.engine.advance(ahead.times, ahead.as_tags(model.engine.tags), until=end)
        # Folds may have different tags, so their faults are left behind.
        own = [replace(run, faults=np.empty((len(ahead), 0), np.int8)) for run in runs[: len(self.results)]]
        return Fold(cut, end, scored, own, self._record(model, runs, ahead, scored=scored))
