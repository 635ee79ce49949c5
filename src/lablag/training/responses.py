"""How a tracker's estimate answers a step in one tag, with the others held: its gain and its response time."""

from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, evenly
from lablag.engine.estimator import TargetEstimator
from lablag.preprocessing.inputs import InputPipeline

_PROBES = 8  # operating points, from the latest results
_LATEST = 200
_STEP = 0.5  # of a channel's scale
_TOO_SMALL = 0.05  # an effect, of the target's spread, below which a response time would be noise


def _moves(estimator: TargetEstimator, part: int, ages: list[int]) -> Floats:
    """(channels of its view, ages, probes): the move of one part, for each unit of a step that covers `ages` bands.

    A part is a member or, after them, the signed term.
    """
    feedback, last = estimator.feedback, len(estimator.feedback) - 1
    place = _lag_spec_of(estimator, part)
    lag_spec = estimator.lag_specs[place]
    probes = feedback[f"window {place}"][last - evenly(min(last, _LATEST), _PROBES)]
    bands, channels = probes.shape[1:]
    covered = (np.arange(bands)[::-1] < np.array([0, *ages])[:, None])[:, :, None] * lag_spec.visible
    moves = []
    for channel in np.eye(channels, dtype=np.float32):
        windows = (probes + _STEP * (covered * channel)[:, None]).reshape(-1, bands, channels)
        if part < len(estimator.members):
            times, states = np.full(len(windows), feedback["reported"][last]), np.full(len(windows), last)
            means = estimator.members[part].estimate(feedback, windows, times, states)[0]
        else:
            means = estimator.signed_term(windows)
        means = np.reshape(means, (len(ages) + 1, -1))
        moves.append((means[1:] - means[0]) / _STEP)
    return np.array(moves)


def _lag_spec_of(estimator: TargetEstimator, part: int) -> int:
    return estimator.members[part].lag_spec if part < len(estimator.members) else len(estimator.lag_specs) - 1


def _parts(estimator: TargetEstimator) -> range:
    return range(len(estimator.members) + (estimator.signed is not None))


def sensitivity(estimator: TargetEstimator, channels: int) -> Floats:
    """(members, channels): the root mean square move of each member's estimate when a channel settles a unit higher."""
    sizes = np.zeros((len(estimator.members) + 1, channels))
    for part in _parts(estimator):
        lag_spec = estimator.lag_specs[_lag_spec_of(estimator, part)]
        sizes[part, list(lag_spec.channels)] = np.sqrt(
            (_moves(estimator, part, [len(lag_spec.edges)]) ** 2).mean(axis=(1, 2))
        )
    return sizes[:-1] + sizes[-1]


def describe_responses(estimator: TargetEstimator, inputs: InputPipeline) -> list[dict[str, Any]]:
    """For each numeric tag, strongest first: its gain, its effect, and the seconds to 10% and 63% of that."""
    lags = np.arange(max(lag_spec.reach for lag_spec in estimator.lag_specs) + 1)
    curves = np.zeros((len(inputs.channels), len(lags)))
    for part, weight in zip(_parts(estimator), [*estimator.feedback["weights"][-1], 1.0], strict=False):
        lag_spec = estimator.lag_specs[_lag_spec_of(estimator, part)]
        moves = _moves(estimator, part, list(range(1, len(lag_spec.edges)))).mean(axis=2)
        for channel, delay, move in zip(lag_spec.channels, lag_spec.delays or [0] * len(moves), moves, strict=True):
            curves[channel] += weight * np.interp(lags + 1, np.add(lag_spec.edges, delay), [0, *move])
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
