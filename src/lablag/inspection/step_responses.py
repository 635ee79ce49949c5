"""How a sensor's estimate answers a step in one tag, with the others held: its gain and its response time."""

from typing import Any

import numpy as np

from lablag.engine.estimator import TargetEstimator
from lablag.preprocessing.inputs import InputPipeline
from lablag.training.sensitivity import step_moves

_TOO_SMALL = 0.05  # an effect, in standard deviations of the target, below which a response time would be noise


def describe_responses(estimator: TargetEstimator, inputs: InputPipeline) -> list[dict[str, Any]]:
    """Give, for each numeric tag, strongest first: its gain, its effect, and the seconds to 10% and 63% of that."""
    lags = np.arange(estimator.reach + 1)
    curves, weights = np.zeros((len(inputs.channels), len(lags))), [*estimator.feedback.weights[-1], 1.0]
    for weight, (spec, moves) in zip(weights, step_moves(estimator, few_ages=False), strict=False):
        for channel, delay, move in zip(
            spec.channels, spec.delays or [0] * len(moves), moves.mean(axis=2), strict=True
        ):
            curves[channel] += weight * np.interp(lags + 1, np.add(spec.edges, delay), [0, *move])
    found = []
    for channel in np.flatnonzero(np.isnan(inputs.channels.level)).tolist():
        curve, effect = curves[channel], float(curves[channel, -1] * estimator.target.scale)
        start, rise = (
            float((curve / curve[-1] >= share).argmax() * inputs.sampling.period / 1e9)
            if abs(curve[-1]) > _TOO_SMALL
            else None
            for share in (0.1, 0.63)
        )
        name, gain = inputs.tags[inputs.channels.tag[channel]].name, effect / float(inputs.channels.scale[channel])
        found.append({"tag": name, "gain": gain, "effect": effect, "dead_time_s": start, "response_time_s": rise})
    return sorted(found, key=lambda response: -abs(response["effect"]))
