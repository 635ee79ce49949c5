"""Decide, step by step, which instrument is at fault, and correct its reading where that is possible.

Values are scaled. A tag's residual is its value less what its witnesses imply. A faulty tag also moves the residuals of
the tags that it is a witness for, so a tag is a suspect only if it moved itself and its second set of witnesses agrees.
It is named once its departure has lasted longer than the witnesses could lag behind a true move.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lablag._utils.arrays import Flags, Floats, Ints
from lablag._utils.compiled import filling_kernel, helper
from lablag.preprocessing.faults import NEVER_GOOD, Fault
from lablag.preprocessing.monitoring.noise import QUIET, ROUGH, follow_noise

Records = NDArray[np.void]

TAG_LIMITS = np.dtype(
    [
        ("zero", float),  # the value of a reading of 0
        ("scale", float),  # the reading's change for a change of 1 in the value
        ("is_held", float),  # it is normally read less often than every step
        ("noise", float, 2),  # of the two levels that `noise_levels` gives
        ("free", float, 2),  # beyond these it rests against a limit, where it is quiet without being stuck
        ("step", float),  # the largest change that the tag makes by habit
        ("residual", float, 2),  # for each set of witnesses
        ("spread", float, 2),  # of the residual
        ("patience", float),  # readings for which the witnesses may lag behind a true move
    ]
)
"""What is abnormal for a tag. A check whose limit is huge is switched off."""

TAG_STATE = np.dtype(
    [
        ("fault", float),
        ("steps_abnormal", float, 2),  # for each level of noise
        ("has_value", float),
        ("value", float),  # the last reading
        ("was_usable", float),  # at the last step; a tag that comes back after a failure has not jumped
        ("filtered", float),  # of a noisy tag
        ("step", float),  # a lone change beyond the tag's habit, which is remembered for a while
        ("steps_since_step", float),
        ("is_swapped", float),  # at that step it changed places with another tag
        ("set", float),  # of witnesses, by which the tag was last judged; -1 for neither
        ("implied", float),
        ("residual", float),
        ("calm_value", float),  # as the residual was last normal
        ("calm_residual", float),
        ("steps_since_calm", float),
        ("jump", float),  # the residual's largest change since then
        ("own_jump", float),  # the tag's own change at that step
        ("own_share", float),  # the mean share of the departure that the tag's own move explains
        ("departed", float),  # readings for which the residual has been beyond its limit
        ("agreed", float),  # readings for which it has been normal
        ("restlessness", float),  # the fading mean of its changes
        ("offset", float),  # what is taken off an offset or drifting tag
    ]
)
"""What the diagnosis remembers of a tag."""

_STUCK, _INCONSISTENT, _NOISY = Fault.STUCK.value, Fault.INCONSISTENT.value, Fault.NOISY.value
_OFFSET, _DRIFTING, _UNFAMILIAR = Fault.OFFSET.value, Fault.DRIFTING.value, Fault.OUTSIDE_THE_TRAINING_REGION.value
_JUMPED, _SWAPPED, _SPIKING = Fault.JUMPED.value, Fault.SWAPPED.value, Fault.SPIKING.value
FARTHEST = 1e3  # standard deviations
_RECOVERED = 0.5  # of a limit
_ONSET, _RISE_STEPS = 0.5, 3  # a change in noise is dated so many steps before it passed this share of its limit
_OUTLASTS_A_SPIKE = 7  # steps
_SUDDEN = 0.7  # of a departure, if it came in one step
_ERRATIC = 0.4  # of the limit, for the residual's mean change from one reading to the next
_ERRATIC_STEPS = 10  # the memory of that mean
CLOSE = 0.15  # a spread so small that the witnesses lose little by standing in for the tag
_DRIFT_GAIN = 0.5
_SWAP_TOLERANCE = 0.3  # of the jump
_STEP_REMEMBERED, _STEP_BARS_WITNESS = 1000, 100  # steps


@filling_kernel
def diagnose(
    readings: Floats,
    checked: tuple[Floats, Ints, Ints],
    departures: Floats,
    late_by: Ints,
    model: tuple[Any, ...],
    scratch: tuple[Floats, Flags, Floats],
) -> bool:
    """Add the findings to `checked`, which is each step's last good readings, their ages and their faults.

    A departure is how far a value that is still used may be wrong. `late_by` gets how many steps before a new fault
    had begun, and the result says whether any had. `scratch` is made outside, since allocating is slow to compile.
    """
    (last_good, ages, faults), (numbers, flags, levels) = checked, scratch
    columns, centre, scale, usual_noise, noise, limits, states, witnesses = model
    now, strength, stronger, implied, is_sound = numbers[0], numbers[1], numbers[2], numbers[3:5], numbers[5:]
    is_fresh, is_usable, count, is_late = flags[0], flags[1], len(columns), False
    for step in range(len(readings)):
        for tag in range(count):
            reading, earlier = readings[step, columns[tag]], faults[step, columns[tag]]
            # A spike counts here, since a noisy tag has many.
            is_fresh[tag] = (earlier == 0 or earlier == _SPIKING) and not np.isnan(reading)
            is_usable[tag], strength[tag] = is_fresh[tag] or earlier == 0, 0.0
            value = ((reading if is_fresh[tag] else last_good[step, columns[tag]]) - centre[tag]) / scale[tag]
            now[tag] = 0.0 if np.isnan(value) else min(max(value, -FARTHEST), FARTHEST)
        follow_noise(now, is_fresh, usual_noise, noise)
        for tag in range(count):
            levels[0, tag], levels[1, tag] = noise[QUIET, tag], noise[ROUGH, tag]
        is_running = 2 * _count(is_usable) >= count
        if is_running:  # nothing can be told of an instrument in a shutdown
            _judge_noise(levels, now, limits, states, late_by[step])
            _note_lone_steps(now, is_fresh, limits, states)
            _imply(now, is_fresh, is_usable, witnesses, limits, states, implied, is_sound)
            for tag in range(count):
                state = states[tag]
                state.steps_since_calm += 1
                state.was_usable = is_usable[tag] and state.fault != _STUCK and state.fault != _NOISY
                if is_fresh[tag]:
                    late_by[step, tag] += _follow(now[tag], implied[:, tag], is_sound[:, tag], limits[tag], state)
                    if state.fault == _NOISY:
                        state.filtered += min(max(np.exp(-levels[1, tag]), 0.05), 0.5) * (now[tag] - state.filtered)
                if is_usable[tag] and state.departed and not state.fault:
                    strength[tag] = _evidence(implied[1, tag], is_sound[1, tag] > 0, limits[tag], state)
            _isolate(strength, stronger, witnesses[0], states)
        for tag in range(count):
            state, column = states[tag], columns[tag]
            if not is_running:
                state.value, state.set, state.was_usable = now[tag], -1, 0
            elif strength[tag] and state.departed >= limits[tag].patience:
                late_by[step, tag] = _name(limits[tag], state)
            elif strength[tag] and _is_close(limits[tag]) and _is_erratic(limits[tag], state):
                state.fault, late_by[step, tag] = _INCONSISTENT, _ERRATIC_STEPS
            fault, corrected, departure = _verdict(now[tag], strength[tag] > 0, limits[tag], state)
            is_corrected, has_failed, earlier = corrected != now[tag], fault <= _INCONSISTENT, faults[step, column]
            if fault and (earlier == 0 or (earlier == _SPIKING and (is_corrected or has_failed))):
                faults[step, column], departures[step, column] = fault, departure * scale[tag] * is_running
                if is_corrected:
                    last_good[step, column] = corrected * scale[tag] + centre[tag]
                if has_failed:
                    ages[step, column] = NEVER_GOOD
            is_late |= late_by[step, tag] > 0
    return is_late


@helper
def _count(flags: Flags) -> int:
    """Count the flags that are set. Numba takes long to compile its own `sum`."""
    count = 0
    for flag in flags:
        count += flag
    return count


@helper
def _few(count: int) -> int:
    """Give how many tags may turn abnormal together. More than that is the plant, and no instrument."""
    return max(2, count // 10)


@helper
def _judge_noise(levels: Floats, now: Floats, limits: Records, states: Records, late_by: Ints) -> None:
    """Name the tags whose noise has fallen or risen beyond its limit, and clear those that have recovered."""
    for kind in range(2):
        fault, abnormal = _NOISY if kind else _STUCK, 0
        for tag in range(len(now)):
            abnormal += levels[kind, tag] > (1 + _RECOVERED) / 2 * limits[tag].noise[kind]
        for tag in range(len(now)):
            state, share = states[tag], levels[kind, tag] / limits[tag].noise[kind]
            if fault == _STUCK and not limits[tag].free[0] < now[tag] < limits[tag].free[1]:
                share = 0.0
            state.steps_abnormal[kind] = state.steps_abnormal[kind] + 1 if share > _ONSET else 0
            is_lasting = fault == _STUCK or state.steps_abnormal[kind] > _OUTLASTS_A_SPIKE
            if state.fault == fault:
                if share < _RECOVERED:
                    state.fault = state.departed = 0
                    state.step *= state.is_swapped
            elif share > 1 and is_lasting and abnormal <= _few(len(now)) and not state.is_swapped:
                state.fault, late_by[tag] = fault, state.steps_abnormal[kind] + _RISE_STEPS
                state.filtered = state.implied + state.calm_residual


@helper
def _note_lone_steps(now: Floats, is_fresh: Flags, limits: Records, states: Records) -> None:
    """Remember a step beyond a tag's habit, which may be its instrument's, unless many tags step or it steps back."""
    stepping = 0
    for tag in range(len(now)):
        stepping += is_fresh[tag] and abs(now[tag] - states[tag].value) > _RECOVERED * limits[tag].step
    for tag in range(len(now)):
        state, change = states[tag], now[tag] - states[tag].value
        state.steps_since_step += 1
        is_forgotten = state.steps_since_step > _STEP_REMEMBERED
        # A later step back is news too, since lab feedback has made up for the first by then.
        is_undone = abs(state.step + change) < abs(state.step) / 2 and (state.is_swapped or state.steps_since_step < 4)
        if state.step and (is_forgotten or is_undone):
            state.step = state.steps_since_step = state.is_swapped = 0
        elif is_fresh[tag] and state.was_usable and abs(change) > limits[tag].step and stepping <= _few(len(now)):
            state.step, state.steps_since_step = change, 0
    for tag in range(len(now)):
        for other in range(len(now) if states[tag].step and not states[tag].steps_since_step else 0):
            if other != tag and is_fresh[other] and _have_changed_places(tag, other, now, limits, states):
                states[tag].is_swapped = states[other].is_swapped = 1
                states[other].step, states[other].steps_since_step = now[other] - states[other].value, 0


@helper
def _have_changed_places(tag: int, other: int, now: Floats, limits: Records, states: Records) -> bool:
    """Tell whether each of two tags now reads about what the other one read a step ago."""
    one, two = limits[tag], limits[other]
    old, other_old = (states[tag].value - one.zero) * one.scale, (states[other].value - two.zero) * two.scale
    new, other_new = (now[tag] - one.zero) * one.scale, (now[other] - two.zero) * two.scale
    return max(abs(new - other_old), abs(other_new - old)) < _SWAP_TOLERANCE * abs(new - old)


@helper
def _imply(
    now: Floats,
    is_fresh: Flags,
    is_usable: Flags,
    witnesses: tuple[Ints, Floats, Floats],
    limits: Records,
    states: Records,
    implied: Floats,
    is_sound: Floats,
) -> None:
    """Work out what each set of witnesses implies, and whether all of its tags are sound."""
    tags, gains, intercepts = witnesses
    for place in range(len(tags)):
        for tag in range(len(now)):
            implied[place, tag], is_sound[place, tag] = intercepts[place, tag], True
            for witness in range(tags.shape[2]):
                other = tags[place, tag, witness]
                if other != tag:
                    implied[place, tag] += gains[place, tag, witness] * now[other]
                    has_jumped = states[other].step != 0 and states[other].steps_since_step < _STEP_BARS_WITNESS
                    is_current = is_fresh[other] or (is_usable[other] and limits[other].is_held > 0)
                    is_sound[place, tag] *= is_current and not (states[other].fault or has_jumped)


@helper
def _follow(value: float, implied: Floats, is_sound: Floats, limits: Any, state: Any) -> int:
    """Take a tag's new reading. If it is at fault, see whether it has recovered, or can no longer be used.

    Give how many steps before it had become unusable, if it has.
    """
    chosen = 0 if is_sound[0] else 1 if is_sound[1] else -1
    # With no sound witnesses a tag cannot be accused, but it can still be cleared by agreeing with the first set.
    place, is_judged, own_change = max(chosen, 0), chosen >= 0, (value - state.value) * state.has_value
    limit, residual = limits.residual[place], value - implied[place]
    change = residual - state.residual if chosen == state.set and state.has_value else own_change
    if is_judged and chosen == state.set:
        state.filtered += implied[place] - state.implied
    state.has_value = 1
    state.value, state.set, state.implied, state.residual = value, chosen, implied[place], residual
    state.restlessness += (min(abs(change), limit) - state.restlessness) / _ERRATIC_STEPS
    if abs(change) > abs(state.jump):
        state.jump, state.own_jump = change, own_change
    is_normal = abs(residual) < _RECOVERED * min(limit, max(limits.residual[0], 2 * limits.spread[place]))
    state.agreed = state.agreed + 1 if is_normal else 0
    is_beyond = is_judged and abs(residual - state.offset * (state.fault == _OFFSET)) > limit
    state.departed = state.departed + 1 if is_beyond else 0
    if not state.fault or state.fault == _STUCK or state.fault == _NOISY:
        if is_normal and not state.fault:
            state.calm_value, state.calm_residual = value, residual
            state.jump = state.own_jump = state.steps_since_calm = 0
    elif state.agreed >= (1 if state.fault == _OFFSET else limits.patience):
        state.fault = state.departed = state.step = state.is_swapped = 0
    elif is_judged and state.fault != _INCONSISTENT:
        if _is_erratic(limits, state) or (state.fault == _OFFSET and state.departed >= limits.patience):
            state.fault = _INCONSISTENT
            return int(min(state.departed, limits.patience))
        if state.fault == _DRIFTING and state.offset:
            state.offset += _DRIFT_GAIN * (residual - state.calm_residual - state.offset)
    return 0


@helper
def _is_sudden(state: Any) -> bool:
    """Tell whether most of a tag's departure came in one step."""
    return state.jump / (state.residual - state.calm_residual) > _SUDDEN


@helper
def _is_erratic(limits: Any, state: Any) -> bool:
    """Tell whether a tag's residual changes too much from one reading to the next for any offset to mend it."""
    return state.restlessness > _ERRATIC * limits.residual[int(state.set)]


@helper
def _is_close(limits: Any) -> bool:
    """Tell whether both sets of witnesses imply a tag closely. One set alone may lose its hold as the plant ages."""
    return max(limits.spread[0], limits.spread[1]) < CLOSE


@helper
def _evidence(second_opinion: float, has_second_opinion: bool, limits: Any, state: Any) -> float:
    """Give the strength of the case against a tag whose residual is beyond its limit, or 0 if it is cleared."""
    departure = state.residual - state.calm_residual
    # The plant moves too while a tag drifts, so its own share of a slow departure shows only on average.
    moved = min(max((state.value - state.calm_value) / departure, -1.0), 2.0)
    state.own_share += (moved - state.own_share) / state.departed
    own_share = state.own_jump / state.jump if _is_sudden(state) else state.own_share
    is_telling = has_second_opinion and state.set == 0 and abs(departure) > 3 * limits.spread[1]
    if is_telling and (state.value - second_opinion) / departure < 0.4:
        return 0.0
    if own_share < 0.5 and (_is_sudden(state) or not is_telling):
        return 0.0
    return abs(departure) / limits.spread[int(state.set)]


@helper
def _isolate(strength: Floats, stronger: Floats, witnesses: Ints, states: Records) -> None:
    """Clear the suspects that a stronger one explains, and all of them if too many tags have departed on their own."""
    unexplained = 0
    for tag in range(len(strength)):
        stronger[tag] = 0
        if states[tag].departed and not states[tag].fault:
            for other in witnesses[int(states[tag].set), tag]:
                stronger[tag] = max(stronger[tag], strength[other] * (other != tag))
            unexplained += stronger[tag] <= strength[tag]
    for tag in range(len(strength)):
        if unexplained > _few(len(strength)) or (stronger[tag] > strength[tag] > 0 and not _is_sudden(states[tag])):
            strength[tag] = 0


@helper
def _name(limits: Any, state: Any) -> int:
    """Blame a tag for an offset if its departure came at once, and otherwise for a drift. Give the steps to mend."""
    is_sudden, is_close = _is_sudden(state), _is_close(limits)
    state.fault, state.departed = _OFFSET if is_sudden else _DRIFTING, 0
    # A slow drift that the witnesses cannot measure closely is left for the lab's results to correct.
    state.offset = state.own_jump if is_sudden else (state.residual - state.calm_residual) * is_close
    return int(state.steps_since_calm - 1) if state.offset else 0


@helper
def _verdict(value: float, is_suspect: bool, limits: Any, state: Any) -> tuple[int, float, float]:
    """Give a tag's fault, the value to use, and how far that may be wrong."""
    fault, spread = int(state.fault), limits.spread[int(max(state.set, 0))]
    departure = state.residual - state.calm_residual
    if fault == _NOISY:
        return fault, state.implied if spread < CLOSE and state.set >= 0 else state.filtered, 2 * spread
    if _OFFSET <= fault <= _DRIFTING:
        return fault, value - state.offset, state.offset if state.offset else departure
    if is_suspect:
        # Lab feedback follows a slow departure, so only one that is sudden or held back is a doubt.
        is_sudden = _is_sudden(state)
        is_held_back = _is_close(limits) or (is_sudden and spread < CLOSE)
        return _UNFAMILIAR, value - departure * is_held_back, departure * (is_sudden or is_held_back)
    if fault or not state.step:
        return fault, value, 0.0
    if state.is_swapped:
        return _SWAPPED, value, state.step
    return _JUMPED if state.steps_since_step else _UNFAMILIAR, value, state.step  # so that each jump has its own date
