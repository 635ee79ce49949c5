"""Choose how a sensor is trained and backtested."""

from lablag.evaluation.compact_strategy import CompactStrategy
from lablag.options.settings import Settings
from lablag.preprocessing.preparation import TrainingData
from lablag.training.duty_strategy import DutyStrategy
from lablag.training.engine_strategy import EngineStrategy
from lablag.training.lab_strategy import LabStrategy


def strategy_for(data: TrainingData, settings: Settings, *, with_baseline: bool) -> EngineStrategy:
    """Choose how a sensor is trained: on a flowsheet's duties, or on lab results, in full or for a control system."""
    kind = DutyStrategy if settings.flowsheet else CompactStrategy if settings.is_compact else LabStrategy
    return kind(data.steps, data.sampling, data.results, settings, with_baseline, data.parallel)
