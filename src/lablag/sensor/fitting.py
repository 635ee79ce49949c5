"""A whole fit, step by step. Start here to see how a sensor is made."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from lablag._utils.threads import one_blas_thread
from lablag.energy.plant import PlantModel
from lablag.energy.record import EnergyRecord
from lablag.engine.core import Engine
from lablag.engine.members import MultiModeModel
from lablag.evaluation.backtest import Backtest, collect_backtests
from lablag.evaluation.strategies import strategy_for
from lablag.inspection.envelope import BatchEnvelope
from lablag.inspection.fault_history import TagFaults, faults_in, summed_up, without_skipped_steps
from lablag.inspection.findings import describe_findings
from lablag.inspection.modes import describe_modes
from lablag.inspection.step_responses import StepResponses, describe_responses
from lablag.options.settings import Settings
from lablag.preprocessing.faults import Fault
from lablag.preprocessing.inputs import InputPipeline
from lablag.preprocessing.preparation import TrainingData
from lablag.preprocessing.shutdowns import find_shutdowns
from lablag.sensor.fitted import FittedSensor
from lablag.timeline.clock import format_time
from lablag.timeline.conditions import RunConditions
from lablag.timeline.readings import Readings
from lablag.training.batches.parallel import with_parallel_batches
from lablag.training.engine_strategy import TrainedEngine
from lablag.training.members import expected_warnings
from lablag.training.shortlist import is_large
from lablag.training.walk_forward import Progress, WalkForward


def fit_sensor(data: TrainingData, settings: Settings, progress: Progress | None = None) -> FittedSensor:
    """Backtest and train a sensor on data that `prepare` has screened for leaks, resampled and checked."""
    with one_blas_thread(with_scipy=True), expected_warnings():
        # 1. Choose how to train: a blend with lab feedback, or a network for a flowsheet's duties.
        strategy = strategy_for(data, settings, with_baseline=True)

        # 2. Walk forward. Each fold learns input checks, tags and models from its own past, and runs on to the next.
        walk = WalkForward(strategy, strategy.cuts(data.now), data.now, progress, eager=True)
        responses: dict[str, list[StepResponses]] = {name: [] for name in settings.target}
        folds = walk.folds(None if settings.flowsheet or settings.batch else partial(_add_responses, responses))
        scored_folds = [fold for fold in folds if fold.scored]

        # 3. Train on everything. The blend's weights and the intervals start from the folds' errors.
        trained = walk.final_fit()
        engine = trained.engine

        # 4. Set the folds' estimates beside the results and the baselines.
        with ThreadPoolExecutor(1) as pool:  # the faults are dated meanwhile, which takes long in a large table
            dating = pool.submit(_fault_history, engine.inputs, data.steps, settings) if trained.faults else None
            backtests = collect_backtests(strategy, scored_folds, trained)

        # 5. Describe what was learned: gains and modes or, for a flowsheet, how the plant follows its set points.
        plant = record = None
        if settings.flowsheet:
            plant = PlantModel.learn(data.steps, data.sampling, settings, engine.estimators[0].lag_specs[0].edges)
            record = EnergyRecord.of(data.steps, settings.flowsheet)
        else:
            for place, folds_own in enumerate(responses.values()):
                backtests[place] = _described(backtests[place], engine, place, data.lab_errors)
                if not settings.batch:  # a batch never settles, so it has no steady gains
                    gains = describe_responses(engine.estimators[place], engine.inputs, folds_own, settings)
                    backtests[place] = replace(backtests[place], responses=gains)
        envelopes = _envelopes(engine, backtests, data, settings)
        history = dating.result() if dating else {}
        faults = {tag: _without_skips(counts) for tag, counts in trained.faults.items()}
        faults |= {tag: one.counts for tag, one in history.items()}

    # 6. Make the engine ready for raw readings and a long life.
    _put_in_service(engine, data, settings)
    return FittedSensor(
        settings=settings.model_dump(),
        conventions={},
        zone=data.steps.zone,
        trained_from=int(data.steps.times[0]),
        trained_until=data.now,
        engine=engine,
        training_feedback=[one.feedback.newest_rows(one.memory + 1) for one in engine.estimators],
        operating_points=trained.operating_points,
        plant=plant,
        held=data.held,
        backtests=backtests,
        dropped=data.dropped,
        faults={tag: counts for tag, counts in faults.items() if counts},
        fault_periods={tag: one.periods for tag, one in history.items() if one.periods},
        notes=data.notes + _notes_on_training(engine, backtests, data),
        record=record,
        files=data.files,
        shutdowns=[] if settings.batch else _shutdowns(data),
        envelopes=envelopes,
    )


def _add_responses(responses: dict[str, list[StepResponses]], fold: TrainedEngine) -> None:
    """Add a fold's step responses to each target's list. How they change from fold to fold gives each gain a range."""
    for own, estimator in zip(responses.values(), fold.engine.estimators, strict=False):
        own.append(StepResponses.of(estimator, fold.engine.inputs))


def _described(backtest: Backtest, engine: Engine, place: int, lab_errors: dict[str, float]) -> Backtest:
    """Add the final sensor's findings to a backtest, and the modes of any mixture in it."""
    estimator = engine.estimators[place]
    estimator.target = replace(estimator.target, lab_error=lab_errors.get(estimator.target.name, 0.0))
    findings = describe_findings(engine, place, backtest)
    estimator.target = replace(estimator.target, own_error=findings["lab"]["own_error"] or 0.0)
    for member in estimator.members:
        if isinstance(member, MultiModeModel):
            backtest.diagnostics[member.name]["modes"] = describe_modes(engine, estimator, member)
    return replace(backtest, findings=findings)


def _envelopes(
    engine: Engine, backtests: list[Backtest], data: TrainingData, settings: Settings
) -> list[BatchEnvelope]:
    """Learn the envelope of each target's good batches, if the process runs in batches."""
    if not settings.batch or (starts := engine.history.starts) is None:
        return []
    trusted = {name: one.results[~one.outlier] for name, one in zip(settings.target, backtests, strict=True)}
    steps, trusted = with_parallel_batches(data.steps, trusted, data.parallel, settings.batch, data.now)
    codes = steps.only([settings.batch]).values[steps.times.searchsorted(starts), 0].tolist()
    names = [
        data.batch_names.get(code) or format_time(start, data.steps.zone)
        for code, start in zip(codes, starts.tolist(), strict=True)
    ]
    return [
        BatchEnvelope.learn(engine, place, results, names, settings.specification.get(name))
        for place, (name, results) in enumerate(trusted.items())
    ]


def _without_skips(counts: dict[str, int]) -> dict[str, int]:
    """Leave out of a tag's faults the steps at which `skip` took it out of service."""
    return {fault: steps for fault, steps in counts.items() if fault != Fault.OUT_OF_SERVICE.words}


def _fault_history(inputs: InputPipeline, steps: Readings, settings: Settings) -> dict[str, TagFaults]:
    """Date each measured tag's faults in the training period, with the limits that training learned."""
    inputs = inputs.restarted(int(steps.times[0]), settings, steps.zone)
    steps = steps.only([tag.name for tag in inputs.measured])
    if inputs.batches:
        steps = replace(steps, values=inputs.batches.push(steps.times, steps.values)[1])
    faults = faults_in(replace(steps, values=inputs.preprocessed(steps.values)), inputs.checks[0], inputs.monitor)
    return {
        name: summed_up(without_skipped_steps(own), steps.times, steps.zone)
        for name, own in zip(steps.names, faults.T, strict=True)
    }


def _shutdowns(data: TrainingData) -> list[tuple[int, int]]:
    """Give the times of the first and the last step of each shutdown in the training period."""
    times, sampled = data.steps.times, np.concatenate([one.sampled for one in data.usable_results.values()])
    return [(int(times[rows.start]), int(times[rows.stop - 1])) for rows in find_shutdowns(data.steps, sampled)]


def _put_in_service(engine: Engine, data: TrainingData, settings: Settings) -> None:
    """Give an engine the resampling and run conditions that its training data went through, and bound its memory."""
    for name, values in data.ignored:
        if len(values):
            engine.estimator(name).inbox.ignore(values)
    for checks in engine.inputs.checks:
        checks.stop_skipping()
    engine.limit_memory()
    if resampler := data.resampler:
        used = np.isin(data.steps.names, [tag.name for tag in engine.tags])
        engine.resampler = replace(resampler, is_category=resampler.is_category[used], values=resampler.values[:, used])
    if data.conditions:
        engine.conditions = replace(RunConditions.of(settings.keep_when, engine.tags), holds=data.conditions.holds)


def _notes_on_training(engine: Engine, backtests: list[Backtest], data: TrainingData) -> list[str]:
    """Tell the user of a sampler that did not converge, and of a shortlist."""
    notes = [
        f"The chain for {name} is poor ({'; '.join(chain['problems'])}), so the variational fit is used."
        for name, backtest in zip(engine.targets, backtests, strict=True)
        for learned in backtest.diagnostics.values()
        if (chain := learned.get("chain")) and not chain["converged"]
    ]
    if (kept := len(engine.tags)) < (count := len(data.steps.tags)) and is_large(data.steps):
        notes.append(f"The table is large, so only the {kept} most telling of its {count:,} tags are used.")
    return notes
