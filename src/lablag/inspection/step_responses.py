"""How a sensor's estimate answers a step in one tag, with the others held: its gain and its response time."""

from typing import Any

import numpy as np

from lablag.engine.estimator import TargetEstimator
from lablag.preprocessing.inputs import InputPipeline
from lablag.training.sensitivity import level_curves, response_lags, step_curves

_TOO_SMALL = 0.05  # an effect, in standard deviations of the target, below which a response time would be noise


def describe_responses(estimator: TargetEstimator, inputs: InputPipeline) -> list[dict[str, Any]]:
    """Give, for each tag, strongest first: its gain, its effect, and the seconds to 10% and 63% of that.

    A category's gain and effect are those of a change from its lowest level to its highest.
    """
    curves, channels, found = step_curves(estimator, len(inputs.channels)), inputs.channels, []
    unit = float(estimator.target.slope(np.zeros(1))[0])
    for place, tag in enumerate(inputs.tags):
        channel = int(channels.tag.searchsorted(place))
        curve, step = curves[channel], float(channels.scale[channel])
        if tag.levels:
            own = level_curves(curves, inputs, place)
            curve, step = own[own[:, -1].argmax()] - own[own[:, -1].argmin()], 1.0
        seconds = [lag * inputs.sampling.period / 1e9 for lag in response_lags(curve)]
        start, rise = seconds if abs(curve[-1]) > _TOO_SMALL else (None, None)
        effect = float(curve[-1] * unit)
        times = {"dead_time_s": start, "response_time_s": rise}
        found.append({"tag": tag.name, "gain": effect / step, "effect": effect} | times)
    return sorted(found, key=lambda response: -abs(response["effect"]))
