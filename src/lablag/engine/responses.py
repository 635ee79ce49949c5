"""How a tracker's estimate answers a step in one tag, with the others held: its gain and its response time."""

from typing import Any

import numpy as np

from lablag.arrays import Floats, evenly
from lablag.engine.inputs import Inputs
from lablag.engine.tracker import Tracker

_PROBES = 8  # operating points, from the latest results
_LATEST = 200
_STEP = 0.5  # of a channel's scale
_TOO_SMALL = 0.05  # an effect, of the target's spread, below which a response time would be noise


def _moves(tracker: Tracker, part: int, ages: list[int]) -> Floats:
    """(channels of its view, ages, probes): the move of one part, for each unit of a step that covers `ages` bands.

    A part is a member or, after them, the signed term.
    """
    ledger, last = tracker.ledger, len(tracker.ledger) - 1
    place = _view_of(tracker, part)
    view = tracker.views[place]
    probes = ledger[f"window {place}"][last - evenly(min(last, _LATEST), _PROBES)]
    bands, channels = probes.shape[1:]
    covered = (np.arange(bands)[::-1] < np.array([0, *ages])[:, None])[:, :, None] * view.visible
    moves = []
    for channel in np.eye(channels, dtype=np.float32):
        windows = (probes + _STEP * (covered * channel)[:, None]).reshape(-1, bands, channels)
        if part < len(tracker.members):
            times, states = np.full(len(windows), ledger["reported"][last]), np.full(len(windows), last)
            means = tracker.members[part].estimate(ledger, windows, times, states)[0]
        else:
            means = tracker.signed_term(windows)
        means = np.reshape(means, (len(ages) + 1, -1))
        moves.append((means[1:] - means[0]) / _STEP)
    return np.array(moves)


def _view_of(tracker: Tracker, part: int) -> int:
    return tracker.members[part].view if part < len(tracker.members) else len(tracker.views) - 1


def _parts(tracker: Tracker) -> range:
    return range(len(tracker.members) + (tracker.signed is not None))


def sensitivity(tracker: Tracker, channels: int) -> Floats:
    """(members, channels): the root mean square move of each member's estimate when a channel settles a unit higher."""
    sizes = np.zeros((len(tracker.members) + 1, channels))
    for part in _parts(tracker):
        view = tracker.views[_view_of(tracker, part)]
        sizes[part, list(view.channels)] = np.sqrt((_moves(tracker, part, [len(view.edges)]) ** 2).mean(axis=(1, 2)))
    return sizes[:-1] + sizes[-1]


def describe_responses(tracker: Tracker, inputs: Inputs) -> list[dict[str, Any]]:
    """For each numeric tag, strongest first: its gain, its effect, and the seconds to 10% and 63% of that."""
    lags = np.arange(max(view.reach for view in tracker.views) + 1)
    curves = np.zeros((len(inputs.channels), len(lags)))
    for part, weight in zip(_parts(tracker), [*tracker.ledger["weights"][-1], 1.0], strict=False):
        view = tracker.views[_view_of(tracker, part)]
        moves = _moves(tracker, part, list(range(1, len(view.edges)))).mean(axis=2)
        for channel, delay, move in zip(view.channels, view.delays or [0] * len(moves), moves, strict=True):
            curves[channel] += weight * np.interp(lags + 1, np.add(view.edges, delay), [0, *move])
    found = []
    for channel in np.flatnonzero(np.isnan(inputs.channels.level)).tolist():
        curve, effect = curves[channel], float(curves[channel, -1] * tracker.target.scale)
        start, rise = (
            float((curve / curve[-1] >= share).argmax() * inputs.pace.period / 1e9)
            if abs(curve[-1]) > _TOO_SMALL
            else None
            for share in (0.1, 0.63)
        )
        name, gain = inputs.tags[inputs.channels.tag[channel]].name, effect / float(inputs.channels.scale[channel])
        found.append({"tag": name, "gain": gain, "effect": effect, "dead_time_s": start, "response_time_s": rise})
    return sorted(found, key=lambda response: -abs(response["effect"]))
