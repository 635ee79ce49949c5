"""What a fit found beyond its scores: the lab, the analyzer, sister results, levels, dead times and compression."""

from typing import Any

import numpy as np

from lablag.engine.core import Engine
from lablag.engine.estimator import TargetEstimator
from lablag.engine.fusion.analyzer import Analyzer
from lablag.engine.online_process import OnlineGaussianProcess
from lablag.evaluation.backtest import Backtest
from lablag.evaluation.metrics import rmse
from lablag.evaluation.verdict import scoresheet
from lablag.inspection.lab_quality import describe_lab
from lablag.preprocessing.inputs import InputPipeline
from lablag.timeline.batches import names_batches
from lablag.timeline.clock import SECOND
from lablag.training.sensitivity import level_curves, step_curves

_LEAST_GAIN = 0.01  # of the error; a sister that gains less is not named


def describe_findings(engine: Engine, place: int, backtest: Backtest) -> dict[str, Any]:
    """Give one target's findings as JSON, with the keys of `TargetSummary`."""
    estimator, inputs = engine.estimators[place], engine.inputs
    target, analyzer, distant = estimator.target, engine.analyzers.get(place), estimator.earlier_faults
    compressions = {one.name: one.compression for one in estimator.members if one.compression is not None}
    return {
        "transform": target.link.text if target.link else None,
        "long_dead_times": [
            {"tag": inputs.tags[inputs.channels.tag[channel]].name, "dead_time_s": (delay + 1) * engine.period / SECOND}
            for channel, delay in (zip(distant.channels, distant.delays, strict=True) if distant else ())
        ],
        "compressed": {name: compression.shape[1] for name, compression in compressions.items()},
        "lab": describe_lab(backtest, target, engine.period),
        "analyzer": _describe_analyzer(analyzer, estimator, inputs) if analyzer else None,
        "sisters": _describe_sisters(engine, place),
        "levels": _describe_levels(engine, estimator, backtest),
    }


def _describe_analyzer(analyzer: Analyzer, estimator: TargetEstimator, inputs: InputPipeline) -> dict[str, Any]:
    """Give an analyzer's timing and errors, and the share of the sensor's error that was left with it."""
    model, state = analyzer.model, estimator.feedback.analyzer
    process, unit = model.members[0], estimator.target.unit
    assert state is not None and isinstance(process, OnlineGaussianProcess)
    *_, before, after = state.sums[-1].tolist()
    return {
        "tag": inputs.tags[analyzer.readings.tag].name,
        "cycle_s": model.target.interval / SECOND,
        "delay_s": model.target.delay / SECOND,
        "bias": analyzer.offset + analyzer.usual_bias * unit * analyzer.span,
        "span": analyzer.span,
        "noise": process.kernel.noise_variance**0.5 * process.warp.scale * unit,
        "error_ratio": (after / before) ** 0.5 if before else None,
    }


def _describe_sisters(engine: Engine, place: int) -> dict[str, Any] | None:
    """Name the other target whose results tell most of this one, and give the share of the error that is left."""
    if not (state := engine.estimators[place].feedback.sisters):
        return None
    before, after = state.squares[-1].tolist()
    if not before or (ratio := (after / before) ** 0.5) > 1 - _LEAST_GAIN:
        return None
    sisters = next(fusion.sisters for fusion in engine.fusions if fusion.place == place)
    explained = np.vecdot(state.gains[-1], state.products[-1, :, :-1, -1])
    return {"target": engine.estimators[sisters[explained.argmax()]].target.name, "error_ratio": ratio}


def _describe_levels(engine: Engine, estimator: TargetEstimator, backtest: Backtest) -> dict[str, Any]:
    """Give, for each level of each category, its effect and the backtest's errors on the results sampled at it."""
    inputs, history, found = engine.inputs, engine.history, {}
    if not len(categories := np.flatnonzero(~np.isnan(inputs.channels.level))):
        return {}
    curves, unit = step_curves(estimator, len(inputs.channels), categories), estimator.target.unit
    sheet = scoresheet(backtest, {"sensor": backtest.at_samples["estimate"]})
    measured, estimate = sheet.measured[sheet.rows], sheet.runs["sensor"][sheet.rows]
    values = history.steps.values[history.step_at(backtest.results.sampled[sheet.rows])]
    values = values * inputs.channels.scale + inputs.channels.centre
    for place, tag in ((place, tag) for place, tag in enumerate(inputs.tags) if tag.levels and not names_batches(tag)):
        levels, effects = values[:, inputs.channels.tag == place].argmax(axis=1), level_curves(curves, inputs, place)
        found[tag.name] = {
            name: {
                "effect": float(effects[level, -1] * unit),
                "results": int((own := levels == level).sum()),
                "rmse": rmse(measured[own], estimate[own]) if own.any() else None,
                "mean_error": float((estimate - measured)[own].mean()) if own.any() else None,
            }
            for level, name in enumerate(tag.levels)
        }
    return found
