"""The compiled end of a step: blend the members' answers, and give the estimate its interval and its status."""

import math
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, Ints
from lablag._utils.compiled import filling_kernel, helper_with_nan
from lablag.engine.status import MAKE_IT_BAD, Reason
from lablag.engine.trust import limits
from lablag.engine.trust.familiarity import FAR, MANY, MARGIN
from lablag.preprocessing.faults import Fault

_MARGIN, _NONE = np.array([MARGIN, 0], np.float32)
_SPIKING, _NOISY, _SWAPPED = Fault.SPIKING.value, Fault.NOISY.value, Fault.SWAPPED.value
_JUMPED, _UNFAMILIAR = Fault.JUMPED.value, Fault.OUTSIDE_THE_TRAINING_REGION.value
_REMARK, _TAG_FAULT, _HELD = Reason.TAG_REMARK.value, Reason.TAG_FAULT.value, Reason.HELD_TOO_LONG.value
_MOST_FAILED, _NO_BATCH, _WARMING_UP = Reason.MOST_TAGS_FAILED.value, Reason.NO_BATCH.value, Reason.WARMING_UP.value
_OVERDUE, _DISTRUSTED = Reason.LAB_OVERDUE.value, Reason.RESULT_DISTRUSTED.value
_UNCONFIRMED, _IMPLAUSIBLE = Reason.UNCONFIRMED_SHIFT.value, Reason.IMPLAUSIBLE.value
_WIDE, _NO_NUMBER, _UNSEEN = Reason.WIDE_INTERVAL.value, Reason.NO_NUMBER.value, Reason.UNSEEN_START.value


@filling_kernel
def fill_blend(feedback: Any, states: Ints, means: Floats, variances: Floats, as_given: bool, out: Floats) -> None:
    """Fill in the blend's estimate and deviation (2, rows), as `intervals.blended` describes them."""
    weights, shifts, levels = feedback
    for row in range(len(states)):
        state, estimate, own, says, spread = states[row], 0.0, 0.0, 0.0, 0.0
        for member in range(weights.shape[1]):
            estimate += weights[state, member] * means[row, member]
        for member in range(weights.shape[1]):
            apart = means[row, member] - estimate
            spread += weights[state, member] * apart * apart
            if not np.isnan(variances[row, member]):
                say = weights[state, member] + 0.1
                own, says = own + say * variances[row, member], says + say
        out[0, row], out[1, row] = estimate, np.sqrt(own / max(says, 0.1) + spread)
        if as_given:
            out[0, row], out[1, row] = estimate + shifts[state], out[1, row] * levels[state]


@filling_kernel
def judge(blend: Any, steps: Any, feedback: Any, rules: Any, out: Any) -> None:
    """Give each step its bounds, its reasons and status, and its tags' faults with a remark on the unfamiliar ones.

    A fault or an unfamiliar value counts as far as the estimate leans on it. `doubts.judged` names the arguments.
    """
    estimates, deviations, states, others, forecast = blend
    times, process, imputed, lasting, departures, found, since, working, warming, held, is_idle, unseen, tags = steps
    weights, multiple, usual, newest, runs, outlier, shifts, lowest, highest, value, earlier, low, high = feedback
    sensitivities, landmarks, overdue_after, normal, gap_error = rules
    numbers, codes, faults, excess = out
    for row in range(len(times)):
        state, estimate, deviation = states[row], estimates[row], deviations[row]
        variance, reasons = deviation * deviation, codes[0, row]
        for tag in range(found.shape[1]):
            is_cleared = found[row, tag] == _JUMPED and since[row, tag] <= newest[state]
            faults[row, tag] = 0 if is_cleared else found[row, tag]
            reasons |= _REMARK * (faults[row, tag] > 0)

        # The squares of how far each cause may move the estimate.
        from_inputs, unfamiliar, failed, suspect, too_long, far = others[0, row], 0.0, 0.0, 0.0, 0.0, 0
        for channel in range(len(tags)):
            tag, leaning, beyond, is_far = tags[channel], 0.0, 0.0, False
            for member in range(len(sensitivities)):
                leaning += weights[state, member] * sensitivities[member, channel]
            for band in range(2):
                least, most, now = low[state, band, channel], high[state, band, channel], process[row, band, channel]
                own = max(max(least - now, now - most) - _MARGIN * (most - least), _NONE)
                beyond, is_far = beyond + own / 2, is_far or own > FAR * (most - least) + 1e-3
            if beyond > 0:
                faults[row, tag], reasons = faults[row, tag] or _UNFAMILIAR, reasons | _REMARK
            excess[row, channel], far, leaning, fault = beyond, far + is_far, leaning * leaning, found[row, tag]
            from_inputs += leaning * imputed[row, channel]
            unfamiliar += leaning * beyond * beyond
            too_long += leaning * lasting[row, channel] * held[row, channel]
            # A spike is over by the next reading, and a suspicion once a result has checked the tag.
            failed += leaning * (imputed[row, channel] if fault == _SPIKING else lasting[row, channel])
            if (fault == _NOISY) | (fault == _SWAPPED) or since[row, tag] > newest[state]:
                suspect += leaning * departures[row, channel] * departures[row, channel]

        # Until a distrusted result is settled it may be right, so the bounds cover that too.
        unsettled = value[state] - earlier[state] if runs[state] else 0.0
        unsettled, widening = 0.0 if np.isnan(unsettled) else unsettled, from_inputs * normal * normal
        half_width = np.sqrt(variance * others[1, row] * multiple[state] * multiple[state] + widening)
        numbers[0, row] = from_inputs
        for kind in range(2 if len(forecast) else 1):
            middle = forecast[0, row] if kind else estimate
            reach = np.sqrt(forecast[1, row] * forecast[1, row] + widening) if kind else half_width
            numbers[1 + 3 * kind, row] = middle
            numbers[2 + 3 * kind, row] = middle + min(unsettled, 0.0) - reach
            numbers[3 + 3 * kind, row] = middle + max(unsettled, 0.0) + reach

        # Many channels far outside count even if the estimate ignores them, since it learned nothing of them there.
        reasons |= _TAG_FAULT * (
            (far >= max(MANY * len(tags), min(2.0, len(tags))))
            | (unfamiliar > limits.UNFAMILIAR_LIMIT**2 * variance)
            | (failed > limits.FAILED_LIMIT**2 * variance)
            | (suspect > limits.SUSPECT_LIMIT**2 * variance)
        )
        reasons |= _HELD * (too_long > limits.HELD_LIMIT**2 * variance)
        reasons |= _NO_BATCH if is_idle[row] else _MOST_FAILED * (not working[row])
        reasons |= _UNSEEN * unseen[row]
        reasons |= _WARMING_UP * (warming[row] & (gap_error > limits.GAP_LIMIT * deviation))
        reasons |= _OVERDUE * (times[row] - newest[state] > overdue_after)
        reasons |= _UNCONFIRMED if runs[state] >= 2 else _DISTRUSTED * outlier[state]
        reasons |= _IMPLAUSIBLE * _is_implausible(estimate, shifts[state], lowest[state], highest[state], landmarks)
        reasons |= _WIDE * ((deviation > limits.WIDE * max(usual[state], others[2, row])) & (usual[state] > 0))
        reasons |= _NO_NUMBER * (not math.isfinite(estimate + half_width))
        codes[0, row], codes[1, row] = reasons, 2 if reasons & MAKE_IT_BAD else 1 if reasons & ~_REMARK else 0


@helper_with_nan
def _is_implausible(estimate: float, shift: float, lowest: float, highest: float, landmarks: Floats) -> bool:
    """Tell whether an estimate is far from every result that the lab has reported, or is negative where none was."""
    if not (len(landmarks) and lowest <= highest):
        return False
    shown = min(max(estimate, landmarks[0]), landmarks[1])
    is_far = max(lowest - (shown - shift), shown - shift - highest) > limits.IMPLAUSIBLE * max(highest - lowest, 1e-9)
    return bool(is_far | ((shown < landmarks[2]) & (lowest + min(shift, 0.0) > landmarks[3])))
