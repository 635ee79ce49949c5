"""Decide, step by step, which instrument is at fault, and correct its reading where that is possible.

Values are scaled. A tag's residual is its value less what its witnesses imply. One faulty tag also moves the residuals
of the tags that it is a witness for, so only one tag is named at a time, and the others are then judged without it.
"""

from typing import NamedTuple

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints
from lablag._utils.compiled import kernel
from lablag.preprocessing.faults import Fault

_STUCK, _INCONSISTENT, _NOISY = Fault.STUCK.value, Fault.INCONSISTENT.value, Fault.NOISY.value
_OFFSET, _DRIFTING, _UNFAMILIAR = Fault.OFFSET.value, Fault.DRIFTING.value, Fault.OUTSIDE_THE_TRAINING_REGION.value
_RECOVERED = 0.5  # of a limit
_ONSET = 0.25  # of a noise limit; a fault is dated from when the level last stood below this
_SUDDEN = 0.7  # of a departure, if it came in one step
_ERRATIC = 0.4  # of the limit, for the residual's mean change from one reading to the next
_MOST_UNRELATED = 2  # other tags that may depart at the same time, before it counts as a move of the plant


class Limits(NamedTuple):
    """What is abnormal for each tag. A check whose limit is huge is switched off."""

    quiet: Floats
    rough: Floats
    residual: Floats
    patience: Floats  # readings for which the witnesses may lag behind a true move
    spread: Floats  # of the residual


class TagStates(NamedTuple):
    """What the diagnosis remembers of each tag."""

    fault: Floats
    best: Floats  # the value that it gives as a witness
    residual: Floats
    calm_value: Floats  # as the residual was last normal
    calm_residual: Floats
    jump: Floats  # the residual's largest change since then
    departed: Floats  # readings for which it has been beyond its limit
    agreed: Floats  # readings for which it has been normal
    restlessness: Floats  # the fading mean of its changes
    offset: Floats  # of an offset tag; or the smoothed residual of a noisy one
    steps_since_jump: Floats
    steps_quiet: Floats
    steps_rough: Floats


@kernel
def diagnose(
    values: Floats,
    is_fresh: Flags,
    is_usable: Flags,
    levels: Floats,
    witnesses: tuple[Ints, Floats, Floats],
    limits: Limits,
    state: TagStates,
) -> tuple[Ints, Floats, Floats, Ints]:
    """Give each step's faults, corrected values, departures, and how many steps before a new fault had begun.

    A departure is how far a value that is still used may be wrong. All are (steps, tags).
    """
    steps, count = values.shape
    faults, late_by = np.zeros((steps, count), np.int8), np.zeros((steps, count), np.int32)
    corrected, departures = values.copy(), np.zeros((steps, count))
    implied, is_judged = np.empty(count), np.empty(count, np.bool_)
    for step in range(steps):
        now = values[step]
        if 2 * is_usable[step].sum() >= count:  # nothing can be told of an instrument in a shutdown
            _judge_noise(levels[0, step], limits.quiet, state.steps_quiet, _STUCK, state, late_by[step])
            _judge_noise(levels[1, step], limits.rough, state.steps_rough, _NOISY, state, late_by[step])
        _imply(now, is_usable[step], witnesses, state, implied, is_judged)
        for tag in range(count):
            is_judged[tag] &= is_fresh[step, tag]
            state.steps_since_jump[tag] += 1
            if state.fault[tag] == _NOISY and is_fresh[step, tag]:
                _smooth(tag, now[tag] - implied[tag], levels[1, step, tag], limits, state)
            elif is_judged[tag] and state.fault[tag] != _STUCK:
                _follow_residual(tag, now[tag], now[tag] - implied[tag], limits, state, late_by[step])
        suspect = _isolate(now, is_judged, witnesses[0], limits, state)
        if suspect >= 0 and state.departed[suspect] >= limits.patience[suspect]:
            _name(suspect, limits, state, late_by[step])
        for tag in range(count):
            fault = faults[step, tag] = state.fault[tag]
            if fault == _NOISY:
                corrected[step, tag], departures[step, tag] = implied[tag] + state.offset[tag], 2 * limits.spread[tag]
            elif fault == _OFFSET:
                corrected[step, tag], departures[step, tag] = now[tag] - state.offset[tag], state.offset[tag]
            elif fault == _DRIFTING or (tag == suspect and not fault):
                faults[step, tag] = fault if fault else _UNFAMILIAR
                departures[step, tag] = state.residual[tag] - state.calm_residual[tag]
            if not is_usable[step, tag] or fault in (_STUCK, _INCONSISTENT, _DRIFTING):
                state.best[tag] = implied[tag]
            else:
                state.best[tag] = corrected[step, tag]
    return faults, corrected, departures, late_by


@kernel
def _judge_noise(levels: Floats, limits: Floats, lasted: Floats, fault: int, state: TagStates, late_by: Ints) -> None:
    """Name the tags whose noise is beyond its limit, unless many are at once, and clear those that have recovered."""
    abnormal = 0
    for tag in range(len(levels)):
        abnormal += levels[tag] > (1 + _RECOVERED) / 2 * limits[tag]
    for tag in range(len(levels)):
        lasted[tag] = lasted[tag] + 1 if levels[tag] > _ONSET * limits[tag] else 0
        if state.fault[tag] == fault:
            if levels[tag] < _RECOVERED * limits[tag]:
                state.fault[tag] = state.departed[tag] = 0
        elif levels[tag] > limits[tag] and abnormal <= max(2, len(levels) // 8):
            state.fault[tag], state.offset[tag], late_by[tag] = fault, state.calm_residual[tag], lasted[tag]


@kernel
def _imply(
    now: Floats,
    is_usable: Flags,
    witnesses: tuple[Ints, Floats, Floats],
    state: TagStates,
    implied: Floats,
    is_judged: Flags,
) -> None:
    """Work out what each tag's witnesses imply. It is judged by them only while all of them are sound."""
    tags, gains, intercepts = witnesses
    for tag in range(len(now)):
        implied[tag], is_judged[tag] = intercepts[tag], is_usable[tag]
        for place in range(tags.shape[1]):
            other = tags[tag, place]
            if other == tag:
                break
            if is_usable[other] and state.fault[other] in (0, _OFFSET):
                implied[tag] += gains[tag, place] * (now[other] - state.offset[other] * (state.fault[other] != 0))
            else:
                implied[tag] += gains[tag, place] * state.best[other]
                is_judged[tag] = False


@kernel
def _smooth(tag: int, residual: float, rough: float, limits: Limits, state: TagStates) -> None:
    """Filter a noisy tag's residual, with the steady Kalman gain of a random walk in noise."""
    gain = min(max(np.exp(-rough), 0.02), 0.5)
    bound = 3 * limits.spread[tag]
    state.offset[tag] = min(max(state.offset[tag] + gain * (residual - state.offset[tag]), -bound), bound)


@kernel
def _follow_residual(tag: int, value: float, residual: float, limits: Limits, state: TagStates, late_by: Ints) -> None:
    """Take a tag's new residual. If the tag is at fault, see whether it has recovered, or can no longer be used."""
    limit, fault, change = limits.residual[tag], state.fault[tag], residual - state.residual[tag]
    state.residual[tag] = residual
    state.restlessness[tag] += 0.1 * (min(abs(change), limit) - state.restlessness[tag])
    if abs(change) > abs(state.jump[tag]):
        state.jump[tag], state.steps_since_jump[tag] = change, 0
    is_normal = abs(residual) < _RECOVERED * limit
    state.agreed[tag] = state.agreed[tag] + 1 if is_normal else 0
    is_beyond = abs(residual - state.offset[tag] * (fault == _OFFSET)) > limit
    state.departed[tag] = state.departed[tag] + 1 if is_beyond else 0
    if not fault:
        if is_normal:
            state.calm_value[tag], state.calm_residual[tag] = value, residual
            state.jump[tag] = 0
    elif state.agreed[tag] >= (limits.patience[tag] if fault == _INCONSISTENT else 1):
        state.fault[tag] = state.departed[tag] = 0
    elif fault != _INCONSISTENT and (
        state.restlessness[tag] > _ERRATIC * limit or (fault == _OFFSET and state.departed[tag] >= limits.patience[tag])
    ):
        state.fault[tag], late_by[tag] = _INCONSISTENT, state.departed[tag] * (fault == _OFFSET)


@kernel
def _isolate(now: Floats, is_judged: Flags, witnesses: Ints, limits: Limits, state: TagStates) -> int:
    """Find the one tag whose own move explains the residuals that are beyond their limits, or give -1."""
    suspect, strongest = -1, 0.0
    for tag in range(len(now)):
        if is_judged[tag] and state.departed[tag] and not state.fault[tag]:
            departure = state.residual[tag] - state.calm_residual[tag]
            own_share = (now[tag] - state.calm_value[tag]) / departure
            strength = abs(departure) / limits.spread[tag] * min(own_share, 1.0)
            if own_share > 0.5 and strength > strongest:
                suspect, strongest = tag, strength
    unrelated = 0
    for tag in range(len(now) if suspect >= 0 else 0):
        if is_judged[tag] and state.departed[tag] and not state.fault[tag] and tag != suspect:
            unrelated += suspect not in witnesses[tag]
    return suspect if unrelated <= max(_MOST_UNRELATED, len(now) // 10) else -1


@kernel
def _name(tag: int, limits: Limits, state: TagStates, late_by: Ints) -> None:
    """Blame a tag for its lasting departure: as an offset if that came at once, and otherwise as a drift."""
    if state.jump[tag] / (state.residual[tag] - state.calm_residual[tag]) > _SUDDEN:
        state.fault[tag], state.offset[tag], late_by[tag] = _OFFSET, state.jump[tag], state.steps_since_jump[tag]
    else:
        state.fault[tag] = _DRIFTING
    state.departed[tag] = 0
